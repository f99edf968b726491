"""Neighbourhoods from walks, for PyG's `NodeLoader` and `LinkLoader`."""

from typing import Any, NamedTuple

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

from ..checks import check_fits_in_memory, check_flag, check_int
from ..graph.data_types import Labels
from ..graph.edge_set import edge_ends, edge_keys
from ..graph.options import DEFAULT_WEIGHT_ATTR
from ..graph.times import checked_times
from ..kernels.threads import own_threads
from .keys import KeySequence
from .stored_steps import StoredSteps
from .transitions import Bias
from .walk_sampler import MAX_WALK_LENGTH

BySeedType = dict[str, Tensor] | Tensor


class Neighbourhood(NamedTuple):
    """Nodes, seeds first and then by hop, and edges whose `ends` [2, edges] point into them."""

    node: np.ndarray
    owner: np.ndarray
    hop: np.ndarray
    edge: np.ndarray
    ends: np.ndarray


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
        time_attr: An attribute of nodes or of edges. A seed sees none that is later than its own
            time: the loader's `input_time` or `edge_label_time`, or else its node's. Types
            without the attribute are always seen. It implies `disjoint`.
        disjoint: Give each seed its own copy of its neighbourhood, numbered in `batch`.
        bias, weight_attr, seed: As in `WalkSampler`. An edge type in `bias` is named as stored.
    """

    @own_threads()
    def __init__(
        self,
        data: Data | HeteroData,
        walk_length: int = 2,
        walks_per_node: int = 32,
        *,
        bias: Bias = "balanced",
        weight_attr: str | None = DEFAULT_WEIGHT_ATTR,
        time_attr: str | None = None,
        disjoint: bool = False,
        seed: int | None = None,
    ) -> None:
        self.walk_length = check_int("walk_length", walk_length, maximum=MAX_WALK_LENGTH)
        self.walks_per_node = check_int("walks_per_node", walks_per_node)
        self.time_attr = time_attr
        self.disjoint = check_flag("disjoint", disjoint) or time_attr is not None
        self.keys = KeySequence(seed)
        self.steps = StoredSteps(data, self.walk_length, bias, weight_attr, time_attr)
        self.is_hetero = isinstance(data, HeteroData)
        schema = self.steps.schema
        self.num_nodes = dict(schema.named_counts) if self.is_hetero else schema.total_nodes
        self.node_time = None
        if time_attr is not None and (times := self.steps.node_time) is not None:
            by_type = {name: torch.from_numpy(values) for name, values in times.items()}
            self.node_time = by_type if self.is_hetero else data[time_attr].cpu().view(-1)

    def sample_from_nodes(self, index: NodeSamplerInput, **kwargs: Any) -> Any:
        time = index.time
        if time is None and self.node_time is not None:
            own = self.node_time.get(index.input_type) if self.is_hetero else self.node_time
            time = None if own is None else own[index.node]
        if self.is_hetero:
            name = index.input_type
            out = self.sample({name: index.node}, None if time is None else {name: time})
        else:
            out = self.sample(index.node, time)
        out.metadata = (index.input_id, index.time)
        return out

    @own_threads()
    def sample_from_edges(
        self, index: EdgeSamplerInput, neg_sampling: NegativeSampling | None = None
    ) -> Any:
        self._check_time(index.time)
        return edge_sample(
            index, self.sample, self.num_nodes, self.disjoint, self.node_time, neg_sampling
        )

    def sample(self, seeds: BySeedType, time: BySeedType | None = None) -> Any:
        """The neighbourhood of seeds at their times, both given by type for a `HeteroData`."""
        self._check_time(time)
        by_type: dict[Any, Tensor] = seeds if isinstance(seeds, dict) else {None: seeds}
        schema = self.steps.schema
        starts = np.concatenate([schema.global_ids(name, ids) for name, ids in by_type.items()])
        clocks = np.zeros(len(starts), np.int64)
        if time is not None:
            times = [time[name] for name in by_type] if isinstance(time, dict) else [time]
            clocks = self.steps.clocks(checked_times("The seed time", torch.cat(times)))
            if clocks.shape != starts.shape:
                raise ValueError(f"There are {len(starts)} seeds, but {len(clocks)} seed times")
        found = self._explore(starts, clocks)
        return self._hetero_output(found) if self.is_hetero else self._output(found)

    def _check_time(self, time: Any) -> None:
        if time is not None and self.time_attr is None:
            raise ValueError("Without 'time_attr', walks would leak the future. Pass it too")
        if time is None and self.time_attr is not None:
            raise ValueError(
                "With 'time_attr', each seed needs a time. Pass 'input_time' to NodeLoader, or "
                "'edge_label_time' to LinkLoader"
            )

    def _explore(self, starts: np.ndarray, clocks: np.ndarray) -> Neighbourhood:
        length, num_walks = self.walk_length, len(starts) * self.walks_per_node
        check_fits_in_memory(
            64 * num_walks * (length + 1),
            f"{num_walks:,} walks of {length} steps",
            "Lower 'batch_size' or 'walks_per_node'",
        )
        steps = self.steps
        _, taken = steps.transitions.walk(
            starts,
            self.walks_per_node,
            self.keys.next(),
            clocks=clocks,
            stratified=True,
            relations=True,
        )
        # A node or an edge counts once for each owner, and all seeds are one unless disjoint.
        seed_owner = np.arange(len(starts)) * self.disjoint
        num_edges = len(steps.row)
        walked = taken + num_edges * seed_owner.repeat(self.walks_per_node)[:, None]
        edge_owner, edge = np.divmod(np.unique(walked[taken >= 0]), num_edges)
        visits = [edge_keys(seed_owner, starts)]
        visits += [edge_keys(edge_owner, end[edge]) for end in (steps.source, steps.target)]
        keys, place = np.unique(np.concatenate(visits), return_inverse=True)
        seed_places, ends = place[: len(starts)], place[len(starts) :].reshape(2, -1)
        owner, node = edge_ends(keys)

        # Another walk may reach a node sooner than the one that passed it, so hops are distances.
        hop = np.full(len(node), length + 1)
        hop[seed_places] = 0
        for distance in range(length):
            reached = ends[0, hop[ends[1]] == distance]
            hop[reached] = np.minimum(hop[reached], distance + 1)

        inner = np.flatnonzero(hop < length)
        position, loops = steps.loops(node[inner], clocks[owner[inner]])
        edge, ends = np.append(edge, loops), np.hstack([ends, np.tile(inner[position], (2, 1))])

        others = np.flatnonzero(hop > 0)
        ordered = np.concatenate([seed_places, others[hop[others].argsort(kind="stable")]])
        new_place = np.empty(len(node), np.int64)
        # Backwards, so that a repeated seed's edges go to its first copy.
        new_place[ordered[::-1]] = np.arange(len(ordered))[::-1]
        ends = new_place[ends]
        by_target = edge_keys(ends[1], ends[0]).argsort(kind="stable")
        return Neighbourhood(
            node[ordered], owner[ordered], hop[ordered], edge[by_target], ends[:, by_target]
        )

    def _output(self, found: Neighbourhood) -> SamplerOutput:
        return SamplerOutput(
            torch.from_numpy(self.steps.schema.input_ids(found.node)),
            *torch.from_numpy(found.ends),
            torch.from_numpy(self.steps.row[found.edge]),
            torch.from_numpy(found.owner) if self.disjoint else None,
            _per_hop(found.hop, self.walk_length + 1),
            _per_hop(found.hop[found.ends[1]], self.walk_length),
        )

    def _hetero_output(self, found: Neighbourhood) -> HeteroSamplerOutput:
        steps, schema = self.steps, self.steps.schema
        node, batch, num_nodes = {}, {}, {}
        local = np.empty(len(found.node), np.int64)
        for name, own in Labels(schema.type_of(found.node), schema.node_types).rows().items():
            local[own] = np.arange(len(own))
            node[name] = torch.from_numpy(found.node[own] - schema.node_range(name).start)
            batch[name] = torch.from_numpy(found.owner[own])
            num_nodes[name] = _per_hop(found.hop[own], self.walk_length + 1)
        row, col, edge, num_edges = {}, {}, {}, {}
        for name, own in Labels(steps.relation[found.edge], schema.edge_types).rows().items():
            row[name], col[name] = (torch.from_numpy(local[end[own]]) for end in found.ends)
            edge[name] = torch.from_numpy(steps.row[found.edge[own]])
            num_edges[name] = _per_hop(found.hop[found.ends[1, own]], self.walk_length)
        return HeteroSamplerOutput(
            node, row, col, edge, batch if self.disjoint else None, num_nodes, num_edges
        )

    def __repr__(self) -> str:
        return (
            f"WalkNeighborSampler(walk_length={self.walk_length}, "
            f"walks_per_node={self.walks_per_node})"
        )


def _per_hop(hops: np.ndarray, size: int) -> list[int]:
    return np.bincount(hops, minlength=size).tolist()
