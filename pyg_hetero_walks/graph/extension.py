"""Finds a graph's nodes in a later state of it."""

import numpy as np
import torch

from .schema import Schema
from .typed_graph import TypedGraph

_EDGES_PER_CHUNK = 2**22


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
    position = dict(zip(new.schema.edge_types, new.schema.same_as, strict=True))
    relation_ids = np.array([position.get(name, -1) for name in old.schema.edge_types])
    for begin in range(0, old.num_edges, _EDGES_PER_CHUNK):
        edges = np.arange(begin, min(begin + _EDGES_PER_CHUNK, old.num_edges))
        source = np.searchsorted(old.rowptr, edges, side="right") - 1
        relation, target = old.relation[edges], old.col[edges]
        kept = new.are_edges(ids[source], relation_ids[relation], ids[target])
        if not kept.all():
            lost = kept.argmin()
            ends = old.schema.split_ids(torch.tensor([source[lost], target[lost]]))[1].tolist()
            edge_type = old.schema.edge_types[relation[lost]]
            raise ValueError(f"The fitted edge {ends} of {edge_type} is missing. {advice}")
    return ids
