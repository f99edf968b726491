"""Which start nodes, walks and phases each step of training gets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...checks import check_int
from ...sampler.keys import derive_key


@dataclass
class Clock:
    """The key behind a model's random numbers, and how many epochs it has drawn with it.

    `start` is the digest of the weights that it got from `reset_parameters`.
    """

    key: int = 0
    epoch: int = 0
    start: int | None = None


class Job(NamedTuple):
    """All that is needed to sample one batch, in any process."""

    starts: np.ndarray
    key: int
    phase: str = ""

    def share(self, rank: int, num_ranks: int) -> "Job":
        if num_ranks == 1:
            return self
        starts = self.starts[rank % len(self.starts) :: num_ranks]
        return Job(starts, derive_key(self.key, "rank", rank), self.phase)


class Recipe(NamedTuple):
    """A model's defaults for training.

    Attributes:
        min_epochs, min_batches: Training lasts for both, so a small graph gets more epochs.
        min_rounds_per_epoch: The lanes of a round see the same parameters, so too few rounds
            would cost quality.
        epochs_per_phase: None gives each batch to every phase. A number takes the phases in turn
            for that many epochs, on the same walks.
    """

    table_lr: float
    matrix_lr: float
    batch_size: int
    min_epochs: int
    min_rounds_per_epoch: int
    min_batches: int = 0
    phases: tuple[str, ...] = ("",)
    epochs_per_phase: int | None = None

    def epochs(self, num_batches: int) -> int:
        epochs, turn = max(self.min_epochs, self.min_batches // num_batches), self.epochs_per_phase
        return epochs if turn is None else len(self.phases) * turn * -(-epochs // turn)

    def draw_and_phases(self, epoch: int) -> tuple[int, tuple[str, ...]]:
        if self.epochs_per_phase is None:
            return epoch, self.phases
        turn, within = divmod(epoch, self.epochs_per_phase)
        cycle, phase = divmod(turn, len(self.phases))
        return cycle * self.epochs_per_phase + within, (self.phases[phase],)


class Schedule:
    """Each pass over it is the clock's next epoch."""

    def __init__(
        self, recipe: Recipe, clock: Clock, starts: np.ndarray, size: int | None, shuffle: bool
    ) -> None:
        self.recipe, self.clock, self.starts, self.shuffle = recipe, clock, starts, shuffle
        size = recipe.batch_size if size is None else check_int("batch_size", size)
        self.num_batches = -(-len(starts) // size)
        self.num_phases = len(recipe.draw_and_phases(0)[1])

    def __len__(self) -> int:
        return self.num_batches * self.num_phases

    def __iter__(self) -> Iterator[Job]:
        draw, phases = self.recipe.draw_and_phases(self.clock.epoch)
        self.clock.epoch += 1
        key = derive_key(self.clock.key, "epoch", draw)
        order = np.random.default_rng(key).permutation(self.starts) if self.shuffle else self.starts
        for i, starts in enumerate(np.array_split(order, self.num_batches)):
            for phase in phases:
                yield Job(starts, derive_key(key, i), phase)
