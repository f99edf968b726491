"""A graph's types and sizes, and the translation of users' names and ids into ours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

EdgeType = tuple[str, str, str]
NodeIndex = Tensor | np.ndarray | Sequence[int] | int | None


@dataclass(frozen=True)
class Schema:
    """Nodes are numbered type after type, as `HeteroData.to_homogeneous()` does.

    Attributes:
        node_types: In the data's order.
        num_nodes: Per node type.
        edge_types: The data's own in its order, then the reverses that it does not store.
        reverse: Per edge type, the one that walks it backwards; -1 in a directed graph.
        same_as: Per edge type, the one that holds its edges: itself, unless it repeats another.
    """

    node_types: tuple[str, ...]
    num_nodes: tuple[int, ...]
    edge_types: tuple[EdgeType, ...]
    reverse: tuple[int, ...]
    same_as: tuple[int, ...]

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.cumsum((0, *self.num_nodes))

    @property
    def total_nodes(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def endpoint_types(self) -> np.ndarray:
        """Source and target node type of each edge type, shaped [edge types, 2]."""
        position = {name: i for i, name in enumerate(self.node_types)}
        ends = [(position[source], position[target]) for source, _, target in self.edge_types]
        return np.array(ends, np.int64).reshape(-1, 2)

    @cached_property
    def forward(self) -> np.ndarray:
        """Per edge type, the one that stands for both directions of its relation."""
        own = np.array(self.same_as, np.int64)
        reverse = np.array(self.reverse, np.int64)[own]
        return np.where(reverse < 0, own, np.minimum(own, reverse))

    def node_type_id(self, node_type: str | None) -> int:
        if node_type is None and len(self.node_types) == 1:
            return 0
        if node_type not in self.node_types:
            raise ValueError(f"Unknown node type {node_type!r}. Use one of {list(self.node_types)}")
        return self.node_types.index(node_type)

    def edge_type_id(self, edge_type: Any) -> int:
        return self.same_as[find_edge_type(edge_type, self.edge_types)]

    def node_range(self, node_type: str | None) -> slice:
        type_id = self.node_type_id(node_type)
        return slice(int(self.offsets[type_id]), int(self.offsets[type_id + 1]))

    def type_of(self, nodes: np.ndarray) -> np.ndarray:
        """The type id of each node, and -1 for the padding -1."""
        return np.searchsorted(self.offsets, nodes, side="right") - 1

    def global_ids(self, node_type: str | None, index: NodeIndex) -> np.ndarray:
        """Checks ids or a mask within a type, or within all nodes if `node_type` is None."""
        span = slice(0, self.total_nodes) if node_type is None else self.node_range(node_type)
        if index is None:
            return np.arange(span.start, span.stop)
        owner = "the graph" if node_type is None else f"node type {node_type!r}"
        size = span.stop - span.start
        ids = np.atleast_1d(index.detach().cpu() if isinstance(index, Tensor) else index)
        if ids.ndim != 1:
            raise ValueError(f"'index' must have one dimension, but has shape {list(ids.shape)}")
        if ids.dtype == np.bool_:
            if len(ids) != size:
                raise ValueError(f"The mask has {len(ids)} entries, but {owner} has {size} nodes")
            ids = np.flatnonzero(ids)
        if len(ids) and ids.dtype.kind not in "iu":
            raise ValueError(f"'index' must hold integers or be a mask, but holds {ids.dtype}")
        if (bad := first_out_of_range(ids, size)) is not None:
            raise ValueError(
                f"'index' holds {bad}, but {owner} has {size} nodes. Use ids from 0 to {size - 1}"
            )
        return ids.astype(np.int64) + span.start

    def global_pairs(self, edge_type: Any, pairs: Tensor, name: str) -> tuple[int, np.ndarray]:
        """The edge type's id, and its checked [2, n] `pairs` in graph-wide ids."""
        edge_type_id = self.edge_type_id(edge_type)
        local = checked_pairs(name, self.edge_types[edge_type_id], pairs, dict(self.named_counts))
        return edge_type_id, local + self.offsets[self.endpoint_types[edge_type_id], None]

    def require_same(self, stored: "Schema") -> None:
        """Refuses weights that were trained on a graph of another shape."""
        for what, theirs, ours in (
            ("node counts", stored.named_counts, self.named_counts),
            ("edge types", list(stored.edge_types), list(self.edge_types)),
            ("pairing of reverse edge types", stored.reverse, self.reverse),
        ):
            if theirs != ours:
                raise ValueError(
                    f"The weights are for a graph with the {what} {theirs}, but this one has "
                    f"{ours}. Use the graph that they were trained on, or model.embed(new_data)"
                )

    @property
    def named_counts(self) -> list[tuple[str, int]]:
        return list(zip(self.node_types, self.num_nodes, strict=True))

    def split_ids(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Each node's type id and its id within that type. -1 stays -1 in both."""
        offsets = torch.from_numpy(self.offsets).to(nodes.device)
        node_type = torch.bucketize(nodes.contiguous(), offsets, right=True) - 1
        return node_type, nodes - offsets[node_type.clamp(min=0)]


def first_out_of_range(ids: np.ndarray, size: int) -> int | None:
    if ids.size == 0 or (ids.min() >= 0 and ids.max() < size):
        return None
    return int(ids[(ids < 0) | (ids >= size)][0])


def checked_pairs(
    name: str, edge_type: EdgeType, edge_index: Any, num_nodes: dict[str, int]
) -> np.ndarray:
    """[2, edges] int64 ids that lie within their types."""
    if not isinstance(edge_index, Tensor):
        raise ValueError(
            f"{name} of {edge_type} is a {type(edge_index).__name__}. "
            "Convert it with torch.as_tensor"
        )
    if edge_index.numel() == 0:
        return np.empty((2, 0), np.int64)
    if edge_index.dim() != 2 or edge_index.size(0) != 2:
        raise ValueError(
            f"{name} of {edge_type} has shape {list(edge_index.shape)}, but must be "
            "[2, num_edges]. If its rows are edges, transpose it with .t()"
        )
    if edge_index.is_floating_point() or edge_index.is_complex() or edge_index.dtype == torch.bool:
        raise ValueError(f"{name} of {edge_type} holds {edge_index.dtype}. Convert it with .long()")
    plain = edge_index.as_tensor() if hasattr(edge_index, "as_tensor") else edge_index
    ids = plain.cpu().numpy()
    for node_type, row in zip(edge_type[::2], ids, strict=True):
        if (bad := first_out_of_range(row, num_nodes[node_type])) is not None:
            raise ValueError(
                f"{name} of {edge_type} holds the id {bad}, but node type {node_type!r} has "
                f"{num_nodes[node_type]} nodes. Number each type from 0, or correct its num_nodes"
            )
    return ids.astype(np.int64, copy=False)


def find_edge_type(name: Any, edge_types: Sequence[EdgeType]) -> int:
    """Takes a triplet or, as PyG does, a relation's name or (source, target) if only one fits."""
    wanted = tuple(name) if isinstance(name, list | tuple) else name
    matches = [i for i, known in enumerate(edge_types) if wanted in (known, known[1], known[::2])]
    if len(matches) > 1:
        candidates = [edge_types[i] for i in matches]
        raise ValueError(f"Edge type {name!r} is ambiguous. Use one of {candidates}")
    if not matches:
        raise ValueError(f"Unknown edge type {name!r}. Use one of {list(edge_types)}")
    return matches[0]
