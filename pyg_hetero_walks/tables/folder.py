"""Which files of a folder are a result of ours, and whether a new result can be written there."""

import json
import os
import re
import shutil
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet

from ..checks import FilePath
from .swap import SCRATCH_PREFIX, recover, scratch_in

MODEL_FILE = "model.pt"
GRAPH_FILE = "graph.pt"
RANKER_FILE = "ranker-{}.pt"
TYPE_KEY = b"pyg_hetero_walks.node_type"
DETAILS_KEY = b"pyg_hetero_walks.details"
_LEFTOVER = re.compile(rf"{re.escape(SCRATCH_PREFIX)}.*|\.[0-9a-f]+\.partial")


def file_name(node_type: str) -> str:
    """Percent-encodes whatever could leave the folder or hide the file."""
    safe = (c if c.isalnum() else quote(c, safe=" ") for c in node_type)
    return "".join(safe).replace(".", "%2E", node_type.startswith(".")) + ".parquet"


def read_schema(path: Path) -> pa.Schema:
    with path.open("rb") as file:
        return pyarrow.parquet.read_schema(file)


def details_of(schema: pa.Schema) -> dict[str, Any]:
    """What a type's file says besides its rows. The first release wrote nothing."""
    return json.loads(schema.metadata.get(DETAILS_KEY, "{}"))


def vector_files(folder: Path) -> dict[str, Path]:
    """Each node type's file, in the graph's order of types."""
    recover(folder)
    found = []
    for path in sorted(folder.glob("*.parquet")):
        try:
            schema = read_schema(path)
        except (pa.ArrowInvalid, OSError):
            continue
        node_type = (schema.metadata or {}).get(TYPE_KEY)
        # A renamed copy is the user's own file.
        if node_type is not None and path.name == file_name(node_type.decode()):
            found.append((details_of(schema).get("position", 0), node_type.decode(), path))
    return {node_type: path for _, node_type, path in sorted(found)}


def earlier_result(folder: Path) -> list[Path]:
    """The files that `overwrite` may replace."""
    vectors = list(vector_files(folder).values())
    names = {n for v in vectors for n in details_of(read_schema(v)).get("files", [MODEL_FILE])}
    others = [folder / name for name in (MODEL_FILE, GRAPH_FILE) if name in names]
    if GRAPH_FILE in names:
        others += folder.glob(RANKER_FILE.format("[0-9]*"))
    return vectors + [path for path in others if is_our_archive(path)]


def is_our_archive(path: Path) -> bool:
    """Tells a model or graph of this package from any other file, without loading it."""
    try:
        with zipfile.ZipFile(path) as archive:
            pickles = (archive.read(n) for n in archive.namelist() if n.endswith("/data.pkl"))
            return any(re.search(rb"(?s)\A.{,64}pyg_hetero_walks\.", text) for text in pickles)
    except (zipfile.BadZipFile, OSError):
        return False


def check_destination(
    folder: FilePath,
    overwrite: bool,
    names: Collection[str] = (),
    keep: Collection[FilePath] = (),
    num_bytes: int = 0,
) -> list[Path]:
    """Raises whatever would stop the writing, and returns the files that it would replace.

    Args:
        names: The files to write, of `num_bytes` in all.
        keep: Inputs and checkpoints. They may lie in the folder, and must not be replaced.
    """
    path = Path(folder).resolve()
    nearest = next(p for p in (path, *path.parents) if p.exists())
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file. Choose a folder for the results")
    if len({name.casefold() for name in names}) < len(names):
        raise ValueError(f"Two of the files {list(names)} differ only in case. Rename a node type")
    kept = {Path(file).resolve() for file in keep}
    recover(path, sweep=True)
    old = earlier_result(path) if nearest == path else []
    for file in kept.intersection([path, *path.parents, *old, *(path / name for name in names)]):
        raise ValueError(f"{file} would be both read and changed. Choose another folder")
    for name in names:
        if os.path.lexists(path / name) and path / name not in old:
            raise ValueError(
                f"{Path(folder, name)} is not part of an earlier result, so it is not replaced. "
                "Move it, or choose another folder"
            )
    present = path.iterdir() if nearest == path else ()
    if not overwrite and any(p not in kept and not _LEFTOVER.fullmatch(p.name) for p in present):
        raise ValueError(
            f"{folder} is not empty. Choose another folder, or ask to overwrite (--overwrite)"
        )
    try:
        with scratch_in(nearest) as trial:
            for name in names:
                (trial / name).touch()
            (trial / "folders" / path.relative_to(nearest)).mkdir(parents=True)
    except OSError as error:
        cause = f"{error.strerror}. Choose another folder, or shorter names for the node types"
        raise OSError(f"Cannot write in {folder}: {cause}") from error
    if num_bytes > (free := shutil.disk_usage(nearest).free):
        raise OSError(
            f"The result takes {num_bytes / 2**20:,.0f} MiB, but {folder} has room for "
            f"{free / 2**20:,.0f}. Free some, or choose another folder"
        )
    return old
