"""HeteroSpectral against the fast peers and a leaderboard, and from one day to the next."""

import copy
from statistics import median

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.metrics import f1_score
from torch_geometric.data import HeteroData

from pyg_hetero_walks.evaluation import (
    LinkSplit,
    link_ranking,
    node_classification,
    node_clustering,
)
from pyg_hetero_walks.evaluation.labels import predict_labels
from pyg_hetero_walks.graph.edit import Links
from pyg_hetero_walks.nn import HeteroSpectral

from .graphs import hgb_graph, load_graph, load_task
from .harness import Experiment, Row, Run, is_quick, main, measured
from .methods import METHODS, fitted, warm_up
from .planted import PLANTED
from .proximity import DIM, GRAPHS, MODELS, scores_of, task_of
from .spectral_peers import plain_svd
from .task import Fitted, Task

RACERS = ("HeteroSpectral", "ProNE", "Cleora")
OURS = ("HeteroSpectral", "RFRL")
_DAILY_CHANGE = 0.05


def _task(run: Run, data: HeteroData, dim: int) -> Task:
    return Task(data, data.node_types[0], data.edge_types[0], dim, run.seed, {}, {})


def race(run: Run) -> Row:
    """The setting is the size of the vectors. A call of under a second gets three tries."""
    data, rows = load_graph(run.dataset), []
    while len(rows) < 3 and (not rows or rows[0]["seconds"] < 1):
        METHODS[run.method](task := _task(run, data, int(run.setting)))
        rows.append(task.row)
    return min(rows, key=lambda row: row["seconds"])


def planted(run: Run) -> Row:
    data = PLANTED[run.dataset]() if run.dataset in PLANTED else load_graph(run.dataset)
    task, y = _task(run, data, 16 if is_quick() else 128), data["user"].y
    if run.method == "plain SVD":
        vectors = plain_svd(data, int(y.max()) + 1, run.seed, task.row)
    else:
        vectors = METHODS[run.method](task).embeddings
    return task.row | {"nmi": node_clustering(vectors, "user", y, repeats=3)["nmi"].mean}


def leaderboard(run: Run) -> Row:
    """HGB's split and scores. Only training labels reach `predict_labels`."""
    data = load_graph(run.dataset) if is_quick() else hgb_graph(run.dataset)
    labelled, row = next(name for name, store in data.node_items() if "y" in store), {}
    store, use_features = data[labelled], run.method.endswith("features")
    warm_up(HeteroSpectral, use_features=use_features)
    with measured(row):
        model = fitted(HeteroSpectral(data, use_features=use_features, seed=run.seed))
        found = predict_labels(
            model.embeddings(), labelled, store.y, store.train_mask, seed=run.seed
        )
    predicted = found.argmax(1) if store.y.dim() == 1 else found > 0.5
    pair = (store.y[store.test_mask], predicted[store.test_mask])
    return row | {f"{mean}_f1": f1_score(*pair, average=mean) for mean in ("micro", "macro")}


def halves(run: Run) -> Row:
    """The setting is the percentage of the labelled nodes whose features are shuffled."""
    data, labelled, _ = load_task(run.dataset)
    data, store = copy.copy(data), data[labelled]
    for other in data.node_stores:
        other.num_nodes = other.num_nodes
        del other.x
    moved = torch.randperm(len(store.x))[: len(store.x) * int(run.setting) // 100]
    data[labelled].x = store.x.index_put((moved,), store.x[moved.roll(1)])
    z = fitted(MODELS[run.method](data, use_features=True, seed=run.seed))(labelled).detach()
    parts = dict(zip(("both", "structure", "features"), (z, *z.chunk(2, dim=1)), strict=True))
    return {
        name: node_classification(parts, name, store.y, repeats=3, seed=run.seed)["micro_f1"].mean
        for name in parts
    }


def days(run: Run) -> Row:
    """Each day lacks another 2.5% of every relation's links. The setting is the number of days."""
    task, split = task_of(run)
    links, rng = Links(task.data), np.random.default_rng(run.seed)
    relations, model_class = [*map(links.relation, links.originals())], MODELS[run.method]

    def next_graph() -> HeteroData:
        today = copy.copy(task.data)
        for relation in relations:
            relation.edit(today, relation.keys[rng.random(len(relation.keys)) < _DAILY_CHANGE / 2])
        return today

    model, cosines, times, row = fitted(model_class(next_graph(), DIM, seed=run.seed)), [], [], {}
    for _ in range(1 if is_quick() else int(run.setting)):
        today, old = next_graph(), model
        with measured(row):
            (model := old.refit(today, progress=False)).embeddings()
        linked = ~(old.isolated() | model.isolated())
        cosines.append(float(F.cosine_similarity(old(), model())[linked].detach().mean()))
        times.append(row["cpu_seconds"])
    task, split = (
        task._replace(data=today),
        LinkSplit(today, task.hidden, split.positive, task.data),
    )
    fresh = scores_of(METHODS[run.method](task), task, split)
    own = scores_of(Fitted(model.embeddings(), model.score), task._replace(row={}), split)
    changes = {name: own[name] - fresh[name] for name in ("micro_f1@20", "auc", "recall")}
    return changes | {
        "lowest_cosine": min(cosines),
        "time_share": median(times) / fresh["cpu_seconds"],
    }


def serving(run: Run) -> Row:
    task, split = task_of(run)
    model = fitted(MODELS[run.method](task.data, DIM, seed=run.seed))
    tables = dict(zip(split.edge_type[::2], model.link_vectors(split.edge_type), strict=True))
    return {
        "score": link_ranking(model, split)["recall"].mean,
        "link_vectors": link_ranking(tables, split, method="dot")["recall"].mean,
        "cosine": link_ranking(model.embeddings(), split)["recall"].mean,
    }


_FINDERS = (*OURS, "RFRL, untrained", "ProNE", "plain SVD")
EXPERIMENTS = {
    "race": Experiment(
        race, (*GRAPHS, "epinions", "dense-1000000"), RACERS, ("64", "128"), RACERS, (1, 2)
    ),
    "planted": Experiment(planted, list(PLANTED), _FINDERS, once=_FINDERS),
    "leaderboard": Experiment(
        leaderboard, ("acm", "imdb", "dblp"), ("HeteroSpectral + features", "HeteroSpectral")
    ),
    "halves": Experiment(halves, ("acm", "imdb"), OURS[:1], ("0", "50", "100")),
    "days": Experiment(days, GRAPHS, OURS, ("1", "30"), OURS),
    "serving": Experiment(serving, GRAPHS, OURS, once=OURS),
}

if __name__ == "__main__":
    main("spectral", EXPERIMENTS)
