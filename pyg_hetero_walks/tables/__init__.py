"""A user's own tables in, embeddings and rankings under their own ids out."""

from .build import from_tables
from .edges import EdgeTable
from .ids import NodeIds
from .nodes import NodeTable
from .rankings import recommend, similar
from .results import read_embeddings, read_graph, write_embeddings

__all__ = [
    "EdgeTable",
    "NodeIds",
    "NodeTable",
    "from_tables",
    "read_embeddings",
    "read_graph",
    "recommend",
    "similar",
    "write_embeddings",
]
