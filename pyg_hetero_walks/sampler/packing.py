"""Patterns packed without loss into 64-bit words, and a table that numbers them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..kernels.patterns import intern, pack, unpack


class Layout(NamedTuple):
    """Where each [channel, position] of a pattern lies in its key. Padding is 0 there."""

    word: np.ndarray
    shift: np.ndarray
    mask: np.ndarray

    @property
    def num_words(self) -> int:
        return int(self.word[-1, -1]) + 1

    def pack(self, patterns: np.ndarray) -> np.ndarray:
        """From [channel, position, n] to [word, n]."""
        keys = np.zeros((self.num_words, patterns.shape[-1]), np.uint64)
        pack(np.ascontiguousarray(patterns), self.word, self.shift, keys)
        return keys

    def unpack(self, keys: np.ndarray) -> np.ndarray:
        patterns = np.empty((*self.word.shape, keys.shape[1]), np.int16)
        unpack(np.ascontiguousarray(keys), *self, patterns)
        return patterns

    def prefix_masks(self, lengths: np.ndarray) -> np.ndarray:
        """[length, word] The bits of a key that describe its first steps."""
        masks = np.zeros((len(lengths), self.num_words), np.uint64)
        for own, length in zip(masks, lengths, strict=True):
            bits = (self.mask << self.shift)[:, : length + 1]
            np.bitwise_or.at(own, self.word[:, : length + 1], bits)
        return masks


@lru_cache(maxsize=256)
def bit_layout(widths: tuple[int, ...], num_positions: int) -> Layout:
    """For channels of these many bits. No field straddles two words."""
    places, word, used = [], 0, 0
    for width in np.repeat(widths, num_positions).tolist():
        if used + width > 64:
            word, used = word + 1, 0
        places.append((word, used, 2**width - 1))
        used += width
    fields = np.array(places, np.uint64).T.reshape(3, len(widths), num_positions)
    return Layout(*np.ascontiguousarray(fields))


class KeyTable:
    """Numbers distinct keys in order of first appearance. Keys are compared in full."""

    def __init__(self, num_words: int) -> None:
        self._slots = np.full(1, -1, np.int32)
        self._known = np.empty((num_words, 0), np.uint64)
        self.size = 0

    @property
    def keys(self) -> np.ndarray:
        return self._known[:, : self.size]

    def tokens(self, keys: np.ndarray, grow: bool) -> np.ndarray:
        """The token of each of `keys` [word, n]. An unseen one is added if `grow`, or else -1."""
        keys, token, done = np.ascontiguousarray(keys), np.empty(keys.shape[1], np.int32), 0
        while True:
            done, self.size = intern(keys, done, self._slots, self._known, self.size, grow, token)
            if done == len(token):
                return token
            self._enlarge()

    def _enlarge(self) -> None:
        capacity, old_keys = max(4 * self.size, 1024), self.keys.copy()
        self._slots = np.full(4 * capacity, -1, np.int32)
        self._known = np.empty((len(old_keys), capacity), np.uint64)
        self.size = 0
        self.tokens(old_keys, True)


def distinct_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct `keys` [word, n], and each one's place among them."""
    table = KeyTable(len(keys))
    place = table.tokens(keys, grow=True)
    return table.keys, place
