"""The distinct edges of one relation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .read import StoredEdges


def edge_keys(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """One integer per edge that sorts by source, then target."""
    keys = source << 32
    keys |= target
    return keys


def edge_ends(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


@dataclass(frozen=True)
class EdgeSet:
    """Sorted, distinct `edge_keys`, and their weights if the relation has any."""

    keys: np.ndarray
    weight: np.ndarray | None

    @classmethod
    def from_stored(cls, edges: StoredEdges, drop_self_loops: bool) -> "EdgeSet":
        keys, weight = edge_keys(edges.source, edges.target), edges.weight
        if drop_self_loops:
            keep = edges.source != edges.target
            keys, weight = keys[keep], None if weight is None else weight[keep]
        return cls._merge_repeats(keys, weight)

    @classmethod
    def _merge_repeats(cls, keys: np.ndarray, weight: np.ndarray | None) -> "EdgeSet":
        if weight is None:
            keys.sort()
        else:
            order = keys.argsort()
            keys, weight = keys[order], weight[order]
        is_first = np.ones(len(keys), np.bool_)
        np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
        if is_first.all():
            return cls(keys, weight)
        if weight is not None:
            weight = np.add.reduceat(weight, np.flatnonzero(is_first))
        return cls(keys[is_first], weight)

    @cached_property
    def transposed(self) -> "EdgeSet":
        keys = self.keys << 32
        keys |= self.keys >> 32
        return self._merge_repeats(keys, self.weight)

    def mirrors(self, other: "EdgeSet") -> bool:
        return len(self.keys) == len(other.keys) and np.array_equal(
            self.transposed.keys, other.keys
        )

    def num_mirrored(self, other: "EdgeSet") -> int:
        return int(np.isin(self.transposed.keys, other.keys, assume_unique=True).sum())

    def sums(self) -> tuple[int, int, int]:
        """Of the sources, the targets and their products: a mirror swaps the first two."""
        source, target = edge_ends(self.keys)
        return int(source.sum()), int(target.sum()), int(source @ target)

    def _plus(self, other: "EdgeSet") -> "EdgeSet":
        """All edges of both, which are either both weighted or both not. Weights add up."""
        weight = None
        if self.weight is not None and other.weight is not None:
            weight = np.concatenate([self.weight, other.weight])
        return self._merge_repeats(np.concatenate([self.keys, other.keys]), weight)

    def completed_by(self, other: "EdgeSet") -> "EdgeSet":
        """Adds the edges that only `other` has. Own weights win where there are any."""
        if np.array_equal(self.keys, other.keys):
            return other if self.weight is None else self
        if self.weight is None and other.weight is None:
            return self._plus(other)
        first, second = (other, self) if self.weight is None else (self, other)
        extra = ~np.isin(second.keys, first.keys, assume_unique=True)
        return first._plus(EdgeSet(second.keys[extra], second.weight_or_ones()[extra]))

    def weight_or_ones(self) -> np.ndarray:
        return np.ones(len(self.keys)) if self.weight is None else self.weight

    def split_off_zeros(self) -> tuple["EdgeSet", "EdgeSet | None"]:
        """The edges of positive weight, and the others if there are any."""
        if self.weight is None or self.weight.all():
            return self, None
        keep = self.weight > 0
        positive = EdgeSet(self.keys[keep], self.weight[keep])
        return positive, EdgeSet(self.keys[~keep], self.weight[~keep])
