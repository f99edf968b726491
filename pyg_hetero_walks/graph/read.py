"""Takes node counts, edges and weights out of PyG's containers, checked and unchanged."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from ..checks import check_int
from .schema import EdgeType, checked_pairs

DATA_NODE_TYPE = "node"
DATA_EDGE_TYPE = (DATA_NODE_TYPE, "to", DATA_NODE_TYPE)
MAX_NODES = 2**31 - 1
MAX_TYPES = 16_000


@dataclass(frozen=True)
class StoredEdges:
    """One edge type's rows in the user's order, repeats and self-loops included."""

    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray | None
    device: torch.device


def node_stores(data: Data | HeteroData) -> dict[str, Any]:
    if isinstance(data, HeteroData):
        return dict(data.node_items())
    if isinstance(data, Data):
        return {DATA_NODE_TYPE: data.node_stores[0]}
    raise ValueError(
        f"Expected a HeteroData, Data or Batch, but got {type(data).__name__}. "
        "For a dataset, pass one of its graphs, such as dataset[0]"
    )


def edge_stores(data: Data | HeteroData) -> dict[EdgeType, Any]:
    if isinstance(data, HeteroData):
        return dict(data.edge_items())
    return {DATA_EDGE_TYPE: data.edge_stores[0]}


def read_num_nodes(data: Data | HeteroData) -> dict[str, int]:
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
    edges = {
        edge_type: _read_store(edge_type, store, num_nodes, weight_attr)
        for edge_type, store in edge_stores(data).items()
    }
    has_edges = any(len(stored.source) for stored in edges.values())
    if weight_attr is not None and has_edges and all(e.weight is None for e in edges.values()):
        raise ValueError(
            f"No edge type has the attribute {weight_attr!r}. Correct 'weight_attr' or leave it out"
        )
    return edges


def read_features(data: Data | HeteroData) -> dict[str, Tensor]:
    """Each type's `x`, if it has one: float32 [nodes, columns] on the CPU, dense or sparse COO."""
    features, num_nodes = {}, read_num_nodes(data)
    for name, store in node_stores(data).items():
        if (x := store.get("x")) is None:
            continue
        if not isinstance(x, Tensor) or x.dim() not in (1, 2) or len(x) != num_nodes[name]:
            raise ValueError(f"`x` of {name!r} must be a tensor with {num_nodes[name]} rows")
        x = x.detach().cpu().float()
        x = x if x.layout == torch.strided else x.to_sparse_coo().coalesce()
        values = x.values() if x.is_sparse else x
        if values.numel() and not torch.stack(values.aminmax()).isfinite().all():
            raise ValueError(f"`x` of {name!r} holds NaN or infinity. Fill in those values")
        if x.numel():
            features[name] = x.unsqueeze(1) if x.dim() == 1 else x
    return features


def _read_store(
    edge_type: EdgeType, store: Any, num_nodes: dict[str, int], weight_attr: str | None
) -> StoredEdges:
    weight = None if weight_attr is None else store.get(weight_attr)
    if "edge_index" in store:
        edge_index = store["edge_index"]
    elif "adj_t" in store or "adj" in store:
        transposed = "adj_t" in store
        edge_index, values = _entries(store["adj_t" if transposed else "adj"])
        edge_index = edge_index.flip(0) if transposed else edge_index
        # `ToSparseTensor` moves `edge_weight` into the matrix.
        if weight is None and weight_attr == "edge_weight":
            weight = values
    else:
        edge_index = torch.empty(2, 0)

    source, target = checked_pairs("edge_index", edge_type, edge_index, num_nodes)
    if weight is not None:
        weight = _checked_weight(f"{weight_attr!r} of {edge_type}", weight, len(source))
    return StoredEdges(source, target, weight, edge_index.device)


def _entries(matrix: Any) -> tuple[Tensor, Tensor | None]:
    if not isinstance(matrix, Tensor):
        row, col, values = matrix.coo()
        return torch.stack([row, col]), values
    coo = matrix.detach().to_sparse_coo().coalesce()
    return coo.indices(), coo.values()


def _checked_weight(name: str, weight: Any, num_edges: int) -> np.ndarray:
    if not isinstance(weight, Tensor):
        raise ValueError(f"{name} is a {type(weight).__name__}. Convert it with torch.as_tensor")
    if weight.shape not in ((num_edges,), (num_edges, 1)):
        raise ValueError(
            f"{name} has shape {list(weight.shape)}, but there are {num_edges} edges. "
            "Give one weight per edge"
        )
    values = weight.detach().cpu().double().numpy().reshape(-1)
    invalid = ~((values >= 0) & (values <= np.finfo(np.float32).max))
    if invalid.any():
        edge = int(invalid.argmax())
        raise ValueError(
            f"{name} is {values[edge]} at edge {edge}, but weights must be finite and not "
            "negative. Correct it or remove the edge"
        )
    return values
