"""Steps, checkpoints and Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from torch import Tensor

from ..ops import reused_memory
from .checkpoint import Run
from .lanes import Objective, count_lanes, one_by_one, side_by_side
from .optimizer import RowAdagradAdam
from .schedule import Schedule


class Training(NamedTuple):
    """`batches()` maps each job of `schedule` to a batch for `loss`."""

    batches: Callable[[], Any]
    loss: Callable[[Any], Tensor]
    optimizer: Callable[[], RowAdagradAdam]
    schedule: Schedule
    epochs: int


@contextmanager
def deferred_interrupt() -> Iterator[list[int]]:
    """Notes a first Ctrl-C in the list, and raises it on leaving. A second one raises at once."""
    pressed: list[int] = []
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield pressed
        return

    def note(number: int, frame: object) -> None:
        pressed.append(number)
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed:
        raise KeyboardInterrupt


@reused_memory()
def train(training: Training, run: Run) -> None:
    jobs, epochs, ranks = training.schedule, training.epochs, run.ranks
    resumed, optimizer = run.begin(epochs=epochs, batches=len(jobs)), training.optimizer()
    optimizer.zero_grad()
    step, first_epoch, num_steps = 0, jobs.clock.epoch, epochs * len(jobs)
    if resumed is not None:
        optimizer.load_state_dict(resumed["optimizer"])
        step, first_epoch = resumed["step"], resumed["first_epoch"]
    epochs_done, steps_into_epoch = divmod(step, len(jobs))
    jobs.clock.epoch = first_epoch + epochs_done
    remaining = islice(
        chain.from_iterable(repeat(jobs, epochs - epochs_done)), steps_into_epoch, None
    )
    own_jobs = (job.share(ranks.rank, ranks.size) for job in remaining)
    objective = Objective(training.batches, training.loss, optimizer.trained())
    num_lanes = count_lanes(jobs) if ranks.size == 1 and optimizer.table.is_cpu else 1
    steps = (
        side_by_side(objective, own_jobs, num_lanes, jobs.num_phases)
        if num_lanes > 1
        else one_by_one(objective, own_jobs)
    )

    last_write = time.monotonic()
    with (
        deferred_interrupt() as interrupted,
        run.bar(num_steps, "batch", step) as bar,
        closing(steps),
    ):
        for gradients, ends_round in steps:
            for parameter, gradient in ranks.averaged(gradients, optimizer.table).items():
                parameter.grad = gradient
            optimizer.step()
            step += 1
            bar.update()
            stop = bool(interrupted) or step == num_steps
            if ends_round and (stop or time.monotonic() - last_write >= run.seconds):
                run.write_checkpoint(
                    optimizer=optimizer.state_dict(), step=step, first_epoch=first_epoch
                )
                last_write = time.monotonic()
            if ends_round and stop:
                break
        optimizer.zero_grad()
