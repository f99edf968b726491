"""Takes node counts, edges and weights out of PyG's containers, checked and unchanged."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from ..checks import check_int
from .data_types import Labels, edge_labels, has_types, node_labels
from .options import DEFAULT_WEIGHT_ATTR
from .schema import DATA_EDGE_TYPE, DATA_NODE_TYPE, MAX_TYPES, EdgeType, Schema, checked_pairs

MAX_NODES = 2**31 - 1


@dataclass(frozen=True)
class StoredEdges:
    """One edge type's rows in the user's order, repeats and self-loops included.

    Attributes:
        source, target: Ids within their types.
        rows: For a `Data` with types, these edges' places in its one `edge_index`.
    """

    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray | None
    device: torch.device
    rows: np.ndarray | None = None


def node_stores(data: Data | HeteroData) -> dict[str, Any]:
    """A `Data` has one store, named "node", whatever types it holds."""
    if isinstance(data, HeteroData):
        return {str(name): store for name, store in data.node_items()}
    if isinstance(data, Data):
        return {DATA_NODE_TYPE: data.node_stores[0]}
    raise ValueError(
        f"Expected a HeteroData, Data or Batch, but got {type(data).__name__}. "
        "For a dataset, pass one of its graphs, such as dataset[0]"
    )


def edge_stores(data: Data | HeteroData) -> dict[EdgeType, Any]:
    if isinstance(data, HeteroData):
        return {(str(s), str(r), str(t)): store for (s, r, t), store in data.edge_items()}
    return {DATA_EDGE_TYPE: data.edge_stores[0]}


def read_num_nodes(data: Data | HeteroData) -> dict[str, int]:
    rows = read_node_rows(data)
    return _store_sizes(data) if rows is None else {name: len(own) for name, own in rows.items()}


def read_node_rows(data: Data | HeteroData) -> dict[str, np.ndarray] | None:
    """Each type's rows in a `Data` with `node_type`. None for any other graph."""
    return _node_labels(data).rows() if has_types(data, ("node_type",)) else None


def read_node_schema(data: Data | HeteroData) -> Schema:
    """The schema of the nodes alone, which costs no pass over the edges."""
    num_nodes, rows = read_num_nodes(data), read_node_rows(data)
    order = None if rows is None else torch.from_numpy(np.concatenate(list(rows.values())))
    return Schema(tuple(num_nodes), tuple(num_nodes.values()), (), (), (), order)


def read_node_attr(data: Data | HeteroData, name: str) -> dict[str, Any]:
    """The attribute of each node type that has it."""
    values = {t: store[name] for t, store in node_stores(data).items() if name in store}
    if not values or (rows := read_node_rows(data)) is None:
        return values
    value = values[DATA_NODE_TYPE]
    if not isinstance(value, Tensor) or value.shape[:1] != (data.num_nodes,):
        raise ValueError(f"`{name}` must be a tensor with {data.num_nodes} rows")
    value = value if value.layout == torch.strided else value.to_sparse_coo()
    return {
        t: value.index_select(0, torch.from_numpy(own).to(value.device)) for t, own in rows.items()
    }


def _node_labels(data: Data) -> Labels:
    return node_labels(data, _store_sizes(data)[DATA_NODE_TYPE])


def _store_sizes(data: Data | HeteroData) -> dict[str, int]:
    counts = {name: store.num_nodes for name, store in node_stores(data).items()}
    for source, _, target in edge_stores(data):
        counts.setdefault(source, None)
        counts.setdefault(target, None)
    for name, count in counts.items():
        if count is None:
            owner = f"data[{name!r}]" if isinstance(data, HeteroData) else "data"
            raise ValueError(
                f"The number of nodes of type {name!r} is unknown. Set {owner}.num_nodes, or "
                "delete the type if its name is a typo"
            )
        count = count.item() if isinstance(count, Tensor) else count
        counts[name] = check_int(f"num_nodes of {name}", count, 0, MAX_NODES)
    if (total := sum(counts.values())) > MAX_NODES:
        raise ValueError(f"The graph has {total:,} nodes, but at most {MAX_NODES:,} are supported")
    if max(len(counts), len(edge_stores(data))) > MAX_TYPES:
        raise ValueError(f"At most {MAX_TYPES:,} node types and as many edge types are supported")
    return counts


def read_edges(
    data: Data | HeteroData, num_nodes: dict[str, int], weight_attr: str | None = None
) -> dict[EdgeType, StoredEdges]:
    if has_types(data):
        edges = _read_typed_store(data, weight_attr)
    else:
        edges = {
            edge_type: _read_store(edge_type, store, num_nodes, weight_attr)
            for edge_type, store in edge_stores(data).items()
        }
    has_edges = any(len(stored.source) for stored in edges.values())
    is_asked_for = weight_attr not in (None, DEFAULT_WEIGHT_ATTR)
    if is_asked_for and has_edges and all(e.weight is None for e in edges.values()):
        raise ValueError(
            f"No edge type has the attribute {weight_attr!r}. Correct 'weight_attr' or leave it out"
        )
    return edges


def read_features(data: Data | HeteroData) -> dict[str, Tensor]:
    """Each type's `x`, if it has one: [nodes, columns] on the CPU, dense or sparse COO.

    It is float32, or float64 where the input may need that many digits.
    """
    features, num_nodes = {}, read_num_nodes(data)
    for name, x in read_node_attr(data, "x").items():
        if not isinstance(x, Tensor) or x.dim() not in (1, 2) or len(x) != num_nodes[name]:
            raise ValueError(f"`x` of {name!r} must be a tensor with {num_nodes[name]} rows")
        x = x.detach().cpu()
        x = x if x.layout == torch.strided else x.to_sparse_coo().coalesce()
        values = x.values() if x.is_sparse else x
        low, high = (end.item() for end in values.aminmax()) if values.numel() else (0, 0)
        if not (math.isfinite(low) and math.isfinite(high)):
            # `to_homogeneous()` fills in NaN for the types without features.
            if has_types(data, ("node_type",)) and values.isnan().all():
                continue
            raise ValueError(f"`x` of {name!r} holds NaN or infinity. Fill in those values")
        is_large_integer = not x.is_floating_point() and max(-low, high) > 2**24
        x = x.double() if x.dtype == torch.float64 or is_large_integer else x.float()
        if x.numel():
            features[name] = x.unsqueeze(1) if x.dim() == 1 else x
    return features


def _read_store(
    edge_type: EdgeType, store: Any, num_nodes: dict[str, int], weight_attr: str | None
) -> StoredEdges:
    edges = _unchecked_store(edge_type, store, num_nodes, weight_attr)
    _check_weight(f"{weight_attr!r} of {edge_type}", edges)
    return edges


def _read_typed_store(data: Data, weight_attr: str | None) -> dict[EdgeType, StoredEdges]:
    whole = _unchecked_store(DATA_EDGE_TYPE, data.edge_stores[0], _store_sizes(data), weight_attr)
    nodes = _node_labels(data)
    local = np.empty(len(nodes.ids), np.int64)
    for rows in nodes.rows().values():
        local[rows] = np.arange(len(rows))
    edges, stored = {}, data.edge_stores[0].get(weight_attr)
    for edge_type, rows in edge_labels(data, nodes, whole.source, whole.target).rows().items():
        weight = None if whole.weight is None else whole.weight[rows]
        is_part = stored is not None and len(rows) < len(whole.source)
        if is_part and is_filler(stored[torch.from_numpy(rows)]):
            weight = None
        source, target = local[whole.source[rows]], local[whole.target[rows]]
        edges[edge_type] = StoredEdges(source, target, weight, whole.device, rows)
        _check_weight(f"{weight_attr!r} of {edge_type}", edges[edge_type])
    return edges


def _unchecked_store(
    edge_type: EdgeType, store: Any, num_nodes: dict[str, int], weight_attr: str | None
) -> StoredEdges:
    """Its ids are checked, but not the values of its weights."""
    weight = None if weight_attr is None else store.get(weight_attr)
    if "edge_index" in store:
        edge_index = store["edge_index"]
    elif "adj_t" in store or "adj" in store:
        transposed = "adj_t" in store
        edge_index, values = _entries(store["adj_t" if transposed else "adj"])
        edge_index = edge_index.flip(0) if transposed else edge_index
        # `ToSparseTensor` moves `edge_weight` into the matrix, or else fills it with ones.
        if weight is None and weight_attr == DEFAULT_WEIGHT_ATTR and values is not None:
            weight = values if values.dim() == 1 and (values != 1).any() else None
    else:
        edge_index = torch.empty(2, 0)

    source, target = checked_pairs("edge_index", edge_type, edge_index, num_nodes)
    if weight is not None:
        weight = edge_values(f"{weight_attr!r} of {edge_type}", weight, len(source))
        weight = weight.double().numpy()
    return StoredEdges(source, target, weight, edge_index.device)


def _entries(matrix: Any) -> tuple[Tensor, Tensor | None]:
    if not isinstance(matrix, Tensor):
        row, col, values = matrix.coo()
        return torch.stack([row, col]), values
    coo = matrix.detach().to_sparse_coo().coalesce()
    return coo.indices(), coo.values()


def is_filler(values: Tensor) -> bool:
    """Whether it is what `to_homogeneous()` gives a type that lacks the attribute."""
    return bool((values.isnan() if values.is_floating_point() else values == -1).all())


def edge_values(name: str, values: Any, num_edges: int, what: str = "weight") -> Tensor:
    """[edges] on the CPU."""
    if not isinstance(values, Tensor):
        raise ValueError(f"{name} is a {type(values).__name__}. Convert it with torch.as_tensor")
    if values.shape not in ((num_edges,), (num_edges, 1)):
        raise ValueError(
            f"{name} has shape {list(values.shape)}, but there are {num_edges} edges. "
            f"Give one {what} per edge, or pass {what}_attr=None"
        )
    return values.detach().cpu().reshape(-1)


def _check_weight(name: str, edges: StoredEdges) -> None:
    if edges.weight is None:
        return
    invalid = ~((edges.weight >= 0) & (edges.weight <= np.finfo(np.float32).max))
    if invalid.any():
        edge = int(invalid.argmax())
        raise ValueError(
            f"{name} is {edges.weight[edge]} at edge "
            f"{edge if edges.rows is None else edges.rows[edge]}, but weights must be finite and "
            "not negative. Correct it, remove the edge, or pass weight_attr=None"
        )
