"""The optimiser that `fit` uses."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from ...kernels.rows import adagrad_rows
from ..io import migrated_optimizer_state
from ..ops import stored_gradient
from ..ops.dispatch import as_array, has_kernels, run_on_rows

_EPSILON = 1e-12


class RowAdagradAdam(torch.optim.Adam):
    """Row-wise Adagrad on `table`, touching only a batch's rows, and Adam on `matrices`."""

    def __init__(
        self, table: Tensor, matrices: Iterable[Tensor], table_lr: float, matrix_lr: float
    ) -> None:
        groups = [{"params": [table], "lr": table_lr}, {"params": list(matrices), "lr": matrix_lr}]
        super().__init__(groups, fused=True)

    @property
    def table(self) -> Tensor:
        return self.param_groups[0]["params"][0]

    def trained(self) -> list[Tensor]:
        return [p for group in self.param_groups for p in group["params"] if p.requires_grad]

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.table.grad = None
        super().zero_grad(set_to_none)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else torch.enable_grad()(closure)()
        if (gradient := stored_gradient(self.table)) is not None:
            self._adagrad(self.table, gradient)
        for matrix in self.param_groups[1]["params"]:
            # The fused kernel reads a gradient as if it had its parameter's layout.
            matrix.grad = None if matrix.grad is None else matrix.grad.contiguous()
        self.table.grad = None
        super().step()
        self.table.grad = gradient
        # The fused kernel leaves versions alone, and they tell a model to read out anew.
        torch.autograd.graph.increment_version(self.trained())
        return loss

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(migrated_optimizer_state(state_dict, self.defaults))

    def _adagrad(self, table: Tensor, gradient: Tensor) -> None:
        if not self.state[table]:
            # Adam expects a step in every state that it loads.
            self.state[table] = {"squares": table.new_zeros(len(table)), "step": torch.zeros(())}
        if not gradient.is_sparse:
            rows = torch.arange(len(table), device=table.device)
        else:
            rows = gradient._indices()[0]
            # Autograd forgets that a gradient is coalesced, and checking beats sorting again.
            if not (rows[1:] > rows[:-1]).all():
                gradient = gradient.coalesce()
            rows, gradient = gradient._indices()[0], gradient._values()
        squares = self.state[table]["squares"]
        adagrad_step(table, squares, rows, gradient, self.param_groups[0]["lr"])


def adagrad_step_twin(
    table: Tensor, squares: Tensor, rows: Tensor, gradient: Tensor, lr: float
) -> None:
    squares.index_add_(0, rows, gradient.square().mean(1))
    epsilon = max(_EPSILON, torch.finfo(table.dtype).tiny)
    table.index_add_(0, rows, gradient / (squares[rows, None].sqrt() + epsilon), alpha=-lr)


def adagrad_step(table: Tensor, squares: Tensor, rows: Tensor, gradient: Tensor, lr: float) -> None:
    if not (has_kernels(table) and table.is_contiguous()):
        adagrad_step_twin(table, squares, rows, gradient, lr)
        return
    if squares.shape != table.shape[:1]:
        raise ValueError(
            "This optimizer's state is for another graph. Call model.optimizer() again"
        )
    arrays = (as_array(rows), as_array(gradient), as_array(table), squares.numpy())
    run_on_rows(adagrad_rows, len(rows), 16 * gradient.numel(), *arrays, float(lr), _EPSILON)
