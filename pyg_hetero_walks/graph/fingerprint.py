"""Tells whether two graphs are the same, without keeping either."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from ..kernels.digest import add_edge_hashes, sum_entry_hashes
from .read import read_node_schema
from .schema import Schema
from .typed_graph import TypedGraph, read_like

# A hash per edge type or node type, under "links", "weights" and "features".
Fingerprint = dict[str, dict[Any, int]]


def edge_fingerprint(graph: TypedGraph) -> Fingerprint:
    schema = graph.schema
    sums = np.zeros((len(schema.edge_types), 2), np.uint64)
    first_node = schema.offsets[schema.endpoint_types]
    for part in filter(None, (graph, graph.unwalked)):
        weight_bits = part.weight.view(np.int32) if part is graph else np.zeros_like(part.col)
        add_edge_hashes(part.rowptr, part.col, part.relation, weight_bits, first_node, sums)
    links, weights = (sums[list(schema.same_as)] >> 1).T.tolist()
    return {
        "links": dict(zip(schema.edge_types, links, strict=True)),
        "weights": dict(zip(schema.edge_types, weights, strict=True)),
    }


def feature_fingerprint(features: dict[str, Tensor]) -> Fingerprint:
    """Dense and sparse forms of the same values agree."""

    def digest(x: Tensor) -> int:
        if not x.is_sparse:
            return sum_entry_hashes(np.empty(0, np.int64), x.numpy().ravel()) >> 1
        row, column = x.indices().numpy()
        return sum_entry_hashes(row * x.size(1) + column, x.values().numpy()) >> 1

    return {"features": {name: digest(x) for name, x in features.items()}}


def require_same_content(seen: Fingerprint, given: Fingerprint) -> None:
    """Compares the parts that both have."""
    for part in (part for part in seen if part in given):
        for name in {**seen[part], **given[part]}:
            if seen[part].get(name) != given[part].get(name):
                raise other_graph(f"{part} of {name!r}")


def other_graph(difference: str) -> ValueError:
    return ValueError(
        f"This is not the graph that the model was fitted on: the {difference} differ. If its "
        "nodes were numbered anew, build it with the old ids, as from_tables(..., ids=ids) does. "
        "For a changed graph, load the model with its own and call embed or refit with the new one"
    )


def read_in_order(data: Data | HeteroData, schema: Schema, options: dict[str, Any]) -> TypedGraph:
    """As `read_like`, and with the types in the order of `schema`, whatever theirs in `data`."""
    if not isinstance(data, HeteroData):
        return read_like(data, schema, **options)
    own, ordered = read_node_schema(data), HeteroData()
    counts, edges = dict(own.named_counts), dict(data.edge_items())
    for name in {**dict.fromkeys(schema.node_types), **counts}:
        if name in counts:
            ordered[name].num_nodes = counts[name]
    for edge_type in {**dict.fromkeys(schema.edge_types), **edges}:
        if edge_type in edges:
            ordered[edge_type].update(edges[edge_type])
    graph = read_like(ordered, schema, **options)
    if graph.schema.node_types != own.node_types:
        rows = np.concatenate([own.global_ids(name, None) for name in graph.schema.node_types])
        graph.schema = replace(graph.schema, input_rows=torch.from_numpy(rows))
    return graph
