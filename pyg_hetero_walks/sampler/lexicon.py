"""Anonymous walk patterns and their token ids."""

import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..checks import check_choice, check_int
from ..graph import EdgeType
from ..kernels.patterns import look_up
from .keys import derive_key
from .packing import KeyTable, Layout, bit_layout

MAX_PATTERN_LENGTH = 64
_CHANNELS = {
    "aw": ("order",),
    "haw": ("order", "node_type"),
    "chaw": ("order", "node_type", "count"),
}


@lru_cache(maxsize=2**16)
def type_code(name: str | EdgeType) -> int:
    """The number that stands for a node or edge type in pattern tensors, in every graph."""
    return derive_key(*((name,) if isinstance(name, str) else name)) >> 32


def type_codes(names: Sequence[Any]) -> np.ndarray:
    """The names' codes followed by -1, so that the padding -1 looks itself up."""
    owner: dict[int, Any] = {}
    for name in names:
        if (other := owner.setdefault(type_code(name), name)) != name:
            raise ValueError(f"The types {other!r} and {name!r} share a code. Rename one of them")
    return np.array([*owner, -1], np.int32)


class Lexicon:
    """The patterns behind token ids: token `t` is `patterns[t]`, readable as `decode(t)`.

    A pattern is shaped [channels, walk_length + 1] and padded with -1. Its `channels` are:

    - "order": the anonymous walk.
    - "node_type" (HAW): each position's `type_code`.
    - "node_type" and "count" (CHAW): the start's type, then each type in order of landing, with
      its number of distinct nodes other than the start.
    - "edge_type" (with relations): the code of the relation that led to each position.

    Inside, types are positions in `node_types` and `edge_types`, and one past the last stands
    for a type that the lexicon does not know.
    """

    def __init__(
        self,
        kind: str,
        walk_length: int,
        node_types: Iterable[str],
        edge_types: Iterable[EdgeType] | None = None,
    ) -> None:
        self.kind = check_choice("kind", kind, _CHANNELS)
        self.walk_length = check_int("walk_length", walk_length, maximum=MAX_PATTERN_LENGTH)
        self.node_types = tuple(node_types)
        self.edge_types = None if edge_types is None else tuple(edge_types)
        self.channels = _CHANNELS[kind] + (() if edge_types is None else ("edge_type",))
        self._names = {"node_type": self.node_types, "edge_type": self.edge_types or ()}
        self.layout = self.layout_of(self.channels)
        self._table = KeyTable(self.layout.num_words)
        self._patterns = self.layout.unpack(self._table.keys)

    def require_same_form(self, other: "Lexicon") -> "Lexicon":
        if not isinstance(other, Lexicon):
            raise ValueError("'lexicon' must be the .lexicon of another sampler or of a model")
        if (other.channels, other.walk_length) != (self.channels, self.walk_length):
            raise ValueError(
                f"The lexicon needs kind={other.kind!r}, walk_length={other.walk_length} and "
                f"use_relations={other.edge_types is not None}. Pass those too"
            )
        return other

    def layout_of(self, channels: Sequence[str]) -> Layout:
        num_positions = self.walk_length + 1
        sizes = [len(self._names[c]) + 1 if c in self._names else num_positions for c in channels]
        return bit_layout(tuple(size.bit_length() for size in sizes), num_positions)

    def tokens(self, patterns: np.ndarray, grow: bool) -> np.ndarray:
        """Tokens of inner-form `patterns`. Unseen ones are added if `grow`, and are -1 if not."""
        return self.tokens_of_keys(self.layout.pack(patterns), grow)

    def tokens_of_keys(self, keys: np.ndarray, grow: bool) -> np.ndarray:
        return self._table.tokens(keys, grow)

    @property
    def keys(self) -> np.ndarray:
        """[word, token] The patterns as `layout` packs them."""
        return self._table.keys

    @property
    def inner_patterns(self) -> np.ndarray:
        """[channel, position, token]"""
        if self._patterns.shape[-1] != len(self):
            self._patterns = self.layout.unpack(self.keys)
        return self._patterns

    def codes(self) -> np.ndarray:
        """[channel, value + 1] What each value of the inner form is in any graph."""
        size = int(self.layout.mask.max()) + 1
        codes = np.tile(np.arange(-1, size - 1, dtype=np.int32), (len(self.channels), 1))
        for own, channel in zip(codes, self.channels, strict=True):
            if channel in self._names:
                own[1 : len(self._names[channel]) + 1] = type_codes(self._names[channel])[:-1]
        return codes

    def portable(self, patterns: np.ndarray) -> np.ndarray:
        """From the inner form to [n, channel, position] with codes that hold in any graph."""
        out = patterns.astype(np.int32, order="C")
        for values, codes in zip(out, self.codes(), strict=True):
            look_up(codes, values.ravel(), values.ravel())
        return np.ascontiguousarray(out.transpose(2, 0, 1))

    @property
    def patterns(self) -> Tensor:
        """[tokens, channels, walk_length + 1]"""
        return torch.from_numpy(self.portable(self.inner_patterns))

    def emptied(self) -> "Lexicon":
        return Lexicon(self.kind, self.walk_length, self.node_types, self.edge_types)

    def decode(self, token: int | Tensor) -> str:
        """As "user#0 - item#1 - user#0", or "0 - 1 - 0 from user: 1 item, 0 user" for a CHAW."""
        number = token.item() if isinstance(token, Tensor) else token
        pattern = self.inner_patterns[..., check_int("token", number, 0, len(self) - 1)]
        field = dict(zip(self.channels, pattern.tolist(), strict=True))
        text = ""
        for position, order in enumerate(field["order"]):
            if order < 0:
                break
            if position and self.edge_types is not None:
                text += f" -{self.edge_types[field['edge_type'][position]][1]}-> "
            elif position:
                text += " - "
            if self.kind == "haw":
                text += f"{self.node_types[field['node_type'][position]]}#"
            text += str(order)
        if self.kind != "chaw":
            return text
        start, *landed = (self.node_types[i] for i in field["node_type"] if i >= 0)
        counts = (f"{n} {name}" for n, name in zip(field["count"][1:], landed, strict=False))
        return f"{text} from {start}: {', '.join(counts) or 'no steps'}"

    def state_dict(self) -> dict[str, Any]:
        """A form that `torch.load(weights_only=True)` accepts."""
        return {
            "kind": self.kind,
            "walk_length": self.walk_length,
            "node_types": self.node_types,
            "edge_types": self.edge_types,
            "patterns": torch.from_numpy(self.inner_patterns.copy()),
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "Lexicon":
        lexicon = cls(state["kind"], state["walk_length"], state["node_types"], state["edge_types"])
        lexicon.tokens(state["patterns"].cpu().numpy(), grow=True)
        return lexicon

    def __len__(self) -> int:
        return self._table.size

    def __repr__(self) -> str:
        checksum = zlib.crc32(self.portable(self.inner_patterns).tobytes())
        return (
            f"Lexicon(kind={self.kind!r}, walk_length={self.walk_length}, size={len(self)}, "
            f"checksum={checksum:08x})"
        )
