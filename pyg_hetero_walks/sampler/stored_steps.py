"""Steps that lead back along stored edges, and remember which row of `edge_index` each is."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from ..graph import EdgeType, GraphOptions
from ..graph.edge_set import EdgeSet, edge_keys
from ..graph.read import StoredEdges, is_filler, read_edges, read_node_attr, read_node_schema
from ..graph.reverse import find_mirrors, reversed_name
from ..graph.times import checked_times, read_edge_times
from ..kernels.walk import NO_TIME
from .transitions import Bias, Steps, relation_weights


class StoredSteps:
    """A graph's distinct edges, in the order of their targets. One at two times is two edges.

    Attributes:
        source, target: [edges] Graph-wide ids.
        relation: [edges] Position in `schema.edge_types`.
        row: [edges] The edge's first column in the user's `edge_index`.
        transitions: They walk from target to source, and label each step with its edge.
        node_time: By node type, if the times are those of nodes. Otherwise None.
    """

    def __init__(
        self,
        data: Data | HeteroData,
        walk_length: int,
        bias: Bias,
        weight_attr: str | None,
        time_attr: str | None,
    ) -> None:
        nodes = read_node_schema(data)
        weight_attr = GraphOptions(weight_attr=weight_attr).weight_attr
        stored = read_edges(data, dict(nodes.named_counts), weight_attr)
        if not any(len(edges.source) for edges in stored.values()):
            raise ValueError("The graph has no edges to walk. Set edge_index for an edge type")
        ids = tuple(range(len(stored)))
        self.schema = replace(
            nodes, edge_types=tuple(stored), reverse=(-1,) * len(ids), same_as=ids
        )
        self.node_time = None if time_attr is None else _read_node_times(data, time_attr)
        times = {} if time_attr is None else self._edge_times(data, stored, time_attr)
        self._times = np.unique(np.concatenate(list(times.values()) or [np.empty(0)]))

        weighted, parts = any(edges.weight is not None for edges in stored.values()), []
        for i, (name, edges) in enumerate(stored.items()):
            age = self.clocks(times[name]).astype(np.int32) if name in times else None
            kept, weight = _distinct_by_target(edges, age, weighted)
            first = nodes.offsets[self.schema.endpoint_types[i]]
            parts.append(
                (
                    (edges.source[kept] + first[0]).astype(np.int32),
                    (edges.target[kept] + first[1]).astype(np.int32),
                    np.full(len(kept), i, np.int16),
                    np.full(len(kept), NO_TIME, np.int32) if age is None else age[kept],
                    kept if edges.rows is None else edges.rows[kept],
                    weight,
                )
            )
        *columns, weight = map(np.concatenate, zip(*parts, strict=True))
        del parts
        # Each relation is sorted already, so this only merges them.
        order = columns[1].argsort(kind="stable")
        self.source, self.target, self.relation, self._age, self.row = (x[order] for x in columns)
        weight = weight[order] if weighted else weight
        del columns, order
        self._loops = np.flatnonzero(self.source == self.target)
        self._loop_nodes = self.target[self._loops].astype(np.int64)
        self._set_transitions(weight, walk_length, bias, time_attr is not None)

    def _edge_times(
        self, data: Data | HeteroData, stored: dict[EdgeType, StoredEdges], time_attr: str
    ) -> dict[EdgeType, np.ndarray]:
        if (node_time := self.node_time) is not None:
            return {e: node_time[e[0]][stored[e].source] for e in stored if e[0] in node_time}
        times = read_edge_times(data, stored, time_attr)
        if len(times) < len(stored):
            _refuse_timeless_reverses(stored, set(times), time_attr)
        return times

    def _set_transitions(self, weight: np.ndarray, length: int, bias: Bias, timed: bool) -> None:
        walked = self.source != self.target
        if len(weight):
            walked &= weight > 0
        backwards = replace(self.schema, edge_types=tuple(e[::-1] for e in self.schema.edge_types))
        if isinstance(bias, Mapping):
            bias = {k[::-1] if isinstance(k, tuple) else k: value for k, value in bias.items()}
        sizes = np.bincount(self.relation[walked], minlength=len(backwards.edge_types))
        relation_weight = relation_weights(backwards, sizes, bias)
        edges = np.flatnonzero(walked & (relation_weight > 0)[self.relation])
        degree = np.bincount(self.target[edges], minlength=backwards.total_nodes)
        steps = Steps(
            np.append(0, degree.cumsum()),
            self.source[edges],
            self.relation[edges],
            weight[edges] if len(weight) else weight,
            relation_weight,
            float(bias is not None),
            self._age[edges] if timed else None,
        )
        transitions = steps.transitions(np.zeros(length, np.int64))
        # Every hop is held to the seed's time, not to that of the hop before.
        timeline = transitions.timeline and transitions.timeline._replace(advances=False)
        self.transitions = replace(transitions, relation=edges, timeline=timeline)

    def clocks(self, times: np.ndarray) -> np.ndarray:
        """Clocks run backwards here, so that the edges open to one are those up to its time."""
        return len(self._times) - np.searchsorted(self._times, times, side="right")

    def loops(self, nodes: np.ndarray, clocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A position in `nodes`, and a self-loop of that node that is open at its clock."""
        begin, end = (np.searchsorted(self._loop_nodes, nodes, side) for side in ("left", "right"))
        position = np.arange(len(nodes)).repeat(end - begin)
        edge = self._loops[np.arange(len(position)) + (end - (end - begin).cumsum())[position]]
        is_open = self._age[edge] >= clocks[position]
        return position[is_open], edge[is_open]


def _distinct_by_target(
    edges: StoredEdges, age: np.ndarray | None, weighted: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct edge's first position, by target, age and source, and its summed weight."""
    keys = edge_keys(edges.target, edges.source)
    if age is None:
        order = keys.argsort()
    else:
        order = np.lexsort((edges.source, edge_keys(edges.target, age)))
    is_new = np.diff(keys[order], prepend=-1) != 0
    if age is not None:
        is_new[1:] |= np.diff(age[order]) != 0
    starts = np.flatnonzero(is_new)
    first = np.minimum.reduceat(order, starts)
    if edges.weight is None:
        return first, np.ones(len(starts) * weighted)
    return first, np.add.reduceat(edges.weight[order], starts, dtype=np.float64)


def _read_node_times(data: Data | HeteroData, time_attr: str) -> dict[str, np.ndarray] | None:
    if isinstance(data, Data):
        if time_attr not in data or not data.is_node_attr(time_attr):
            return None
    elif not any(time_attr in store for store in data.node_stores):
        return None
    elif any(time_attr in store for store in data.edge_stores):
        raise ValueError(f"Both nodes and edges have {time_attr!r}. Rename it on one of them")
    times, by_type = {}, read_node_attr(data, time_attr)
    for name, count in read_node_schema(data).named_counts:
        if (values := by_type.get(name)) is None:
            continue
        if not isinstance(values, Tensor) or values.shape not in ((count,), (count, 1)):
            raise ValueError(f"{time_attr!r} of {name!r} must be a tensor of {count} times")
        if not (isinstance(data, Data) and len(by_type) > 1 and is_filler(values)):
            times[name] = checked_times(f"{time_attr!r} of {name!r}", values.reshape(-1))
    return times


def _refuse_timeless_reverses(
    stored: dict[EdgeType, StoredEdges], timed: set[EdgeType], time_attr: str
) -> None:
    names = list(stored)
    sets = [EdgeSet.from_stored(edges, False) for edges in stored.values()]
    pairs = [(names[j], names[m.original]) for j, m in find_mirrors(names, sets, None).items()]
    pairs += [(name, reversed_name(name)) for name in names if reversed_name(name) in stored]
    for pair in pairs:
        timeless, other = sorted(pair, key=timed.__contains__)
        if other in timed and timeless not in timed:
            raise ValueError(
                f"{timeless} reverses {other} but lacks {time_attr!r}, so it would leak the "
                "future. Give it the same times"
            )
