"""One table of edges, as ids in their columns and the rows of each relation."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .layout import find_ends, find_relation, find_type_columns, find_types
from .source import Column, Source, TextFormat
from .values import is_among, is_blank, missing_ids, times, weights

MAX_RELATIONS = 10_000


@dataclass(frozen=True)
class EdgeTable(TextFormat):
    """A table of edges with its columns chosen, by name or by position from 0.

    What is left out is read off the column names, as docs/tables.md describes.

    Args:
        source, target: The columns of the two ends.
        weight: Becomes `edge_weight`. By default a column named `weight`.
        time: Numbers or dates, which become `time`.
        relation: A column with each row's relation.
        type_columns: Two columns with the node types of each row's ends.
        types: The node types of the two ends.
        name: The relation of all rows. By default the file's name.
    """

    table: Any
    source: Column | None = None
    target: Column | None = None
    weight: Column | None = None
    _: KW_ONLY
    time: Column | None = None
    relation: Column | None = None
    type_columns: Sequence[Column] | None = None
    types: Sequence[str] | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for option in ("types", "type_columns"):
            pair = getattr(self, option)
            if pair is not None and (isinstance(pair, str) or len(pair) != 2):
                raise ValueError(f"'{option}' must be a pair, one for each end, but got {pair!r}")

    def open(self) -> Source:
        if isinstance(self.table, Source):
            return self.table
        ends = [self.source, self.target]
        if ends == [None, None]:
            ends = list(self.types or ())
        description = f"The table of {' -> '.join(self.types or ['edges'])}"
        return Source(self.table, description, self, [end for end in ends if end is not None])


class Edges(NamedTuple):
    """The rows of one relation. Each end's ids are in order of appearance."""

    edge_type: tuple[str, str, str]
    ends: list[pa.DictionaryArray]
    attributes: dict[str, np.ndarray]
    may_join: bool

    def joined(self, other: "Edges") -> "Edges":
        """As when one relation comes in several files."""
        if self.attributes.keys() != other.attributes.keys():
            raise ValueError(f"Only some tables give {self.edge_type} weights or times")
        return self._replace(
            ends=[pa.concat_arrays(pair) for pair in zip(self.ends, other.ends, strict=True)],
            attributes={
                key: np.concatenate([values, other.attributes[key]])
                for key, values in self.attributes.items()
            },
        )


class Missing(NamedTuple):
    """What stands for no id, which ids exist all the same, and whether to leave such rows out."""

    markers: Collection[str] | None
    listed: Collection[str]
    skip: bool


def read_edges(
    spec: EdgeTable, source: Source, known_types: Collection[str], is_alone: bool, missing: Missing
) -> tuple[list[Edges], int]:
    """The table's relations, and the number of rows skipped."""
    first, second, weight, time, relation = (
        None if column is None else source.column(column)
        for column in (spec.source, spec.target, spec.weight, spec.time, spec.relation)
    )
    typed = None if spec.type_columns is None else list(map(source.column, spec.type_columns))
    if weight is None and (weight := source.find("weight", "edge_weight")) in (first, second):
        weight = None
    named = find_relation(source) if relation is None else relation
    named = None if named in (first, second) else named
    used = (weight, time, named, *(typed or ()))
    ends = find_ends(source, (first, second), used, spec.types, known_types)
    if spec.name is None and named not in ends:
        relation = named
    if typed is None and spec.types is None:
        typed = find_type_columns(source, ends)

    rows = _complete_rows(source, ends, missing)
    attributes = {}
    if weight is not None:
        attributes["edge_weight"] = weights(source, weight, rows)
    if time is not None:
        attributes["time"] = times(source, time, rows)
    types: Sequence[int | str] = (
        typed or spec.types or find_types(source, ends, relation is not None, is_alone, known_types)
    )
    name = spec.name or source.relation
    parts = (types[0], name if relation is None else relation, types[1])
    found = []
    for edge_type, own in _groups(source, parts, rows):
        coded = [source.text(end) for end in ends]
        found.append(
            Edges(
                edge_type,
                coded if own is None else [_subset(ids, own) for ids in coded],
                {key: values if own is None else values[own] for key, values in attributes.items()},
                relation is not None or source.is_file,
            )
        )
    return found, 0 if rows is None else len(source) - len(rows)


def _complete_rows(source: Source, ends: list[int], missing: Missing) -> np.ndarray | None:
    """The rows that have both ends, or None for all."""
    is_complete = None
    for end in ends:
        ids = source.text(end)
        is_missing = missing_ids(source, end, missing.markers)
        is_missing &= ~is_among(ids.dictionary, missing.listed)
        if is_missing.any():
            is_there = ~is_missing[ids.indices.to_numpy()]
            is_complete = is_there if is_complete is None else is_complete & is_there
            if not missing.skip:
                row = int(is_there.argmin())
                marker = ids[row].as_py()
                source.fail(
                    row,
                    f"the id in {source.headers[end]!r} is missing. Fill it in, or skip such rows "
                    "with skip_missing=True (--skip-missing)"
                    + f". If {marker!r} is an id, pass missing=[] (--missing '')"
                    * bool(marker),
                )
    return None if is_complete is None else np.flatnonzero(is_complete)


def _groups(
    source: Source, parts: Sequence[int | str], rows: np.ndarray | None
) -> list[tuple[Any, np.ndarray | None]]:
    """Each edge type with its rows. Each of its three `parts` is a name or a column of names."""
    columns = {part: source.text(part) for part in parts if isinstance(part, int)}
    if not columns:
        return [(tuple(parts), rows)]
    rows = np.arange(len(source)) if rows is None else rows
    key = np.zeros(len(rows), np.int64)
    for column, names in columns.items():
        codes = names.indices.to_numpy()[rows]
        if (is_bad := is_blank(names.dictionary)[codes]).any():
            problem = f"the name in {source.headers[column]!r} is missing. Fill it in"
            source.fail(int(rows[is_bad.argmax()]), problem)
        coded = pa.array(key * len(names.dictionary) + codes).dictionary_encode()
        key = coded.indices.to_numpy().astype(np.int64)
        if len(coded.dictionary) > MAX_RELATIONS:
            raise ValueError(
                f"{source.name}: {source.headers[column]!r} makes over {MAX_RELATIONS:,} "
                "relations. Choose another column (--relation), or give all rows one "
                "relation with name= (--relation none)"
            )
    order = key.astype(np.uint16).argsort(kind="stable")
    groups = np.split(rows[order], np.bincount(key).cumsum())[:-1]
    return [
        (tuple(columns[p][own[0]].as_py() if isinstance(p, int) else p for p in parts), own)
        for own in groups
    ]


def _subset(ids: pa.DictionaryArray, rows: np.ndarray) -> pa.DictionaryArray:
    coded = ids.indices.take(rows).dictionary_encode()
    return pa.DictionaryArray.from_arrays(coded.indices, ids.dictionary.take(coded.dictionary))
