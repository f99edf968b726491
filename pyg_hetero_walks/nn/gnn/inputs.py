"""A node type's first vectors: its projected features, or a learned table."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import Embedding, Linear

from ..ops import Table, sparse_matmul
from ..ops.dispatch import has_kernels

_SPARSE_SHARE = 0.05
# Columns up to this size train as they are.
_LARGEST_VALUE = 16
# Shorter rows, as `NormalizeFeatures` makes them, would be lost beside the biases.
_SHORTEST_ROW = 2


def _entries(x: Tensor) -> Tensor:
    """The entries that are not zero, as a coalesced COO tensor."""
    x = x.to_sparse_coo().coalesce()
    kept = x.values() != 0
    index, values = x.indices()[:, kept], x.values()[kept]
    return torch.sparse_coo_tensor(index, values, x.shape, check_invariants=False).coalesce()


def _no_scaling(width: int) -> Tensor:
    return torch.tensor([[0], [1]], dtype=torch.float64).repeat(1, width)


def _fit_scaling(x: Tensor) -> Tensor:
    """[2, columns] A shift and a divisor that bring large columns near 1, and lengthen short rows.

    Zeros stay zeros, so only a column without any is shifted.
    """
    scaling = _no_scaling(x.size(1))
    if x.is_sparse:
        large = x.indices()[1, x.values().abs() > _LARGEST_VALUE].unique()
    else:
        large = (torch.maximum(x.amax(0), -x.amin(0)) > _LARGEST_VALUE).nonzero().squeeze(1)
    entries = _entries(x.index_select(1, large))
    column, values = entries.indices()[1], entries.values().double()
    count = column.bincount(minlength=len(large))
    shift = column.bincount(values, len(large)).double() / count * (count == len(x))
    spread = (column.bincount((values - shift[column]).square(), len(large)) / count).sqrt()
    scaling[0, large], scaling[1, large] = shift, spread.double().where(spread > 0, shift.abs())
    x = _scaled(x, scaling)
    length = torch.linalg.vector_norm(x.values() if x.is_sparse else x) / len(x) ** 0.5
    scaling[1] *= min(float(length) / _SHORTEST_ROW, 1) or 1
    return scaling


def _scaled(x: Tensor, scaling: Tensor) -> Tensor:
    shift, divisor = scaling
    if not shift.any() and (divisor == 1).all():
        return x
    if not x.is_sparse:
        return (x - shift).div_(divisor).masked_fill_(x == 0, 0)
    column = x.indices()[1]
    values = (x.values() - shift[column]) / divisor[column]
    return torch.sparse_coo_tensor(x.indices(), values, x.shape, check_invariants=False).coalesce()


class FeatureInput(Linear):
    """Scales before it rounds to the weights' precision, so that timestamps survive."""

    x: Tensor

    def __init__(self, x: Tensor, dim: int) -> None:
        super().__init__(x.size(1), dim)
        is_sparse = x.is_sparse or np.count_nonzero(x.numpy()) < _SPARSE_SHARE * x.numel()
        self._given = _entries(x) if is_sparse else x
        self._scale(_fit_scaling(self._given))

    def _scale(self, scaling: Tensor) -> None:
        x = _scaled(self._given, scaling)
        self._scaling, self._matrix = scaling, None
        if x.is_sparse:
            self._matrix = csr_array((x.values().numpy(), x.indices().numpy()), shape=x.shape)
        self.register_buffer("x", x.to(self.weight), persistent=False)

    def forward(self, rows: Tensor | None) -> Tensor:  # type: ignore[override]
        if self._matrix is not None and has_kernels(self.weight):
            matrix = self._matrix if rows is None else self._matrix[rows.numpy()]
            return sparse_matmul(matrix, self.weight.t()) + self.bias
        x = self.x if rows is None else self.x.index_select(0, rows)
        return torch.addmm(self.bias, x, self.weight.t())

    def get_extra_state(self) -> Tensor:
        return self._scaling

    def set_extra_state(self, scaling: Tensor) -> None:
        fits = scaling.shape == self._scaling.shape  # Otherwise torch refuses the weights.
        if fits and not torch.equal(scaling := scaling.to(self._scaling), self._scaling):
            self._scale(scaling.clone())

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if f"{prefix}weight" in state_dict:
            state_dict.setdefault(f"{prefix}_extra_state", _no_scaling(self.in_features))
        super()._load_from_state_dict(state_dict, prefix, *args)


class LearnedInput(Embedding):
    def __init__(self, count: int, dim: int) -> None:
        super().__init__(count, dim)
        self.weight = Table(self.weight.detach())

    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.weight, std=0.1)

    def forward(self, rows: Tensor | None) -> Tensor:  # type: ignore[override]
        return self.weight if rows is None else super().forward(rows)
