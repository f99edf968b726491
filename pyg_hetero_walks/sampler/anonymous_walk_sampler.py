"""Anonymous walks (AW), heterogeneous ones (HAW) and their coarse form (CHAW)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeVar, Unpack

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from ..checks import check_flag, check_int, optional_int
from ..graph import EdgeType, GraphInput, NodeIndex, Reading
from ..kernels.anonymize import anonymize
from ..kernels.jit import LANES
from ..kernels.patterns import coarsen, count_prefixes, look_up
from ..kernels.threads import Scratch, stream_map
from ..kernels.walk import Tails
from .counts import Counts
from .lexicon import MAX_PATTERN_LENGTH, Lexicon
from .packing import distinct_keys
from .transitions import Bias
from .walk_sampler import WalkSampler

Result = TypeVar("Result")

MAX_WALKS_PER_NODE = 2**20
# Longer prefixes are nearly as rare as whole walks, and would make the cost quadratic.
_LONGEST_PREFIX = 8
_POSITIONS_PER_CHUNK = 2**19
# Up to here, comparing a node with each type's first id beats looking its type up.
_FEW_TYPES = 64
DIRECTIONS = (("", "out", ""), ("", "in", ""), ("", "both", ""))


class _Workspace(Scratch):
    """Each thread that uses it gets its own arrays, and its own tally of the tails."""

    def __init__(self, tails: Tails | None) -> None:
        super().__init__()
        self.tails = tails and tails._replace(used=np.zeros_like(tails.used))


class WalkChunk(NamedTuple):
    """Some nodes' walks, as keys [word, walks] that are not coarsened yet, and their lengths.

    The arrays are the thread's `scratch`, which its next chunk overwrites.
    """

    keys: np.ndarray
    length: np.ndarray
    scratch: Scratch


class PatternCounts(NamedTuple):
    """As `Counts`, with each entry's pattern [word, entries] in place of a token."""

    rowptr: np.ndarray
    keys: np.ndarray
    value: np.ndarray


class AnonymousWalkSampler:
    """Samples walks and keeps only their shape. See Guo et al., "Representation Learning on
    Heterostructures via Heterogeneous Anonymous Walks".

    Args:
        data: A `HeteroData`, `Data`, `Batch` or `TypedGraph`.
        walk_length: Steps per walk, at most 64.
        walks_per_node: Walks from each start.
        kind: "aw", "haw" or "chaw".
        use_relations: Make the relation of each step part of the pattern. "direction" keeps only
            whether a step went with or against its edge, on a `TypedGraph.both_ways()`.
        min_walk_length: `sample_counts` also counts each walk's first steps as shorter
            patterns, at every length from this one up to 8. None counts whole walks only.
        stratified: Spread a node's walks evenly over its possible first steps. Counts keep their
            expected values and get less noisy, but the walks are ordered and not independent.
        lexicon: A lexicon to use frozen: it stays as it is, and patterns that it lacks get the
            token -1 and are not counted. By default the sampler's own grows with every call.
        bias, seed, reading: As in `WalkSampler`.
    """

    def __init__(
        self,
        data: GraphInput,
        walk_length: int = 6,
        walks_per_node: int = 1024,
        *,
        kind: str = "haw",
        use_relations: bool | Literal["direction"] = False,
        min_walk_length: int | None = None,
        stratified: bool = False,
        lexicon: Lexicon | None = None,
        bias: Bias = None,
        seed: int | None = None,
        **reading: Unpack[Reading],
    ) -> None:
        self.walker = WalkSampler(
            data,
            check_int("walk_length", walk_length, maximum=MAX_PATTERN_LENGTH),
            check_int("walks_per_node", walks_per_node, maximum=MAX_WALKS_PER_NODE),
            bias=bias,
            seed=seed,
            **reading,
        )
        self.graph = self.walker.graph
        shortest = optional_int("min_walk_length", min_walk_length) or walk_length
        self._lengths = np.array(
            [walk_length, *reversed(range(shortest, min(walk_length, _LONGEST_PREFIX + 1)))]
        )
        self.counts_per_node = len(self._lengths) * self.walker.walks_per_node
        self.stratified = check_flag("stratified", stratified)
        schema = self.graph.schema
        self.transitions = self.walker.transitions
        edge_types: tuple[EdgeType, ...] | None = None
        if use_relations == "direction":
            edge_types, ids = DIRECTIONS, np.arange(len(schema.edge_types))
            direction = np.where(ids == schema.reverse, 2, ids != schema.forward).astype(np.int16)
            self.transitions = replace(
                self.transitions, relation=direction[self.transitions.relation]
            )
        elif check_flag("use_relations", use_relations):
            edge_types = schema.edge_types
        self.has_step_labels = edge_types is not None
        self._graph_lexicon = Lexicon(kind, walk_length, schema.node_types, edge_types)
        self._frozen = lexicon is not None
        self.lexicon = (
            self._graph_lexicon
            if lexicon is None
            else self._graph_lexicon.require_same_form(lexicon)
        )
        channels = [channel for channel in self.lexicon.channels if channel != "count"]
        self._layout = self._graph_lexicon.layout_of(channels)
        self._masks = self._layout.prefix_masks(self._lengths)
        self._is_counted = _where_counted(self._lengths)
        self._first_ids = self._type_of_node = None
        if kind != "aw" and len(schema.node_types) <= _FEW_TYPES:
            self._first_ids = schema.offsets[:-1].astype(np.int32)
        elif kind != "aw":
            types = np.arange(-1, len(schema.node_types), dtype=np.int16)
            self._type_of_node = types.repeat((1, *schema.num_nodes))

    def sample_patterns(self, node_type: str | None = None, index: NodeIndex = None) -> Tensor:
        """int32 [nodes, walks_per_node, channels, walk_length + 1], laid out as `Lexicon` says.

        A pattern means the same in every graph and process.
        """
        starts = self.walker.starts(node_type, index)
        self.walker.check_fits(len(starts), 4 * len(self.lexicon.channels))
        chunks = self.stream(starts, self._whole_walks)
        own = self._graph_lexicon
        parts = (own.portable(own.layout.unpack(keys))[place] for keys, place in chunks)
        shape = (len(self.lexicon.channels), self.walker.walk_length + 1)
        return self._collect(parts, (len(starts), self.walker.walks_per_node, *shape), np.int32)

    def sample_tokens(self, node_type: str | None = None, index: NodeIndex = None) -> Tensor:
        """[nodes, walks_per_node] ids in `self.lexicon`."""
        starts = self.walker.starts(node_type, index)
        self._refuse_private_lexicon()
        self.walker.check_fits(len(starts), -(-8 // (self.walker.walk_length + 1)))
        parts = self.stream_tokens(starts)
        return self._collect(parts, (len(starts), self.walker.walks_per_node), np.int64)

    def sample_counts(self, node_type: str | None = None, index: NodeIndex = None) -> Tensor:
        """Sparse COO [nodes, len(self.lexicon)]: how many of a node's walks had each pattern."""
        starts = self.walker.starts(node_type, index)
        self._refuse_private_lexicon()
        counts = Counts.stack([part.sorted() for part in self.stream_counts(starts)])
        index = np.empty((2, len(counts.token)), np.int64)
        index[0], index[1] = counts.entry_nodes(), counts.token
        return torch.sparse_coo_tensor(
            torch.from_numpy(index),
            torch.from_numpy(counts.value.astype(np.int64)),
            (len(starts), len(self.lexicon)),
            is_coalesced=True,
            check_invariants=False,
        ).to(self.graph.device)

    def stream(
        self,
        starts: np.ndarray,
        finish: Callable[[WalkChunk], Result],
        key: int | None = None,
        streams: np.ndarray | None = None,
        tails: Tails | None = None,
        max_chunk_nodes: int = _POSITIONS_PER_CHUNK,
    ) -> Iterator[Result]:
        """Walks from graph-wide ids a chunk at a time. `finish` runs in the chunk's thread."""
        draw = self.walker.keys.next() if key is None else key
        stream_ids = np.arange(len(starts)) if streams is None else streams
        positions_per_node = self.walker.walks_per_node * (self.walker.walk_length + 1)
        size = max(min(_POSITIONS_PER_CHUNK // positions_per_node, max_chunk_nodes), 1)

        scratch = _Workspace(tails)

        def run(begin: int) -> Result:
            span = slice(begin, begin + size)
            return finish(self._walk_chunk(starts[span], stream_ids[span], draw, scratch))

        return stream_map(run, range(0, len(starts), size))

    def stream_tokens(self, starts: np.ndarray, key: int | None = None) -> Iterator[np.ndarray]:
        for keys, place in self.stream(starts, self._whole_walks, key):
            yield self._tokens(keys)[place]

    def stream_counts(
        self, starts: np.ndarray, *args: Any, growing: Lexicon | None = None, **options: Any
    ) -> Iterator[Counts]:
        """Takes the arguments of `stream`. `growing` stands in for the sampler's own lexicon."""
        if self._frozen:
            return self.stream(starts, self.count_known, *args, **options)
        lexicon = self.lexicon if growing is None else growing
        chunks = self.stream(starts, self._count_distinct, *args, **options)
        return (
            own._replace(token=lexicon.tokens_of_keys(keys, grow=True).take(own.token))
            for keys, own in chunks
        )

    def _walk_chunk(
        self, starts: np.ndarray, streams: np.ndarray, key: int, scratch: _Workspace
    ) -> WalkChunk:
        num_walks = len(starts) * self.walker.walks_per_node
        if num_walks < LANES:
            starts, streams = np.resize(starts, LANES), np.resize(streams, LANES)
        node, label = self.transitions.walk(
            starts,
            self.walker.walks_per_node,
            key,
            streams=streams,
            stratified=self.stratified,
            relations=self.has_step_labels,
            by_position=True,
            tails=scratch.tails,
            empty=scratch.empty,
        )
        keys = scratch.empty((self._layout.num_words, node.shape[1]), np.uint64)
        length = scratch.empty(node.shape[1:], np.int8)
        labels: tuple[np.ndarray, ...] = (label,) if self.has_step_labels else ()
        if self._type_of_node is not None:
            types = scratch.empty(node.shape, np.int16)
            look_up(self._type_of_node, node.ravel(), types.ravel())
            labels = (types, *labels)
        anonymize((0,) * len(node), node, self._first_ids, labels, *self._layout[:2], keys, length)
        return WalkChunk(keys[:, :num_walks], length[:num_walks], scratch)

    def _whole_walks(self, chunk: WalkChunk) -> tuple[np.ndarray, np.ndarray]:
        """The distinct patterns, and the place among them of each of [nodes, walks]."""
        keys, place = self._distinct_patterns(chunk.keys)
        return keys, place.reshape(-1, self.walker.walks_per_node)

    def _distinct_patterns(self, walk_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A walk determines its CHAW, so only the few distinct ones are converted."""
        keys, place = distinct_keys(walk_keys)
        if self.lexicon.kind != "chaw":
            return keys, place
        patterns = self._layout.unpack(keys)
        coarse = np.insert(patterns, 2, -1, axis=0)
        coarse[1] = -1
        coarsen(patterns[0], patterns[1], coarse[1], coarse[2])
        keys, coarse_place = distinct_keys(self._graph_lexicon.layout.pack(coarse))
        return keys, coarse_place.take(place)

    def _count_walks(self, chunk: WalkChunk) -> PatternCounts:
        (num_words, num_walks), num_lengths = chunk.keys.shape, len(self._lengths)
        rowptr = np.empty(num_walks // self.walker.walks_per_node + 1, np.int64)
        keys = chunk.scratch.empty((num_words, num_walks * num_lengths), np.int64).view(np.uint64)
        value = chunk.scratch.empty(keys.shape[1:], np.int32)
        walks = (tuple(chunk.keys), chunk.length)
        count_prefixes(*walks, self._masks, self._is_counted, rowptr, keys, value)
        return PatternCounts(
            rowptr, np.ascontiguousarray(keys[:, : rowptr[-1]]), value[: rowptr[-1]]
        )

    def _count_distinct(self, chunk: WalkChunk) -> tuple[np.ndarray, Counts]:
        """A chunk's distinct patterns of every counted length, and each node's counts of them."""
        rowptr, walk_keys, value = self._count_walks(chunk)
        keys, place = self._distinct_patterns(walk_keys)
        counts = Counts(rowptr, place, value.copy())
        return keys, counts.merged(keys.shape[1]) if self.lexicon.kind == "chaw" else counts

    def count(self, chunk: WalkChunk) -> PatternCounts:
        """Each node's patterns of every counted length. They may lie in the chunk's scratch."""
        if self.lexicon.kind != "chaw":
            return self._count_walks(chunk)
        keys, counts = self._count_distinct(chunk)
        return PatternCounts(counts.rowptr, keys.take(counts.token, axis=1), counts.value)

    def count_known(self, chunk: WalkChunk) -> Counts:
        """As `count`, in the tokens of a frozen lexicon."""
        rowptr, keys, value = self._count_walks(chunk)
        if self.lexicon.kind != "chaw" and self._has_lexicons_types:
            token = self._tokens(keys)
        else:
            keys, place = self._distinct_patterns(keys)
            token = self._tokens(keys).take(place)
        return Counts(rowptr, token, value.copy()).merged(len(self.lexicon))

    @property
    def _has_lexicons_types(self) -> bool:
        own, known = self._graph_lexicon, self.lexicon
        return (own.node_types, own.edge_types) == (known.node_types, known.edge_types)

    def _tokens(self, keys: np.ndarray) -> np.ndarray:
        own, lexicon = self._graph_lexicon, self.lexicon
        if self._has_lexicons_types:
            return lexicon.tokens_of_keys(keys, grow=not self._frozen)
        patterns = own.layout.unpack(keys)
        for channel, names, known in (
            ("node_type", own.node_types, lexicon.node_types),
            ("edge_type", own.edge_types or (), lexicon.edge_types or ()),
        ):
            if channel in own.channels:
                types = patterns[own.channels.index(channel)]
                types[:] = _positions_by_name(names, known)[types]
        return lexicon.tokens(patterns, grow=False)

    def _refuse_private_lexicon(self) -> None:
        if not self._frozen and get_worker_info() is not None:
            raise ValueError(
                "In a DataLoader worker, token ids would point into a lexicon that only the worker "
                "has. Use sample_patterns, or pass a frozen lexicon="
            )

    def _collect(self, parts: Iterator[np.ndarray], shape: tuple[int, ...], dtype: Any) -> Tensor:
        return torch.from_numpy(fill_rows(np.empty(shape, dtype), parts)).to(self.graph.device)

    def __repr__(self) -> str:
        return (
            f"AnonymousWalkSampler(kind={self.lexicon.kind!r}, "
            f"walk_length={self.walker.walk_length}, walks_per_node={self.walker.walks_per_node})"
        )


def _where_counted(lengths: np.ndarray) -> np.ndarray:
    """[length, steps] Whether a walk of so many steps counts among the patterns of a length.

    A walk that met a dead end is its own longer prefixes, and counts once.
    """
    steps = np.arange(lengths[0] + 1)
    is_counted = steps >= lengths[:, None]
    is_counted[0] = ~np.isin(steps, lengths[1:])
    return is_counted


def fill_rows(out: np.ndarray, parts: Iterator[np.ndarray]) -> np.ndarray:
    row = 0
    for part in parts:
        out[row : row + len(part)] = part
        row += len(part)
    return out


def _positions_by_name(names: Sequence[Any], known: Sequence[Any]) -> np.ndarray:
    position = {name: i for i, name in enumerate(known)}
    return np.array([*(position.get(name, len(known)) for name in names), -1], np.int16)
