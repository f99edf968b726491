"""One call of `fit`: its checkpoint, its ranks and its progress bar."""

import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm

from ...checks import FilePath
from ..io import partial_file, plain, read_model_file, write_model_file
from .ranks import Ranks

_SAMPLED_VALUES = 4093


def progress_bar(model: object, total: int | None, unit: str, shown: bool, done: int = 0) -> tqdm:
    return tqdm(total=total, initial=done, desc=type(model).__name__, unit=unit, disable=not shown)


def weights_digest(module: torch.nn.Module, state: dict[str, Any] | None = None) -> int:
    """Of a sample of the parameters, or of their entries in `state`, on any device and dtype."""
    digest = 0
    for name, parameter in module.named_parameters():
        values = (parameter if state is None else state[name]).detach().flatten()
        sample = values[:: len(values) // _SAMPLED_VALUES | 1].bfloat16().contiguous()
        digest = zlib.crc32(sample.view(torch.int16).cpu().numpy().data, digest)
    return digest


class Run:
    """A checkpoint is a model file that also says how far the run has come.

    `stored` is a module with `options`, a `graph`, a `clock` and a `file_content`.
    """

    def __init__(
        self, stored: Any, path: FilePath | None, seconds: float, ranks: Ranks, progress: bool
    ) -> None:
        self.stored, self.path = stored, path
        self.seconds, self.ranks, self.progress = seconds, ranks, progress and ranks.rank == 0

    def begin(self, **plan: int) -> dict[str, Any] | None:
        """Loads the checkpoint if it exists, and returns the progress stored beside its weights."""
        if self.path is None and self.ranks.size == 1:
            return None
        stored, weights = self.stored, weights_digest(self.stored)
        self.identity = {
            "model": type(stored).__name__,
            "graph checksum": stored.graph.checksum(),
            "number of ranks": self.ranks.size,
            **plain(asdict(stored.options)),
            **plan,
        }
        is_new = stored.clock.epoch == 0 and weights == stored.clock.start
        self.origin: Any = "new" if is_new else (stored.clock.epoch, weights)
        resumed = None if self.path is None else self._resume(Path(self.path), weights)
        state = {"random key": stored.clock.key, "checkpoint": resumed and resumed["step"]}
        self.ranks.require_agreement(self.identity | state)
        self.ranks.copy_from_first(stored.parameters())
        return resumed

    def _resume(self, path: Path, weights: int) -> dict[str, Any] | None:
        if self.ranks.rank == 0:
            with partial_file(path):
                pass  # What would stop the writing shows before the work.
        if not path.exists():
            return None
        content = read_model_file(path)
        if "run" not in content:
            raise ValueError(f"{path} is a saved model, not a checkpoint. Choose another path")
        run, progress, state = content["run"], content["progress"], content["state"]
        is_there = (
            run["model"] == self.identity["model"]
            and state.keys() == self.stored.state_dict().keys()
            and state["_extra_state"]["epochs"] == self.stored.clock.epoch
            and weights_digest(self.stored, state) == weights
        )
        if is_there and progress["step"] == run.get("epochs", 1) * run.get("batches", 1):
            return None
        for name, value in self.identity.items():
            if run.get(name, value) != value:
                raise ValueError(
                    f"The checkpoint {path} is of a run whose {name} is {run[name]!r}, not "
                    f"{value!r}. Repeat that run's arguments, or choose another path"
                )
        # Format 1 tells only in which epoch its run began.
        if "origin" not in content and progress.get("first_epoch", 0) == self.stored.clock.epoch:
            content["origin"] = self.origin
        if not is_there and content.get("origin") != self.origin:
            raise ValueError(
                f"The checkpoint {path} is of a run that began at other weights than this model "
                "has now, and resuming would replace them. Choose another path, or go on from "
                "the checkpoint with load(path, data)"
            )
        self.stored.load_state_dict(state)
        self.origin = content.get("origin")
        return progress

    def write_checkpoint(self, **progress: Any) -> None:
        if self.path is not None and self.ranks.rank == 0:
            run = {"run": self.identity, "origin": self.origin, "progress": progress}
            write_model_file(self.path, self.stored.file_content() | run)

    def bar(self, total: int, unit: str, done: int) -> tqdm:
        return progress_bar(self.stored, total, unit, self.progress, done)
