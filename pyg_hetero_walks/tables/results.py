"""A result folder: one Parquet file of ids and vectors per node type, the model and its graph."""

import json
import pickle
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from ..checks import FilePath, checked_vectors
from .folder import (
    DETAILS_KEY,
    GRAPH_FILE,
    MODEL_FILE,
    TYPE_KEY,
    check_destination,
    details_of,
    file_name,
    is_our_archive,
    vector_files,
)
from .ids import NodeIds
from .swap import scratch_in, swap_in

_GRAPH_FORMAT = "pyg_hetero_walks.graph"
_GRAPH_VERSION = 1


def file_names(node_types: Iterable[str]) -> list[str]:
    """Those of a result with a model and a graph."""
    return [*map(file_name, node_types), MODEL_FILE, GRAPH_FILE]


def write_embeddings(
    folder: FilePath,
    embeddings: Mapping[str, Tensor],
    ids: Mapping[str, Sequence[str]],
    model: Any = None,
    *,
    data: HeteroData | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    keep: Collection[FilePath] = (),
) -> None:
    """Writes `<node type>.parquet` with the columns `id`, `name` if known, and `embedding`.

    The folder gets all the files or none.

    Args:
        model: Becomes `model.pt`.
        data, settings: The graph, and plain values that say how it was read, become `graph.pt`.
            The commands `recommend`, `evaluate` and `refit` need it.
        overwrite: Replace an earlier result. No other file is ever replaced.
        keep: Files that may already lie in a folder that counts as empty.
    """
    extras = [name for name, part in ((MODEL_FILE, model), (GRAPH_FILE, data)) if part is not None]
    names = [*map(file_name, ids), *extras]
    check_destination(folder, overwrite, names, keep)
    described = ids if isinstance(ids, NodeIds) else NodeIds(ids)
    path = Path(folder).resolve()
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    try:
        with scratch_in(path) as new:
            for node_type, own in ids.items():
                vectors = checked_vectors(embeddings, node_type, len(own)).cpu()
                with (new / file_name(node_type)).open("wb") as file:
                    table = _table(node_type, vectors, described, extras)
                    pyarrow.parquet.write_table(table, file, use_dictionary=False)
            if model is not None:
                model.save(new / MODEL_FILE)
            if data is not None:
                _write_graph(new / GRAPH_FILE, data, settings or {})
            swap_in(new, check_destination(folder, overwrite, names, keep))
    finally:
        if is_new:
            with suppress(OSError):
                path.rmdir()


def _table(node_type: str, vectors: Tensor, ids: NodeIds, extras: list[str]) -> pa.Table:
    columns = {"id": pa.array(ids[node_type], pa.string())}
    if node_type in ids.names:
        columns["name"] = pa.array(ids.names[node_type], pa.string())
    columns["embedding"] = pa.FixedSizeListArray.from_arrays(
        vectors.reshape(-1).numpy(), vectors.size(1)
    )
    details = {
        "position": list(ids).index(node_type),
        "files": extras,
        "classes": ids.classes.get(node_type),
        "encoding": ids.encodings.get(node_type),
    }
    return pa.table(columns, metadata={TYPE_KEY: node_type, DETAILS_KEY: json.dumps(details)})


def stored_types(folder: FilePath) -> dict[str, Path]:
    if not (files := vector_files(Path(folder))):
        raise ValueError(f"{folder} holds no embeddings. Give the folder that `embed` wrote")
    return files


def read_embeddings(
    folder: FilePath, node_types: Sequence[str] | None = None
) -> tuple[dict[str, Tensor], NodeIds]:
    """The vectors and ids of some or all node types of a result folder."""
    return _read(folder, node_types, ["id", "name", "embedding"])


def _read(
    folder: FilePath, node_types: Sequence[str] | None, columns: list[str]
) -> tuple[dict[str, Tensor], NodeIds]:
    files, embeddings, ids = stored_types(folder), {}, NodeIds()
    for node_type in files if node_types is None else node_types:
        if node_type not in files:
            raise ValueError(f"{folder} has no node type {node_type!r}. Use one of {list(files)}")
        with files[node_type].open("rb") as file:
            table = pyarrow.parquet.ParquetFile(file).read(columns)
        ids[node_type], details = table["id"].to_pylist(), details_of(table.schema)
        if "embedding" in columns:
            column = table["embedding"].combine_chunks()
            values = torch.tensor(column.flatten().to_numpy())
            embeddings[node_type] = values.view(-1, column.type.list_size)
        if "name" in table.column_names:
            ids.names[node_type] = table["name"].to_pylist()
        if details.get("classes") is not None:
            ids.classes[node_type] = details["classes"]
        if details.get("encoding") is not None:
            ids.encodings[node_type] = details["encoding"]
    return embeddings, ids


def _write_graph(path: Path, data: HeteroData, settings: Mapping[str, Any]) -> None:
    stores = {
        key: {name: value.cpu() for name, value in store.items() if isinstance(value, Tensor)}
        for key, store in (*data.node_items(), *data.edge_items())
    }
    content = {"format": _GRAPH_FORMAT, "version": _GRAPH_VERSION, "stores": stores}
    try:
        with path.open("wb") as file:
            torch.save(content | {"settings": json.dumps(settings)}, file)
    except RuntimeError as error:
        raise OSError(f"Cannot write {GRAPH_FILE}. Is the disk full? ({error})") from error


def read_graph(folder: FilePath) -> tuple[HeteroData, NodeIds, dict[str, Any]]:
    """The graph, the ids and the settings of a result folder."""
    ids, path = _read(folder, None, ["id", "name"])[1], Path(folder, GRAPH_FILE)
    if not is_our_archive(path):
        raise ValueError(
            f"{folder} holds vectors, but no whole {GRAPH_FILE}. Run `embed` again, or give "
            "write_embeddings the graph as data="
        )
    try:
        content = torch.load(path, weights_only=True)
    except (pickle.UnpicklingError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged. Run `embed` again") from error
    if content["format"] != _GRAPH_FORMAT or content["version"] > _GRAPH_VERSION:
        raise ValueError(f"{path} is not a graph of this release. Upgrade pyg_hetero_walks")
    data = HeteroData()
    for key, store in content["stores"].items():
        if isinstance(key, str):
            if key not in ids:
                raise ValueError(f"{folder} lacks {file_name(key)}. Put it back, or run `embed`")
            data[key].num_nodes = len(ids[key])
        data[key].update(store)
    return data, ids, json.loads(content["settings"])
