"""Random walks as tensors."""

from collections.abc import Sequence
from functools import cached_property
from typing import Unpack

import numpy as np
import torch
from torch import Tensor

from ..checks import check_fits_in_memory, check_int
from ..graph import EdgeType, GraphInput, NodeIndex, Reading, Schema, as_typed_graph
from ..graph.times import read_contacts
from ..kernels.threads import own_threads
from .keys import KeySequence
from .timeline import TimedEdges
from .transitions import Bias, check_walk_kind, free_steps, metapath_transitions, resolve_metapath

MAX_WALK_LENGTH = 10_000_000


class Walks:
    """Walks, one per row, with -1 after a dead end. A start's walks are in consecutive rows.

    Attributes:
        node: [walks, walk_length + 1] Ids as in `data.to_homogeneous()`, or a `Data`'s rows.
        node_types: The names that `node_type` points into.
        edge_types: The names that `edge_type` points into: the data's own, then the reverses
            that it does not store, named as `ToUndirected` would.
    """

    def __init__(self, node: Tensor, schema: Schema, recorded_edge_type: Tensor | None) -> None:
        self.node = schema.input_ids(node)
        self._own_node = node
        self.node_types = list(schema.node_types)
        self.edge_types = list(schema.edge_types)
        self._schema = schema
        self._recorded_edge_type = recorded_edge_type

    @cached_property
    @own_threads()
    def _split(self) -> tuple[Tensor, Tensor]:
        return self._schema.split_ids(self._own_node)

    @property
    def node_type(self) -> Tensor:
        """[walks, walk_length + 1] Positions in `node_types`."""
        return self._split[0]

    @property
    def local_node(self) -> Tensor:
        """[walks, walk_length + 1] Ids within each node's own type."""
        return self._split[1]

    @cached_property
    @own_threads()
    def edge_type(self) -> Tensor:
        """[walks, walk_length] The relation of each step, as positions in `edge_types`.

        It is -1 for a restart too.
        """
        if self._recorded_edge_type is not None:
            return self._recorded_edge_type.long()
        # The last row and column serve the padding.
        between = torch.full((len(self.node_types) + 1,) * 2, -1)
        source, target = torch.from_numpy(self._schema.endpoint_types).t()
        between[source, target] = torch.tensor(self._schema.same_as, dtype=torch.long)
        return between.to(self.node.device)[self.node_type[:, :-1], self.node_type[:, 1:]]

    def __len__(self) -> int:
        return len(self.node)

    def __repr__(self) -> str:
        return f"Walks(node={list(self.node.shape)})"


class WalkSampler:
    """Uniform, weighted, type-aware, metapath, second-order or temporal walks, fresh each call.

    Args:
        data: A `HeteroData`, `Data`, `Batch` or `TypedGraph`.
        walk_length: Steps per walk; a walk has one more node.
        walks_per_node: Walks from each start.
        bias: None picks among all neighbours. Otherwise a step first picks one of the node's
            relations: "balanced" weighs them equally, "global" by their share of the graph's
            edges, and a dict by edge type or by the node type stepped to. Entries left out weigh
            1, and an edge type's weight also serves its reverse unless that has its own.
        bias_strength: The chance that a step follows `bias` rather than picking among all
            neighbours. A relation of weight 0 is never taken.
        metapath: Edge types to follow in turn, repeated if they form a cycle.
        p, q: As in node2vec, the chance of stepping back is divided by `p`, and that of a node to
            which the one before has no edge by `q`.
        restart: The chance that a step returns to the start, where the walk begins anew.
        time_attr: An edge attribute. No step takes an edge older than the step before. Edge
            types without it are always open.
        seed: Fixes the walks at any thread count. None draws from torch's generator.
        reading: See `GraphOptions`.
    """

    def __init__(
        self,
        data: GraphInput,
        walk_length: int = 40,
        walks_per_node: int = 1,
        *,
        bias: Bias = None,
        bias_strength: float = 1.0,
        metapath: Sequence[EdgeType] | None = None,
        p: float = 1.0,
        q: float = 1.0,
        restart: float = 0.0,
        time_attr: str | None = None,
        seed: int | None = None,
        **reading: Unpack[Reading],
    ) -> None:
        self.walk_length = check_int("walk_length", walk_length, maximum=MAX_WALK_LENGTH)
        self.walks_per_node = check_int("walks_per_node", walks_per_node)
        self.p, self.q, self.restart = check_walk_kind(p, q, restart)
        self.keys = KeySequence(seed)
        self.graph = as_typed_graph(data, **reading)
        schema = self.graph.schema
        self._start_type = timed = None
        if time_attr is not None:
            timed = TimedEdges.of(self.graph, read_contacts(data, self.graph, time_attr))
        if metapath is None:
            self.steps = free_steps(self.graph, bias, bias_strength, timed)
            transitions = self.steps.transitions(np.zeros(self.walk_length, np.int64))
        elif bias is not None:
            raise ValueError("A metapath fixes every step's relation, so leave 'bias' out")
        else:
            path = resolve_metapath(schema, metapath, self.walk_length)
            self._start_type = schema.edge_types[path[0]][0]
            transitions = metapath_transitions(self.graph, self.walk_length, path, timed)
        self.transitions = transitions.of_kind(self.graph, self.p, self.q, self.restart)
        ends = [schema.edge_types[i][::2] for i in set(schema.same_as)]
        self._types_imply_relation = len(set(ends)) == len(ends) and not self.restart

    def starts(self, node_type: str | None, index: NodeIndex) -> np.ndarray:
        """The checked, graph-wide ids of the start nodes that `sample` would use."""
        schema = self.graph.schema
        if self._start_type is None:
            return schema.global_ids(node_type, index)
        if schema.means_all_nodes(node_type) and (index is None or schema.input_rows is None):
            node_type = self._start_type
        starts = schema.global_ids(node_type, index)
        types = np.flatnonzero(np.bincount(schema.type_of(starts)))
        if wrong := {schema.node_types[i] for i in types} - {self._start_type}:
            raise ValueError(
                f"The metapath starts at {self._start_type!r}, so walks cannot start at "
                f"{min(wrong)!r}"
            )
        return starts

    def check_fits(self, num_starts: int, bytes_per_position: int) -> None:
        num_walks = num_starts * self.walks_per_node
        check_fits_in_memory(
            num_walks * (self.walk_length + 1) * bytes_per_position,
            f"{num_walks:,} walks of {self.walk_length} steps",
            "Sample fewer nodes at a time with 'index', or lower 'walks_per_node'",
        )

    @own_threads()
    def sample(self, node_type: str | None = None, index: NodeIndex = None) -> Walks:
        """Walks from the nodes `index` (default: all) of `node_type` (default: every type)."""
        starts = self.starts(node_type, index)
        self.check_fits(len(starts), 10)
        record = not self._types_imply_relation
        node, relation = self.transitions.walk(
            starts, self.walks_per_node, self.keys.next(), relations=record
        )
        device = self.graph.device
        edge_type = torch.from_numpy(relation)[:, 1:].to(device) if record else None
        return Walks(torch.from_numpy(node).to(device), self.graph.schema, edge_type)

    def __repr__(self) -> str:
        return f"WalkSampler(walk_length={self.walk_length}, walks_per_node={self.walks_per_node})"
