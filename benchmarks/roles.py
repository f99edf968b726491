"""The HAWE paper's experiments: role classification, similar users, sensitivity and run time."""

import copy
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData

from pyg_hetero_walks.datasets import barabasi_albert_graph, erdos_renyi_graph
from pyg_hetero_walks.evaluation import nearest_nodes, node_classification
from pyg_hetero_walks.graph.edit import Links

from .graphs import load_task
from .harness import Experiment, Row, Run, is_quick, main
from .methods import METHODS, Task

SITES = ("beer", "iot", "cg", "hwr", "cse", "latin", "engineering", "fit")
SITE_TASKS = tuple(f"stackexchange-{site}:{t}" for site in SITES for t in ("user", "answer"))
SMALL_TASKS = ("airports:airport", *SITE_TASKS[:4])
DIM = 128

SENSITIVITY = [
    f"{name}={value}"
    for name, values in {
        "walk_length": (2, 3, 4, 6, 8, 10),
        "walks_per_node": (16, 64, 256, 1024, 4096),
        "embedding_dim": (4, 8, 16, 32, 64, 128),
        "window": (1, 3, 5, 9),
    }.items()
    for value in values
]


def _task(run: Run, **options: Any) -> Task:
    data, labelled, hidden = load_task(run.dataset)
    # The paper's setting for users. Our models keep their one default everywhere.
    if "reference" in run.method and labelled == "user":
        options["walk_length"] = 4
    dim = options.pop("embedding_dim", DIM)
    return Task(data, labelled, hidden, dim, run.seed, {}, options, for_roles=True)


def _classify(method: str, task: Task) -> Row:
    """scikit-learn's default logistic regression on the raw vectors, over 70/30 splits."""
    embeddings, y = METHODS[method](task).embeddings, task.data[task.labelled].y
    repeats = 1 if is_quick() else 10
    scores = node_classification(
        embeddings,
        task.labelled,
        y,
        train_share=0.7,
        repeats=repeats,
        normalize=False,
        C=1,
        seed=task.seed,
    )
    row = task.row | {"accuracy": scores["accuracy"].mean}
    has_vector = embeddings[task.labelled].any(1)
    if has_vector.sum() > 5:
        _, similar = nearest_nodes(embeddings, task.labelled, has_vector, k=5, metric="euclidean")
        row["top5_same_class"] = float((y[similar] == y[has_vector, None]).float().mean())
    return row


def classify(run: Run) -> Row:
    return _classify(run.method, _task(run))


def thinned(run: Run) -> Row:
    """Removes half of the links among the nodes of class 0: on airports, the domestic ones."""
    task = _task(run)
    return _classify(run.method, task._replace(data=_thin(task)))


def _thin(task: Task) -> HeteroData:
    data, relation = copy.copy(task.data), Links(task.data).relation(task.hidden)
    is_domestic = [data[name].y.numpy() == 0 for name in task.hidden[::2]]
    among = relation.keys[
        is_domestic[0][relation.keys >> 32] & is_domestic[1][relation.keys & 0xFFFFFFFF]
    ]
    rng = np.random.default_rng(task.seed)
    relation.edit(data, np.sort(rng.choice(among, len(among) // 2, replace=False)))
    return data


def variant(run: Run) -> Row:
    """The setting is one argument of the model. `window` concerns only the "sgd" solver."""
    name, _, value = run.setting.partition("=")
    options: dict[str, Any] = {name: None if value == "None" else int(value)}
    if name == "window":
        options["solver"] = "sgd"
    return _classify(run.method, _task(run, **options))


def run_time(run: Run) -> Row:
    """The setting is the number of nodes, of two types."""
    generate = barabasi_albert_graph if run.dataset == "BA" else erdos_renyi_graph
    data = generate(100 if is_quick() else int(run.setting), seed=run.seed)
    task = Task(data, "n0", data.edge_types[0], DIM, run.seed, {}, {})
    assert all(torch.isfinite(z).all() for z in METHODS[run.method](task).embeddings.values())
    return task.row | {"edges": data.num_edges}


OURS = ("HAWE", "CHAWE")
TRIVIAL = ("typed degrees", "majority class")
PEERS = ("ReFeX", "RolX", "Role2Vec", "GraphWave", "DeepWalk, tuned", "HGT")
SLOW = ("HAWE reference", *PEERS)

EXPERIMENTS = {
    "classify": Experiment(classify, ("airports:airport", *SITE_TASKS), (*OURS, *TRIVIAL)),
    "peers": Experiment(classify, SMALL_TASKS, PEERS, once=PEERS),
    "coarse_reference": Experiment(
        classify, SMALL_TASKS[:1], ["CHAWE reference"], once=["CHAWE reference"]
    ),
    "threads": Experiment(
        classify,
        SMALL_TASKS,
        (*OURS, "HAWE sgd", "HAWE reference"),
        once=SLOW,
        threads=(1, 2),
    ),
    "thinned": Experiment(thinned, SMALL_TASKS[:1], (*OURS, *TRIVIAL, *SLOW), once=SLOW),
    "plain": Experiment(variant, SMALL_TASKS, ["HAWE"], ["min_walk_length=None"]),
    "sensitivity": Experiment(variant, SMALL_TASKS[:2], ["HAWE"], SENSITIVITY),
    "run_time": Experiment(
        run_time, ("ER", "BA"), OURS, ("100", "1000", "10000", "100000"), quick_dataset="BA"
    ),
}

if __name__ == "__main__":
    main("roles", EXPERIMENTS)
