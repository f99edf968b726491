"""The peers whose settings are searched, with the values that each search tries."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pyg_hetero_walks.nn import HAN, HGT

from . import pyg_models, role_peers, spectral_peers
from .gensim_peers import skip_gram
from .hegan import hegan
from .metapaths import round_trips
from .task import Fitted, Task
from .tuning import Tuned


def _skip_gram(task: Task, every_relation: bool | None, **setting: int) -> Iterator[Fitted]:
    """gensim's learning rate falls to zero, so longer training is a new fit with more `walks`."""
    metapath = None if every_relation is None else round_trips(task, every_relation)
    yield Fitted(skip_gram(task.data, task.dim, task.seed, task.row, metapath, **setting))


def _in_one_go(embed: Callable[..., Any], task: Task, **setting: Any) -> Iterator[Fitted]:
    yield Fitted(embed(task.data, task.dim, task.seed, task.row, **setting))


def _gnn(model_class: Any, task: Task, lr: float) -> Iterator[Fitted]:
    """By link prediction and without features. A round is 20 epochs."""
    model = model_class(task.data, task.dim, use_features=False, seed=task.seed)
    optimizer, (batch,) = model.optimizer(lr), model.loader()
    while True:
        for _ in range(20):
            pyg_models.descend(optimizer, model.loss(batch))
        yield Fitted(model.embeddings(), model.score)


_WALKS = {"window": (5, 2), "walks": (10, 20, 40, 80)}

PEERS: dict[str, Callable[[Task], Fitted]] = {
    "ProNE, tuned": Tuned(
        partial(_in_one_go, spectral_peers.prone),
        {"mu": (0.2, 0.1, 0.0), "theta": (0.5, 1.0, 2.0, 4.0), "step": (10, 5)},
    ),
    "Cleora, tuned": Tuned(
        partial(_in_one_go, spectral_peers.cleora),
        {"num_iterations": (40, 20, 10, 5), "propagation": ("left", "symmetric")},
    ),
    "DeepWalk, tuned": Tuned(partial(_skip_gram, every_relation=None), _WALKS),
    "metapath2vec": Tuned(_skip_gram, {"every_relation": (False, True)} | _WALKS),
    "PyG MetaPath2Vec": Tuned(
        pyg_models.metapath2vec, {"every_relation": (False, True), "lr": (0.01, 0.03)}
    ),
    "TransE": Tuned(
        pyg_models.transe, {"p_norm": (2, 1), "margin": (1.0, 0.5), "lr": (0.01, 0.003)}
    ),
    "R-GCN": Tuned(pyg_models.rgcn, {"lr": (0.01, 0.003), "penalty": (0.01, 0.1)}),
    "HAN": Tuned(partial(_gnn, HAN), {"lr": (0.01, 0.003)}),
    "HGT": Tuned(partial(_gnn, HGT), {"lr": (0.01, 0.003)}),
    "HDGI": Tuned(pyg_models.hdgi, {"every_relation": (True, False), "lr": (0.001, 0.01)}),
    "HeGAN": Tuned(hegan, {"lr": (1e-4, 1e-3)}, patience=8),
    "Role2Vec": Tuned(role_peers.role2vec, {"wl_iterations": (1, 2), "epochs": (1, 4, 16)}),
    "GraphWave": Tuned(role_peers.graphwave, {"heat_coefficient": (100, 10)}),
    "RolX": Tuned(role_peers.rolx, {}, patience=2),
}
