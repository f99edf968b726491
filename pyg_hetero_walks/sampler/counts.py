"""How often each node's walks have each pattern."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..kernels.patterns import regroup


class Counts(NamedTuple):
    """A CSR of nodes by tokens.

    It is not SciPy's, since its columns grow with the lexicon and kernels rewrite it in place.
    """

    rowptr: np.ndarray
    token: np.ndarray
    value: np.ndarray

    @property
    def num_nodes(self) -> int:
        return len(self.rowptr) - 1

    def entry_nodes(self) -> np.ndarray:
        return np.arange(self.num_nodes).repeat(np.diff(self.rowptr))

    def sorted(self) -> "Counts":
        """With each node's tokens in rising order."""
        order = (self.entry_nodes() << 32 | self.token).argsort()
        return Counts(self.rowptr, self.token.take(order), self.value.take(order))

    @classmethod
    def stack(cls, parts: Sequence["Counts"]) -> "Counts":
        empty = np.empty(0, np.int32)
        sizes = np.concatenate([[0], *(np.diff(part.rowptr) for part in parts)])
        token = np.concatenate([empty, *(part.token for part in parts)])
        return cls(sizes.cumsum(), token, np.concatenate([empty, *(part.value for part in parts)]))

    def renumbered(self, new_token: np.ndarray, num_tokens: int) -> "Counts":
        """With token `t` called `new_token[t]`, and dropped if that is -1."""
        return Counts(self.rowptr.copy(), new_token.take(self.token), self.value.copy()).merged(
            num_tokens
        )

    def merged(self, num_tokens: int) -> "Counts":
        """With a node's equal tokens added up, and -1 dropped. It overwrites this one's arrays."""
        regroup(*self, np.zeros(num_tokens + 1, np.int32))
        return Counts(self.rowptr, self.token[: self.rowptr[-1]], self.value[: self.rowptr[-1]])


def root_shares(counts: np.ndarray, total: int) -> np.ndarray:
    shares = np.divide(counts, np.float32(total), dtype=np.float32)
    return np.sqrt(shares, out=shares)
