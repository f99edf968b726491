"""What the transforms share: their repr, how they read a graph, and where they store results."""

import inspect
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import BaseTransform

from ..checks import check_fits_in_memory
from ..graph import GraphOptions, Reading, TypedGraph
from ..graph.marks import mark_made_from_links
from ..graph.read import node_stores, read_node_schema, read_num_nodes
from ..graph.schema import DATA_NODE_TYPE
from ..kernels.threads import own_threads

Graph: TypeAlias = Data | HeteroData


class Transform(BaseTransform):
    """Keeps each argument under its own name. A dataset tells `pre_transform`s apart by repr."""

    @own_threads()
    def __call__(self, data: Any) -> Any:
        return super().__call__(data)

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.arguments().items())
        return f"{type(self).__name__}({arguments})"


class WalkTransform(Transform):
    """A graph without edges is ordinary input here, since a dataset of many may hold one."""

    def __init__(self, reading: Reading) -> None:
        self.reading = GraphOptions.of(reading).as_dict()

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        arguments |= arguments.pop("reading")
        return arguments

    def read(self, data: Graph, bytes_per_node: int) -> TypedGraph:
        num_nodes = sum(read_num_nodes(data).values())
        check_fits_in_memory(
            num_nodes * bytes_per_node,
            f"{type(self).__name__} on {num_nodes:,} nodes",
            "Store less per node, or use a sampler on some nodes at a time",
        )
        return TypedGraph(data, **self.reading)


def check_attr_name(name: Any, allow_none: bool = False) -> Any:
    if name is None and allow_none:
        return None
    if not isinstance(name, str) or not name or name.startswith("_"):
        raise ValueError(
            f"'attr_name' must be a name that does not start with '_', but got {name!r}"
        )
    if "index" in name or "batch" in name:
        raise ValueError(
            f"PyG's Batch adds offsets to an attribute named like {name!r}. Choose an 'attr_name' "
            "without 'index' or 'batch'"
        )
    return name


def store_by_type(data: Graph, graph: TypedGraph, name: str | None, table: np.ndarray) -> None:
    """`table` has a row per node, in the order of `graph`."""
    schema = graph.schema
    parts = (
        {DATA_NODE_TYPE: schema.in_input_order(table)}
        if isinstance(data, Data)
        else schema.split_by_type(table)
    )
    # Slices of an array get a storage each, so `torch.save` of one type's writes no other's.
    store(data, name, {t: torch.from_numpy(part).to(graph.device) for t, part in parts.items()})


def store(data: Graph, name: str | None, values: dict[str, Tensor]) -> None:
    """Sets the attribute `name` on each type or, if it is None, appends to `x`.

    For a `Data`, `values` has an entry for each of its types, or one for all rows under "node".
    """
    if isinstance(data, Data) and set(values) != {DATA_NODE_TYPE}:
        schema = read_node_schema(data)
        joined = torch.cat([values[node_type] for node_type in schema.node_types])
        values = {DATA_NODE_TYPE: schema.in_input_order(joined)}
    for node_type, node_store in node_stores(data).items():
        value = values[node_type]
        if name is not None:
            node_store[name] = value
        else:
            node_store["x"] = _appended(node_store["x"], value) if "x" in node_store else value
    mark_made_from_links(data, name or "x")


def _appended(x: Tensor, value: Tensor) -> Tensor:
    x = x.unsqueeze(1) if x.dim() == 1 else x
    x = x if x.is_floating_point() else x.to(value.dtype)
    value = value.to(x.device, x.dtype)
    if x.layout == torch.strided:
        return torch.cat([x, value], dim=1)
    joined = torch.cat([x.to_sparse_coo(), value.to_sparse_coo()], dim=1).coalesce()
    return joined.to_sparse(layout=x.layout)
