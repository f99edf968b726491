"""The tuned primitives under every objective.

Other devices and dtypes take plain torch operations, which tests compare the kernels with.
Indices are trusted: they come from samplers, never straight from a user.
"""

from .cache import ReadoutCache
from .centre import centre_
from .grouped import chosen, grouped_gram, grouped_matmul, matmul_into
from .memory import new_rows, reused_memory
from .pairs import gather_dot
from .sparse import Sparse, add_sparse_matmul, beside, sparse_matmul, sparse_rows
from .table import Table, fill_uniform, stored_gradient, take_rows

__all__ = [
    "ReadoutCache",
    "Sparse",
    "Table",
    "add_sparse_matmul",
    "beside",
    "centre_",
    "chosen",
    "fill_uniform",
    "gather_dot",
    "grouped_gram",
    "grouped_matmul",
    "matmul_into",
    "new_rows",
    "reused_memory",
    "sparse_matmul",
    "sparse_rows",
    "stored_gradient",
    "take_rows",
]
