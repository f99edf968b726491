"""What a method is given, and what it returns."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_hetero_walks.graph import EdgeType

from .harness import Row


class Task(NamedTuple):
    """`row` receives the time and memory. `options` go to our models and the HAWE reference.

    A peer's search scores a task `for_roles` by its labels alone.
    """

    data: HeteroData
    labelled: str
    hidden: EdgeType
    dim: int
    seed: int
    row: Row
    options: dict[str, Any]
    for_roles: bool = False


class Fitted(NamedTuple):
    """Without a `scorer`, links are scored by cosine."""

    embeddings: dict[str, Tensor] | None
    scorer: Callable[[EdgeType, Tensor], Tensor] | None = None
