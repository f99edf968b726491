"""Node embeddings for heterogeneous graphs in PyTorch Geometric."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .tables import EdgeTable, NodeIds, NodeTable, from_tables

__version__ = "0.2.0"
__all__ = ["EdgeTable", "NodeIds", "NodeTable", "from_tables"]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `hetero-walks --help` must not wait for.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import tables

    return getattr(tables, name)
