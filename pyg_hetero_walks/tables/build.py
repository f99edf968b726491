"""From tables of text ids to a `HeteroData`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from ..graph import EdgeType
from .delimited import simplified
from .source import Column, Source


@dataclass(frozen=True)
class EdgeTable:
    """A table of edges with its columns chosen, by name or position.

    By default the ends are the columns named after their types (`user` or `user_id`), else the
    first two, and the weight is a column named `weight`, if there is one.
    """

    table: Any
    source: Column | None = None
    target: Column | None = None
    weight: Column | None = None


@dataclass(frozen=True)
class NodeTable:
    """A table with one row per node. `label` becomes `y`, and `features` become `x`.

    By default the id is the column named after the type or `id`, else the first. Given a bare table
    instead of this class, a column named `label` is the label and all others are features.
    """

    table: Any
    id: Column | None = None
    label: Column | None = None
    features: Sequence[Column] = ()


class NodeIds(dict[str, list[str]]):
    """Each node type's ids in row order.

    Attributes:
        classes: For each type with labels, the label behind each value of `y`.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.classes: dict[str, list[str]] = {}

    def rows(self, node_type: str, ids: Iterable[Any] | str) -> Tensor:
        """The rows of one or more ids."""
        if node_type not in self:
            raise ValueError(f"Unknown node type {node_type!r}. Use one of {list(self)}")
        wanted = [str(i).strip() for i in ([ids] if isinstance(ids, str | int) else ids)]
        rows = pc.index_in(pa.array(wanted, pa.string()), pa.array(self[node_type], pa.string()))
        if rows.null_count:
            raise ValueError(
                f"There is no {node_type} with the id {wanted[rows.to_pylist().index(None)]!r}"
            )
        return torch.tensor(rows.to_numpy(), dtype=torch.long)


def from_tables(
    edges: Mapping[EdgeType, Any],
    nodes: Mapping[str, Any] | None = None,
    *,
    ids: Mapping[str, Sequence[str]] | None = None,
) -> tuple[HeteroData, NodeIds]:
    """Builds a graph from DataFrames or from CSV, TSV and Parquet files.

    Ids are text, without surrounding spaces. Every row becomes an edge, with its weight in
    `edge_weight`. Nodes are numbered as they first appear: in `ids`, in `nodes`, then in `edges`.

    Args:
        edges: A table or an `EdgeTable` for each (source type, relation, target type).
        nodes: A table or a `NodeTable` for some types. A node that it lacks gets the label -1 and
            features of 0.
        ids: The ids of an earlier graph, whose nodes then keep their rows, as `embed` needs.
    """
    if not isinstance(edges, Mapping) or not edges:
        raise ValueError("'edges' must be a dict such as {('user', 'buys', 'item'): 'buys.csv'}")
    mentions: dict[str, list[pa.Array]] = {
        t: [pa.array(known, pa.large_string())] for t, known in (ids or {}).items()
    }

    def mention(node_type: str, values: pa.Array) -> tuple[str, int]:
        mentions.setdefault(node_type, []).append(values)
        return node_type, len(mentions[node_type]) - 1

    node_tables = {t: _read_nodes(t, table) for t, table in (nodes or {}).items()}
    described = {t: mention(t, table[0]) for t, table in node_tables.items()}
    ends, weights = {}, {}
    for edge_type, table in edges.items():
        *columns, weights[edge_type] = _read_edges(edge_type, table)
        ends[edge_type] = [
            mention(t, values) for t, values in zip(edge_type[::2], columns, strict=True)
        ]

    data, node_ids = HeteroData(), NodeIds()
    rows: dict[tuple[str, int], Tensor] = {}
    for node_type, parts in mentions.items():
        encoded = pa.concat_arrays(parts).dictionary_encode()
        node_ids[node_type] = encoded.dictionary.to_pylist()
        data[node_type].num_nodes = len(encoded.dictionary)
        numbers = torch.from_numpy(encoded.indices.to_numpy().astype(np.int64))
        rows |= {
            (node_type, i): part for i, part in enumerate(numbers.split(list(map(len, parts))))
        }
    for edge_type, places in ends.items():
        data[edge_type].edge_index = torch.stack([rows[place] for place in places])
        if weights[edge_type] is not None:
            data[edge_type].edge_weight = torch.from_numpy(weights[edge_type])
    for node_type, (_, labels, features) in node_tables.items():
        store, own = data[node_type], rows[described[node_type]]
        if labels is not None:
            classes = node_ids.classes[node_type] = sorted(
                set(labels.unique().to_pylist()) - {""}, key=_label_order
            )
            y = pc.index_in(labels, pa.array(classes, pa.large_string())).fill_null(-1)
            store.y = torch.full((store.num_nodes,), -1).index_put_(
                (own,), torch.tensor(y.to_numpy()).long()
            )
        if features:
            store.x = torch.zeros(store.num_nodes, len(features))
            store.x[own] = torch.from_numpy(np.stack(features, axis=1))
    return data, node_ids


def _names_for(node_type: str) -> tuple[str, ...]:
    return simplified(node_type), f"{simplified(node_type)}_id", f"{simplified(node_type)}id"


def _weight_column(spec: EdgeTable, source: Source) -> int | None:
    return source.find("weight") if spec.weight is None else source.column(spec.weight)


def open_edge_table(spec: EdgeTable, node_types: Sequence[str] = ()) -> tuple[Source, list[int]]:
    """The table, and the columns of its two ends."""
    chosen = (spec.source, spec.target)
    expected = [simplified(c) for c in chosen if isinstance(c, str)] or [
        n for t in node_types for n in _names_for(t)
    ]
    source = spec.table
    if not isinstance(source, Source):
        source = Source(source, f"The table of {' -> '.join(node_types)}", expected)
    columns = [None if column is None else source.column(column) for column in chosen]
    if len(set(node_types)) == 2:
        named = [source.find(*_names_for(t)) for t in node_types]
        columns = [
            n if c is None and n not in columns else c for c, n in zip(columns, named, strict=True)
        ]
    weight = _weight_column(spec, source)
    unused = [i for i in source.named_columns() if i not in (*columns, weight)]
    if len(unused) < columns.count(None):
        raise ValueError(
            f"{source.name} needs two columns of ids, but has {source.headers}. Separate columns "
            "with commas, semicolons or tabs"
        )
    return source, [unused.pop(0) if column is None else column for column in columns]


def _read_edges(edge_type: EdgeType, table: Any) -> tuple[pa.Array, pa.Array, np.ndarray | None]:
    if not (
        isinstance(edge_type, tuple)
        and len(edge_type) == 3
        and all(isinstance(n, str) for n in edge_type)
    ):
        raise ValueError(f"The key {edge_type!r} must be (source type, relation, target type)")
    spec = table if isinstance(table, EdgeTable) else EdgeTable(table)
    source, (first, second) = open_edge_table(spec, edge_type[::2])
    weight = _weight_column(spec, source)
    return (
        source.ids(first),
        source.ids(second),
        None if weight is None else source.numbers(weight, 0),
    )


def _read_nodes(node_type: str, table: Any) -> tuple[pa.Array, pa.Array | None, list[np.ndarray]]:
    spec = table if isinstance(table, NodeTable) else NodeTable(table)
    if isinstance(spec.features, str):
        raise ValueError(f"'features' must be a list of columns. Write [{spec.features!r}]")
    expected = [simplified(c) for c in (spec.id, spec.label, *spec.features) if isinstance(c, str)]
    source = Source(spec.table, f"The table of {node_type}", expected)
    if not source.named_columns():
        raise ValueError(f"{source.name} has no columns")
    id_column = (
        source.find(*_names_for(node_type), "id") if spec.id is None else source.column(spec.id)
    )
    id_column = source.named_columns()[0] if id_column is None else id_column
    if spec is table:
        label = None if spec.label is None else source.column(spec.label)
        features = [source.column(column) for column in spec.features]
    else:
        label = source.find("label")
        features = [i for i in source.named_columns() if i not in (id_column, label)]

    ids = source.ids(id_column)
    is_repeat = ids.dictionary_encode().indices.to_numpy() != np.arange(len(ids))
    if is_repeat.any():
        row = int(is_repeat.argmax())
        source.fail(row, f"the id {ids[row].as_py()!r} is listed twice. Keep one of its rows")
    return ids, None if label is None else source.text(label), [source.numbers(i) for i in features]


def _label_order(label: str) -> tuple[bool, int, str]:
    """Whole numbers by value, so that the labels 0, 1, 2, ... are their own classes."""
    is_number = label.removeprefix("-").isdecimal()
    return not is_number, int(label) if is_number else 0, label
