"""The model file: one versioned dict of tensors and plain values."""

import os
import pickle
import secrets
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch

from ..checks import FilePath
from ..graph import GraphInput, Schema, TypedGraph
from ..graph.data_types import without_types
from ..graph.fingerprint import read_in_order
from ..graph.schema import DATA_EDGE_TYPE

FORMAT = "pyg_hetero_walks.model"
FORMAT_VERSION = 2


class UnwritablePath(OSError, ValueError):
    """Both a failed write and a bad argument."""


class Saved(NamedTuple):
    """A model file's content, which a model's constructor takes in place of a graph."""

    model: str
    options: dict[str, Any]
    graph: TypedGraph
    state: dict[str, Any]
    summary: dict[str, Any]
    data: GraphInput | None

    @property
    def dtype(self) -> torch.dtype:
        tensors = (x for x in self.state.values() if isinstance(x, torch.Tensor))
        return next(x.dtype for x in tensors if x.is_floating_point())


def plain(value: Any) -> Any:
    """In built-in types only: NumPy's scalars or an enum are what `weights_only=True` refuses."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    if isinstance(value, bool | np.bool_):
        return bool(value)
    for kind, convert in ((str, str.__str__), (Integral, int), (Real, float)):
        if isinstance(value, kind):
            return convert(value)  # type: ignore[arg-type]
    return value


@contextmanager
def partial_file(path: FilePath) -> Iterator[BinaryIO]:
    """A new file beside `path`. It is deleted unless the block moves it into place."""
    target = Path(path).resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise UnwritablePath(f"Cannot write {path}. Name a file in a folder that exists")
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
    finally:
        partial.unlink(missing_ok=True)


def write_model_file(path: FilePath, content: dict[str, Any]) -> None:
    with partial_file(path) as file:
        try:
            torch.save({"format": FORMAT, "version": FORMAT_VERSION, **plain(content)}, file)
        except RuntimeError as error:
            # torch goes on to close its archive, and reports only that this failed too.
            raise OSError(f"Cannot write {path}: {error.__context__ or error}") from error
        file.flush()
        os.fsync(file.fileno())
        file.close()
        Path(file.name).replace(Path(path).resolve())


def _unpickled(path: FilePath) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        # Format 1 kept type names that were NumPy's strings as they were.
        numpy_string: list[Any] = [np.str_().__reduce__()[0], np.dtype, np.dtypes.StrDType]
        with torch.serialization.safe_globals(numpy_string):
            return plain(torch.load(path, map_location="cpu", weights_only=True))


def read_model_file(path: FilePath) -> dict[str, Any]:
    not_ours = f"{path} was not written by model.save"
    try:
        # torch reads its archives without checking their checksums.
        with zipfile.ZipFile(path) as archive:
            if (damaged := archive.testzip()) is not None:
                raise zipfile.BadZipFile(f"wrong checksum for {damaged}")
        content = _unpickled(path)
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path} is truncated, damaged or not a model file ({error})") from error
    except (pickle.UnpicklingError, RuntimeError) as error:
        raise ValueError(not_ours) from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"{not_ours}. If it is a state_dict, use model.load_state_dict")
    if content["version"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {content['version']}, which is newer than this release's "
            f"{FORMAT_VERSION}. Upgrade pyg_hetero_walks"
        )
    return content


def open_model(path: FilePath, data: GraphInput | None, accepted: Collection[str]) -> Saved:
    content = read_model_file(path)
    if (name := content["model"]) not in accepted:
        raise ValueError(f"{path} holds a {name}, not a {' or '.join(accepted)}. Use {name}.load")
    schema = Schema(**content["state"]["_extra_state"]["schema"])
    if data is None:
        graph = TypedGraph.without_edges(schema, content["graph_options"])
    else:
        is_read = isinstance(data, TypedGraph)
        graph = data if is_read else read_in_order(data, schema, content["graph_options"])
        graph = graph if -1 in schema.reverse else graph.both_ways()
        graph.schema.require_same(schema)
    return Saved(name, content["options"], graph, content["state"], content["graph_summary"], data)


def read_graph(data: GraphInput, like: TypedGraph) -> TypedGraph:
    """Reads a further graph as a model's own was read."""
    if not isinstance(data, TypedGraph):
        is_untyped = like.schema.edge_types == (DATA_EDGE_TYPE,)
        data = TypedGraph(without_types(data) if is_untyped else data, **like.options)
    # Format 1 walked a directed graph one way.
    return data if -1 in like.schema.reverse else data.both_ways()


def migrated_optimizer_state(stored: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had its own names for Adam's moments, and no settings but the rates."""
    states = {
        i: {"step": own["step"], "exp_avg": own["mean"], "exp_avg_sq": own["squares"]}
        if "mean" in own
        else {"step": torch.zeros(())} | own
        for i, own in stored["state"].items()
    }
    return {"state": states, "param_groups": [defaults | g for g in stored["param_groups"]]}
