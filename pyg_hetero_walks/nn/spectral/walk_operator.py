"""The walk's step as a matrix, and the two things that are done with it to a table of vectors."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from ...graph import Schema
from ...sampler.transitions import Steps
from ..ops import add_sparse_matmul, beside, centre_, new_rows, sparse_rows


def step_matrix(steps: Steps) -> csr_array:
    """Row `i` holds the probabilities of a walk's next node after `i`."""
    return sparse_rows(steps.rowptr, steps.col, steps.probabilities(), len(steps.rowptr) - 1)


class WalkOperator:
    """It serves tables of the device and dtype of `like`.

    Args:
        phantoms: Centring counts this many more nodes in each type, at zero. Without one, a type
            whose nodes are all alike would be left with nothing but their noise.
    """

    def __init__(self, steps: Steps, schema: Schema, like: Tensor, phantoms: int = 1) -> None:
        self.matrix = step_matrix(steps)
        self.step = beside(self.matrix, like)
        self.linked = ~steps.isolated()
        linked = torch.from_numpy(self.linked).to(like.device)
        self._types = []
        for span in map(schema.node_range, schema.node_types):
            count = int(np.count_nonzero(self.linked[span]))
            self._types.append((span, linked[span], count + phantoms if count > 1 else 0))

    def centre_(self, x: Tensor, length: float = 0) -> Tensor:
        """Each type's linked nodes get the mean 0 and, if given, a `length`. The others get 0."""
        for span, linked, count in self._types:
            centre_(x[span], linked, count, length)
        return x

    def average(self, x: Tensor, first: int, last: int) -> Tensor:
        """The mean of the expected values of `x` after `first` (0 or 1) to `last` steps."""
        total, buffers = x, [new_rows(x, *x.shape) for _ in range(2)]
        for hop in range(1, last + 1):
            share = 1 / (last - first + 1) if hop == last else 1
            factors = (share, 0, share * (hop < last or first == 0))
            total = add_sparse_matmul(x, self.step, total, buffers[hop % 2], factors)
        return total
