"""Every embedding method behind one call."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.graph import TypedGraph
from pyg_hetero_walks.nn import CHAWE, HAWE, RFRL, HeteroSpectral
from pyg_hetero_walks.nn.ops import sparse_matmul
from pyg_hetero_walks.nn.spectral.walk_operator import step_matrix
from pyg_hetero_walks.sampler.transitions import free_steps

from . import gensim_peers, role_peers, spectral_peers
from .harness import is_quick, measured
from .peers import PEERS
from .task import Fitted, Task


def fitted(model: Any, epochs: int | None = None) -> Any:
    """`epochs` is for the models that have any."""
    return model.fit(progress=False, **{"epochs": epochs} if hasattr(model, "loss") else {})


def warm_up(model_class: Any, **options: Any) -> None:
    """Compiles or loads the kernels, which no timing includes."""
    data = planted_graph(40, 20, 8, seed=0)
    data["user"].x = torch.rand(40, 3)
    fitted(model_class(data, 16, **options), 1).embeddings()


def ours(model_class: Any, task: Task, trained: bool = True, **options: Any) -> Fitted:
    """Timed from the `HeteroData` to every type's vectors."""
    options |= task.options
    warm_up(model_class, **options)
    with measured(task.row):
        model = model_class(task.data, task.dim, seed=task.seed, **options)
        embeddings = (fitted(model, 1 if is_quick() else None) if trained else model).embeddings()
    return Fitted(embeddings, getattr(model, "score", None))


def fast_peer(embed: Any, task: Task) -> Fitted:
    return Fitted(embed(task.data, task.dim, task.seed, task.row))


def deepwalk(task: Task) -> Fitted:
    return Fitted(gensim_peers.skip_gram(task.data, task.dim, task.seed, task.row))


def reference(kind: str, task: Task) -> Fitted:
    walk_length = task.options.get("walk_length", 6)
    return Fitted(
        gensim_peers.hawe_reference(task.data, task.dim, task.seed, task.row, kind, walk_length)
    )


def typed_degrees(task: Task) -> Fitted:
    """The logarithm of the number of neighbours of each type, and its means after 1 and 2 steps."""
    for row in ({}, task.row):
        with measured(row):
            graph = TypedGraph(task.data)
            step = step_matrix(free_steps(graph))
            types = torch.from_numpy(graph.schema.type_of(np.arange(graph.schema.total_nodes)))
            adjacency = step.sign()
            hops = [sparse_matmul(adjacency, torch.nn.functional.one_hot(types).float()).log1p()]
            for _ in range(2):
                hops.append(sparse_matmul(step, hops[-1]))
    return Fitted(graph.schema.split_by_type(torch.cat(hops, dim=1)))


def majority(task: Task) -> Fitted:
    """On constant vectors, a classifier predicts the most frequent class."""
    with measured(task.row):
        return Fitted({t: torch.zeros(store.num_nodes, 1) for t, store in task.data.node_items()})


def popularity(task: Task) -> Fitted:
    graph = TypedGraph(task.data)
    with measured(task.row):
        degree = torch.from_numpy(graph.in_degree(graph.schema.edge_type_id(task.hidden)))
    return Fitted(None, lambda _, pairs: degree[pairs[1]])


METHODS: dict[str, Callable[[Task], Fitted]] = {
    "HeteroSpectral": partial(ours, HeteroSpectral),
    "RFRL": partial(ours, RFRL),
    "RFRL, untrained": partial(ours, RFRL, trained=False),
    "ProNE": partial(fast_peer, spectral_peers.prone),
    "Cleora": partial(fast_peer, spectral_peers.cleora),
    "HAWE": partial(ours, HAWE),
    "CHAWE": partial(ours, CHAWE),
    "HAWE sgd": partial(ours, HAWE, solver="sgd"),
    "DeepWalk": deepwalk,
    **PEERS,
    "HAWE reference": partial(reference, "haw"),
    "CHAWE reference": partial(reference, "chaw"),
    "ReFeX": role_peers.refex,
    "typed degrees": typed_degrees,
    "majority class": majority,
    "popularity": popularity,
}
