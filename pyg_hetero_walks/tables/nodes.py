"""One table of nodes, as ids, names, labels and features."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .encoding import KINDS, Encoding, fit_encoding, kind_of
from .ids import without_point
from .names import type_key
from .source import Column, Source, TextFormat
from .values import is_among, is_blank, is_no_number, missing_ids

_NAME_PARTS = (("forename", "surname"), ("first_name", "last_name"), ("given_name", "family_name"))


@dataclass(frozen=True)
class NodeTable(TextFormat):
    """A table with one row per node. A bare table stands for `NodeTable(table, features=None)`.

    Args:
        id: By default the column named after the type or `id`, else the index or the first.
        label: Becomes `y`. With `features=None`, by default a column named `label`.
        features: The columns that become `x`, or a dict that also gives each one's kind: "number",
            "date", "category", "text" or None. None takes all but ids, URLs and the label.
        name: The column shown beside ids in results. By default `name` or `title`.
    """

    table: Any
    id: Column | None = None
    label: Column | None = None
    features: Sequence[Column] | Mapping[Column, str | None] | None = ()
    _: KW_ONLY
    name: Column | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.features, str):
            raise ValueError(f"'features' must be a list of columns. Write [{self.features!r}]")
        for kind in self.features.values() if isinstance(self.features, Mapping) else ():
            if kind not in (*KINDS, None):
                raise ValueError(f"A feature's kind must be one of {list(KINDS)}, not {kind!r}")


class Nodes:
    """An opened `NodeTable`."""

    def __init__(self, node_type: str, table: Any) -> None:
        self.node_type = node_type
        self.spec = spec = (
            table if isinstance(table, NodeTable) else NodeTable(table, features=None)
        )
        features = [] if spec.features is None else list(spec.features)
        expected = [c for c in (spec.id, spec.label, *features) if c is not None] or [node_type]
        self.source = source = Source(spec.table, f"The table of {node_type}", spec, expected)
        if not source.headers:
            raise ValueError(f"{source.name} has no columns")
        self._label = None if spec.label is None else source.column(spec.label)
        if spec.label is None and spec.features is None:
            self._label = source.find("label")

    def _id_candidates(self) -> list[int]:
        source = self.source
        if self.spec.id is not None:
            return [source.column(self.spec.id)]
        named = (source.find_type(self.node_type), source.find(f"{type_key(self.node_type)}_id"))
        found = [column for column in (*named, source.find("id")) if column is not None]
        plain = [column for column in source.named_columns() if column not in source.index]
        return found or [*source.named_columns()[:1], *plain[:1], *source.index]

    def odd_ids(self) -> set[str]:
        """Those that would be taken for missing if this table did not list them, such as NA."""
        ids = self.source.text(self._id_candidates()[0]).dictionary
        return set(ids.filter(is_no_number(ids) & ~is_blank(ids)).to_pylist())

    def read_ids(self, linked: pa.Array, markers: Collection[str] | None) -> pa.DictionaryArray:
        """Of the columns that could hold the ids, reads the one that has most of those `linked`."""
        source, linked = self.source, without_point(linked)

        def fit(column: int) -> int:
            return int(is_among(without_point(source.text(column).dictionary), linked).sum())

        candidates = list(dict.fromkeys(self._id_candidates()))
        self._id = column = max(candidates, key=fit) if candidates[1:] else candidates[0]
        ids, name = source.text(column), source.headers[column]
        is_missing = missing_ids(source, column, markers)
        is_missing &= ~is_among(ids.dictionary, self.odd_ids())
        source.refuse(column, is_missing, "so the id is missing. Fill it in or delete the row")
        if len(linked) and len(ids) and self.spec.id is None and not fit(column):
            self.refuse_repeats(ids.indices.to_numpy())
            raise ValueError(
                f"{source.name}: no value of {name!r}, such as {ids[0].as_py()!r}, is a "
                f"{self.node_type} of the edges, such as {linked[0].as_py()!r}. Name the column of "
                "ids with NodeTable(table, id=...) (--id)"
            )
        return ids

    def refuse_repeats(self, rows: np.ndarray) -> None:
        """`rows` are those of the table's nodes in the graph."""
        is_repeat = pa.array(rows).dictionary_encode().indices.to_numpy() != np.arange(len(rows))
        if is_repeat.any():
            row = int(is_repeat.argmax())
            repeated = self.source.text(self._id)[row].as_py()
            self.source.fail(row, f"the id {repeated!r} is listed twice. Keep one of its rows")

    def labels(self) -> pa.Array | None:
        """With "" for a missing one."""
        return None if self._label is None else without_point(self._filled(self._label), True)

    def names(self) -> list[str] | None:
        source, own = self.source, self.node_type
        choices: list[list[int | None]]
        if self.spec.name is not None:
            choices = [[source.column(self.spec.name)]]
        else:
            usual = (("name",), (f"{own}_name",), ("full_name",), *_NAME_PARTS, ("title",))
            choices = [[source.find(name) for name in parts] for parts in usual]
        for columns in choices:
            if None not in columns and columns != [self._id]:
                parts = [
                    self._filled(column).to_pylist() for column in columns if column is not None
                ]
                return [" ".join(words).strip() for words in zip(*parts, strict=True)]
        return None

    def encoding(self, earlier: Encoding | None) -> Encoding:
        """The `earlier` one, unless other features were asked for."""
        source, features = self.source, self.spec.features
        if features is None:
            if earlier:
                return earlier
            personal = (source.find(name) for parts in _NAME_PARTS for name in parts)
            taken = (self._id, self._label, *source.index, *personal)
            found = {i: kind_of(source, i, False) for i in source.named_columns() if i not in taken}
        else:
            given = features if isinstance(features, Mapping) else dict.fromkeys(features)
            chosen = {source.column(column): kind for column, kind in given.items()}
            if earlier and list(chosen) == [source.find(name) for name in earlier]:
                return earlier
            found = {i: kind or kind_of(source, i, True) for i, kind in chosen.items()}
        encoding = fit_encoding(source, {i: kind for i, kind in found.items() if kind})
        for i in () if features is None or not len(source) else found:
            if source.headers[i] not in encoding:
                raise ValueError(
                    f"{source.name}: {source.headers[i]!r} is empty, or no word occurs in it "
                    "twice. Leave it out of the features"
                )
        return encoding

    def _filled(self, column: int) -> pa.Array:
        coded = self.source.text(column)
        return pc.if_else(is_blank(coded.dictionary), "", coded.dictionary).take(coded.indices)
