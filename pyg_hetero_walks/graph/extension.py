"""Finds a graph's nodes in a later state of it."""

import numpy as np
import torch
from torch import Tensor

from .edge_set import edge_keys
from .schema import EdgeType, Schema
from .typed_graph import TypedGraph

_EDGES_PER_CHUNK = 2**22
_SAMPLED_EDGES = 2**13


def ids_of_old_nodes(old: Schema, new: Schema) -> np.ndarray:
    """Each old node's graph-wide id in `new`, which has the same types and no fewer nodes."""
    advice = "Keep every node in its row, even one without edges, and append new ones"
    counts = dict(new.named_counts)
    if set(counts) != set(old.node_types):
        raise ValueError(
            f"The node types {list(counts)} are not the fitted {list(old.node_types)}. {advice}"
        )
    for name, count in old.named_counts:
        if counts[name] < count:
            raise ValueError(f"{name!r} has {counts[name]} nodes, but had {count}. {advice}")
    return np.concatenate([new.node_range(t).start + np.arange(n) for t, n in old.named_counts])


def ids_in_extension(old: TypedGraph, new: TypedGraph) -> np.ndarray:
    """As `ids_of_old_nodes`, for a graph that also holds every old edge."""
    advice = "embed needs the fitted graph plus appended nodes and added edges. Otherwise use refit"
    ids = ids_of_old_nodes(old.schema, new.schema)
    for begin in range(0, old.num_edges, _EDGES_PER_CHUNK):
        edges = np.arange(begin, min(begin + _EDGES_PER_CHUNK, old.num_edges))
        for edge_type, pairs in _missing(old, new, ids, edges).items():
            ends = pairs[:, 0].tolist()
            raise ValueError(f"The fitted edge {ends} of {edge_type} is missing. {advice}")
    return ids


def link_hashes(pairs: np.ndarray) -> Tensor:
    mixed = edge_keys(*pairs).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return torch.from_numpy((mixed >> 12).view(np.int64))


def with_removed_links(
    former: dict[EdgeType, Tensor], old: TypedGraph, new: TypedGraph
) -> dict[EdgeType, Tensor]:
    """Adds the `link_hashes` of a sample of the links that only `old` has, and keeps the latest."""
    edges = np.arange(0, old.num_edges, old.num_edges // _SAMPLED_EDGES + 1)
    removed = _missing(old, new, ids_of_old_nodes(old.schema, new.schema), edges)
    nothing = torch.empty(0, dtype=torch.long)
    return former | {
        name: torch.cat([link_hashes(pairs), former.get(name, nothing)])[:_SAMPLED_EDGES].clone()
        for name, pairs in removed.items()
    }


def _missing(
    old: TypedGraph, new: TypedGraph, ids: np.ndarray, edges: np.ndarray
) -> dict[EdgeType, np.ndarray]:
    """Those of the positions `edges` in `old` that `new` lacks, as pairs of per-type ids."""
    schema, position = old.schema, dict(zip(new.schema.edge_types, new.schema.same_as, strict=True))
    relation_ids = np.array([position.get(name, -1) for name in schema.edge_types])
    ends = np.stack([np.searchsorted(old.rowptr, edges, side="right") - 1, old.col[edges]])
    relation = old.relation[edges]
    is_lost = ~new.are_edges(ids[ends[0]], relation_ids[relation], ids[ends[1]])
    ends, relation = ends[:, is_lost], relation[is_lost]
    return {
        schema.edge_types[i]: ends[:, relation == i]
        - schema.offsets[schema.endpoint_types[i], None]
        for i in np.unique(relation)
    }
