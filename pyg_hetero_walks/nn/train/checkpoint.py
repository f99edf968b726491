"""One call of `fit`: its checkpoint, its ranks and its progress bar."""

from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ...checks import FilePath
from ..io import read_model_file, write_model_file
from .ranks import Ranks


def progress_bar(model: object, total: int | None, unit: str, shown: bool, done: int = 0) -> tqdm:
    return tqdm(total=total, initial=done, desc=type(model).__name__, unit=unit, disable=not shown)


class Run:
    """A checkpoint is a model file that also says how far the run has come.

    Args:
        stored: A module with a `clock` and a `file_content`.
        facts: What must be the same for a run to resume. A function stands for its result.
    """

    def __init__(
        self,
        stored: Any,
        facts: dict[str, Any],
        path: FilePath | None,
        seconds: float,
        ranks: Ranks,
        progress: bool,
    ) -> None:
        self.stored, self.facts, self.path = stored, facts, path
        self.seconds, self.ranks, self.progress = seconds, ranks, progress and ranks.rank == 0

    def begin(self, **plan: int) -> dict[str, Any] | None:
        """Loads the checkpoint if it exists, and returns the progress stored beside its weights."""
        if self.path is None and self.ranks.size == 1:
            return None
        self.identity = {"model": type(self.stored).__name__, "number of ranks": self.ranks.size}
        self.identity |= {k: v() if callable(v) else v for k, v in (self.facts | plan).items()}
        resumed = None if self.path is None else self._resume(Path(self.path))
        state = {"random key": self.stored.clock.key, "checkpoint": resumed and resumed["step"]}
        self.ranks.require_agreement(self.identity | state)
        self.ranks.copy_from_first(self.stored.parameters())
        return resumed

    def _resume(self, path: Path) -> dict[str, Any] | None:
        if not path.resolve().parent.is_dir():
            raise ValueError(f"The folder of the checkpoint {path} does not exist")
        if not path.exists():
            return None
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
        self.stored.load_state_dict(content["state"])
        return content["progress"]

    def write_checkpoint(self, **progress: Any) -> None:
        if self.path is not None and self.ranks.rank == 0:
            content = self.stored.file_content()
            write_model_file(self.path, content | {"run": self.identity, "progress": progress})

    def bar(self, total: int, unit: str, done: int) -> tqdm:
        return progress_bar(self.stored, total, unit, self.progress, done)
