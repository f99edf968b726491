"""Small calls on a machine that runs more jobs than it has cores."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from pyg_hetero_walks import evaluation, nn
from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.transforms import AddAnonymousWalkPE

from .harness import Experiment, Row, Run, is_quick, main

BUYS = ("user", "buys", "item")
_SECONDS_PER_CALL = 1.0


def _calls() -> dict[str, Callable[[], object]]:
    data = planted_graph(*(60, 30, 8) if is_quick() else (1000, 500, 20), seed=0)
    split, y = evaluation.split_links(data, BUYS), data["user"].y
    model = nn.HeteroSpectral(split.train, seed=0).fit(progress=False)
    z = model.embeddings()
    return {
        "HeteroSpectral": lambda: nn.HeteroSpectral(data).fit(progress=False).embeddings(),
        "RFRL": lambda: nn.RFRL(data).fit(progress=False).embeddings(),
        "HAWE": lambda: nn.HAWE(data).fit(progress=False).embeddings(),
        "LinkRanker": lambda: nn.LinkRanker(data, BUYS).fit(progress=False),
        "HGT": lambda: nn.HGT(data).fit(5, progress=False).embeddings(),
        "AddAnonymousWalkPE": lambda: AddAnonymousWalkPE()(data),
        "node_classification": lambda: evaluation.node_classification(z, "user", y),
        "node_clustering": lambda: evaluation.node_clustering(z, "user", y),
        "predict_labels": lambda: evaluation.predict_labels(z, "user", y, range(300)),
        "link_prediction": lambda: evaluation.link_prediction(model.score, split),
        "link_ranking": lambda: evaluation.link_ranking(model, split),
    }


def _job(barrier: Any) -> dict[str, float]:
    seconds = {}
    for name, call in _calls().items():
        call()
        barrier.wait()
        start, count = time.perf_counter(), 0
        while count == 0 or (time.perf_counter() - start < _SECONDS_PER_CALL and not is_quick()):
            call()
            count += 1
        seconds[name] = (time.perf_counter() - start) / count
    return seconds


def together(run: Run) -> Row:
    """The setting is the number of jobs. Each call's figure is the slowest job's mean time."""
    context, count = multiprocessing.get_context("fork"), int(run.setting)
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        jobs = list(pool.map(_job, [manager.Barrier(count)] * count))
    return {"calls": {name: round(max(job[name] for job in jobs), 5) for name in jobs[0]}}


EXPERIMENTS = {
    "together": Experiment(together, ["planted"], ["ours"], ("1", "3"), ["ours"], (1, 2))
}

if __name__ == "__main__":
    main("busy", EXPERIMENTS)
