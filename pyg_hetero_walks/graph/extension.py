"""Finds a graph's nodes in a later state of it."""

import numpy as np
import torch

from .typed_graph import TypedGraph

_EDGES_PER_CHUNK = 2**22


def ids_in_extension(old: TypedGraph, new: TypedGraph) -> np.ndarray:
    """Each old node's graph-wide id in `new`, which must hold every old node and edge."""
    advice = "embed needs the fitted graph plus appended nodes and added edges"
    counts = dict(new.schema.named_counts)
    if set(counts) != set(old.schema.node_types):
        raise ValueError(
            f"The node types {list(counts)} are not the fitted {list(old.schema.node_types)}. "
            f"{advice}"
        )
    for name, count in old.schema.named_counts:
        if counts[name] < count:
            raise ValueError(f"{name!r} has {counts[name]} nodes, but had {count}. {advice}")
    ids = np.concatenate(
        [new.schema.node_range(name).start + np.arange(n) for name, n in old.schema.named_counts]
    )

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
