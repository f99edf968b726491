"""Argument checks shared by every layer. Kernels check no bounds, so these run first."""

import math
import os
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from torch import Tensor

Embeddings = Mapping[str, Tensor]
FilePath = str | os.PathLike[str]


def check_int(name: str, value: Any, minimum: int = 1, maximum: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ValueError(f"'{name}' must be an integer, but got {value!r}")
    number = int(value)
    if number < minimum:
        raise ValueError(f"'{name}' must be at least {minimum}, but got {number}")
    if number > maximum:
        raise ValueError(f"'{name}' must be at most {maximum}, but got {number}")
    return number


def optional_int(name: str, value: Any) -> int | None:
    return None if value is None else check_int(name, value)


def check_float(
    name: str, value: Any, maximum: float = math.inf, *, positive: bool = False
) -> float:
    """Accepts a finite number from 0 to `maximum`; `positive` rules out 0."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"'{name}' must be a finite number, but got {value!r}")
    number = float(value)
    if number < 0 or (positive and number == 0):
        lowest = "above 0" if positive else "at least 0"
        raise ValueError(f"'{name}' must be {lowest}, but got {number}")
    if number > maximum:
        raise ValueError(f"'{name}' must be at most {maximum}, but got {number}")
    return number


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"'{name}' must be True or False, but got {value!r}")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"'{name}' must be one of {list(choices)}, but got {value!r}")
    return next(choice for choice in choices if choice == value)


def check_seed(seed: Any) -> int | None:
    return None if seed is None else check_int("seed", seed, -(2**63), 2**64 - 1)


def memory_limit(root: Path = Path("/")) -> int:
    """The machine's memory or, if it is lower, the limit of a control group around this process."""
    limits, membership = [psutil.virtual_memory().total], root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (Path(group), *Path(group).parents):
            file = root / "sys/fs/cgroup" / controllers / folder.relative_to("/") / name
            if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdecimal():
                limits.append(int(text))
    return min(limits)


def check_fits_in_memory(num_bytes: int, what: str, way_out: str) -> None:
    # Asking the system costs more than a small request does.
    if num_bytes > 2**28 and num_bytes > (total := memory_limit()):
        raise ValueError(
            f"{what} would take {num_bytes / 2**30:,.1f} GiB, but this machine has "
            f"{total / 2**30:,.1f} GiB. {way_out}"
        )


def checked_vectors(embeddings: Embeddings, node_type: str, num_nodes: int | None = None) -> Tensor:
    if not isinstance(embeddings, Mapping):
        raise ValueError(
            "'embeddings' must be a dict from node type to tensor, such as model.embeddings(), "
            f"but got {type(embeddings).__name__}"
        )
    if node_type not in embeddings:
        raise ValueError(f"No embeddings for {node_type!r}. Use one of {list(embeddings)}")
    vectors = embeddings[node_type]
    if not isinstance(vectors, Tensor) or vectors.dim() != 2:
        raise ValueError(f"The embeddings of {node_type!r} must be a tensor shaped [nodes, dim]")
    if num_nodes is not None and len(vectors) != num_nodes:
        raise ValueError(f"{node_type!r} has {num_nodes} nodes but {len(vectors)} embeddings")
    vectors = vectors.detach().float()
    if not vectors.sum(1).isfinite().all():
        raise ValueError(f"The embeddings of {node_type!r} hold NaN or infinity")
    return vectors
