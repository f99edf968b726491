"""Finds the slow modes of a walk, by subspace iteration with a Chebyshev filter.

Between rounds every row is scaled to length 1. That keeps a few nodes, such as a small component,
from claiming a dimension of their own.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..ops import add_sparse_matmul, beside, grouped_gram, matmul_into, new_rows, sparse_matmul
from .walk_operator import WalkOperator

# The solve ends once this many rounds in a row raise no eigenvalue by more than the tolerance.
_CALM_ROUNDS = 2
_TOLERANCE = 0.02
_MAX_ROUNDS = 100
_LAZY_STEP = (0.5, 0.5, 0)
# How much a round favours the eigenvalue 1. More would crush the other modes of a dense graph.
_AMPLIFICATION = 6
_MAX_DEGREE = 8
_RIDGE = 1e-3
_SAMPLE_ROWS_PER_COLUMN = 32
_MIN_SAMPLE_ROWS = 4096
_LAST_SAMPLE_ROWS = 2**16
_REFRESH = 0.06


class Modes:
    """The iteration's state: the table `x`, which it overwrites, and one spare table."""

    def __init__(self, x: Tensor, walk: WalkOperator) -> None:
        self.x, self.spare, self.walk = x, new_rows(x, *x.shape), walk
        linked, rng = np.flatnonzero(walk.linked), np.random.default_rng(0)
        size = min(max(_SAMPLE_ROWS_PER_COLUMN * x.size(1), _MIN_SAMPLE_ROWS), len(linked))
        self._sample = np.sort(rng.choice(linked, size, replace=False, shuffle=False))
        self._sample_step = beside(walk.matrix[self._sample], x)

    def solve(self, on_round: Callable[[], object] = lambda: None) -> "Modes":
        """Iterates until the eigenvalues settle, and whitens."""
        self.step(_LAZY_STEP)
        self.step(_LAZY_STEP)
        best, calm = None, 0
        for _ in range(_MAX_ROUNDS):
            whitening, projected = self.measure()
            leading = _leading_means(projected)
            calm = calm + 1 if best is not None and _gain(leading, best) < _TOLERANCE else 0
            if calm == _CALM_ROUNDS:
                break
            best = leading if best is None else torch.maximum(leading, best)
            self.transform(whitening)
            self.filter(float(projected.diagonal().min()))
            on_round()
        return self.whiten()

    def refresh(self) -> "Modes":
        """From the vectors of a slightly different graph. A filter would move them too far."""
        self.whiten()
        rows = self.x[self._sample]
        kept = float((rows * sparse_matmul(self._sample_step, self.x)).sum(1).mean())
        # The slower the modes, the less a step changes them.
        for _ in range(min(round(_REFRESH / max(1 - kept, 1e-3)), _MAX_DEGREE)):
            self.step(_LAZY_STEP)
        return self

    def whiten(self) -> "Modes":
        """Leaves unit rows whose columns are uncorrelated."""
        rows = self.x[:: -(-len(self.x) // _LAST_SAMPLE_ROWS)].contiguous()
        self.transform(_whitening(grouped_gram(rows, [0, len(rows)])[0]))
        self.walk.centre_(self.x, 1)
        return self

    def read_out(self) -> "Modes":
        """Whitening made all modes equally strong. These steps weigh each by its eigenvalue."""
        self.step((1, 0, 0))
        self.step(_LAZY_STEP)
        # A row's length tells how well its neighbours agree, so only the overall scale is set.
        typical = self.walk.centre_(self.x)[self._sample].norm(dim=1).mean()
        self.x.div_(typical.clamp(min=1e-20))
        return self

    def align(self, target: Tensor, rows: Tensor) -> "Modes":
        """Turns `x` so that its `rows` come as close to `target` as a rotation brings them."""
        product = grouped_gram(self.x[rows], [0, len(rows)], target)[0].cpu().double()
        left, _, right = torch.linalg.svd(product)
        self.transform(left @ right)
        return self

    def step(self, factors: tuple[float, float, float]) -> None:
        """`x` becomes its value after a step, itself and its last value, each times its factor."""
        following = add_sparse_matmul(self.spare, self.walk.step, self.x, self.spare, factors)
        self.x, self.spare = following, self.x

    def transform(self, matrix: Tensor) -> None:
        self.x, self.spare = matmul_into(self.x, matrix.to(self.x).contiguous(), self.spare), self.x

    def measure(self) -> tuple[Tensor, Tensor]:
        """The matrix that whitens `x`, and the step in that basis, both from a sample of rows."""
        rows = self.walk.centre_(self.x, 1)[self._sample]
        stepped, everything = sparse_matmul(self._sample_step, self.x), [0, len(rows)]
        whitening = _whitening(grouped_gram(rows, everything)[0])
        product = grouped_gram(rows, everything, stepped)[0].cpu().double()
        return whitening, whitening.t() @ (product + product.t()) @ whitening / 2

    def filter(self, cut: float) -> None:
        """Applies the Chebyshev polynomial that damps the eigenvalues from -1 to `cut`."""
        cut = min(max(cut, -0.5), 0.999)
        middle, radius = (cut - 1) / 2, (cut + 1) / 2
        degree = round(math.acosh(_AMPLIFICATION) / math.acosh((1 - middle) / radius))
        self.step((1 / radius, -middle / radius, 0))
        for _ in range(min(max(degree, 2), _MAX_DEGREE) - 1):
            self.step((2 / radius, -2 * middle / radius, -1))


def _whitening(gram: Tensor) -> Tensor:
    gram = gram.cpu().double()
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-12)
    identity = torch.eye(len(gram), dtype=gram.dtype)
    return torch.linalg.solve_triangular(torch.linalg.cholesky(gram).t(), identity, upper=True)


def _leading_means(projected: Tensor) -> Tensor:
    """The mean of the largest 2 eigenvalues, of the largest 3, and so on."""
    values = torch.linalg.eigvalsh(projected).flip(0)
    return (values.cumsum(0) / torch.arange(1, len(values) + 1))[len(values) > 1 :]


def _gain(values: Tensor, before: Tensor) -> float:
    """Relative to the distance from 0 or 1, since a faint structure has small eigenvalues."""
    return float(
        ((values - before) / (values.clamp(min=0.01) * (1 - values).clamp(min=0.25))).max()
    )
