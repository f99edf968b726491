"""RFRL: which nodes are close."""

from .model import RFRL

__all__ = ["RFRL"]
