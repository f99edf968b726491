"""The tuned primitives under every objective.

Each has a plain torch twin, which serves other devices and dtypes and is what tests compare
it with. Indices are trusted: they come from samplers, never straight from a user.
"""

from .grouped import chosen, grouped_gram, grouped_matmul
from .memory import new_rows, recycle_freed_memory, release_freed_memory
from .pairs import gather_dot
from .sparse import SparseRows, add_sparse_matmul, sparse_matmul
from .table import fill_uniform, take_rows

__all__ = [
    "SparseRows",
    "add_sparse_matmul",
    "chosen",
    "fill_uniform",
    "gather_dot",
    "grouped_gram",
    "grouped_matmul",
    "new_rows",
    "recycle_freed_memory",
    "release_freed_memory",
    "sparse_matmul",
    "take_rows",
]
