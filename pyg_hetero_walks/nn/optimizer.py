"""The optimiser that `fit` uses."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from ..kernels.rows import adagrad_rows
from .ops.dispatch import as_array, has_kernels, run_on_rows

_EPSILON = 1e-12


class GradientRequest(threading.local):
    """Lets an optimiser ask its model's next loss for a sparse gradient.

    Without the request the gradient is dense, which is what torch's own optimisers need.
    """

    def __init__(self) -> None:
        self.sparse = False

    def take(self) -> bool:
        sparse, self.sparse = self.sparse, False
        return sparse

    def __reduce__(self) -> tuple[Any, ...]:
        return GradientRequest, ()


class RowAdagradAdam(torch.optim.Optimizer):
    """Row-wise Adagrad on `table`, touching only a batch's rows, and Adam on `matrices`."""

    def __init__(
        self,
        table: Tensor,
        matrices: Iterable[Tensor],
        table_lr: float,
        matrix_lr: float,
        request: GradientRequest,
    ) -> None:
        groups = [
            {"params": [table], "lr": table_lr, "row_wise": True},
            {"params": list(matrices), "lr": matrix_lr, "row_wise": False},
        ]
        super().__init__(groups, {})
        self._request = request

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none)
        self._request.sparse = True

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:  # type: ignore[override]
        loss = None if closure is None else torch.enable_grad()(closure)()
        for group in self.param_groups:
            gradients = {p: p.grad for p in group["params"] if p.grad is not None}
            if group["row_wise"]:
                for table, gradient in gradients.items():
                    self._adagrad(table, gradient, group["lr"])
            elif gradients:
                self._adam(gradients, group["lr"])
        return loss

    def _adagrad(self, table: Tensor, gradient: Tensor, lr: float) -> None:
        state = self.state[table]
        if not state:
            state["squares"] = table.new_zeros(len(table))
        if not gradient.is_sparse:
            rows = torch.arange(len(table), device=table.device)
        else:
            rows = gradient._indices()[0]
            # Autograd forgets that a gradient is coalesced, and checking beats sorting again.
            if not (rows[1:] > rows[:-1]).all():
                gradient = gradient.coalesce()
            rows, gradient = gradient._indices()[0], gradient._values()
        adagrad_step(table, state["squares"], rows, gradient, lr)

    def _adam(self, gradients: dict[Tensor, Tensor], lr: float) -> None:
        for matrix in gradients:
            if not self.state[matrix]:
                self.state[matrix] = {
                    "mean": torch.zeros_like(matrix),
                    "squares": torch.zeros_like(matrix),
                    "step": torch.zeros((), device=matrix.device),
                }
        mean, squares, step = (
            [self.state[matrix][name] for matrix in gradients]
            for name in ("mean", "squares", "step")
        )
        contiguous = [gradient.contiguous() for gradient in gradients.values()]
        settings: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
        settings |= {"amsgrad": False, "maximize": False, "fused": True}
        adam(list(gradients), contiguous, mean, squares, [], step, lr=lr, **settings)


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
    torch.autograd.graph.increment_version(table)
