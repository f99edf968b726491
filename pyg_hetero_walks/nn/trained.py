"""A walk model that learns from batches: its loader, its optimiser and `fit`."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import Generator, Tensor
from torch.utils.data import DataLoader

from ..checks import FilePath, check_flag, check_float, check_int
from ..kernels.threads import own_torch
from .base import WalkModel
from .train.checkpoint import Run
from .train.loop import Training, train
from .train.optimizer import RowAdagradAdam
from .train.ranks import Ranks
from .train.schedule import Recipe, Schedule


class TrainedModel(WalkModel):
    """Its `_build` sets `recipe`, and it has a `loss` on the batches of `batches`."""

    recipe: Recipe

    def batches(self) -> Any:
        """Maps a `Job` to its batch. It holds no parameters, since workers get a copy."""
        raise NotImplementedError

    def loss(self, batch: Any) -> Tensor:
        """The scalar objective on one batch of `loader`."""
        raise NotImplementedError

    def loader(
        self, batch_size: int | None = None, shuffle: bool = True, **kwargs: Any
    ) -> DataLoader[Any]:
        """Batches for `loss`, with fresh walks in every epoch, the same at any `num_workers`.

        Args:
            batch_size: At most this many start nodes per batch; by default as in `fit`. An
                epoch's batches are equal in size, so `drop_last` has nothing to drop.
            shuffle: Visit the start nodes in a new order in every epoch.
            kwargs: Passed to `torch.utils.data.DataLoader`.
        """
        kwargs.pop("drop_last", None)
        kwargs.setdefault("generator", Generator())
        jobs = self._schedule(batch_size, check_flag("shuffle", shuffle))
        return DataLoader(self.batches(), None, sampler=jobs, collate_fn=_unchanged, **kwargs)

    def optimizer(self, lr: float | None = None, matrix_lr: float | None = None) -> RowAdagradAdam:
        """The optimiser of `fit`: row-wise Adagrad at `lr` on `embedding`, Adam on the rest."""
        return RowAdagradAdam(
            self.embedding,
            [p for p in self.parameters() if p is not self.embedding],
            self.recipe.table_lr if lr is None else check_float("lr", lr),
            self.recipe.matrix_lr if matrix_lr is None else check_float("matrix_lr", matrix_lr),
        )

    @own_torch()
    def fit(
        self,
        epochs: int | None = None,
        batch_size: int | None = None,
        *,
        progress: bool = True,
        checkpoint: FilePath | None = None,
        checkpoint_seconds: float = 300,
        distributed: bool = False,
    ) -> Self:
        """Trains the model and returns it.

        Ctrl-C lets the steps under way finish, so the model stays usable.

        Args:
            epochs: Passes over the nodes; the default depends on the model.
            batch_size: Start nodes per batch; the default depends on the graph's size.
            progress: Show a progress bar.
            checkpoint: A file to write every `checkpoint_seconds`, on Ctrl-C and at the end. If
                it exists, the same call on a new model resumes from it, to the same result.
            distributed: Share the work with the other ranks of `torch.distributed`, which must all
                make this call. Each ends with the whole model.
        """
        if checkpoint is not None and Path(checkpoint).is_file():
            stored = self._epochs_to_resume(checkpoint)
            epochs = stored if epochs is None else epochs
        schedule = self._schedule(batch_size, shuffle=True)
        epochs = self.recipe.epochs(schedule.num_batches) if epochs is None else epochs
        training = Training(
            self.batches, self.loss, self.optimizer, schedule, check_int("epochs", epochs)
        )
        seconds = check_float("checkpoint_seconds", checkpoint_seconds)
        ranks = Ranks(check_flag("distributed", distributed))
        self._fit(training, Run(self, checkpoint, seconds, ranks, progress))
        return self

    def _epochs_to_resume(self, checkpoint: FilePath) -> int | None:
        """The epochs of a stored run whose defaults were others than today's."""
        return None

    def _fit(self, training: Training, run: Run) -> None:
        train(training, run)

    def _schedule(self, batch_size: int | None, shuffle: bool) -> Schedule:
        self.require_graph("train")
        starts = np.flatnonzero(~self.is_isolated.cpu().numpy())
        return Schedule(self.recipe, self.clock, starts, batch_size, shuffle)


def _unchanged(batch: Any) -> Any:
    return batch
