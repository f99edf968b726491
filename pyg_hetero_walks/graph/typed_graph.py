"""The CSR that every sampler walks."""

import zlib
from functools import cached_property
from typing import Any, TypeAlias, Unpack

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from ..checks import check_fits_in_memory
from ..kernels.csr import append_edges, count_sources
from ..kernels.pairs import are_edges
from .edge_set import EdgeSet
from .options import GraphOptions, Reading
from .read import read_edges, read_num_nodes
from .reverse import directed_relations, undirected_relations
from .schema import EdgeType, Schema

_FLOAT32 = np.finfo(np.float32)


class TypedGraph:
    """A graph read once, to be shared by several samplers or models in place of `data`.

    Each node's neighbours are sorted by relation, then by id. Self-loops and edges of weight 0
    are left out, and repeated edges are merged.

    Args:
        data: A `HeteroData`, `Data` or `Batch`. It is neither changed nor kept.
        reading: See `GraphOptions`.

    Attributes:
        rowptr: [nodes + 1]
        col: [edges] The neighbour.
        relation: [edges] Position in `schema.edge_types`.
        weight: [edges], or empty without `weight_attr`.
        options: The keyword arguments, with which a model reads further graphs.
    """

    def __init__(self, data: Data | HeteroData, **reading: Unpack[Reading]) -> None:
        options = GraphOptions.of(reading)
        num_nodes = read_num_nodes(data)
        check_fits_in_memory(
            24 * sum(num_nodes.values()),
            f"Indexing {sum(num_nodes.values()):,} nodes",
            "Number each type's nodes from 0 without gaps",
        )
        stored = read_edges(data, num_nodes, options.weight_attr)
        devices = (edges.device for edges in stored.values() if len(edges.source))
        self.device = next(devices, torch.device("cpu"))

        names = list(stored)
        edge_sets = [EdgeSet.from_stored(stored.pop(name), name[0] == name[2]) for name in names]
        relations = (
            directed_relations(names, edge_sets)
            if options.directed
            else undirected_relations(names, edge_sets, options.rev_edge_types)
        )
        del edge_sets
        self.schema = Schema(
            tuple(num_nodes),
            tuple(num_nodes.values()),
            tuple(relations.edge_types),
            tuple(relations.reverse),
            tuple(relations.same_as),
        )
        walked = {i: relations.edges[i].without_zero_weights() for i in sorted(relations.edges)}
        self._fill(walked, weighted=options.weight_attr is not None)
        self.options = options.as_dict()

    @classmethod
    def without_edges(cls, schema: Schema, options: dict[str, Any]) -> "TypedGraph":
        """Stands in for the graph of a model that was loaded without it."""
        graph = cls.__new__(cls)
        graph.schema, graph.options, graph.device = schema, options, torch.device("cpu")
        graph._fill({}, weighted=False)
        return graph

    def _fill(self, walked: dict[int, EdgeSet], weighted: bool) -> None:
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

    @property
    def num_edges(self) -> int:
        """The number of possible steps: an undirected edge counts twice."""
        return len(self.col)

    def has_edges(self, edge_type: Any, edge_index: torch.Tensor) -> np.ndarray:
        """Which of the pairs `edge_index`, in per-type ids, a walk could step along."""
        relation_id, (source, target) = self.schema.global_pairs(
            edge_type, edge_index, "edge_index"
        )
        return self.are_edges(source, np.full(len(source), relation_id), target)

    def are_edges(self, source: np.ndarray, relation: np.ndarray, target: np.ndarray) -> np.ndarray:
        """As `has_edges`, for trusted graph-wide ids."""
        found = np.empty(len(source), np.bool_)
        are_edges(self.rowptr, self.col, self.relation, source, relation, target, found)
        return found

    def edge_index_dict(self) -> dict[EdgeType, torch.Tensor]:
        """The steps along each edge type that has any, in per-type ids."""
        edges = {}
        for i in np.flatnonzero(self.relation_size).tolist():
            sources, targets = map(self.schema.node_range, self.schema.edge_types[i][::2])
            own = self.edges_of(i)
            source = np.searchsorted(self.rowptr, own, side="right") - 1
            pairs = np.stack([source - sources.start, self.col[own] - targets.start])
            edges[self.schema.edge_types[i]] = torch.from_numpy(pairs)
        return edges

    def edges_of(self, edge_type_id: int) -> np.ndarray:
        """An edge type's positions in `col`."""
        sources = self.schema.node_range(self.schema.edge_types[edge_type_id][0])
        begin, end = self.rowptr[sources.start], self.rowptr[sources.stop]
        return begin + np.flatnonzero(self.relation[begin:end] == edge_type_id)

    def neighbours(self, nodes: np.ndarray, edge_type_id: int) -> np.ndarray:
        """[2, edges] A position in `nodes`, and a node that the edge type links that one to."""
        degree = self.rowptr[nodes + 1] - self.rowptr[nodes]
        position = np.arange(len(nodes)).repeat(degree)
        edges = np.arange(len(position)) + (self.rowptr[nodes + 1] - degree.cumsum())[position]
        return np.stack([position, self.col[edges]])[:, self.relation[edges] == edge_type_id]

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
        """Per edge type, its relation's share of the graph's links: the RFRL paper's W_L."""
        forward = self.schema.forward
        steps = np.bincount(forward, self.relation_size, len(forward))
        return steps[forward] / max(self.num_edges, 1)


GraphInput: TypeAlias = Data | HeteroData | TypedGraph


def as_typed_graph(data: GraphInput, **reading: Unpack[Reading]) -> TypedGraph:
    """Reads a user's graph, which must have an edge to walk. A `TypedGraph` passes through."""
    if isinstance(data, TypedGraph):
        given = GraphOptions.of(reading).as_dict()
        if any(given[name] and given[name] != data.options[name] for name in reading):
            raise ValueError(
                "Pass 'weight_attr', 'directed' and 'rev_edge_types' to TypedGraph itself"
            )
        return data
    graph = TypedGraph(data, **reading)
    require_edges(graph)
    return graph


def require_edges(graph: TypedGraph) -> None:
    if graph.num_edges == 0:
        raise ValueError(
            "The graph has no edges to walk (self-loops and edges of weight 0 do not count). "
            "Set edge_index for at least one edge type"
        )
