"""A graph as the ranker sees it from one relation: its runs of edges, and each node's traits."""

from functools import cached_property

import numpy as np

from ...graph import TypedGraph
from ...graph.edge_set import edge_keys
from ...kernels.paths import MEASURES, TIMELESS_MEASURES, Runs
from ..popularity import expected_links

NUM_POPULARITIES = 4
NUM_TRAITS = 8
# As shares of all timed edges: how far back "lately" and "just now" reach.
_HORIZONS = (0.15, 0.03)
# A target is full if it can expect less than this many new links for each that it has.
_FULL = 0.25


class View:
    """Node ids are graph-wide.

    Args:
        order: [edges] How many timed edges came before each, and -1 for one without a time.

    Attributes:
        popularity: [NUM_POPULARITIES, nodes] Ways to draw a target blindly: evenly, by its links,
            and by its links within each horizon.
        room: [nodes] 1, but far less for a full target, such as a post that has its author.
    """

    def __init__(self, graph: TypedGraph, relation: int, order: np.ndarray | None) -> None:
        self.graph, self.relation, self.order = graph, relation, order
        self.schema, self.num_nodes = graph.schema, graph.schema.total_nodes
        self.targets = self.schema.node_range(self.schema.edge_types[relation][2])
        self.num_targets = self.targets.stop - self.targets.start
        self.num_measures = TIMELESS_MEASURES if order is None else MEASURES
        self.degree = np.diff(graph.rowptr)
        self.row = np.arange(self.num_nodes, dtype=np.int32).repeat(self.degree)
        self.links = graph.edges_of(relation)
        self._age = (
            None if order is None else (order.max(initial=0) - order) / (order.max(initial=0) + 1)
        )

        counts = [np.zeros(self.num_nodes), *self._link_counts(graph.col)]
        counts[0][self.targets] = 1
        self._in_counts = counts[1:]
        self.popularity = np.stack([x / max(x.sum(), 1e-30) for x in counts]).astype(np.float32)
        degree = counts[1][self.targets]
        growth = expected_links(degree, self.degree[self.targets] == 0) / degree.clip(min=1)
        self.room = np.ones(self.num_nodes, np.float32)
        self.room[self.targets] = np.where((growth < _FULL) & (degree > 0), growth, 1)
        # Otherwise isolated targets, which no path can favour, would take the full ones' places.
        self.room[self.degree == 0] = self.room.min()

    def _link_counts(self, end: np.ndarray) -> list[np.ndarray]:
        """Each node's links at one end: all of them, and those within each horizon."""
        nodes = end[self.links]
        counts = np.bincount(nodes, minlength=self.num_nodes)
        if self._age is None:
            return [counts, *(0 * counts for _ in _HORIZONS)]
        weights = (np.exp(-self._age[self.links] / horizon) for horizon in _HORIZONS)
        return [counts, *(np.bincount(nodes, weight, self.num_nodes) for weight in weights)]

    @cached_property
    def runs(self) -> Runs:
        graph, row = self.graph, self.row
        is_start = np.ones(graph.num_edges + 1, np.bool_)
        is_start[1:-1] = (row[1:] != row[:-1]) | (graph.relation[1:] != graph.relation[:-1])
        start = np.flatnonzero(is_start)
        size = np.diff(start)
        weight: np.ndarray = graph.weight
        strength = size.astype(np.float32)
        if len(weight):
            # Relative to the run's largest, no sum overflows.
            weight = weight / np.maximum.reduceat(weight, start[:-1]).repeat(size)
            np.add.reduceat(weight, start[:-1], out=strength)
        lateness = recency = np.empty(0, np.float32)
        if self.order is not None and self._age is not None:
            keys = edge_keys(np.arange(len(size)).repeat(size), self.order + 1)
            later = start[1:].repeat(size) - np.searchsorted(np.sort(keys), keys, side="right")
            lateness = (1 / (1 + later)).astype(np.float32)
            recency = np.exp(-self._age / _HORIZONS[0] * (self.order >= 0)).astype(np.float32)
        first, relation = np.searchsorted(start, graph.rowptr), graph.relation[start[:-1]]
        return Runs(first, relation, strength, start, graph.col, weight, lateness, recency)

    @cached_property
    def traits(self) -> np.ndarray:
        """[nodes, NUM_TRAITS] Logarithms of its own degrees, and the mean of its neighbours'."""
        counts = [*self._in_counts, *self._link_counts(self.row), self.degree]
        logs = [np.log1p(x) for x in counts]
        around = np.bincount(self.row, logs[-1][self.graph.col], self.num_nodes)
        return np.stack([*logs, around / self.degree.clip(min=1)], axis=1).astype(np.float32)

    def keep_steps(self, mask: np.ndarray) -> "View":
        order = None if self.order is None else self.order[mask]
        return View(self.graph.keep_steps(mask), self.relation, order)


def order_in_time(time: np.ndarray) -> np.ndarray:
    """A `View`'s `order`, from each edge's time or NaN. The unit of time does not matter."""
    is_timed = ~np.isnan(time)
    _, level, counts = np.unique(time[is_timed], return_inverse=True, return_counts=True)
    order = np.full(len(time), -1)
    order[is_timed] = (counts.cumsum() - counts)[level]
    return order
