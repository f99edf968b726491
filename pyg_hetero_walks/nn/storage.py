"""The model file: one versioned dict of tensors and plain values."""

import os
import pickle
import secrets
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..checks import FilePath

FORMAT = "pyg_hetero_walks.model"
FORMAT_VERSION = 1


def plain(value: Any) -> Any:
    """Without NumPy scalars or custom mappings, which `weights_only=True` refuses."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return value.item() if isinstance(value, np.generic) else value


def write_model_file(path: FilePath, content: dict[str, Any]) -> None:
    target = Path(path).resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise ValueError(f"Cannot write {path}. Name a file in a folder that exists")
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            torch.save({"format": FORMAT, "version": FORMAT_VERSION, **content}, file)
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
