"""The node types and relations that a `Data` holds in `node_type` and `edge_type`."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from .schema import DATA_EDGE_TYPE, DATA_NODE_TYPE, MAX_TYPES, EdgeType


class Labels(NamedTuple):
    """Each node's or edge's position in `names`."""

    ids: np.ndarray
    names: Sequence[Any]

    def rows(self) -> dict[Any, np.ndarray]:
        """The rows that carry each name, in rising order."""
        order = self.ids.astype(np.int16).argsort(kind="stable")
        ends = np.bincount(self.ids, minlength=len(self.names)).cumsum()
        return dict(zip(self.names, np.split(order, ends[:-1]), strict=True))


def has_types(data: Data | HeteroData, attrs: tuple[str, ...] = ("node_type", "edge_type")) -> bool:
    """Whether `data` is a `Data` whose one store holds several types' rows."""
    return isinstance(data, Data) and any(
        isinstance(data.stores[0].get(attr), Tensor | np.ndarray | list) for attr in attrs
    )


def without_types(data: Data | HeteroData) -> Data | HeteroData:
    """A shallow copy of a `Data` that is read as one node type and one relation."""
    if not has_types(data):
        return data
    plain = copy.copy(data)
    plain.num_nodes = data.num_nodes
    del plain.node_type, plain.edge_type
    return plain


def without_type_names(data: Data | HeteroData) -> Data | HeteroData:
    """A shallow copy of `to_homogeneous()` output whose types are named by their numbers."""
    if not has_types(data):
        return data
    numbered = copy.copy(data)
    numbered._node_type_names = numbered._edge_type_names = None
    return numbered


def node_labels(data: Data, num_nodes: int) -> Labels:
    labels = _labels(data, "node_type", num_nodes, DATA_NODE_TYPE)
    return Labels(labels.ids, [str(name) for name in labels.names])


def edge_labels(data: Data, nodes: Labels, source: np.ndarray, target: np.ndarray) -> Labels:
    """An `edge_type` that joins several pairs of node types is one edge type for each."""
    relations = _labels(data, "edge_type", len(source), DATA_EDGE_TYPE[1])
    size = len(nodes.names)
    codes, ids = _distinct((relations.ids * size + nodes.ids[source]) * size + nodes.ids[target])
    # The edge types that `to_homogeneous()` named keep their places, even if they are empty.
    position: dict[EdgeType, int] = {}
    for name in relations.names:
        if isinstance(name, tuple) and {name[0], name[2]} <= {*nodes.names}:
            position[str(name[0]), str(name[1]), str(name[2])] = len(position)
    places = []
    for code in codes.tolist():
        name = relations.names[code // size**2]
        relation = str(name[1] if isinstance(name, tuple) else name)
        edge_type = (nodes.names[code // size % size], relation, nodes.names[code % size])
        places.append(position.setdefault(edge_type, len(position)))
    if not position:
        position[nodes.names[0], DATA_EDGE_TYPE[1], nodes.names[0]] = 0
    _require_few("edge_type", len(position))
    return Labels(np.array(places, np.int64)[ids], list(position))


def _labels(data: Data, attr: str, size: int, default: str) -> Labels:
    if not has_types(data, (attr,)):
        return Labels(np.zeros(size, np.int64), [default])
    values = data[attr]
    values = np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values)
    is_fractional = values.dtype.kind == "f" and (values != values.round()).any()
    if values.shape not in ((size,), (size, 1)) or is_fractional:
        raise ValueError(
            f"`{attr}` must hold one integer for each of the {size} {attr[:4]}s, but it is "
            f"{values.dtype} of shape {list(values.shape)}. Correct it, or give it another name "
            "if it holds no types"
        )
    values = values.reshape(-1)
    if values.dtype.kind in "OUS":
        distinct, ids = np.unique(values.astype(str), return_inverse=True)
    else:
        distinct, ids = _distinct(values.astype(np.int64, copy=False))
        names = getattr(data, f"_{attr}_names", None)
        if names and ((distinct >= 0) & (distinct < len(names))).all():
            return Labels(distinct[ids], list(names))
    _require_few(attr, len(distinct))
    return Labels(ids, [str(value) for value in distinct.tolist()] or [default])


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` with its inverse, without sorting where the values are small."""
    if len(values) == 0 or values.min() < 0 or values.max() > 4 * len(values):
        return np.unique(values, return_inverse=True)
    is_present = np.bincount(values) > 0
    return np.flatnonzero(is_present), (is_present.cumsum() - 1)[values]


def _require_few(attr: str, count: int) -> None:
    if count > MAX_TYPES:
        raise ValueError(
            f"`{attr}` gives {count:,} types, but at most {MAX_TYPES:,} are supported. Merge rare "
            "ones, or give it another name if it holds no types"
        )
