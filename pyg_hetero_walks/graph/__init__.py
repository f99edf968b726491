"""One validated, typed CSR: the only code that reads a user's graph."""

from .marks import made_from_links
from .options import GraphOptions, Reading, ReverseEdgeTypes
from .schema import EdgeType, NodeIndex, Schema
from .typed_graph import GraphInput, TypedGraph, as_typed_graph, read_like

__all__ = [
    "EdgeType",
    "GraphInput",
    "GraphOptions",
    "NodeIndex",
    "Reading",
    "ReverseEdgeTypes",
    "Schema",
    "TypedGraph",
    "as_typed_graph",
    "made_from_links",
    "read_like",
]
