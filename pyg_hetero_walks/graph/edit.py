"""Removes and adds links of one relation, keeping its reverses and edge attributes in step."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from .data_types import has_types
from .edge_set import EdgeSet, edge_ends, edge_keys
from .read import edge_stores, read_edges, read_node_rows, read_num_nodes
from .reverse import Mirror, find_mirrors, reversed_name
from .schema import DATA_EDGE_TYPE, EdgeType, find_edge_type

# An opposite edge type that shares this much with a relation is its reverse, if a stale one.
_STALE_REVERSE_SHARE = 0.9


def contains(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    if len(sorted_keys) == 0:
        return np.zeros(keys.shape, np.bool_)
    return sorted_keys.take(np.searchsorted(sorted_keys, keys), mode="clip") == keys


def distinct(keys: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hash table is many times slower than a sort."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]


class Links:
    """A graph's edge types, grouped into the relations that they store."""

    def __init__(self, data: Data | HeteroData) -> None:
        self.num_nodes = read_num_nodes(data)
        self.stored = read_edges(data, self.num_nodes, None)
        self.names = list(self.stored)
        self.sets = {
            name: EdgeSet.from_stored(edges, name[0] == name[2])
            for name, edges in self.stored.items()
        }
        self.mirrors = find_mirrors(self.names, list(self.sets.values()), None)

    def find(self, edge_type: Any) -> EdgeType:
        """None stands for a graph's only relation."""
        if edge_type is None:
            originals = set(self.originals())
            if len(forward := originals - set(map(reversed_name, originals))) == 1:
                return forward.pop()
        return self.names[find_edge_type(edge_type, self.names)]

    def originals(self) -> list[EdgeType]:
        """One edge type for each relation."""
        return [name for i, name in enumerate(self.names) if i not in self.mirrors]

    def relation(
        self, edge_type: Any, directed: bool = False, reverses: Iterable[EdgeType] = ()
    ) -> "Relation":
        """`reverses` count as copies even though they hold more or fewer links."""
        name = self.find(edge_type)
        copies = self._copies(name)
        for reverse in reverses:
            copies = {k: not backwards for k, backwards in self._copies(reverse).items()} | copies
        return Relation(self, name, copies, directed)

    def _copies(self, name: EdgeType) -> dict[EdgeType, bool]:
        origin = [self.mirrors.get(j, Mirror(j, False)) for j in range(len(self.names))]
        own = origin[self.names.index(name)]
        return {
            other: mirror.backwards != own.backwards
            for other, mirror in zip(self.names, origin, strict=True)
            if mirror.original == own.original
        }

    def is_symmetric(self, name: EdgeType) -> bool:
        return name[0] == name[2] and self.sets[name].mirrors(self.sets[name])

    def stale_reverses(self, name: EdgeType, keys: np.ndarray, complete: bool) -> list[EdgeType]:
        """The edge types that reverse `name` but not exactly, as after a careless split.

        Args:
            keys: The sorted `edge_keys` that the relation is known to have had.
            complete: Whether those are all. If not, a reverse may hold up to twice as many.
        """
        found, copies, symmetric = [], self._copies(name), self.is_symmetric(name)
        for other in self.names:
            if other in copies or other[::2] != name[::-2]:
                continue
            if other == reversed_name(name) or name == reversed_name(other):
                found.append(other)
            elif not symmetric and len(copies) == 1:
                theirs = self.sets[other].transposed.keys
                shared = contains(keys, theirs).sum()
                fewer, more = sorted((len(keys), len(theirs)))
                if shared > _STALE_REVERSE_SHARE * (more if complete else max(fewer, more / 2)):
                    found.append(other)
        return found


class Relation:
    """The distinct links of an edge type, as sorted `edge_keys` in its direction.

    Within one node type a self-loop is no link.

    Attributes:
        copies: Every stored edge type that holds these links, and whether it does so backwards.
        unordered: Both directions are one link, with the smaller id first. That is so within one
            node type, unless the relation is `directed` and not stored symmetric.
    """

    def __init__(
        self, links: Links, edge_type: EdgeType, copies: dict[EdgeType, bool], directed: bool
    ) -> None:
        self.edge_type, self.copies = edge_type, copies
        self.same_type = edge_type[0] == edge_type[2]
        self.size = tuple(links.num_nodes[name] for name in edge_type[::2])
        self._symmetric = {name: links.is_symmetric(name) for name in copies}
        self.unordered = self._symmetric[edge_type] or (self.same_type and not directed)
        self.row_keys = {}
        for name, backwards in copies.items():
            ends = (links.stored[name].source, links.stored[name].target)
            self.row_keys[name] = self.keys_of(*(ends[::-1] if backwards else ends))
        self.keys = links.sets[edge_type].keys
        if self.unordered:
            self.keys = distinct(self.keys_of(*edge_ends(self.keys)))

    def keys_of(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        if self.unordered:
            return edge_keys(np.minimum(source, target), np.maximum(source, target))
        return edge_keys(source, target)

    def are_free(self, source: np.ndarray, target: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """True for the pairs that could be links but are not among the sorted keys `taken`."""
        free = ~contains(taken, self.keys_of(source, target))
        return free & (source != target) if self.same_type else free

    def edit(
        self,
        data: Data | HeteroData,
        removed: np.ndarray,
        added: np.ndarray | None = None,
        donors: np.ndarray | None = None,
        dropped: Mapping[EdgeType, np.ndarray] | None = None,
    ) -> None:
        """Changes the stores of `data`, which should be a shallow copy, but none of their tensors.

        Args:
            removed: Sorted keys.
            added: [2, n] pairs, each of which takes its edge attributes from one of `donors`.
            donors: The keys of existing links.
            dropped: Masks of further rows to remove.
        """
        changes = {}
        for name, backwards in self.copies.items():
            if len(row_keys := self.row_keys[name]) == 0:
                continue
            is_gone = contains(removed, row_keys) | (dropped or {}).get(name, False)
            donor_rows, new = np.empty(0, np.int64), np.empty((2, 0), np.int64)
            if added is not None and donors is not None:
                order = row_keys.argsort(kind="stable")
                donor_rows = order.take(np.searchsorted(row_keys[order], donors), mode="clip")
                new = added[::-1] if backwards else added
                if self._symmetric[name]:
                    new, donor_rows = np.hstack([new, new[::-1]]), np.tile(donor_rows, 2)
            changes[name] = _Change(is_gone, donor_rows, new)
        if changes and has_types(data):
            changes = {DATA_EDGE_TYPE: _in_one_store(data, changes)}
        stores = edge_stores(data)
        for name, (is_gone, donor_rows, new) in changes.items():
            store, kept = stores[name], np.flatnonzero(~is_gone)
            if "edge_index" not in store or "adj_t" in store:
                raise ValueError(
                    f"{name} is stored as a sparse matrix, whose links cannot be edited. "
                    "Apply ToSparseTensor afterwards"
                )
            _select_rows(store, len(is_gone), torch.from_numpy(np.append(kept, donor_rows)))
            store.edge_index[:, len(kept) :] = torch.from_numpy(new.copy())


class _Change(NamedTuple):
    """A store's rows that go, and [2, n] `new` pairs with the rows that they copy."""

    is_gone: np.ndarray
    donor_rows: np.ndarray
    new: np.ndarray


def _in_one_store(data: Data, changes: dict[EdgeType, _Change]) -> _Change:
    """The rows are read anew, since editing another relation has moved them."""
    stored, node_rows = read_edges(data, read_num_nodes(data)), read_node_rows(data)
    is_gone = np.zeros(sum(len(edges.source) for edges in stored.values()), np.bool_)
    donor_rows, new = [], []
    for name, change in changes.items():
        rows, ends = np.asarray(stored[name].rows), change.new
        is_gone[rows] = change.is_gone
        donor_rows.append(rows[change.donor_rows])
        if node_rows is not None:
            ends = np.stack([node_rows[name[0]][ends[0]], node_rows[name[2]][ends[1]]])
        new.append(ends)
    return _Change(is_gone, np.concatenate(donor_rows), np.hstack(new))


def latest_cut(times: np.ndarray, count: int) -> Any:
    """The time that about `count` of `times` reach, and some do not. None if all are equal."""
    values, repeats = np.unique(times, return_counts=True)
    if len(values) < 2:
        return None
    reaching = len(times) - repeats.cumsum()[:-1]
    return values[1 + np.abs(reaching - count).argmin()]


def _select_rows(store: Any, num_rows: int, rows: Tensor) -> None:
    others = ("edge_index", "edge_label_index", "edge_label" * ("edge_label_index" in store))
    names = [name for name in store.edge_attrs() if name not in others]
    for name in names:
        value = store[name]
        if isinstance(value, Tensor | np.ndarray):
            dim = store._parent().__cat_dim__(name, value, store) % value.ndim
            store[name] = value[(slice(None),) * dim + (rows.numpy(),)]
        else:
            store[name] = [value[row] for row in rows.tolist()]
    edge_index = store.edge_index
    plain = edge_index.as_tensor() if hasattr(edge_index, "as_tensor") else edge_index
    store.edge_index = plain.reshape(2, num_rows)[:, rows]
