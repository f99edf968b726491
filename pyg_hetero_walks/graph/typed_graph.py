"""The CSR that every sampler walks."""

import zlib
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias, Unpack

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from ..checks import check_fits_in_memory
from ..kernels.csr import append_edges, count_sources
from ..kernels.pairs import are_edges
from ..kernels.threads import own_threads
from .data_types import has_types, without_types
from .edge_set import EdgeSet, edge_keys
from .options import DEFAULT_WEIGHT_ATTR, GraphOptions, Reading
from .read import read_edges, read_node_schema
from .reverse import Relations, directed_relations, two_way_relations
from .schema import DATA_EDGE_TYPE, EdgeType, Schema

_FLOAT32 = np.finfo(np.float32)
# With more edge types, sorting the edges once is cheaper than a scan for each.
_MAX_SCANS = 16


class TypedGraph:
    """A graph read once, to be shared by several samplers or models in place of `data`.

    Each node's neighbours are sorted by relation, then by id. Self-loops are left out, and
    repeated edges are merged.

    Args:
        data: A `HeteroData`, `Data` or `Batch`. It is neither changed nor kept.
        reading: See `GraphOptions`.

    Attributes:
        rowptr: [nodes + 1]
        col: [edges] The neighbour.
        relation: [edges] Position in `schema.edge_types`.
        weight: [edges], or empty if no edge type has weights.
        unwalked: The links of weight 0, which are known but never walked, if there are any.
        options: The keyword arguments, with which a model reads further graphs.
    """

    unwalked: "TypedGraph | None"

    @own_threads()
    def __init__(self, data: Data | HeteroData, **reading: Unpack[Reading]) -> None:
        options = GraphOptions.of(reading)
        nodes = read_node_schema(data)
        check_fits_in_memory(
            24 * nodes.total_nodes,
            f"Indexing {nodes.total_nodes:,} nodes",
            "Number each type's nodes from 0 without gaps",
        )
        stored = read_edges(data, dict(nodes.named_counts), options.weight_attr)
        devices = (edges.device for edges in stored.values() if len(edges.source))
        self.device = next(devices, torch.device("cpu"))
        self.options = options.as_dict()

        names = list(stored)
        edge_sets = [EdgeSet.from_stored(stored.pop(name), name[0] == name[2]) for name in names]
        # A `Data` stores a relation between two node types under one number, in either direction.
        by_name = has_types(data) and not getattr(data, "_edge_type_names", None)
        relations = (
            directed_relations(names, edge_sets)
            if options.directed
            else two_way_relations(names, edge_sets, options.rev_edge_types, by_name=by_name)
        )
        del edge_sets
        self._hold(nodes, relations)

    def _hold(self, nodes: Schema, relations: Relations) -> None:
        self.schema = replace(
            nodes,
            edge_types=tuple(relations.edge_types),
            reverse=tuple(relations.reverse),
            same_as=tuple(relations.same_as),
        )
        parts = {i: relations.edges[i].split_off_zeros() for i in sorted(relations.edges)}
        self._fill({i: walked for i, (walked, _) in parts.items()})
        self.unwalked = None
        if zeros := {i: edges for i, (_, edges) in parts.items() if edges is not None}:
            self.unwalked = self.without_edges(self.schema, self.options)
            self.unwalked._fill(zeros)

    def both_ways(self) -> "TypedGraph":
        """The graph as models walk it: itself, unless it is directed.

        Then each edge type gets a reverse of its own, also within one node type. A stored reverse
        serves as that, and a relation that is stored symmetric is its own.
        """
        return self._both_ways if -1 in self.schema.reverse else self

    @cached_property
    def _both_ways(self) -> "TypedGraph":
        names = list(self.schema.edge_types)
        edge_sets = [self._edge_set(i) for i in range(len(names))]
        graph = self.without_edges(self.schema, self.options)
        graph.device = self.device
        graph._hold(self.schema, two_way_relations(names, edge_sets, keep_direction=True))
        return graph

    def _edge_set(self, edge_type_id: int) -> EdgeSet:
        own = self.edges_of(edge_type_id)
        weight = self.weight[own].astype(np.float64) if self._has_weights[edge_type_id] else None
        edges = EdgeSet(edge_keys(*self._pairs(edge_type_id, own)), weight)
        if self.unwalked is None or not self.unwalked.relation_size[edge_type_id]:
            return edges
        zeros = self.unwalked._edge_set(edge_type_id).keys
        return edges.completed_by(EdgeSet(zeros, np.zeros(len(zeros))))

    @classmethod
    def without_edges(cls, schema: Schema, options: dict[str, Any]) -> "TypedGraph":
        """Stands in for the graph of a model that was loaded without it."""
        graph = cls.__new__(cls)
        graph.schema, graph.options, graph.device = schema, options, torch.device("cpu")
        graph.unwalked = None
        graph._fill({})
        return graph

    def _fill(self, walked: dict[int, EdgeSet]) -> None:
        self._has_weights = np.zeros(len(self.schema.edge_types), np.bool_)
        self._has_weights[[i for i, edges in walked.items() if edges.weight is not None]] = True
        weighted = self._has_weights.any()
        first_node = self.schema.offsets[self.schema.endpoint_types]
        self.rowptr = np.zeros(self.schema.total_nodes + 1, np.int64)
        self.relation_size = np.zeros(len(self.schema.edge_types), np.int64)
        for i, edges in walked.items():
            count_sources(edges.keys, self.rowptr[first_node[i, 0] + 1 :])
            self.relation_size[i] = len(edges.keys)
        self.rowptr.cumsum(out=self.rowptr)

        self.col = np.empty(self.rowptr[-1], np.int32)
        self.relation = np.empty(len(self.col), np.int16)
        self.weight = np.empty(len(self.col) if weighted else 0, np.float32)
        cursor = self.rowptr.copy()
        for i, edges in walked.items():
            weight = np.empty(0)
            if weighted:
                weight = edges.weight_or_ones().clip(_FLOAT32.tiny, _FLOAT32.max)
            source, target = first_node[i]
            append_edges(
                edges.keys, weight, i, target, cursor[source:], self.col, self.relation, self.weight
            )

    def keep_steps(self, mask: np.ndarray) -> "TypedGraph":
        """The graph with only the entries of `col` where `mask` is set."""
        kept = np.flatnonzero(mask)
        graph = self.without_edges(self.schema, self.options)
        graph.device, graph.unwalked = self.device, self.unwalked
        graph.rowptr = np.searchsorted(kept, self.rowptr)
        graph.col, graph.relation = self.col[kept], self.relation[kept]
        graph.weight = self.weight[kept] if len(self.weight) else self.weight
        graph.relation_size = np.bincount(graph.relation, minlength=len(self.relation_size))
        graph._has_weights = self._has_weights
        return graph

    @property
    def num_edges(self) -> int:
        """The number of possible steps: an undirected edge counts twice."""
        return len(self.col)

    def has_edges(self, edge_type: Any, edge_index: torch.Tensor) -> np.ndarray:
        """Which of the pairs `edge_index`, in per-type ids, are links, even of weight 0."""
        relation_id, (source, target) = self.schema.global_pairs(
            edge_type, edge_index, "edge_index"
        )
        return self.are_edges(source, np.full(len(source), relation_id), target)

    def are_edges(self, source: np.ndarray, relation: np.ndarray, target: np.ndarray) -> np.ndarray:
        """As `has_edges`, for trusted graph-wide ids."""
        found = np.empty(len(source), np.bool_)
        are_edges(self.rowptr, self.col, self.relation, source, relation, target, found)
        if self.unwalked is not None:
            found |= self.unwalked.are_edges(source, relation, target)
        return found

    def edge_index_dict(self) -> dict[EdgeType, torch.Tensor]:
        """The steps along each edge type that has any, in per-type ids."""
        return {
            self.schema.edge_types[i]: torch.from_numpy(self._pairs(i, self.edges_of(i)))
            for i in np.flatnonzero(self.relation_size).tolist()
        }

    def _pairs(self, edge_type_id: int, edges: np.ndarray) -> np.ndarray:
        pairs = np.stack([np.searchsorted(self.rowptr, edges, side="right") - 1, self.col[edges]])
        return pairs - self.schema.offsets[self.schema.endpoint_types[edge_type_id], None]

    def edges_of(self, edge_type_id: int) -> np.ndarray:
        """An edge type's positions in `col`."""
        if len(self.relation_size) > _MAX_SCANS:
            return self._edges_by_relation[edge_type_id].copy()
        sources = self.schema.node_range(self.schema.edge_types[edge_type_id][0])
        begin, end = self.rowptr[sources.start], self.rowptr[sources.stop]
        return begin + np.flatnonzero(self.relation[begin:end] == edge_type_id)

    @cached_property
    def _edges_by_relation(self) -> list[np.ndarray]:
        return np.split(self.relation.argsort(kind="stable"), self.relation_size.cumsum()[:-1])

    def neighbours(self, nodes: np.ndarray, edge_type_id: int) -> np.ndarray:
        """[2, links] A position in `nodes`, and a node that the edge type links that one to.

        They are sorted by position. Links of weight 0 are among them.
        """
        degree = self.rowptr[nodes + 1] - self.rowptr[nodes]
        position = np.arange(len(nodes)).repeat(degree)
        edges = np.arange(len(position)) + (self.rowptr[nodes + 1] - degree.cumsum())[position]
        links = np.stack([position, self.col[edges]])[:, self.relation[edges] == edge_type_id]
        if self.unwalked is None:
            return links
        links = np.hstack([links, self.unwalked.neighbours(nodes, edge_type_id)])
        return links[:, edge_keys(*links).argsort()]

    def in_degree(self, edge_type_id: int) -> np.ndarray:
        """For each node of the edge type's target type, the edges of that type that enter it."""
        targets = self.schema.node_range(self.schema.edge_types[edge_type_id][2])
        entered = self.col[self.edges_of(edge_type_id)]
        return np.bincount(entered - targets.start, minlength=targets.stop - targets.start)

    def checksum(self) -> int:
        value = 0
        for array in (self.rowptr, self.col, self.relation, self.weight):
            value = zlib.crc32(array.data, value)
        return value

    @cached_property
    def link_share(self) -> np.ndarray:
        return self.schema.link_share(self.relation_size)


GraphInput: TypeAlias = Data | HeteroData | TypedGraph


def as_typed_graph(data: GraphInput, **reading: Unpack[Reading]) -> TypedGraph:
    """Reads a user's graph, which must have an edge to walk. A `TypedGraph` passes through."""
    if isinstance(data, TypedGraph):
        given = GraphOptions.of(reading).as_dict()
        if given["weight_attr"] in (None, DEFAULT_WEIGHT_ATTR) and not len(data.weight):
            given["weight_attr"] = data.options["weight_attr"]
        if any(given[name] != data.options[name] for name in reading):
            raise ValueError(
                "Pass 'weight_attr', 'directed' and 'rev_edge_types' to TypedGraph itself"
            )
        return data
    graph = TypedGraph(data, **reading)
    require_edges(graph)
    return graph


def read_like(data: Data | HeteroData, schema: Schema, **reading: Unpack[Reading]) -> TypedGraph:
    """Reads `data` with the types and the pairing of reverses that a stored `schema` has."""
    if schema.edge_types[:1] == (DATA_EDGE_TYPE,) and schema.input_rows is None:
        data = without_types(data)
    graph = TypedGraph(data, **reading)
    if reading.get("directed"):
        return graph if -1 in schema.reverse else graph.both_ways()
    if graph.schema.edge_types == schema.edge_types and graph.schema.reverse == schema.reverse:
        return graph
    # A reverse that `schema` has and `data` does not store was made up, so it had no partner.
    stored = set(read_edges(data, dict(graph.schema.named_counts)))
    pairs: dict[EdgeType, EdgeType | None] = {}
    for i, name in enumerate(schema.edge_types):
        back = schema.edge_types[schema.reverse[i]]
        if name in stored and back not in stored:
            pairs[name] = None
        elif name in stored and i < schema.reverse[i] and schema.same_as[i] == i:
            pairs[name] = back
    reading["rev_edge_types"] = reading.get("rev_edge_types") or pairs
    paired = TypedGraph(data, **reading)
    paired.options = graph.options
    return paired


def require_edges(graph: TypedGraph) -> None:
    if graph.num_edges == 0:
        raise ValueError(
            "The graph has no edges to walk (self-loops and edges of weight 0 do not count). "
            "Set edge_index for at least one edge type"
        )
