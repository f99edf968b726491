"""A folder with one Parquet file of ids and vectors per node type."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet
import torch
from torch import Tensor

from ..checks import FilePath, checked_vectors
from ..nn import WalkModel
from .build import NodeIds

MODEL_FILE = "model.pt"
_TYPE_KEY = b"pyg_hetero_walks.node_type"


def file_name(node_type: str) -> str:
    """Percent-encodes whatever could leave the folder or hide the file."""
    safe = (c if c.isalnum() else quote(c, safe=" ") for c in node_type)
    return "".join(safe).replace(".", "%2E", node_type.startswith(".")) + ".parquet"


def result_files(folder: Path) -> dict[str, Path]:
    files = {}
    for path in sorted(folder.glob("*.parquet")):
        try:
            node_type = (
                (pyarrow.parquet.read_schema(path).metadata or {}).get(_TYPE_KEY, b"").decode()
            )
        except (pa.ArrowInvalid, OSError):
            continue
        # A renamed copy is the user's own file.
        if path.name == file_name(node_type):
            files[node_type] = path
    return files


def check_destination(folder: FilePath, overwrite: bool) -> None:
    path = Path(folder)
    if path.exists() and not path.is_dir():
        raise ValueError(f"{path} is a file. Choose a folder for the results")
    if not overwrite and path.exists() and any(path.iterdir()):
        raise ValueError(
            f"{path} is not empty. Choose another folder, or ask to overwrite (--overwrite)"
        )


def write_embeddings(
    folder: FilePath,
    embeddings: Mapping[str, Tensor],
    ids: Mapping[str, Sequence[str]],
    model: WalkModel | None = None,
    *,
    overwrite: bool = False,
) -> None:
    """Writes `<node type>.parquet` with the columns `id` and `embedding`, and `model.pt`.

    Nothing appears in the folder until every file is complete. `overwrite` replaces an earlier
    result, and leaves files of other names alone.
    """
    check_destination(folder, overwrite)
    if len({file_name(node_type).lower() for node_type in ids}) < len(ids):
        raise ValueError(f"Two of the types {list(ids)} differ only in letter case. Rename one")
    path = Path(folder).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=".partial-", dir=path if path.exists() else path.parent
    ) as scratch:
        for node_type, names in ids.items():
            vectors = checked_vectors(embeddings, node_type, len(names)).cpu()
            column = pa.FixedSizeListArray.from_arrays(vectors.reshape(-1).numpy(), vectors.size(1))
            table = pa.table(
                {"id": pa.array(names, pa.string()), "embedding": column},
                metadata={_TYPE_KEY: node_type},
            )
            pyarrow.parquet.write_table(
                table, Path(scratch, file_name(node_type)), use_dictionary=False
            )
        if model is not None:
            model.save(Path(scratch, MODEL_FILE))

        path.mkdir(exist_ok=True)
        stale = set(result_files(path).values())
        for file in list(Path(scratch).iterdir()):
            os.replace(file, path / file.name)
            stale.discard(path / file.name)
        for file in stale:
            file.unlink()


def read_embeddings(
    folder: FilePath, node_types: Sequence[str] | None = None
) -> tuple[dict[str, Tensor], NodeIds]:
    """The vectors and ids of some or all node types of a result folder."""
    files = result_files(Path(folder))
    if not files:
        raise ValueError(f"{folder} holds no embeddings. Give the folder that `embed` wrote")
    embeddings, ids = {}, NodeIds()
    for node_type in files if node_types is None else node_types:
        if node_type not in files:
            raise ValueError(f"{folder} has no node type {node_type!r}. Use one of {list(files)}")
        table = pyarrow.parquet.ParquetFile(files[node_type]).read()
        column = table["embedding"].combine_chunks()
        embeddings[node_type] = torch.tensor(column.flatten().to_numpy()).view(
            -1, column.type.list_size
        )
        ids[node_type] = table["id"].to_pylist()
    return embeddings, ids
