"""The HAN and HGT baselines."""

from .han import HAN
from .hgt import HGT

__all__ = ["HAN", "HGT"]
