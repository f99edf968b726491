"""A graph's types and sizes, and the translation of users' names and ids into ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

EdgeType = tuple[str, str, str]
NodeIndex = Tensor | np.ndarray | Sequence[int] | int | None
Table = TypeVar("Table", Tensor, np.ndarray)

DATA_NODE_TYPE = "node"
DATA_EDGE_TYPE = (DATA_NODE_TYPE, "to", DATA_NODE_TYPE)
MAX_TYPES = 16_000


@dataclass(frozen=True)
class Schema:
    """Nodes are numbered type after type, as `HeteroData.to_homogeneous()` does.

    Attributes:
        node_types: In the data's order.
        num_nodes: Per node type.
        edge_types: The data's own in its order, then the reverses that it does not store.
        reverse: Per edge type, the one that walks it backwards; -1 in a directed graph.
        same_as: Per edge type, the one that holds its edges: itself, unless it repeats another.
        input_rows: For a `Data` with `node_type`, each node's row in it. Users name its nodes by
            those rows, or by a type and their place among that type's rows.
    """

    node_types: tuple[str, ...]
    num_nodes: tuple[int, ...]
    edge_types: tuple[EdgeType, ...]
    reverse: tuple[int, ...]
    same_as: tuple[int, ...]
    input_rows: Tensor | None = field(default=None, compare=False, repr=False)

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

    def link_share(self, relation_size: np.ndarray) -> np.ndarray:
        """Per edge type, its relation's share of the graph's links: the RFRL paper's W_L."""
        steps = np.bincount(self.forward, relation_size, len(self.forward))
        return steps[self.forward] / max(relation_size.sum(), 1)

    @cached_property
    def _position(self) -> dict[Any, int]:
        groups = (self.node_types, self.edge_types)
        return {name: i for names in groups for i, name in enumerate(names)}

    @cached_property
    def _permutations(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each node's row and each row's node, unless they are the same. Both keep -1."""
        if self.input_rows is None:
            return None
        rows = self.input_rows.cpu().numpy()
        if (rows[1:] > rows[:-1]).all():
            return None
        nodes = np.full(len(rows) + 1, -1)
        nodes[rows] = np.arange(len(rows))
        return np.append(rows, -1), nodes

    def input_ids(self, nodes: Table) -> Table:
        """The ids by which the user knows `nodes`: the inverse of `global_ids(None, ...)`."""
        return nodes if self._permutations is None else _take(self._permutations[0], nodes)

    def in_input_order(self, table: Table) -> Table:
        """A table with a row per node, put in the order of the user's rows."""
        return table if self._permutations is None else _take(table, self._permutations[1][:-1])

    def in_own_order(self, table: Table) -> Table:
        """The inverse of `in_input_order`."""
        return table if self._permutations is None else _take(table, self._permutations[0][:-1])

    def split_by_type(self, table: Table) -> dict[str, Table]:
        """Views of a table with a row per node, in our order."""
        return {name: table[self.node_range(name)] for name in self.node_types}

    def means_all_nodes(self, node_type: str | None) -> bool:
        """True for None, and for "node" in a `Data` none of whose types has that name."""
        is_alias = node_type == DATA_NODE_TYPE and node_type not in self._position
        return node_type is None or (is_alias and self.input_rows is not None)

    def node_type_id(self, node_type: str | None) -> int:
        if self.means_all_nodes(node_type) and len(self.node_types) == 1:
            return 0
        if not isinstance(node_type, str) or node_type not in self._position:
            raise ValueError(f"Unknown node type {node_type!r}. Use one of {list(self.node_types)}")
        return self._position[node_type]

    def edge_type_id(self, edge_type: Any) -> int:
        if isinstance(edge_type, tuple) and edge_type in self._position:
            return self.same_as[self._position[edge_type]]
        return self.same_as[find_edge_type(edge_type, self.edge_types)]

    def node_range(self, node_type: str | None) -> slice:
        type_id = self.node_type_id(node_type)
        return slice(int(self.offsets[type_id]), int(self.offsets[type_id + 1]))

    def type_of(self, nodes: np.ndarray) -> np.ndarray:
        """The type id of each node, and -1 for the padding -1."""
        return np.searchsorted(self.offsets, nodes, side="right") - 1

    def global_ids(self, node_type: str | None, index: NodeIndex) -> np.ndarray:
        """Checks ids or a mask within a type, or within all nodes if `node_type` is None."""
        if self.means_all_nodes(node_type):
            rows = self._checked_ids(index, self.total_nodes, "the graph")
            return rows if self._permutations is None else self._permutations[1][rows]
        span = self.node_range(node_type)
        owner = f"node type {node_type!r}"
        return self._checked_ids(index, span.stop - span.start, owner) + span.start

    @staticmethod
    def _checked_ids(index: NodeIndex, size: int, owner: str) -> np.ndarray:
        if index is None:
            return np.arange(size)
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
        return ids.astype(np.int64)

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


def _take(table: Any, rows: Any) -> Any:
    """`table[rows]`, as a tensor on the same device if either is one."""
    if isinstance(rows, Tensor):
        table = torch.as_tensor(table, device=rows.device)
    return table[torch.as_tensor(rows, device=table.device) if isinstance(table, Tensor) else rows]


def first_out_of_range(ids: np.ndarray, size: int) -> int | None:
    if ids.size == 0 or (ids.min() >= 0 and ids.max() < size):
        return None
    return int(ids[(ids < 0) | (ids >= size)][0])


def checked_pairs(
    name: str, edge_type: EdgeType, edge_index: Any, num_nodes: Mapping[str, int]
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
