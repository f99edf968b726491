"""The loop behind `fit`: steps, checkpoints and Ctrl-C."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from tqdm.auto import tqdm

from .distributed import Ranks
from .lanes import count_lanes, one_by_one, side_by_side
from .ops import release_freed_memory
from .storage import FilePath, read_model_file, write_model_file

if TYPE_CHECKING:
    from .base import EpochJobs, WalkModel


def progress_bar(model: torch.nn.Module, total: int, unit: str, shown: bool, done: int = 0) -> tqdm:
    return tqdm(total=total, initial=done, desc=type(model).__name__, unit=unit, disable=not shown)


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


class FitOptions(NamedTuple):
    progress: bool
    checkpoint: FilePath | None
    checkpoint_seconds: float
    ranks: Ranks


class Run:
    """One call of `fit`. Its checkpoint is a model file that also says how far the run has come.

    Attributes:
        resumed: The progress that was stored beside the weights, if the checkpoint existed.
    """

    def __init__(self, model: "WalkModel", options: FitOptions, **plan: int) -> None:
        self.model, self.path, self.ranks = model, options.checkpoint, options.ranks
        self.shows_progress = options.progress and self.ranks.rank == 0
        self.resumed: dict[str, Any] | None = None
        if self.path is None and self.ranks.size == 1:
            return
        self.identity = {
            "model": type(model).__name__,
            "graph checksum": model.graph.checksum(),
            "number of ranks": self.ranks.size,
            **model.options,
            **plan,
        }
        if self.path is not None:
            self._resume(Path(self.path))
        step = None if self.resumed is None else self.resumed["step"]
        self.ranks.require_agreement(self.identity | {"random key": model._key, "checkpoint": step})
        self.ranks.copy_from_first(model.parameters())

    def _resume(self, path: Path) -> None:
        if not path.resolve().parent.is_dir():
            raise ValueError(f"The folder of the checkpoint {path} does not exist")
        if not path.exists():
            return
        content = read_model_file(path)
        if "run" not in content:
            raise ValueError(f"{path} is a saved model, not a checkpoint. Choose another path")
        for name, value in self.identity.items():
            if content["run"].get(name) != value:
                raise ValueError(
                    f"The checkpoint {path} is of a run whose {name} is "
                    f"{content['run'].get(name)!r}, not {value!r}. Repeat that run's arguments, "
                    "or choose another path"
                )
        self.model.load_state_dict(content["state"])
        self.resumed = content["progress"]

    def write_checkpoint(self, **progress: Any) -> None:
        if self.path is not None and self.ranks.rank == 0:
            content = self.model.file_content()
            write_model_file(self.path, content | {"run": self.identity, "progress": progress})


def train(model: "WalkModel", jobs: "EpochJobs", epochs: int, options: FitOptions) -> None:
    run, ranks = Run(model, options, epochs=epochs, batches=len(jobs)), options.ranks
    optimizer = model.optimizer()
    model.zero_grad()
    step, first_epoch, num_steps = 0, model._epochs_drawn, epochs * len(jobs)
    if run.resumed is not None:
        optimizer.load_state_dict(run.resumed["optimizer"])
        step, first_epoch = run.resumed["step"], run.resumed["first_epoch"]
    epochs_done, steps_into_epoch = divmod(step, len(jobs))
    model._epochs_drawn = first_epoch + epochs_done
    remaining = islice(
        chain.from_iterable(repeat(jobs, epochs - epochs_done)), steps_into_epoch, None
    )
    own_jobs = (job.share(ranks.rank, ranks.size) for job in remaining)
    num_lanes = count_lanes(model, jobs.num_batches) if ranks.size == 1 else 1
    steps = (
        side_by_side(model, own_jobs, num_lanes, jobs.num_phases)
        if num_lanes > 1
        else one_by_one(model, own_jobs)
    )

    last_write = time.monotonic()
    with (
        deferred_interrupt() as interrupted,
        progress_bar(model, num_steps, "batch", run.shows_progress, step) as bar,
        closing(steps),
    ):
        for gradients, ends_round in steps:
            for parameter, gradient in gradients.items():
                parameter.grad = gradient
            ranks.average_gradients(model.parameters(), model.embedding)
            optimizer.step()
            step += 1
            bar.update()
            stop = bool(interrupted) or step == num_steps
            if ends_round and (stop or time.monotonic() - last_write >= options.checkpoint_seconds):
                run.write_checkpoint(
                    optimizer=optimizer.state_dict(), step=step, first_epoch=first_epoch
                )
                last_write = time.monotonic()
            if ends_round and stop:
                break
        model.zero_grad()
    release_freed_memory()
