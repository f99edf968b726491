"""Scores for any `{node type: Tensor}` of embeddings."""

from .common import Score
from .link_split import LinkSplit, split_links
from .links import link_prediction
from .nodes import node_classification, node_clustering

__all__ = [
    "LinkSplit",
    "Score",
    "link_prediction",
    "node_classification",
    "node_clustering",
    "split_links",
]
