"""A node type's first vectors: its projected features, or a learned table."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import Embedding, Linear

from ..ops import Table


class FeatureInput(Linear):
    x: Tensor

    def __init__(self, x: Tensor, dim: int) -> None:
        super().__init__(x.size(1), dim)
        x = x.to(self.weight.dtype)
        is_sparse = x.layout != torch.strided or np.count_nonzero(x.numpy()) < 0.05 * x.numel()
        self.register_buffer("x", x.to_sparse_coo() if is_sparse else x, persistent=False)

    def forward(self, rows: Tensor | None) -> Tensor:  # type: ignore[override]
        x = self.x if rows is None else self.x.index_select(0, rows)
        return torch.addmm(self.bias, x, self.weight.t())


class LearnedInput(Embedding):
    def __init__(self, count: int, dim: int) -> None:
        super().__init__(count, dim)
        self.weight = Table(self.weight.detach())

    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.weight, std=0.1)

    def forward(self, rows: Tensor | None) -> Tensor:  # type: ignore[override]
        return self.weight if rows is None else super().forward(rows)
