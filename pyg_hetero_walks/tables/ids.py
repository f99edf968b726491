"""The user's ids, and the rows that they have in the graph."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from .encoding import Encoding
from .source import Source, TextFormat, tidy
from .values import WHOLE_NUMBER, matches


class NodeIds(dict[str, list[str]]):
    """Each node type's ids in row order, and what else its table said.

    Attributes:
        classes: For each type with labels, the label behind each value of `y`.
        names: For each type with names, one per row; "" where there is none.
        encodings: For each type with features, the columns behind `x`, in order, and how each was
            encoded.
        listed: For each type with a node table, the row of each node in it.
        skipped: For each table, how many rows `skip_missing` left out.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.classes: dict[str, list[str]] = {}
        self.names: dict[str, list[str]] = {}
        self.encodings: dict[str, Encoding] = {}
        self.listed: dict[str, Tensor] = {}
        self.skipped: dict[str, int] = {}

    def rows(self, node_type: str, ids: Iterable[Any] | str | int) -> Tensor:
        """The rows of one or more ids."""
        if node_type not in self:
            raise ValueError(f"Unknown node type {node_type!r}. Use one of {list(self)}")
        listed = [ids] if np.isscalar(ids) else ids.tolist() if hasattr(ids, "tolist") else ids
        wanted = Source({"id": list(listed)}, "'ids'", TextFormat()).text(0).dictionary_decode()  # type: ignore[arg-type]
        known = pa.array(self[node_type], pa.large_string())
        rows = pc.index_in(wanted, known)
        if rows.null_count:
            rows = rows.fill_null(pc.index_in(without_point(wanted), without_point(tidy(known))))
        if rows.null_count:
            unknown = wanted.filter(rows.is_null())[0].as_py()
            raise ValueError(f"There is no {node_type} with the id {unknown!r}")
        return torch.tensor(rows.to_numpy(), dtype=torch.long)


def _came_from_floats(ids: pa.Array) -> bool:
    """As when pandas met a gap in a column of whole numbers, and wrote 1.0, 2.0."""
    return bool(
        pc.any(pc.ends_with(ids, ".0")).as_py() and matches(ids, f"{WHOLE_NUMBER}|^$").all()
    )


def without_point(ids: pa.Array, only_if_all_whole: bool = False) -> pa.Array:
    """With 1.0 as 1."""
    if not (
        _came_from_floats(ids) if only_if_all_whole else pc.any(pc.ends_with(ids, ".0")).as_py()
    ):
        return ids
    return pc.replace_substring_regex(ids, r"^(-?\d+)\.0$", r"\1")


def number_nodes(
    known: pa.Array, columns: Sequence[pa.Array]
) -> tuple[list[str], list[np.ndarray]]:
    """One type's ids as they first appear, `known` first, and the rows of each column's own."""
    parts = [tidy(known), *columns]
    if any(map(_came_from_floats, parts)):
        parts = list(map(without_point, parts))
    if len(parts[0].unique()) < len(known):
        # Earlier nodes keep their rows, even two that would now be one.
        parts = [known, *columns]
        if len(known.unique()) < len(known):
            raise ValueError("'ids' lists an id twice. Pass the ids that from_tables returned")
    coded = pa.concat_arrays(parts).dictionary_encode()
    rows = np.split(coded.indices.to_numpy().astype(np.int64), np.cumsum(list(map(len, parts))))
    ids = known.to_pylist() + coded.dictionary[len(known) :].to_pylist()
    return ids, rows[1:-1]
