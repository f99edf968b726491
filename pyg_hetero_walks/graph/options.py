"""The keywords that say how a graph is read."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from ..checks import check_flag
from .schema import EdgeType

ReverseEdgeTypes = Mapping[EdgeType, EdgeType | None] | None

DEFAULT_WEIGHT_ATTR = "edge_weight"


class Reading(TypedDict, total=False):
    """The fields of `GraphOptions`, for annotating `**reading`."""

    weight_attr: str | None
    directed: bool
    rev_edge_types: ReverseEdgeTypes


@dataclass(frozen=True, kw_only=True)
class GraphOptions:
    """How a graph is read. Every sampler, transform and model takes these as keywords.

    Args:
        weight_attr: The edge attribute that holds weights. Edge types without it weigh 1,
            and with None all do.
        directed: Samplers and transforms walk edges only from source to target. Models walk
            both ways, and tell the two directions apart.
        rev_edge_types: Overrides which stored edge type reverses which; None as a value says
            that none does. Other edge types are paired by comparing their edges.
    """

    weight_attr: str | None = DEFAULT_WEIGHT_ATTR
    directed: bool = False
    rev_edge_types: ReverseEdgeTypes = None

    def __post_init__(self) -> None:
        if self.weight_attr is not None and not isinstance(self.weight_attr, str):
            raise ValueError(
                "'weight_attr' must be the name of an edge attribute, as 'edge_weight'"
            )
        object.__setattr__(self, "directed", check_flag("directed", self.directed))
        if self.rev_edge_types is None:
            return
        if self.directed:
            raise ValueError("'rev_edge_types' has no meaning with directed=True. Leave one out")
        if not isinstance(self.rev_edge_types, Mapping):
            raise ValueError(
                "'rev_edge_types' must be a dict from an edge type to its reverse, or to None if "
                f"the data stores none, but got {self.rev_edge_types!r}"
            )
        object.__setattr__(self, "rev_edge_types", dict(self.rev_edge_types))

    @classmethod
    def of(cls, reading: Mapping[str, Any]) -> "GraphOptions":
        """From a caller's `**reading`, where any misspelt keyword of theirs ends up."""
        if unknown := reading.keys() - {field.name for field in fields(cls)}:
            raise TypeError(f"Got an unexpected keyword argument {min(unknown)!r}")
        return cls(**reading)

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))
