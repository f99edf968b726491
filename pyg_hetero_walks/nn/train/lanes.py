"""Turns jobs into gradients: one by one, or for several batches at once, each in its own lane.

A step is many short operations, which gain little from being split over threads one at a time.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...kernels.threads import map_ahead, new_pool, own_threads, thread_count
from .schedule import Job, Schedule

_MAX_LANES = 4

Gradients = dict[Tensor, Tensor | None]


class Objective(NamedTuple):
    batches: Callable[[], Any]
    loss: Callable[[Any], Tensor]
    parameters: list[Tensor]

    @torch.enable_grad()
    def gradients(self, batch: Any) -> Gradients:
        """Leaves `.grad` alone, so that several threads may call it at once."""
        found = torch.autograd.grad(self.loss(batch), self.parameters, allow_unused=True)
        return dict(zip(self.parameters, found, strict=True))


class Step(NamedTuple):
    """After a step that `ends_round`, the jobs done are exactly the first so many."""

    gradients: Gradients
    ends_round: bool


def count_lanes(schedule: Schedule) -> int:
    most = schedule.num_batches // schedule.recipe.min_rounds_per_epoch
    return max(min(most, _MAX_LANES, thread_count()), 1)


def one_by_one(objective: Objective, jobs: Iterator[Job]) -> Generator[Step, None, None]:
    """Off the CPU, a thread samples the next batches meanwhile."""
    sample, on_cpu = objective.batches().__getitem__, objective.parameters[0].is_cpu
    for batch in map(sample, jobs) if on_cpu else map_ahead(sample, jobs):
        yield Step(objective.gradients(batch), True)


def side_by_side(
    objective: Objective, jobs: Iterator[Job], num_lanes: int, num_phases: int
) -> Generator[Step, None, None]:
    """In a round, each lane takes the phases of one batch, and all lanes move in step.

    The caller changes the parameters only while no lane reads them, so timing decides nothing.
    """

    def sample(own_jobs: Sequence[Job]) -> list[Any]:
        batches = objective.batches()
        return [batches[job] for job in own_jobs]

    def sample_round() -> list[Future[list[Any]]]:
        shares = (list(islice(jobs, num_phases)) for _ in range(num_lanes))
        return [pool.submit(sample, share) for share in shares if share]

    share = thread_count() // num_lanes
    with (
        own_threads(share),
        _kept_accumulators(objective.parameters),
        new_pool(num_lanes, share) as pool,
    ):
        upcoming = sample_round()
        while lanes := [future.result() for future in upcoming]:
            remaining = sum(map(len, lanes))
            for phase in range(len(lanes[0])):
                running = [
                    pool.submit(copy_context().run, objective.gradients, lane[phase])
                    for lane in lanes
                    if phase < len(lane)
                ]
                if phase == len(lanes[0]) - 1:
                    upcoming = sample_round()
                for gradients in [future.result() for future in running]:
                    remaining -= 1
                    yield Step(gradients, remaining == 0)


@contextmanager
def _kept_accumulators(parameters: list[Tensor]) -> Iterator[None]:
    """Keeps each parameter's node in the autograd graph alive, so that no lane has to make it.

    torch makes it under the parameter's mutex and takes the GIL meanwhile. A custom function takes
    the two in the other order, so two lanes could wait for each other forever. Views hold
    the nodes, since torch would also take the GIL for a node that only Python holds.
    """
    with torch.inference_mode(False), torch.enable_grad():
        views = [parameter.view_as(parameter) for parameter in parameters]
    yield
    views.clear()
