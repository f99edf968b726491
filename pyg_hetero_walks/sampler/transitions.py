"""Turns each way of walking into the one table that the walk kernel reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..checks import check_choice, check_float
from ..graph import EdgeType, Schema, TypedGraph
from ..kernels.csr import build_alias_table, step_probabilities
from ..kernels.threads import run_split
from ..kernels.walk import ID_BITS, SecondOrder, Tails, Timeline, fill_sieve, pack_alias, walk
from .timeline import TimedEdges, build_timeline

Bias = str | Mapping[Any, float] | None

_STEPS_PER_THREAD = 100_000
_EDGES_PER_THREAD = 50_000


@dataclass(frozen=True)
class Transitions:
    """The arguments of the same names of `kernels.walk.walk`."""

    rowptr: np.ndarray
    col: np.ndarray
    relation: np.ndarray
    alias: np.ndarray | None
    row_shift: np.ndarray
    second_order: SecondOrder | None = None
    timeline: Timeline | None = None
    restart: float | None = None

    @cached_property
    def _packed(self) -> np.ndarray | None:
        if self.alias is None or self.col.max() >> ID_BITS:
            return None
        packed = np.empty(len(self.col), np.int64)
        pack_alias(self.col, self.alias, packed)
        return packed

    def of_length(self, length: int) -> "Transitions":
        return replace(self, row_shift=np.resize(self.row_shift, length))

    def of_kind(self, graph: TypedGraph, p: float, q: float, restart: float) -> "Transitions":
        is_uniform = self.alias is None and self.timeline is None
        second_order = _second_order(graph, p, q, is_uniform and self.rowptr is graph.rowptr)
        return replace(self, second_order=second_order, restart=restart or None)

    def walk(
        self,
        starts: np.ndarray,
        walks_per_start: int,
        key: int,
        *,
        streams: np.ndarray | None = None,
        clocks: np.ndarray | None = None,
        stratified: bool = False,
        relations: bool = False,
        by_position: bool = False,
        tails: Tails | None = None,
        empty: Callable[..., np.ndarray] = np.empty,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The nodes of each walk, and the relations that led to them (empty unless asked for).

        Both are shaped [walks, positions], or the transpose with `by_position`. That layout is
        for callers that spread their own chunks over threads, so it uses only one, and int32.
        Starts with the same `streams` entry, by default their position, share their random numbers.
        `empty` allocates the nodes. `clocks` holds the time at which each start sets out.
        """
        num_walks, num_positions = len(starts) * walks_per_start, len(self.row_shift) + 1
        shape = (num_positions, num_walks) if by_position else (num_walks, num_positions)
        node = empty(shape, np.uint32).view(np.int32) if by_position else empty(shape, np.int64)
        relation = np.full(shape if relations else 0, -1, self.relation.dtype)
        table = (self.rowptr, self.col, self.relation, self.alias, self.row_shift)
        needs_edges = relations or self.second_order or self.restart
        packed = None if needs_edges else self._packed
        kinds = (packed, self.second_order, self.timeline, self.restart, tails)
        clocks = np.zeros(len(starts), np.int64) if clocks is None else clocks
        streams = np.arange(len(starts)) if streams is None else streams
        origin = (starts, clocks, streams, walks_per_start)
        strides = (1, num_walks) if by_position else (num_positions, 1)

        def take(begin: int, end: int) -> None:
            outputs = (node.ravel(), relation.ravel())
            walk(*table, *kinds, *origin, key, stratified, begin, end, *strides, *outputs)

        run_split(take, num_walks, num_walks if by_position else _STEPS_PER_THREAD // num_positions)
        return node, relation


class Steps(NamedTuple):
    """The steps that can be taken from each row, and what decides their probabilities."""

    rowptr: np.ndarray
    col: np.ndarray
    relation: np.ndarray
    weight: np.ndarray
    relation_weight: np.ndarray
    bias_strength: float
    time: np.ndarray | None = None

    def probabilities(self) -> np.ndarray:
        out = np.empty(len(self.col), np.float32)
        rule = (self.relation, self.weight, self.relation_weight, self.bias_strength)
        self._for_rows(lambda rowptr: step_probabilities(rowptr, *rule, out))
        return out

    def transitions(self, row_shift: np.ndarray) -> Transitions:
        """Folds weights and bias into one alias table per row, so that a step costs O(1)."""
        alias = None
        if self.time is not None:
            edges = TimedEdges(self.rowptr, self.col, self.relation, self.weight, self.time)
            timeline = build_timeline(edges, self.relation_weight, self.bias_strength)
            return Transitions(*edges[:3], alias, row_shift, timeline=timeline)
        if len(self.col) and (len(self.weight) or self.bias_strength):
            probability, alias = self.probabilities(), np.empty((len(self.col), 2), np.int32)
            self._for_rows(
                lambda rows: build_alias_table(
                    rows, probability, np.empty(np.diff(rows).max()), alias
                )
            )
        return Transitions(self.rowptr, self.col, self.relation, alias, row_shift)

    def _for_rows(self, task: Callable[[np.ndarray], None]) -> None:
        num_rows = len(self.rowptr) - 1
        min_share = _EDGES_PER_THREAD * num_rows // max(len(self.col), 1)
        run_split(lambda begin, end: task(self.rowptr[begin : end + 1]), num_rows, min_share)

    def isolated(self) -> np.ndarray:
        """True for the nodes that no step leaves or enters."""
        mask = self.rowptr[1:] == self.rowptr[:-1]
        if mask.any():
            mask[self.col] = False
        return mask


def _select(
    table: TypedGraph | TimedEdges,
    rowptr: np.ndarray,
    edges: Any,
    relation_weight: np.ndarray,
    strength: float,
) -> Steps:
    weight = table.weight[edges] if len(table.weight) else table.weight
    time = table.time[edges] if isinstance(table, TimedEdges) else None
    col, relation = table.col[edges], table.relation[edges]
    return Steps(rowptr, col, relation, weight, relation_weight, strength, time)


def free_steps(
    graph: TypedGraph,
    bias: Bias = None,
    bias_strength: float = 1.0,
    timed: TimedEdges | None = None,
) -> Steps:
    """Steps along any relation, with one row per node."""
    table = graph if timed is None else timed
    strength = check_float("bias_strength", bias_strength, 1) * (bias is not None)
    relation_weight = relation_weights(graph.schema, graph.relation_size, bias)
    if relation_weight[graph.relation_size > 0].all():
        return _select(table, table.rowptr, slice(None), relation_weight, strength)
    kept = np.flatnonzero((relation_weight > 0)[table.relation])
    return _select(table, np.searchsorted(kept, table.rowptr), kept, relation_weight, strength)


def metapath_transitions(
    graph: TypedGraph, walk_length: int, path: list[int], timed: TimedEdges | None = None
) -> Transitions:
    """Gives each relation of the path its own rows; a step's shift selects that relation's."""
    schema, table = graph.schema, graph if timed is None else timed
    rowptrs, edges, shift = [], [], {}
    num_rows = num_edges = 0
    for relation_id in dict.fromkeys(path):
        sources = schema.node_range(schema.edge_types[relation_id][0])
        own = np.flatnonzero(table.relation == relation_id)
        rowptrs.append(num_edges + np.searchsorted(own, table.rowptr[sources]))
        edges.append(own)
        shift[relation_id] = num_rows - sources.start
        num_rows, num_edges = num_rows + len(rowptrs[-1]), num_edges + len(own)

    rowptr, kept = np.concatenate([*rowptrs, [num_edges]]), np.concatenate(edges)
    steps = _select(
        table, rowptr, kept, relation_weights(graph.schema, graph.relation_size, None), 0.0
    )
    return steps.transitions(np.resize(np.array([shift[i] for i in path], np.int64), walk_length))


def _second_order(graph: TypedGraph, p: float, q: float, is_plain: bool) -> SecondOrder | None:
    """A node is near another that any relation links to it, whatever the walk may take."""
    if p == q == 1:
        return None
    scale = min(1.0, q) if is_plain else min(1.0, q, p)
    index: Any = np.int32 if graph.num_edges < 2**31 else np.int64
    rowptr = graph.rowptr.astype(index)
    place = np.arange(graph.num_edges, dtype=index) - rowptr[:-1].repeat(np.diff(rowptr))
    size = (graph.schema.total_nodes,) * 2
    by_id = csr_array((place.astype(np.int32, copy=False), graph.col.copy(), rowptr), size)
    by_id.sort_indices()
    sieve = np.zeros(graph.num_edges // 4 + 1, np.uint64)
    max_repeats = fill_sieve(graph.rowptr, by_id.indices, sieve)
    place = by_id.data if scale > p else np.empty(0, np.int32)
    factors = (scale / p, scale, scale / q)
    return SecondOrder(*factors, graph.rowptr, by_id.indices, sieve, place, max_repeats)


def check_walk_kind(p: Any, q: Any, restart: Any) -> tuple[float, float, float]:
    p, q = (check_float(name, value, 1e30, positive=True) for name, value in (("p", p), ("q", q)))
    if min(p, q) < 1e-30:
        raise ValueError(f"'p' and 'q' must be at least 1e-30, but got {min(p, q)}")
    return p, q, check_float("restart", restart, 1)


def resolve_metapath(schema: Schema, metapath: Sequence[EdgeType], walk_length: int) -> list[int]:
    if not isinstance(metapath, list | tuple) or not metapath:
        raise ValueError(f"'metapath' must be a list of edge types, but got {metapath!r}")
    path = [schema.edge_type_id(edge_type) for edge_type in metapath]
    names = [schema.edge_types[i] for i in path]
    for before, after in pairwise(names):
        if before[2] != after[0]:
            raise ValueError(
                f"The metapath is broken: {before} ends at {before[2]!r}, but {after} starts at "
                f"{after[0]!r}. Add the missing step"
            )
    if walk_length > len(path) and names[-1][2] != names[0][0]:
        raise ValueError(
            f"walk_length={walk_length} repeats the metapath, but it starts at {names[0][0]!r} and "
            f"ends at {names[-1][2]!r}. Make it a cycle, or use walk_length={len(path)}"
        )
    return path


def check_bias(bias: Bias) -> Bias:
    if isinstance(bias, Mapping):
        return {name: check_float(f"bias[{name!r}]", value, 1e100) for name, value in bias.items()}
    return None if bias is None else check_choice("bias", bias, ("balanced", "global"))


def relation_weights(schema: Schema, relation_size: np.ndarray, bias: Bias) -> np.ndarray:
    bias = check_bias(bias)
    if not isinstance(bias, Mapping):
        return (
            schema.link_share(relation_size)
            if bias == "global"
            else np.ones(len(schema.edge_types))
        )

    by_type, by_relation = np.ones(len(schema.node_types)), {}
    relation_names = {name for _, name, _ in schema.edge_types}
    for name, weight in bias.items():
        if isinstance(name, str) and (name in schema.node_types or name not in relation_names):
            by_type[schema.node_type_id(name)] = weight
        else:
            by_relation[schema.edge_type_id(name)] = weight
    own = [by_relation.get(i, by_relation.get(back, 1.0)) for i, back in enumerate(schema.reverse)]
    weights = np.array(own) * by_type[schema.endpoint_types[:, 1]]
    if relation_size.any() and not weights[relation_size > 0].any():
        raise ValueError("'bias' gives every relation the weight 0. Raise at least one")
    return weights
