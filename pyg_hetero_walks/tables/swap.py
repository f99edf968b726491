"""Replaces some files of a folder: all of them or none, even if the process is killed.

New files are written in a hidden folder. A journal then marks the swap as under way, the old files
move out, and the new ones move in. Whoever finds a dead process's journal moves them back.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

SCRATCH_PREFIX = ".partial-"


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """An empty folder to write the new files in."""
    scratch = Path(tempfile.mkdtemp(prefix=f"{SCRATCH_PREFIX}{_owner(os.getpid())}-", dir=folder))
    try:
        (scratch / "old").mkdir()
        (scratch / "new").mkdir()
        yield scratch / "new"
    finally:
        _undo(scratch)


def swap_in(new: Path, old: Collection[Path]) -> None:
    """Puts the files of a `scratch_in` folder in place of `old`."""
    scratch, folder = new.parent, new.parent.parent
    names = sorted(file.name for file in new.iterdir())
    (scratch / "names").write_text(json.dumps(names))
    for path in (scratch / "names", *new.iterdir()):
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    os.replace(scratch / "names", scratch / "journal")
    for path in old:
        os.replace(path, scratch / "old" / path.name)
    for name in names:
        os.replace(new / name, folder / name)
    (scratch / "journal").unlink()


def recover(folder: Path, sweep: bool = False) -> None:
    """Undoes the swap that a killed process left. `sweep` also deletes its unfinished files."""
    for scratch in folder.glob(f"{SCRATCH_PREFIX}[0-9]*-*-*/"):
        owner = scratch.name.removeprefix(SCRATCH_PREFIX).rpartition("-")[0]
        pid = owner.partition("-")[0]
        is_alive = not pid.isdecimal() or _owner(int(pid)) == owner
        if (scratch / "journal").exists():
            if is_alive and pid != str(os.getpid()):
                raise ValueError(f"Process {pid} is writing {folder}. Try again when it is done")
            _undo(scratch)
        elif sweep and not is_alive:
            _undo(scratch)


def _owner(pid: int) -> str | None:
    """Process ids are used again, so the start time is part of it."""
    with suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return f"{pid}-{int(process.create_time() - psutil.boot_time())}"
    return None


def _undo(scratch: Path) -> None:
    """It can be interrupted and called again."""
    if (journal := scratch / "journal").exists():
        folder = scratch.parent
        for name in json.loads(journal.read_text()):
            if Path(name).name == name and not (scratch / "new" / name).exists():
                with suppress(FileNotFoundError):
                    os.replace(folder / name, scratch / "new" / name)
        for file in list((scratch / "old").iterdir()):
            os.replace(file, folder / file.name)
        journal.unlink()
    shutil.rmtree(scratch, ignore_errors=True)
