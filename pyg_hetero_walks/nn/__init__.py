"""Models: `torch.nn.Module`s that turn a graph into node vectors or ranked links."""

from .base import MODELS, WalkModel
from .gnn import HAN, HGT
from .hawe import CHAWE, HAWE
from .ranker.model import LinkRanker
from .rfrl import RFRL
from .spectral.model import HeteroSpectral

__all__ = [
    "CHAWE",
    "HAN",
    "HAWE",
    "HGT",
    "MODELS",
    "RFRL",
    "HeteroSpectral",
    "LinkRanker",
    "WalkModel",
]
