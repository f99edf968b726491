"""Scores, search, explanations and plots for any `{node type: Tensor}` of embeddings."""

from .explanation import Contrast, explain
from .labels import predict_labels
from .link_split import LinkSplit, split_links
from .links import link_prediction
from .nodes import node_classification, node_clustering
from .plots import plot_embeddings, plot_patterns
from .ranking import link_ranking
from .score import Score
from .search import Ranking, nearest_nodes, top_links

__all__ = [
    "Contrast",
    "LinkSplit",
    "Ranking",
    "Score",
    "explain",
    "link_prediction",
    "link_ranking",
    "nearest_nodes",
    "node_classification",
    "node_clustering",
    "plot_embeddings",
    "plot_patterns",
    "predict_labels",
    "split_links",
    "top_links",
]
