"""The role embeddings of karateclub and graphrole. All ignore types."""

from collections.abc import Iterator
from typing import Any

import networkx
import numpy as np
import torch

from pyg_hetero_walks.graph import TypedGraph

from .harness import is_quick, measured
from .pyg_models import triplets
from .task import Fitted, Task


def _untyped(graph: TypedGraph) -> networkx.Graph:
    untyped, (source, _, target) = networkx.empty_graph(graph.schema.total_nodes), triplets(graph)
    untyped.add_edges_from(zip(source.tolist(), target.tolist(), strict=True))
    return untyped


def _standardised(graph: TypedGraph, table: np.ndarray) -> Fitted:
    """Some methods' columns vary too little for a regularised classifier."""
    vectors = torch.tensor(table).float()
    vectors = (vectors - vectors.mean(0)) / vectors.std(0).clamp(min=1e-12)
    return Fitted(graph.schema.split_by_type(vectors))


def _fit(model: Any, task: Task) -> Fitted:
    graph = TypedGraph(task.data)
    untyped = _untyped(graph)
    with measured(task.row):
        model.fit(untyped)
    return _standardised(graph, model.get_embedding())


def _recursive_features(untyped: networkx.Graph) -> Any:
    """On a log scale, or a few hubs would decide the roles."""
    from graphrole import RecursiveFeatureExtractor

    features = RecursiveFeatureExtractor(untyped, aggs=["sum", "mean"]).extract_features()
    return np.log1p(features.sort_index().astype(float))


def refex(task: Task) -> Fitted:
    graph = TypedGraph(task.data)
    untyped = _untyped(graph)
    with measured(task.row):
        features = _recursive_features(untyped)
    return Fitted(graph.schema.split_by_type(torch.tensor(features.to_numpy()).float()))


def rolx(task: Task) -> Iterator[Fitted]:
    """A round doubles the number of roles, from 4 to that of ReFeX's features."""
    from graphrole import RoleExtractor

    graph = TypedGraph(task.data)
    features = _recursive_features(_untyped(graph))
    for count in np.unique(np.minimum(2 ** np.arange(2, 8), features.shape[1])):
        roles = RoleExtractor(int(count))
        roles.extract_role_factors(features)
        yield _standardised(graph, roles.node_role_factor.to_numpy())


def role2vec(task: Task, wl_iterations: int, epochs: int) -> Iterator[Fitted]:
    from karateclub import Role2Vec

    model = Role2Vec(
        walk_number=1 if is_quick() else 10,
        walk_length=10,
        dimensions=task.dim,
        workers=torch.get_num_threads(),
        epochs=epochs,
        wl_iterations=wl_iterations,
        seed=task.seed,
    )
    yield _fit(model, task)


def graphwave(task: Task, heat_coefficient: float) -> Iterator[Fitted]:
    """PyGSP divides the heat by the largest eigenvalue, so the default of 1 hardly spreads."""
    from karateclub import GraphWave

    samples, order = (4, 4) if is_quick() else (task.dim // 2, 100)
    yield _fit(GraphWave(samples, 100 / samples, heat_coefficient, order, seed=task.seed), task)
