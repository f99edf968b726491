"""What `recommend` and `evaluate` share: which links are meant, and how to rank them."""

from collections.abc import Sequence
from typing import Any

from torch_geometric.data import HeteroData

from ..graph import EdgeType
from ..tables.names import simplified, spelled_as
from .terminal import arrow


def matching(
    edge_types: Sequence[EdgeType], source: str | None, relation: str | None, target: str | None
) -> list[EdgeType]:
    """Those that fit each of the three parts that is given."""
    types = [t for edge_type in edge_types for t in edge_type[::2]]
    exact = any(relation == edge_type[1] for edge_type in edge_types)
    form = str if exact else simplified
    return [
        edge_type
        for edge_type in edge_types
        if (source is None or edge_type[0] == spelled_as(source, types))
        and (relation is None or form(edge_type[1]) == form(relation))
        and (target is None or edge_type[2] == spelled_as(target, types))
    ]


def choices(edge_types: Sequence[EdgeType]) -> str:
    return ", ".join(map(arrow, edge_types[:10])) + ", ..." * (len(edge_types) > 10)


def ranker_options(
    data: HeteroData, edge_type: EdgeType, settings: dict[str, Any]
) -> dict[str, Any]:
    return {
        "time_attr": "time" if "time" in data[edge_type] else None,
        "directed": settings.get("directed", False),
        "seed": settings.get("seed", 0),
    }
