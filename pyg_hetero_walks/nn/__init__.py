"""Models: `torch.nn.Module`s that turn a graph into node vectors."""

from .base import WalkModel
from .han import HAN
from .hawe import CHAWE, HAWE
from .hgt import HGT
from .rfrl import RFRL

MODELS: dict[str, type[RFRL] | type[HAWE]] = {"rfrl": RFRL, "hawe": HAWE, "chawe": CHAWE}

__all__ = ["CHAWE", "HAN", "HAWE", "HGT", "MODELS", "RFRL", "WalkModel"]
