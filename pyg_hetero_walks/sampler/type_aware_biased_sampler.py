"""RFRL's training samples: section 4.2 of the paper."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np
import torch
from torch import Tensor

from ..checks import check_choice, check_flag, check_int
from ..graph import EdgeType, GraphInput, NodeIndex, Reading, Schema
from ..kernels.pairs import draw_negatives, fill_queues, window_pairs
from .keys import derive_key
from .transitions import Bias
from .walk_sampler import WalkSampler


class Samples(NamedTuple):
    """Pairs of nodes, each shaped [2, pairs], with ids as in `Walks.node`."""

    pos: Tensor
    neg: Tensor


@dataclass(frozen=True)
class TypeAwareSamples:
    """`intra` has an entry for every node type, and `inter` for both directions of a relation."""

    intra: dict[str, Samples]
    inter: dict[EdgeType, Samples]


class Pairs(NamedTuple):
    """Samples as a model trains on them, with nodes numbered as in their `WalkBatch`.

    Rows `ptr[g]` to `ptr[g + 1]` belong to node type or edge type `g`. Each row pairs its
    `anchor` with every `other`, and `sign` is 1 for a positive, -1 for a negative, and 0 where
    no negative was found.
    """

    ptr: np.ndarray
    anchor: np.ndarray
    other: np.ndarray
    sign: np.ndarray


class WalkBatch:
    """Walks whose nodes are numbered by their place in the sorted, distinct `node`."""

    def __init__(self, walks: np.ndarray, relation: np.ndarray, schema: Schema, key: int) -> None:
        self.relation, self.key = relation, key
        self.num_positions = walks.shape[1]
        node, place, visits = np.unique(walks.ravel(), return_inverse=True, return_counts=True)
        num_padding = int(len(node) > 0 and node[0] < 0)
        self.node, self.visits = node[num_padding:], visits[num_padding:]
        self.place = (place - num_padding).astype(np.int32)
        self.node_ptr = np.searchsorted(self.node, schema.offsets)

    def type_queues(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sizes = np.diff(self.node_ptr)
        type_of_place = np.repeat(np.array([*range(len(sizes)), -1], np.int16), [*sizes, 1])
        return self.queues(type_of_place.take(self.place), len(sizes))

    def queues(self, group: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The visits sorted by `group`: each group's bounds, the nodes, and their positions."""
        ptr = np.cumsum(np.bincount(group + 1, minlength=size + 1))
        ptr -= ptr[0]
        queue, position = np.empty(ptr[-1], np.int32), np.empty(ptr[-1], np.int64)
        fill_queues(self.place, group, ptr.copy(), queue, position)
        return ptr, queue, position


class TypeAwareBiasedSampler:
    """Positive and negative samples per node type and per relation, from one pass of walks.

    Args:
        data: A `HeteroData`, `Data`, `Batch` or `TypedGraph`.
        walk_length, walks_per_node: As in `WalkSampler`.
        window: Among a walk's nodes of one type, how many on either side pair with a node. The
            paper's L=2 is `window=1`.
        num_negative_samples: Per positive. An intra-type negative swaps in another visited node
            of that type. Where the walks hold none, there are fewer negatives.
        resample: Drop or copy samples until node types and relations have the shares that they
            have in the graph (step 3). A type that the walks miss stays empty.
        link_negatives: "node" swaps in another visited node of the target's type. "relation", as
            in the paper, takes a link of another relation. Neither gives a true link.
        bias, bias_strength, seed, reading: As in `WalkSampler`.
    """

    def __init__(
        self,
        data: GraphInput,
        walk_length: int = 40,
        walks_per_node: int = 1,
        *,
        window: int = 1,
        num_negative_samples: int = 3,
        resample: bool = True,
        link_negatives: str = "node",
        bias: Bias = None,
        bias_strength: float = 1.0,
        seed: int | None = None,
        **reading: Unpack[Reading],
    ) -> None:
        self.window = check_int("window", window)
        self.num_negative_samples = check_int("num_negative_samples", num_negative_samples, 0)
        self.resample = check_flag("resample", resample)
        self.link_negatives = check_choice("link_negatives", link_negatives, ("node", "relation"))
        self.walker = WalkSampler(
            data,
            walk_length,
            walks_per_node,
            bias=bias,
            bias_strength=bias_strength,
            seed=seed,
            **reading,
        )
        self.graph = self.walker.graph
        self.window = min(self.window, self.walker.walk_length)
        relations = set(self.graph.schema.forward[self.graph.relation_size > 0])
        if link_negatives == "relation" and len(relations) < 2:
            raise ValueError(
                "link_negatives='relation' needs two relations with edges. Use 'node' instead"
            )

    def sample(self, node_type: str | None = None, index: NodeIndex = None) -> TypeAwareSamples:
        """Samples from walks that start at `index` (default: all) of `node_type` (default: all)."""
        walks = self.walk(self.walker.starts(node_type, index), self.walker.keys.next())
        schema = self.graph.schema
        return TypeAwareSamples(
            self._by_name(self.intra_pairs(walks), walks, schema.node_types),
            self._by_name(self.inter_pairs(walks), walks, schema.edge_types),
        )

    def walk(self, starts: np.ndarray, key: int) -> WalkBatch:
        samples_per_position = (self.window + 1) * (self.num_negative_samples + 1)
        self.walker.check_fits(len(starts), 32 * samples_per_position)
        node, relation = self.walker.transitions.walk(
            starts, self.walker.walks_per_node, key, relations=True
        )
        return WalkBatch(node, relation, self.graph.schema, key)

    def intra_pairs(self, walks: WalkBatch) -> Pairs:
        queue_ptr, queue, position = walks.type_queues()
        ptr = np.empty_like(queue_ptr)
        ends = np.empty((2, len(queue) * self.window + 1), np.int32)
        window_pairs(queue, position // walks.num_positions, queue_ptr, self.window, ptr, ends)
        anchor, positive = ends[:, : ptr[-1]]
        key = derive_key(walks.key, "intra")
        if self.resample:
            ptr, kept = resample_to_shares(ptr, np.array(self.graph.schema.num_nodes), key)
            anchor, positive = anchor[kept], positive[kept]
        return self._swap_nodes(walks, ptr, anchor, positive, key, are_links=False)

    def inter_pairs(self, walks: WalkBatch) -> Pairs:
        num_edge_types = len(self.graph.schema.edge_types)
        ptr, positive, position = walks.queues(walks.relation.ravel(), num_edge_types)
        anchor = walks.place.take(position - 1)
        key = derive_key(walks.key, "inter")
        if self.resample:
            ptr, kept = resample_to_shares(ptr, self.graph.relation_size, key)
            anchor, positive = anchor[kept], positive[kept]
        if self.link_negatives == "relation":
            return self._swap_relations(walks, ptr, anchor, positive, key)
        return self._swap_nodes(walks, ptr, anchor, positive, key, are_links=True)

    def _swap_nodes(
        self,
        walks: WalkBatch,
        ptr: np.ndarray,
        anchor: np.ndarray,
        positive: np.ndarray,
        key: int,
        are_links: bool,
    ) -> Pairs:
        graph = self.graph
        types = graph.schema.endpoint_types[:, 1] if are_links else np.arange(len(ptr) - 1)
        pools = (walks.node_ptr[types], walks.node_ptr[types + 1])
        links = (graph.rowptr if are_links else graph.rowptr[:0], graph.col, graph.relation)
        other = np.empty((len(anchor), 1 + self.num_negative_samples), np.int32)
        draw_negatives(anchor, positive, ptr, *pools, key, walks.node, *links, other)
        sign = -(other >= 0).view(np.int8)
        sign[:, 0] = 1
        return Pairs(ptr, anchor, other, sign)

    def _swap_relations(
        self, walks: WalkBatch, ptr: np.ndarray, anchor: np.ndarray, positive: np.ndarray, key: int
    ) -> Pairs:
        graph, rng = self.graph, np.random.default_rng([key, 1])
        sizes = np.diff(ptr)
        relation_of_row = graph.schema.forward.repeat(sizes)
        rows, is_negative = [], []
        for group, size in enumerate(sizes):
            foreign = np.flatnonzero(relation_of_row != graph.schema.forward[group])
            drawn = rng.choice(foreign, size * self.num_negative_samples if len(foreign) else 0)
            rows.append(np.concatenate([np.arange(ptr[group], ptr[group + 1]), drawn]))
            is_negative.append(np.arange(len(rows[-1])) >= size)

        sizes = np.array([len(part) for part in rows])
        anchor, other = anchor[np.concatenate(rows)], positive[np.concatenate(rows)]
        relation = np.arange(len(sizes)).repeat(sizes)
        is_link = graph.are_edges(walks.node[anchor], relation, walks.node[other])
        sign = np.where(np.concatenate(is_negative), is_link - 1, 1).astype(np.int8)
        return Pairs(np.cumsum([0, *sizes]), anchor, other[:, None], sign[:, None])

    def _by_name(
        self, pairs: Pairs, walks: WalkBatch, names: tuple[Any, ...]
    ) -> dict[Any, Samples]:
        node = self.graph.schema.input_ids(walks.node)

        def select(rows: slice, sign: int) -> Tensor:
            row, column = np.nonzero(pairs.sign[rows] == sign)
            ends = np.stack([pairs.anchor[rows][row], pairs.other[rows][row, column]])
            return torch.from_numpy(node[ends]).to(self.graph.device)

        spans = map(slice, pairs.ptr[:-1], pairs.ptr[1:])
        return {
            name: Samples(select(rows, 1), select(rows, -1))
            for name, rows in zip(names, spans, strict=True)
        }

    def __repr__(self) -> str:
        return (
            f"TypeAwareBiasedSampler(walk_length={self.walker.walk_length}, window={self.window}, "
            f"num_negative_samples={self.num_negative_samples}, resample={self.resample})"
        )


def resample_to_shares(
    ptr: np.ndarray, weight: np.ndarray, key: int
) -> tuple[np.ndarray, np.ndarray]:
    """Step 3: the new bounds, and the rows that give each non-empty group its share."""
    if ptr[-1] == 0:
        return ptr, np.empty(0, np.int64)
    sizes = np.diff(ptr)
    cumulative = np.cumsum([0, *(weight * (sizes > 0))])
    new_ptr = np.round(cumulative / cumulative[-1] * ptr[-1]).astype(np.int64)
    rng = np.random.default_rng(key)
    rows = []
    for begin, size, wanted in zip(ptr[:-1], sizes, np.diff(new_ptr), strict=True):
        if wanted <= size:
            rows.append(begin + rng.choice(size, wanted, replace=False, shuffle=False))
        else:
            rows += [begin + np.arange(size), begin + rng.integers(size, size=wanted - size)]
    return new_ptr, np.concatenate(rows)
