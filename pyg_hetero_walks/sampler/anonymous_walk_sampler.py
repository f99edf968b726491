"""Anonymous walks (AW), heterogeneous ones (HAW) and their coarse form (CHAW)."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, Unpack

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from ..checks import check_flag, check_int, optional_int
from ..graph import GraphInput, NodeIndex, Reading
from ..kernels.patterns import anonymize, coarsen, look_up
from ..kernels.threads import Scratch, stream_map
from .counts import Counts
from .lexicon import MAX_PATTERN_LENGTH, Lexicon
from .transitions import Bias
from .walk_sampler import WalkSampler

Result = TypeVar("Result")

MAX_WALKS_PER_NODE = 2**20
# Longer prefixes are nearly as rare as whole walks, and would make the cost quadratic.
_LONGEST_PREFIX = 8
_POSITIONS_PER_CHUNK = 2**19


class PatternChunk(NamedTuple):
    """Some nodes' walks: `place` [nodes, walks] points into the chunk's distinct `patterns`.

    The patterns are not coarsened yet.
    """

    patterns: np.ndarray
    place: np.ndarray


class AnonymousWalkSampler:
    """Samples walks and keeps only their shape. See Guo et al., "Representation Learning on
    Heterostructures via Heterogeneous Anonymous Walks".

    Args:
        data: A `HeteroData`, `Data`, `Batch` or `TypedGraph`.
        walk_length: Steps per walk, at most 64.
        walks_per_node: Walks from each start.
        kind: "aw", "haw" or "chaw".
        use_relations: Make the relation of each step part of the pattern.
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
        use_relations: bool = False,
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
            [*range(shortest, min(walk_length, _LONGEST_PREFIX + 1)), walk_length]
        )
        self.counts_per_node = len(self._lengths) * self.walker.walks_per_node
        self.stratified = check_flag("stratified", stratified)
        schema = self.graph.schema
        edge_types = schema.edge_types if check_flag("use_relations", use_relations) else None
        self._graph_lexicon = Lexicon(kind, walk_length, schema.node_types, edge_types)
        self._frozen = lexicon is not None
        self.lexicon = (
            self._graph_lexicon
            if lexicon is None
            else self._graph_lexicon.require_same_form(lexicon)
        )
        self._type_of_node = np.repeat(
            np.arange(-1, len(schema.node_types), dtype=np.int16), (1, *schema.num_nodes)
        )

    def sample_patterns(self, node_type: str | None = None, index: NodeIndex = None) -> Tensor:
        """int32 [nodes, walks_per_node, channels, walk_length + 1], laid out as `Lexicon` says.

        A pattern means the same in every graph and process.
        """
        starts = self.walker.starts(node_type, index)
        self.walker.check_fits(len(starts), 4 * len(self.lexicon.channels))
        chunks = self.stream(starts, self._whole_walks)
        parts = (self._graph_lexicon.portable(chunk.patterns)[chunk.place] for chunk in chunks)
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
        finish: Callable[[PatternChunk], Result],
        key: int | None = None,
        streams: np.ndarray | None = None,
        max_chunk_nodes: int = _POSITIONS_PER_CHUNK,
    ) -> Iterator[Result]:
        """Walks from graph-wide ids a chunk at a time. `finish` runs in the chunk's thread."""
        draw = self.walker.keys.next() if key is None else key
        stream_ids = np.arange(len(starts)) if streams is None else streams
        positions_per_node = self.walker.walks_per_node * (self.walker.walk_length + 1)
        size = max(min(_POSITIONS_PER_CHUNK // positions_per_node, max_chunk_nodes), 1)

        scratch = Scratch()

        def run(begin: int) -> Result:
            span = slice(begin, begin + size)
            return finish(self._walk_chunk(starts[span], stream_ids[span], draw, scratch))

        return stream_map(run, range(0, len(starts), size))

    def stream_tokens(self, starts: np.ndarray, key: int | None = None) -> Iterator[np.ndarray]:
        for chunk in self.stream(starts, self._whole_walks, key):
            yield self._tokens(chunk.patterns)[chunk.place]

    def stream_counts(
        self, starts: np.ndarray, *args: Any, growing: Lexicon | None = None, **options: Any
    ) -> Iterator[Counts]:
        """Takes the arguments of `stream`. `growing` stands in for the sampler's own lexicon."""
        if self._frozen:
            return self.stream(starts, self.count_known, *args, **options)
        lexicon = self.lexicon if growing is None else growing
        chunks = self.stream(starts, self.count, *args, **options)
        return (counts.renumbered(lexicon.tokens(found, grow=True)) for found, counts in chunks)

    def _walk_chunk(
        self, starts: np.ndarray, streams: np.ndarray, key: int, scratch: Scratch
    ) -> PatternChunk:
        lexicon = self._graph_lexicon
        node, relation = self.walker.transitions.walk(
            starts,
            self.walker.walks_per_node,
            key,
            streams=streams,
            stratified=self.stratified,
            relations=lexicon.edge_types is not None,
            by_position=True,
            empty=scratch.empty,
        )
        channels = [channel for channel in lexicon.channels if channel != "count"]
        patterns = scratch.empty((len(channels), *node.shape), np.int16)
        anonymize(node, patterns[0])
        if "node_type" in channels:
            look_up(self._type_of_node, node.ravel(), patterns[1].ravel())
        if "edge_type" in channels:
            patterns[-1] = relation
        index, first = lexicon.new_table(channels).tokens(patterns, grow=True)
        return PatternChunk(patterns.take(first, axis=2), index.reshape(len(starts), -1))

    def _whole_walks(self, chunk: PatternChunk) -> PatternChunk:
        if self.lexicon.kind != "chaw":
            return chunk
        patterns, place = self._distinct(self._final_form(chunk.patterns))
        return PatternChunk(patterns, place.take(chunk.place))

    def count(self, chunk: PatternChunk) -> tuple[np.ndarray, Counts]:
        """A chunk's distinct patterns of every counted length, and each node's counts of them.

        A walk determines its prefixes and its CHAW, so only the few distinct walks are converted.
        """
        if len(self._lengths) == 1 and self.lexicon.kind != "chaw":
            return chunk.patterns, Counts.of(chunk.place, chunk.patterns.shape[-1])
        patterns, place = self._distinct(self._prefixes(chunk.patterns))
        return patterns, self._credited(chunk, place, patterns.shape[-1])

    def count_known(self, chunk: PatternChunk) -> Counts:
        """As `count`, in the tokens of a frozen lexicon."""
        tokens = self._tokens(self._prefixes(chunk.patterns))
        return self._credited(chunk, tokens, len(self.lexicon))

    def _prefixes(self, whole: np.ndarray) -> np.ndarray:
        """The final form of every walk at the first counted length, then at the next, and so on."""
        is_cut = np.arange(whole.shape[1])[:, None] > self._lengths
        prefixes = whole[:, :, None] | -is_cut.astype(np.int16)[:, :, None]
        return self._final_form(prefixes.reshape(*whole.shape[:2], -1))

    def _credited(self, chunk: PatternChunk, prefix_token: np.ndarray, num_tokens: int) -> Counts:
        targets = prefix_token.reshape(len(self._lengths), -1)
        # A walk that met a dead end is its own longer prefixes, and counts once.
        targets[:-1][chunk.patterns[0, self._lengths[:-1] + 1] < 0] = -1
        counts = Counts.of(chunk.place, targets.shape[1])
        return counts.regrouped(np.ascontiguousarray(targets.T), num_tokens)

    def _final_form(self, patterns: np.ndarray) -> np.ndarray:
        if self.lexicon.kind != "chaw":
            return patterns
        coarse = np.insert(patterns, 2, -1, axis=0)
        coarse[1] = -1
        coarsen(patterns[0], patterns[1], coarse[1], coarse[2])
        return coarse

    def _distinct(self, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct `patterns`, and each one's place among them."""
        lexicon = self._graph_lexicon
        place, first = lexicon.new_table(lexicon.channels).tokens(patterns, grow=True)
        return patterns.take(first, axis=2), place

    def _tokens(self, patterns: np.ndarray) -> np.ndarray:
        own, lexicon = self._graph_lexicon, self.lexicon
        for channel, names, known in (
            ("node_type", own.node_types, lexicon.node_types),
            ("edge_type", own.edge_types or (), lexicon.edge_types or ()),
        ):
            if channel in own.channels and names != known:
                types = patterns[own.channels.index(channel)]
                types[:] = _positions_by_name(names, known)[types]
        return lexicon.tokens(patterns, grow=not self._frozen)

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


def fill_rows(out: np.ndarray, parts: Iterator[np.ndarray]) -> np.ndarray:
    row = 0
    for part in parts:
        out[row : row + len(part)] = part
        row += len(part)
    return out


def _positions_by_name(names: Sequence[Any], known: Sequence[Any]) -> np.ndarray:
    position = {name: i for i, name in enumerate(known)}
    return np.array([*(position.get(name, len(known)) for name in names), -1], np.int16)
