"""The model file: one versioned dict of tensors and plain values."""

import os
import pickle
import secrets
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ..checks import FilePath
from ..graph import GraphInput, Schema, TypedGraph

FORMAT = "pyg_hetero_walks.model"
FORMAT_VERSION = 1


class Saved(NamedTuple):
    """A model file's content, which a model's constructor takes in place of a graph."""

    model: str
    options: dict[str, Any]
    graph: TypedGraph
    state: dict[str, Any]
    summary: dict[str, Any]

    @property
    def dtype(self) -> torch.dtype:
        tensors = (x for x in self.state.values() if isinstance(x, torch.Tensor))
        return next(x.dtype for x in tensors if x.is_floating_point())


def plain(value: Any) -> Any:
    """Without NumPy scalars or custom mappings, which `weights_only=True` refuses."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value.item() if isinstance(value, np.generic) else value


def write_model_file(path: FilePath, content: dict[str, Any]) -> None:
    target = Path(path).resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise ValueError(f"Cannot write {path}. Name a file in a folder that exists")
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            torch.save({"format": FORMAT, "version": FORMAT_VERSION, **plain(content)}, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def read_model_file(path: FilePath) -> dict[str, Any]:
    not_ours = f"{path} was not written by model.save"
    try:
        # torch reads its archives without checking their checksums.
        with zipfile.ZipFile(path) as archive:
            if (damaged := archive.testzip()) is not None:
                raise zipfile.BadZipFile(f"wrong checksum for {damaged}")
        content = torch.load(path, map_location="cpu", weights_only=True)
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
        graph = read_graph(data, content["graph_options"])
        graph.schema.require_same(schema)
    return Saved(name, content["options"], graph, content["state"], content["graph_summary"])


def read_graph(data: GraphInput, options: dict[str, Any]) -> TypedGraph:
    """Reads a further graph as a model's own was read."""
    return data if isinstance(data, TypedGraph) else TypedGraph(data, **options)


def migrated_optimizer_state(stored: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had its own names for Adam's moments, and no settings but the rates."""
    states = {
        i: {"step": own["step"], "exp_avg": own["mean"], "exp_avg_sq": own["squares"]}
        if "mean" in own
        else {"step": torch.zeros(())} | own
        for i, own in stored["state"].items()
    }
    return {"state": states, "param_groups": [defaults | g for g in stored["param_groups"]]}
