"""ProNE, Cleora and a plain SVD. None of them knows node types."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix
from scipy.sparse.linalg import svds
from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_hetero_walks.graph import TypedGraph

from .harness import Row, measured


def _adjacency(graph: TypedGraph) -> csr_matrix:
    size = graph.schema.total_nodes
    ones = np.ones(graph.num_edges, np.float32)
    matrix = csr_matrix((ones, graph.col, graph.rowptr), (size, size), copy=True)
    matrix.sum_duplicates()
    return matrix


def _by_type(graph: TypedGraph, nodes: np.ndarray, vectors: np.ndarray) -> dict[str, Tensor]:
    table = torch.zeros(graph.schema.total_nodes, vectors.shape[1])
    table[nodes] = torch.from_numpy(vectors.copy()).float()
    return graph.schema.split_by_type(table)


def prone(data: HeteroData, dim: int, seed: int, row: Row, **setting: Any) -> dict[str, Tensor]:
    """nodevectors' ProNE, timed from a ready adjacency matrix of the linked nodes."""
    from nodevectors import ProNE

    graph = TypedGraph(data)
    linked = np.flatnonzero(np.diff(graph.rowptr))
    matrix = _adjacency(graph)[linked][:, linked]
    ProNE(2).fit_transform(csr_matrix(1 - np.eye(8, dtype=np.float32)))  # Warms up.
    np.random.seed(seed)
    with measured(row):
        vectors = ProNE(dim, **setting).fit_transform(matrix)
    return _by_type(graph, linked, vectors)


def cleora(data: HeteroData, dim: int, seed: int, row: Row, **setting: Any) -> dict[str, Tensor]:
    """pycleora, timed from its own graph, which it builds from lines of text."""
    import pycleora

    graph, threads = TypedGraph(data), torch.get_num_threads()
    source, target = _adjacency(graph).nonzero()
    lines = map("{} {}".format, source[source < target].tolist(), target[source < target].tolist())
    own = pycleora.SparseMatrix.from_iterator(
        lines, "complex::reflexive::node", num_workers=threads
    )
    with measured(row):
        vectors = pycleora.embed(own, dim, seed=seed, num_workers=threads, **setting)
    return _by_type(graph, np.array(own.entity_ids, np.int64), vectors)


def plain_svd(data: HeteroData, rank: int, seed: int, row: Row) -> dict[str, Tensor]:
    """The first relation's `rank` leading singular vectors, less the one of the degrees."""
    source, _, target = edge_type = data.edge_types[0]
    pairs, shape = (
        data[edge_type].edge_index.numpy(),
        (data[source].num_nodes, data[target].num_nodes),
    )
    matrix = csr_matrix((np.ones(pairs.shape[1]), pairs), shape)
    with measured(row):
        left, values, right = svds(matrix, rank, random_state=seed)
    kept = np.argsort(-values)[1:]
    return {
        source: torch.tensor(left[:, kept]).float(),
        target: torch.tensor(right[kept].T).float(),
    }
