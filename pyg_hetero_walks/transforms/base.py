"""What the transforms share: their repr, how they read a graph, and where they store results."""

import inspect
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import BaseTransform

from ..checks import check_fits_in_memory
from ..graph import GraphOptions, Reading, Schema, TypedGraph
from ..graph.read import node_stores, read_num_nodes

Graph: TypeAlias = Data | HeteroData


class Transform(BaseTransform):
    """Keeps each argument under its own name. A dataset tells `pre_transform`s apart by repr."""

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


def store_by_type(data: Graph, schema: Schema, name: str | None, values: Tensor) -> None:
    """`values` has a row per node, in `to_homogeneous()` order."""
    parts = values.split(list(schema.num_nodes)) if schema.num_nodes else ()
    # A view would make `torch.save` of one type's attribute write every type's.
    store(data, name, {t: part.clone() for t, part in zip(schema.node_types, parts, strict=True)})


def store(data: Graph, name: str | None, values: dict[str, Tensor]) -> None:
    """Sets the attribute `name` on each type or, if it is None, appends to `x`."""
    for node_type, node_store in node_stores(data).items():
        value = values[node_type]
        if name is not None:
            node_store[name] = value
        else:
            node_store["x"] = _appended(node_store["x"], value) if "x" in node_store else value


def _appended(x: Tensor, value: Tensor) -> Tensor:
    x = x.unsqueeze(1) if x.dim() == 1 else x
    x = x if x.is_floating_point() else x.to(value.dtype)
    value = value.to(x.device, x.dtype)
    if x.layout == torch.strided:
        return torch.cat([x, value], dim=1)
    joined = torch.cat([x.to_sparse_coo(), value.to_sparse_coo()], dim=1).coalesce()
    return joined.to_sparse(layout=x.layout)
