"""karateclub's role embeddings. Both ignore types."""

from collections.abc import Iterator
from typing import Any

import networkx
import torch

from pyg_hetero_walks.graph import TypedGraph

from .harness import is_quick, measured
from .pyg_models import triplets
from .task import Fitted, Task


def _fit(model: Any, task: Task) -> Fitted:
    graph = TypedGraph(task.data)
    untyped, (source, _, target) = networkx.empty_graph(graph.schema.total_nodes), triplets(graph)
    untyped.add_edges_from(zip(source.tolist(), target.tolist(), strict=True))
    with measured(task.row):
        model.fit(untyped)
    vectors = torch.from_numpy(model.get_embedding()).float()
    # GraphWave's columns vary too little for a regularised classifier to use them as they are.
    vectors = (vectors - vectors.mean(0)) / vectors.std(0).clamp(min=1e-12)
    return Fitted(graph.schema.split_by_type(vectors))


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
