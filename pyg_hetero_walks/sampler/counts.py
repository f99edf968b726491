"""How often each node's walks have each pattern."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..kernels.patterns import regroup, tally


class Counts(NamedTuple):
    """A CSR of nodes by tokens."""

    rowptr: np.ndarray
    token: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, tokens: np.ndarray, num_tokens: int) -> "Counts":
        """From `tokens` [nodes, walks]."""
        out = cls._with_room(len(tokens), tokens.size)
        tally(tokens, np.zeros(num_tokens, np.int32), *out)
        return out._trimmed()

    def regrouped(self, targets: np.ndarray, num_tokens: int) -> "Counts":
        """With token `t` counted as each of `targets[t]`, other than -1."""
        out = self._with_room(self.num_nodes, len(self.token) * targets.shape[1])
        regroup(*self, targets, np.zeros(num_tokens, np.int32), *out)
        return out._trimmed()

    @classmethod
    def _with_room(cls, num_nodes: int, size: int) -> "Counts":
        return cls(np.empty(num_nodes + 1, np.int64), *np.empty((2, size), np.int32))

    def _trimmed(self) -> "Counts":
        size = self.rowptr[-1]
        return Counts(self.rowptr, self.token[:size].copy(), self.value[:size].copy())

    @property
    def num_nodes(self) -> int:
        return len(self.rowptr) - 1

    def entry_nodes(self) -> np.ndarray:
        return np.arange(self.num_nodes).repeat(np.diff(self.rowptr))

    def sorted(self) -> "Counts":
        """With each node's tokens in rising order."""
        order = (self.entry_nodes() << 32 | self.token).argsort()
        return Counts(self.rowptr, self.token.take(order), self.value.take(order))

    def root_frequencies(self, total: int) -> np.ndarray:
        return np.sqrt(self.value / np.float32(total), dtype=np.float32)

    @classmethod
    def stack(cls, parts: Sequence["Counts"]) -> "Counts":
        empty = np.empty(0, np.int32)
        sizes = np.concatenate([[0], *(np.diff(part.rowptr) for part in parts)])
        token = np.concatenate([empty, *(part.token for part in parts)])
        return cls(sizes.cumsum(), token, np.concatenate([empty, *(part.value for part in parts)]))

    def renumbered(self, new_token: np.ndarray) -> "Counts":
        """With token `t` called `new_token[t]`, and dropped if that is -1."""
        token = new_token.take(self.token)
        if new_token.min(initial=0) >= 0:
            return Counts(self.rowptr, token, self.value)
        kept = np.flatnonzero(token >= 0)
        return Counts(np.searchsorted(kept, self.rowptr), token[kept], self.value[kept])
