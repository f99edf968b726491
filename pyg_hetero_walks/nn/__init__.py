"""Models: `torch.nn.Module`s that turn a graph into node vectors."""

from .base import WalkModel
from .hawe import CHAWE, HAWE
from .rfrl import RFRL

__all__ = ["CHAWE", "HAWE", "RFRL", "WalkModel"]
