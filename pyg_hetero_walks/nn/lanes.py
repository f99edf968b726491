"""Turns jobs into gradients: one by one, or for several batches at once, each in its own lane.

A step is many short operations, which gain little from being split over threads one at a time.
"""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from ..kernels.threads import map_ahead

if TYPE_CHECKING:
    from .base import Job, WalkModel

_MAX_LANES = 4


class Step(NamedTuple):
    """After a step that `ends_round`, the jobs done are exactly the first so many."""

    gradients: dict[Tensor, Tensor | None]
    ends_round: bool


def count_lanes(model: "WalkModel", batches_per_epoch: int) -> int:
    if not model.embedding.is_cpu:
        return 1
    most = min(batches_per_epoch // model.min_rounds_per_epoch, _MAX_LANES, torch.get_num_threads())
    return max(most, 1)


def one_by_one(model: "WalkModel", jobs: Iterator["Job"]) -> Generator[Step, None, None]:
    """Off the CPU, a thread samples the next batches meanwhile."""
    sample = model._batches().__getitem__
    for batch in map(sample, jobs) if model.embedding.is_cpu else map_ahead(sample, jobs):
        yield Step(model._gradients(batch), True)


def side_by_side(
    model: "WalkModel", jobs: Iterator["Job"], num_lanes: int, num_phases: int
) -> Generator[Step, None, None]:
    """In a round, each lane takes the phases of one batch, and all lanes move in step.

    The caller changes the parameters only while no lane reads them, so timing decides nothing.
    """

    def sample(own_jobs: Sequence["Job"]) -> list[Any]:
        batches = model._batches()
        return [batches[job] for job in own_jobs]

    def sample_round() -> list[Future[list[Any]]]:
        shares = (list(islice(jobs, num_phases)) for _ in range(num_lanes))
        return [pool.submit(sample, share) for share in shares if share]

    with (
        _torch_threads(torch.get_num_threads() // num_lanes),
        _kept_accumulators(model),
        ThreadPoolExecutor(num_lanes) as pool,
    ):
        upcoming = sample_round()
        while lanes := [future.result() for future in upcoming]:
            remaining = sum(map(len, lanes))
            for phase in range(len(lanes[0])):
                running = [
                    pool.submit(model._gradients, lane[phase])
                    for lane in lanes
                    if phase < len(lane)
                ]
                if phase == len(lanes[0]) - 1:
                    upcoming = sample_round()
                for gradients in [future.result() for future in running]:
                    remaining -= 1
                    yield Step(gradients, remaining == 0)


@contextmanager
def _kept_accumulators(model: torch.nn.Module) -> Iterator[None]:
    """Keeps each parameter's node in the autograd graph alive, so that no lane has to make it.

    torch makes it under the parameter's mutex and takes the GIL meanwhile. A custom function takes
    the two in the other order, so two lanes could wait for each other forever. Views hold
    the nodes, since torch would also take the GIL for a node that only Python holds.
    """
    with torch.inference_mode(False), torch.enable_grad():
        views = [parameter.view_as(parameter) for parameter in model.parameters()]
    yield
    views.clear()


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
