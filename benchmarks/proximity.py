"""The RFRL paper's experiments: classification, clustering and link prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData

from pyg_hetero_walks.evaluation import (
    LinkSplit,
    link_prediction,
    link_ranking,
    node_classification,
    node_clustering,
    split_links,
)
from pyg_hetero_walks.graph.edit import Links
from pyg_hetero_walks.nn import HAN, HGT, RFRL, HeteroSpectral
from pyg_hetero_walks.transforms import PerturbEdges

from .graphs import load_task
from .harness import Experiment, Row, Run, is_quick, main, measured
from .methods import METHODS, Fitted, Task, ours, warm_up

GRAPHS = ("yelp", "amazon", "acm", "aminer", "imdb")
SMALL_GRAPHS = ("yelp", "acm", "imdb")
SHARES = range(10, 100, 10)
DIM = 64
MODELS = {model.__name__: model for model in (HeteroSpectral, RFRL, HAN, HGT)}

PAPER = {
    "link_weight": 1.0,
    "window": 1,
    "num_negative_samples": 3,
    "resample": True,
    "link_negatives": "relation",
    "bias": None,
    "adversarial_weight": 1.0,
    "num_fake_samples": None,
    "weight_decay": 0.0,
    "use_offsets": False,
    "epochs_per_phase": 5,
    "init": "random",
    "smoothing_hops": 0,
}
VARIANTS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "adversarial_weight=0": {"adversarial_weight": 0.0},
    **{f"{name}={value!r}": {name: value} for name, value in PAPER.items()},
    "untrained": {},
    "paper": PAPER,
}
NOISE = {"20% removed": {"remove": 0.2}, "20% false": {"add": 0.2}}
NOISE_VARIANTS = {
    "RFRL, no generators": {"adversarial_weight": 0.0},
    "RFRL, generators at 1": {"adversarial_weight": 1.0},
    "RFRL, resampled": {"resample": True},
}


def scores_of(fitted: Fitted, task: Task, split: LinkSplit, in_full: bool = False) -> Row:
    row, seed = task.row, task.seed
    repeats = 1 if is_quick() else 5
    if fitted.embeddings is not None:
        labelled = (fitted.embeddings, task.labelled, task.data[task.labelled].y)
        for share in SHARES if in_full and seed == 0 else [20]:
            scores = node_classification(
                *labelled, train_share=share / 100, repeats=repeats, seed=seed
            )
            row[f"micro_f1@{share}"] = scores["micro_f1"].mean
            row[f"macro_f1@{share}"] = scores["macro_f1"].mean
        if fitted.embeddings[task.labelled].any():
            row["nmi"] = node_clustering(*labelled, repeats=repeats, seed=seed)["nmi"].mean
        for method in ("cosine", "concat") if in_full and seed == 0 else ["cosine"]:
            options = {
                "method": method,
                "num_negatives": 1,
                "repeats": repeats if method == "cosine" else 1,
            }
            scores = link_prediction(fitted.embeddings, split, seed=seed, **options)
            row[f"auc_{method}"] = scores["auc"].mean
    row["recall"] = link_ranking(fitted.scorer or fitted.embeddings, split)["recall"].mean
    options = {"num_negatives": 20 if in_full else 1, "repeats": repeats, "seed": seed}
    links = link_prediction(fitted.scorer or fitted.embeddings, split, **options)
    return row | {name: s.mean for name, s in links.items() if in_full or name != "mrr"}


def task_of(run: Run, test_share: float = 0.1, **options: Any) -> tuple[Task, LinkSplit]:
    data, labelled, hidden = load_task(run.dataset)
    split = split_links(data, hidden, test_share, seed=run.seed)
    return Task(split.train, labelled, hidden, DIM, run.seed, {}, options), split


def compare(run: Run) -> Row:
    task, split = task_of(run)
    return scores_of(METHODS[run.method](task), task, split, in_full=True)


def link_share(run: Run) -> Row:
    """The setting is the percentage of the hidden relation's links that training sees."""
    task, split = task_of(run, 1 - int(run.setting) / 100)
    return scores_of(METHODS[run.method](task), task, split)


def ablation(run: Run) -> Row:
    task, split = task_of(run, **VARIANTS[run.setting])
    method = "RFRL, untrained" if run.setting == "untrained" else run.method
    return scores_of(METHODS[method](task), task, split)


def noise(run: Run) -> Row:
    task, split = task_of(run, **NOISE_VARIANTS.get(run.method, {}))
    noisy = PerturbEdges(**NOISE[run.setting], seed=run.seed)(task.data)
    # A false link may hit a hidden one by chance.
    relation = Links(noisy).relation(task.hidden)
    relation.edit(noisy, np.sort(relation.keys_of(*split.pairs)))
    task = task._replace(data=noisy)
    return scores_of(
        METHODS["RFRL" if run.method in NOISE_VARIANTS else run.method](task), task, split
    )


def window(run: Run) -> Row:
    task, split = task_of(run, window=int(run.setting))
    return scores_of(METHODS[run.method](task), task, split)


def features(run: Run) -> Row:
    """On the whole graph. "own_split" is the accuracy on the dataset's own test nodes."""
    data, labelled, hidden = load_task(run.dataset)
    store, row = data[labelled], {}
    name, _, sees = run.method.partition(" + ")
    if sees == "features + labels":
        return _supervised(MODELS[name], data, labelled, run.seed)
    if name == "features alone":
        with measured(row):
            embeddings = {labelled: store.x}
    else:
        task = Task(data, labelled, hidden, DIM, run.seed, row, {"use_features": bool(sees)})
        embeddings = ours(MODELS[name], task).embeddings
    scored = (embeddings, labelled, store.y)
    return row | {
        "micro_f1@20": node_classification(*scored, repeats=5, seed=run.seed)["micro_f1"].mean,
        "nmi": node_clustering(*scored, repeats=3, seed=run.seed)["nmi"].mean,
        "own_split": node_classification(*scored, masks=(store.train_mask, store.test_mask))[
            "accuracy"
        ].mean,
    }


def _supervised(model_class: Any, data: HeteroData, labelled: str, seed: int) -> Row:
    store, row = data[labelled], {}
    warm_up(model_class)
    with measured(row):
        model = model_class(data, DIM, target=labelled, seed=seed).fit(
            1 if is_quick() else None, progress=False
        )
    with torch.no_grad():
        correct = model.predict(store.test_mask).argmax(1) == store.y[store.test_mask]
    return row | {"own_split": float(correct.float().mean())}


def single_relation(run: Run) -> Row:
    """What one relation alone says about the labels: k-means on who a node is linked to."""
    data, labelled, _ = load_task(run.dataset)
    edge_type = min(
        (e for e in data.edge_types if e[0] == labelled), key=lambda e: data[e[2]].num_nodes
    )
    links = torch.zeros(data[labelled].num_nodes, data[edge_type[2]].num_nodes)
    links[tuple(data[edge_type].edge_index)] = 1
    nmi = node_clustering({labelled: links}, labelled, data[labelled].y)["nmi"].mean
    return {"relation": edge_type[2], "nmi": nmi}


def _names(values: Sequence[int]) -> list[str]:
    return [str(value) for value in values]


GENSIM = ("DeepWalk", "DeepWalk, tuned", "metapath2vec")
SLOW = ("PyG MetaPath2Vec", "HeGAN", "HDGI", "HAN", "HGT", "R-GCN", "TransE")
FAST = ("HeteroSpectral", "RFRL", "RFRL, untrained", "ProNE", "Cleora")
TUNED_FAST = ("ProNE, tuned", "Cleora, tuned")
TRIVIAL = ("typed degrees", "majority class", "popularity")
SUPERVISED = ("HAN + features + labels", "HGT + features + labels")
GNNS_WITH_FEATURES = ("HAN + features", "HGT + features")

EXPERIMENTS = {
    "compare": Experiment(
        compare,
        GRAPHS,
        (*FAST, *TUNED_FAST, "HAWE", "CHAWE", *GENSIM, *SLOW, *TRIVIAL),
        once=("HAWE", "CHAWE", *GENSIM, *SLOW, *TRIVIAL[:2]),
    ),
    "features": Experiment(
        features,
        ("acm", "imdb"),
        (
            "HeteroSpectral",
            "HeteroSpectral + features",
            "RFRL",
            "RFRL + features",
            "features alone",
            *GNNS_WITH_FEATURES,
            *SUPERVISED,
        ),
        once=GNNS_WITH_FEATURES,
    ),
    "ablation": Experiment(ablation, GRAPHS, ["RFRL"], list(VARIANTS)),
    "noise": Experiment(
        noise,
        SMALL_GRAPHS,
        (*FAST, *NOISE_VARIANTS, "DeepWalk", "HeGAN", "TransE", "popularity"),
        list(NOISE),
        once=(*GENSIM, *SLOW),
    ),
    "link_share": Experiment(
        link_share,
        SMALL_GRAPHS,
        (*FAST[:2], "ProNE", "popularity"),
        _names(SHARES),
        once=(*FAST, "popularity"),
    ),
    "window": Experiment(window, SMALL_GRAPHS, ["RFRL"], _names(range(1, 8)), once=["RFRL"]),
    "single_relation": Experiment(
        single_relation, ["yelp"], ["smallest type"], once=["smallest type"]
    ),
}

if __name__ == "__main__":
    main("proximity", EXPERIMENTS)
