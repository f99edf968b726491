"""The peers whose settings are searched, with the values that each search tries."""

from collections.abc import Callable, Iterator
from functools import partial

from . import karateclub_peers, pyg_models
from .gensim_peers import skip_gram
from .hegan import hegan
from .metapaths import round_trips
from .task import Fitted, Task
from .tuning import Tuned


def _skip_gram(task: Task, every_relation: bool | None, **setting: int) -> Iterator[Fitted]:
    """gensim's learning rate falls to zero, so longer training is a new fit with more `walks`."""
    metapath = None if every_relation is None else round_trips(task, every_relation)
    yield Fitted(skip_gram(task.data, task.dim, task.seed, task.row, metapath, **setting))


_WALKS = {"window": (5, 2), "walks": (10, 20, 40, 80)}

PEERS: dict[str, Callable[[Task], Fitted]] = {
    "DeepWalk, tuned": Tuned(partial(_skip_gram, every_relation=None), _WALKS),
    "metapath2vec": Tuned(_skip_gram, {"every_relation": (False, True)} | _WALKS),
    "PyG MetaPath2Vec": Tuned(
        pyg_models.metapath2vec, {"every_relation": (False, True), "lr": (0.01, 0.03)}
    ),
    "TransE": Tuned(
        pyg_models.transe, {"p_norm": (2, 1), "margin": (1.0, 0.5), "lr": (0.01, 0.003)}
    ),
    "R-GCN": Tuned(pyg_models.rgcn, {"lr": (0.01, 0.003), "penalty": (0.01, 0.1)}),
    "HDGI": Tuned(pyg_models.hdgi, {"every_relation": (True, False), "lr": (0.001, 0.01)}),
    "HeGAN": Tuned(hegan, {"lr": (1e-4, 1e-3)}, patience=8),
    "Role2Vec": Tuned(
        karateclub_peers.role2vec, {"wl_iterations": (1, 2), "epochs": (1, 4, 16)}, for_roles=True
    ),
    "GraphWave": Tuned(karateclub_peers.graphwave, {"heat_coefficient": (100, 10)}, for_roles=True),
}
