"""The papers' graphs, and generated ones."""

from .generated import barabasi_albert_graph, erdos_renyi_graph, pinwheel_graph, planted_graph
from .hawe_graphs import AirTraffic, StackExchange
from .heco_graphs import HeCoACM, HeCoAMiner
from .review_graphs import AmazonHIN, YelpHIN

__all__ = [
    "AirTraffic",
    "AmazonHIN",
    "HeCoACM",
    "HeCoAMiner",
    "StackExchange",
    "YelpHIN",
    "barabasi_albert_graph",
    "erdos_renyi_graph",
    "pinwheel_graph",
    "planted_graph",
]
