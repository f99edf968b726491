"""Removes and adds links of one relation, keeping its reverses and edge attributes in step."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from .edge_set import EdgeSet, edge_ends, edge_keys
from .read import edge_stores, read_edges, read_num_nodes
from .reverse import Mirror, find_mirrors
from .schema import EdgeType, find_edge_type

# An opposite edge type that holds this share of a relation's links is its reverse, if a stale one.
_STALE_REVERSE_SHARE = 0.9


def contains(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    if len(sorted_keys) == 0:
        return np.zeros(keys.shape, np.bool_)
    return sorted_keys.take(np.searchsorted(sorted_keys, keys), mode="clip") == keys


class Links:
    """A graph's edge types, grouped into the relations that they store.

    With `stale_reverses`, a reverse counts even if it holds more or fewer links than its relation,
    as one does after a careless split.
    """

    def __init__(self, data: Data | HeteroData, stale_reverses: bool = False) -> None:
        self.num_nodes = read_num_nodes(data)
        self.stored = read_edges(data, self.num_nodes)
        self.names = list(self.stored)
        self.sets = [EdgeSet.from_stored(e, name[0] == name[2]) for name, e in self.stored.items()]
        self.mirrors = find_mirrors(self.names, self.sets, None)
        if stale_reverses:
            self._adopt_stale_reverses()

    def _adopt_stale_reverses(self) -> None:
        paired = {*self.mirrors, *(mirror.original for mirror in self.mirrors.values())}
        for j, later in enumerate(self.names):
            for i, earlier in enumerate(self.names[:j]):
                if {i, j} & paired or earlier[::2] != later[::-2]:
                    continue
                ours, theirs = self.sets[i].transposed.keys, self.sets[j].keys
                shared = contains(theirs, ours).sum()
                by_name = f"rev_{earlier[1]}" == later[1] or f"rev_{later[1]}" == earlier[1]
                by_edges = shared > _STALE_REVERSE_SHARE * min(len(ours), len(theirs))
                if by_name or by_edges:
                    self.mirrors[j] = Mirror(i, True)
                    paired |= {i, j}

    def relation(self, edge_type: Any) -> "Relation":
        if edge_type is None and len(originals := self.originals()) == 1:
            edge_type = originals[0]
        i = find_edge_type(edge_type, self.names)
        origin = [self.mirrors.get(j, Mirror(j, False)) for j in range(len(self.names))]
        copies = {
            name: mirror.backwards != origin[i].backwards
            for name, mirror in zip(self.names, origin, strict=True)
            if mirror.original == origin[i].original
        }
        return Relation(self, self.names[i], copies)

    def originals(self) -> list[EdgeType]:
        """One edge type for each relation."""
        return [name for i, name in enumerate(self.names) if i not in self.mirrors]


class Relation:
    """The distinct links of an edge type, as sorted `edge_keys` in its direction.

    Within one node type, both directions are one link, with the smaller id first, and a self-loop
    is none.

    Attributes:
        copies: Every stored edge type that holds these links, and whether it does so backwards.
    """

    def __init__(self, links: Links, edge_type: EdgeType, copies: dict[EdgeType, bool]) -> None:
        self.edge_type, self.copies = edge_type, copies
        self.same_type = edge_type[0] == edge_type[2]
        self.size = tuple(links.num_nodes[name] for name in edge_type[::2])
        self.row_keys = {}
        self._symmetric = {}
        for name, backwards in copies.items():
            ends = (links.stored[name].source, links.stored[name].target)
            self.row_keys[name] = self.keys_of(*(ends[::-1] if backwards else ends))
            own = links.sets[links.names.index(name)]
            self._symmetric[name] = self.same_type and own.mirrors(own)
        keys = np.sort(np.concatenate(list(self.row_keys.values())))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        self.keys = keys[np.not_equal(*edge_ends(keys))] if self.same_type else keys

    def keys_of(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        if self.same_type:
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
    ) -> None:
        """Changes the stores of `data`, which should be a shallow copy, but none of their tensors.

        Args:
            removed: Sorted keys.
            added: [2, n] pairs, each of which takes its edge attributes from one of `donors`.
            donors: The keys of existing links.
        """
        for name, backwards in self.copies.items():
            store, row_keys = edge_stores(data)[name], self.row_keys[name]
            if "edge_index" not in store and len(row_keys) == 0:
                continue
            if "edge_index" not in store or "adj_t" in store:
                raise ValueError(
                    f"{name} is stored as a sparse matrix, whose links cannot be edited. "
                    "Apply ToSparseTensor afterwards"
                )
            rows = kept = np.flatnonzero(~contains(removed, row_keys))
            new = np.empty((2, 0), np.int64)
            if added is not None and donors is not None and len(row_keys):
                order = row_keys.argsort(kind="stable")
                donor_rows = order.take(np.searchsorted(row_keys[order], donors), mode="clip")
                new = added[::-1] if backwards else added
                if self._symmetric[name]:
                    new, donor_rows = np.hstack([new, new[::-1]]), np.tile(donor_rows, 2)
                rows = np.concatenate([kept, donor_rows])
            _select_rows(store, len(row_keys), torch.from_numpy(rows))
            store.edge_index[:, len(kept) :] = torch.from_numpy(new.copy())


def _select_rows(store: Any, num_rows: int, rows: Tensor) -> None:
    others = ("edge_index", "edge_label_index", "edge_label" * ("edge_label_index" in store))
    names = [name for name in store.edge_attrs() if name not in others] if num_rows else []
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
