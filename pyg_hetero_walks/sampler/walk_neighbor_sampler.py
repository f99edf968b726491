"""Neighbourhoods from walks, for PyG's `NodeLoader` and `LinkLoader`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import (
    BaseSampler,
    EdgeSamplerInput,
    HeteroSamplerOutput,
    NegativeSampling,
    NodeSamplerInput,
    SamplerOutput,
)
from torch_geometric.sampler.neighbor_sampler import edge_sample

from ..graph import EdgeType
from ..graph.data_types import without_types
from ..graph.edge_set import edge_keys
from ..graph.options import DEFAULT_WEIGHT_ATTR
from ..graph.read import DATA_EDGE_TYPE, DATA_NODE_TYPE, StoredEdges, read_edges, read_num_nodes
from ..kernels.threads import own_threads
from .transitions import Bias
from .walk_sampler import WalkSampler


class _EdgeIds:
    """Finds an edge's first row in the user's `edge_index`."""

    def __init__(self, edges: StoredEdges) -> None:
        self.keys, self.rows = np.unique(edge_keys(edges.source, edges.target), return_index=True)

    def find(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """-1 where there is no such edge."""
        if len(self.keys) == 0:
            return np.full(len(source), -1)
        keys = edge_keys(source, target)
        place = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[place] == keys, self.rows[place], -1)


class WalkNeighborSampler(BaseSampler):
    """Builds each seed's neighbourhood from type-aware walks, with no compiled extras.

    As `NeighborLoader` does, it goes from the seeds back along stored edges, so that messages flow
    to them. Apply `ToUndirected` first for them to flow both ways. Seeds come first, then nodes
    and edges hop by hop. An edge appears once however often it is stored or walked, and a stored
    self-loop comes with its node.

    Args:
        data: The `HeteroData` or `Data` that the loader gets too.
        walk_length: The number of hops: one per layer of the model.
        walks_per_node: Walks from each seed, spread evenly over its neighbours.
        bias, weight_attr, seed: As in `WalkSampler`. An edge type in `bias` is named as stored.
    """

    def __init__(
        self,
        data: Data | HeteroData,
        walk_length: int = 2,
        walks_per_node: int = 32,
        *,
        bias: Bias = "balanced",
        weight_attr: str | None = DEFAULT_WEIGHT_ATTR,
        seed: int | None = None,
    ) -> None:
        data = without_types(data)
        self.num_nodes = read_num_nodes(data)
        self.is_hetero = isinstance(data, HeteroData)
        stored = read_edges(data, self.num_nodes, weight_attr)
        backwards = HeteroData()
        for node_type, count in self.num_nodes.items():
            backwards[node_type].num_nodes = count
        for edge_type, edges in stored.items():
            backwards[edge_type[::-1]].edge_index = torch.from_numpy(
                np.stack([edges.target, edges.source])
            )
            if edges.weight is not None:
                backwards[edge_type[::-1]].edge_weight = torch.from_numpy(edges.weight)
        if isinstance(bias, Mapping):
            bias = {k[::-1] if isinstance(k, tuple) else k: weight for k, weight in bias.items()}
        self.walker = WalkSampler(
            backwards,
            walk_length,
            walks_per_node,
            bias=bias,
            directed=True,
            seed=seed,
        )
        self._edge_ids = {edge_type: _EdgeIds(edges) for edge_type, edges in stored.items()}

    def sample_from_nodes(self, index: NodeSamplerInput, **kwargs: Any) -> Any:
        seeds = {index.input_type: index.node} if self.is_hetero else index.node
        out = self.sample(seeds, index.time)
        out.metadata = (index.input_id, index.time)
        return out

    @own_threads()
    def sample_from_edges(
        self, index: EdgeSamplerInput, neg_sampling: NegativeSampling | None = None
    ) -> Any:
        _refuse_time(index.time)
        num_nodes = self.num_nodes if self.is_hetero else self.num_nodes[DATA_NODE_TYPE]
        return edge_sample(index, self.sample, num_nodes, disjoint=False, neg_sampling=neg_sampling)

    def sample(self, seeds: dict[str, Tensor] | Tensor, time: Any = None) -> Any:
        """The neighbourhood of seeds, given by type for a `HeteroData`."""
        _refuse_time(time)
        walker, schema = self.walker, self.walker.graph.schema
        by_type = seeds if isinstance(seeds, dict) else {DATA_NODE_TYPE: seeds}
        starts = np.concatenate([schema.global_ids(name, ids) for name, ids in by_type.items()])
        walker.check_fits(len(starts), 64)
        walks, relation = walker.transitions.walk(
            starts, walker.walks_per_node, walker.keys.next(), stratified=True, relations=True
        )
        node, place = np.unique(walks, return_inverse=True)
        taken = walks[:, 1:] >= 0
        target, source, relation = place[:, :-1][taken], place[:, 1:][taken], relation[:, 1:][taken]

        # Another walk may reach a node sooner than the one that passed it, so hops are distances.
        seed_places = np.searchsorted(node, starts)
        hop = np.full(len(node), walker.walk_length + 1)
        hop[seed_places] = 0
        for distance in range(walker.walk_length):
            reached = source[hop[target] == distance]
            hop[reached] = np.minimum(hop[reached], distance + 1)

        others = np.flatnonzero((hop > 0) & (node >= 0))
        ordered = np.concatenate([seed_places, others[hop[others].argsort(kind="stable")]])
        node_type = schema.type_of(node)
        local = node - schema.offsets[node_type]
        new_id = np.empty(len(node), np.int64)
        members = {}
        for type_id, name in enumerate(schema.node_types):
            own = members[name] = ordered[node_type[ordered] == type_id]
            # Backwards, so that a repeated seed's edges go to its first copy.
            new_id[own[::-1]] = np.arange(len(own))[::-1]

        def per_hop(hops: np.ndarray, size: int) -> list[int]:
            return np.bincount(hops, minlength=size).tolist()

        row, col, edge, num_edges = {}, {}, {}, {}
        for relation_id, (edge_type, edge_ids) in enumerate(self._edge_ids.items()):
            ends = np.stack([source[relation == relation_id], target[relation == relation_id]])
            if edge_type[0] == edge_type[2]:
                own = members[edge_type[0]]
                ends = np.hstack([ends, np.tile(own[hop[own] < walker.walk_length], (2, 1))])
            ends = ends[:, np.unique(edge_keys(*new_id[ends[::-1]]), return_index=True)[1]]
            ids = edge_ids.find(*local[ends])
            ends = ends[:, ids >= 0]
            row[edge_type], col[edge_type] = torch.from_numpy(new_id[ends])
            edge[edge_type] = torch.from_numpy(ids[ids >= 0])
            num_edges[edge_type] = per_hop(hop[ends[1]], walker.walk_length)

        nodes = {name: torch.from_numpy(local[own]) for name, own in members.items()}
        num_nodes = {
            name: per_hop(hop[own], walker.walk_length + 1) for name, own in members.items()
        }
        if self.is_hetero:
            return HeteroSamplerOutput(nodes, row, col, edge, None, num_nodes, num_edges)
        e: EdgeType = DATA_EDGE_TYPE
        return SamplerOutput(
            nodes[e[0]], row[e], col[e], edge[e], None, num_nodes[e[0]], num_edges[e]
        )

    def __repr__(self) -> str:
        return (
            f"WalkNeighborSampler(walk_length={self.walker.walk_length}, "
            f"walks_per_node={self.walker.walks_per_node})"
        )


def _refuse_time(time: Any) -> None:
    if time is not None:
        raise ValueError(
            "Walks do not respect time, so they would leak the future. Use NeighborLoader"
        )
