"""One validated, typed CSR: the only code that reads a user's graph."""

from .schema import EdgeType, NodeIndex, Schema
from .typed_graph import GraphInput, ReverseEdgeTypes, TypedGraph, as_typed_graph

__all__ = [
    "EdgeType",
    "GraphInput",
    "NodeIndex",
    "ReverseEdgeTypes",
    "Schema",
    "TypedGraph",
    "as_typed_graph",
]
