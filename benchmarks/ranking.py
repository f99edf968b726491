"""Which link comes next: full rankings by `LinkRanker` and its peers."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
import torch

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.evaluation import (
    LinkSplit,
    link_ranking,
    nearest_nodes,
    split_links,
    top_links,
)
from pyg_hetero_walks.nn import RFRL, HeteroSpectral, LinkRanker

from .harness import RESULTS, Experiment, Row, Run, is_quick, main, measured, read_results
from .ranking_data import load_split, time_attr, validation_split, wn18rr_splits
from .ranking_peers import ThreeSteps, als, tune_als

_DAYS = 30
_DAILY_CHANGE = 0.05


def _ranker(run: Run, split: LinkSplit) -> LinkRanker:
    options = {"time_attr": time_attr(run.dataset), "embedding_dim": 16 if is_quick() else 128}
    return LinkRanker(split.train, split.edge_type, seed=run.seed, **options)


def _als_setting(run: Run, split: LinkSplit) -> tuple[float, float]:
    """A setting that an earlier run on this dataset has tuned is used again."""
    for row in read_results(RESULTS / "ranking.jsonl").values():
        if row["dataset"] == run.dataset and "alpha" in row:
            return row["alpha"], row["penalty"]
    return tune_als(validation_split(run.dataset, split), run.seed)


MODELS: dict[str, Callable[[Run, LinkSplit], Any]] = {
    "three steps": lambda _, split: ThreeSteps(split),
    "RFRL": lambda run, split: RFRL(split.train, seed=run.seed).fit(progress=False),
    "HeteroSpectral": lambda run, split: HeteroSpectral(split.train, seed=run.seed).fit(
        progress=False
    ),
    "LinkRanker, untrained": _ranker,
    "LinkRanker": lambda run, split: _ranker(run, split).fit(progress=False),
}


def _warm_up(run: Run) -> None:
    """Loads the kernels and whatever torch imports late."""
    if is_quick():
        return
    split = split_links(planted_graph(100, 60, 6, seed=0), "buys")
    link_ranking(MODELS[run.method](run._replace(dataset=""), split), split)


def compare(run: Run) -> Row:
    """The fit's cost is in the usual fields. Popularity's scores stand in every row."""
    split, row, ranking = load_split(run.dataset), {}, {}
    if run.method == "ALS":
        row["alpha"], row["penalty"] = setting = _als_setting(run, split)
        with measured(row):
            model = als(split, *setting, run.seed)
    else:
        _warm_up(run)
        with measured(row):
            model = MODELS[run.method](run, split)
    with measured(ranking):
        scores = link_ranking(model, split, method="dot")
    row["ranking_cpu_seconds"] = ranking["cpu_seconds"]
    return row | {name: score.mean for name, score in scores.items()}


def knowledge(run: Run) -> Row:
    """A ranker for each relation and direction. Scores are means over all hidden triples."""
    splits = wn18rr_splits() if run.dataset == "wn18rr" else [load_split(run.dataset)]
    row: Row = {}
    _warm_up(run)
    with measured(row):
        scores = [link_ranking(MODELS[run.method](run, split), split) for split in splits]
    sizes = [split.pairs.shape[1] for split in splits]
    for name in ("mrr", "popularity_mrr", "coverage"):
        row[name] = float(np.average([own[name].mean for own in scores], weights=sizes))
    return row


def latency(run: Run) -> Row:
    """One source's top 10, for sources drawn evenly."""
    split, times = load_split(run.dataset), []
    ranker = MODELS[run.method](run, split)
    for source in np.random.default_rng(run.seed).integers(split.num_nodes[0], size=301).tolist():
        start = time.process_time()
        top_links(ranker, split.edge_type, source)
        times.append(1000 * (time.process_time() - start))
    return {"median_ms": median(times[1:]), "p99_ms": float(np.quantile(times[1:], 0.99))}


def fresh(run: Run) -> Row:
    """Every day 5% of the links change: half of those arrive and half go. Then a fresh fit."""
    split, rng = load_split(run.dataset), np.random.default_rng(run.seed)
    data, keys = split.train, rng.permutation(split.relation.keys)
    step = round(_DAILY_CHANGE / 2 * 0.8 * len(keys))

    def graph_on(day: int) -> LinkSplit:
        today = data.clone()
        split.relation.edit(today, np.sort(np.roll(keys, -day * step)[: len(keys) // 5]))
        return LinkSplit(today, split.edge_type, split.positive, data)

    ranker, row = MODELS[run.method](run, graph_on(0)), {}
    for day in range(1, 3 if is_quick() else int(run.setting) + 1):
        today = graph_on(day)
        with measured(row):
            ranker = ranker.refit(today.train, progress=False)
    from_scratch: Row = {}
    with measured(from_scratch):
        new = MODELS[run.method](run, today)
    return row | {
        "recall": link_ranking(ranker, today)["recall"].mean,
        "fresh_recall": link_ranking(new, today)["recall"].mean,
        "fresh_cpu_seconds": from_scratch["cpu_seconds"],
    }


def search(run: Run) -> Row:
    """Every node's top 10, beside the matrix product alone in tiles that fit the cache."""
    size = 200 if is_quick() else int(run.dataset)
    model = HeteroSpectral(planted_graph(size, size, 10, seed=0), seed=0).fit(progress=False)
    z, row = model.embeddings(), {}

    def product() -> None:
        out = torch.empty(512 * 1024)
        for left in z["user"].split(512):
            for right in z["item"].split(1024):
                torch.mm(left, right.t(), out=out[: len(left) * len(right)].view(len(left), -1))

    top_links(model, "buys", 0)
    for name, task in (
        ("product", product),
        ("nearest_nodes", lambda: nearest_nodes(z, "user")),
        ("top_links", lambda: top_links(model, "buys")),
    ):
        with measured(cost := {}):
            task()
        row[name] = cost["cpu_seconds" if run.threads == 1 else "seconds"]
    return row


_RANKERS = ("LinkRanker, untrained", "LinkRanker")
EXPERIMENTS = {
    "compare": Experiment(
        compare,
        ("gowalla", "yelp", "amazon", "acm", "amazon-time"),
        ("ALS", *MODELS),
        once=("three steps", "RFRL", "HeteroSpectral"),
    ),
    "one_source": Experiment(compare, ("imdb", "stackexchange-cse"), list(MODELS)[1:]),
    "knowledge": Experiment(knowledge, ("wn18rr",), _RANKERS, once=_RANKERS),
    "latency": Experiment(latency, ("gowalla", "epinions"), _RANKERS[1:], once=_RANKERS),
    "fresh": Experiment(fresh, ("amazon",), _RANKERS[1:], ("1", str(_DAYS)), _RANKERS),
    "search": Experiment(search, ("50000",), ("HeteroSpectral",), once=("HeteroSpectral",)),
}

if __name__ == "__main__":
    main("ranking", EXPERIMENTS)
