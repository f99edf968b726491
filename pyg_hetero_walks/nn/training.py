"""The loop behind `fit`: steps, checkpoints and Ctrl-C."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from tqdm.auto import tqdm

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


class Checkpoint:
    """A model file that also says which run it belongs to and how far that has come."""

    def __init__(self, path: FilePath, model: "WalkModel", **run: int) -> None:
        self.path, self.model = path, model
        self.run = {
            "model": type(model).__name__,
            "graph checksum": model.graph.checksum(),
            **model.options,
            **run,
        }
        if not Path(path).resolve().parent.is_dir():
            raise ValueError(f"The folder of the checkpoint {path} does not exist")

    def resume(self) -> dict[str, Any] | None:
        """Loads the stored weights, if there are any, and returns the progress beside them."""
        if not Path(self.path).exists():
            return None
        content = read_model_file(self.path)
        if "run" not in content:
            raise ValueError(f"{self.path} is a saved model, not a checkpoint. Choose another path")
        for name, value in self.run.items():
            if content["run"].get(name) != value:
                raise ValueError(
                    f"The checkpoint {self.path} is of a run whose {name} is "
                    f"{content['run'].get(name)!r}, not {value!r}. Repeat that run's arguments, "
                    "or choose another path"
                )
        self.model.load_state_dict(content["state"])
        return content["progress"]

    def write(self, **progress: Any) -> None:
        content = self.model.file_content()
        write_model_file(self.path, content | {"run": self.run, "progress": progress})


def train(
    model: "WalkModel",
    jobs: "EpochJobs",
    epochs: int,
    progress: bool,
    path: FilePath | None = None,
    checkpoint_seconds: float = 0,
) -> None:
    optimizer = model.optimizer()
    step, first_epoch, num_steps = 0, model._epochs_drawn, epochs * len(jobs)
    checkpoint = None if path is None else Checkpoint(path, model, epochs=epochs, batches=len(jobs))
    if checkpoint is not None and (stored := checkpoint.resume()) is not None:
        optimizer.load_state_dict(stored["optimizer"])
        step, first_epoch = stored["step"], stored["first_epoch"]
    epochs_done, steps_into_epoch = divmod(step, len(jobs))
    model._epochs_drawn = first_epoch + epochs_done
    remaining = islice(chain.from_iterable(repeat(jobs, epochs - epochs_done)), steps_into_epoch, None)

    batches, last_write = model._batches(), time.monotonic()
    with (
        deferred_interrupt() as interrupted,
        progress_bar(model, num_steps, "batch", progress, step) as bar,
        torch.enable_grad(),
    ):
        for job in remaining:
            batch = batches[job]
            optimizer.zero_grad()
            model.loss(batch).backward()
            optimizer.step()
            step += 1
            bar.update()
            is_due = time.monotonic() - last_write >= checkpoint_seconds or step == num_steps
            stop = bool(interrupted)
            if checkpoint is not None and (is_due or stop):
                checkpoint.write(optimizer=optimizer.state_dict(), step=step, first_epoch=first_epoch)
                last_write = time.monotonic()
            if stop:
                break
        model.zero_grad()
