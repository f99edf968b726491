"""HAWE and CHAWE: which nodes play the same role."""

from .model import CHAWE, HAWE

__all__ = ["CHAWE", "HAWE"]
