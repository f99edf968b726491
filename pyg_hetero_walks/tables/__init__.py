"""A user's own tables in, embeddings under their own ids out."""

from .build import EdgeTable, NodeIds, NodeTable, from_tables
from .results import read_embeddings, write_embeddings

__all__ = [
    "EdgeTable",
    "NodeIds",
    "NodeTable",
    "from_tables",
    "read_embeddings",
    "write_embeddings",
]
