"""From tables of text ids to a `HeteroData`."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch_geometric.data import HeteroData

from ..checks import check_fits_in_memory, check_flag
from ..graph import EdgeType
from .edges import Edges, EdgeTable, Missing, read_edges
from .encoding import encode
from .ids import NodeIds, number_nodes
from .names import is_id_name, spelled_as
from .nodes import Nodes
from .values import is_no_number


def from_tables(
    edges: Mapping[EdgeType, Any] | Sequence[Any],
    nodes: Mapping[str, Any] | None = None,
    *,
    ids: Mapping[str, Sequence[str]] | None = None,
    skip_missing: bool = False,
    missing: Collection[str] | None = None,
) -> tuple[HeteroData, NodeIds]:
    r"""Builds a graph from DataFrames, text files and Parquet files.

    Ids are text, without surrounding spaces. Every row becomes an edge. Nodes are numbered as they
    first appear: in `ids`, in `nodes`, then in `edges`.

    Args:
        edges: A table or an `EdgeTable` for each (source type, relation, target type). Or a list
            of them, whose types and relations are then read off the tables.
        nodes: A table or a `NodeTable` for some types. A node that it lacks gets the label -1 and
            features of 0.
        ids: Those of an earlier graph, whose nodes then keep their rows, and whose labels and
            features keep their meaning, as `embed` and `refit` need.
        skip_missing: Leave out the rows that lack an end, and warn of how many.
        missing: What stands for no id, besides an empty cell. By default `NULL`, `\N` and the like.
    """
    if isinstance(missing, str):
        raise ValueError(f"'missing' must be a list. Write [{missing!r}]")
    specs = _edge_tables(edges)
    earlier = ids if isinstance(ids, NodeIds) else NodeIds(ids or {})
    tables = {t: Nodes(t, table) for t, table in (nodes or {}).items()}
    listed = {i for table in tables.values() for i in table.odd_ids()}
    known: dict[str, pa.Array] = defaultdict(lambda: pa.array([], pa.large_string()))
    for node_type, own in earlier.items():
        known[node_type] = text = pa.array(list(map(str, own)), pa.large_string())
        listed.update(text.filter(is_no_number(text)).to_pylist())
    types = _named_types([*earlier, *tables, *(t for spec in specs for t in spec.types or ())])
    node_ids = NodeIds()
    rule = Missing(missing, listed, check_flag("skip_missing", skip_missing))
    relations = _read_relations(specs, types, rule, node_ids.skipped)

    ends = defaultdict(list)
    for (source, _, target), relation in relations.items():
        ends[source].append(relation.ends[0].dictionary)
        ends[target].append(relation.ends[1].dictionary)
    data, rows = HeteroData(), {}
    for node_type in dict.fromkeys([*earlier, *tables, *ends]):
        columns, table = ends[node_type], tables.get(node_type)
        if table is not None:
            linked = pa.concat_arrays([*columns, known[node_type]])
            columns = [table.read_ids(linked, missing).dictionary_decode(), *columns]
        node_ids[node_type], found = number_nodes(known[node_type], columns)
        data[node_type].num_nodes = len(node_ids[node_type])
        rows[node_type] = iter(found)
        _keep_earlier(node_type, node_ids, earlier)
        if table is not None:
            _describe(data[node_type], node_ids, table, next(rows[node_type]))
    for edge_type, relation in relations.items():
        store = data[edge_type]
        pairs = np.empty((2, len(relation.ends[0])), np.int64)
        for node_type, end, out in zip(edge_type[::2], relation.ends, pairs, strict=True):
            out[:] = pa.array(next(rows[node_type]), pa.int32()).take(end.indices)
        store.edge_index = torch.from_numpy(pairs)
        store.update({key: torch.from_numpy(value) for key, value in relation.attributes.items()})
    for name, count in node_ids.skipped.items():
        warnings.warn(f"{name}: skipped {count:,} row(s) without an end", stacklevel=2)
    return data, node_ids


def _edge_tables(edges: Any) -> list[EdgeTable]:
    if not isinstance(edges, Mapping | list | tuple) or not edges:
        raise ValueError(
            "'edges' must be a dict such as {('user', 'buys', 'item'): 'buys.csv'}, or a list of "
            "tables such as ['buys.csv']"
        )
    tables = edges.values() if isinstance(edges, Mapping) else edges
    specs = [table if isinstance(table, EdgeTable) else EdgeTable(table) for table in tables]
    for i, key in enumerate(edges if isinstance(edges, Mapping) else ()):
        if not (isinstance(key, tuple) and len(key) == 3 and all(isinstance(n, str) for n in key)):
            raise ValueError(f"The key {key!r} must be (source type, relation, target type)")
        specs[i] = replace(specs[i], types=key[::2], name=key[1])
    return specs


def _named_types(names: list[str]) -> list[str]:
    types = list(dict.fromkeys(names))
    for name in filter(is_id_name, types):
        if (other := spelled_as(name, [t for t in types if t != name])) != name:
            raise ValueError(f"{name!r} and {other!r} are one node type. Use one name for it")
    return types


def _read_relations(
    specs: list[EdgeTable], types: list[str], missing: Missing, skipped: dict[str, int]
) -> dict[EdgeType, Edges]:
    relations: dict[EdgeType, Edges] = {}
    spelling = {t: t for t in types}
    for spec in specs:
        source = spec.open()
        found, num_skipped = read_edges(spec, source, spelling.values(), len(specs) == 1, missing)
        if num_skipped:
            skipped[source.name] = skipped.get(source.name, 0) + num_skipped
        for relation in found:
            first, name, second = relation.edge_type
            for node_type in (first, second):
                if node_type not in spelling:
                    spelling[node_type] = spelled_as(node_type, spelling.values())
            edge_type = spelling[first], name, spelling[second]
            if edge_type not in relations:
                relations[edge_type] = relation
            elif relation.may_join and relations[edge_type].may_join:
                relations[edge_type] = relations[edge_type].joined(relation)
            else:
                raise ValueError(
                    f"Two tables make the relation {edge_type}. Join them, or name one with name="
                )
    return relations


def _keep_earlier(node_type: str, ids: NodeIds, earlier: NodeIds) -> None:
    if (names := earlier.names.get(node_type)) is not None:
        ids.names[node_type] = names + [""] * (len(ids[node_type]) - len(names))
    if node_type in earlier.classes:
        ids.classes[node_type] = earlier.classes[node_type]
    if node_type in earlier.encodings:
        ids.encodings[node_type] = earlier.encodings[node_type]


def _describe(store: Any, ids: NodeIds, table: Nodes, rows: np.ndarray) -> None:
    """Gives the nodes at `rows` the names, labels and features of their table."""
    node_type, num_nodes = table.node_type, store.num_nodes
    table.refuse_repeats(rows)
    ids.listed[node_type] = torch.from_numpy(rows)
    if (names := table.names()) is not None:
        everyone = np.array(ids.names.get(node_type, [""] * num_nodes), object)
        everyone[rows] = names
        ids.names[node_type] = everyone.tolist()
    if (labels := table.labels()) is not None:
        found, known = set(labels.unique().to_pylist()) - {""}, ids.classes.get(node_type, [])
        known = [] if found and found.isdisjoint(known) else known
        classes = ids.classes[node_type] = known + sorted(found - set(known), key=_label_order)
        y = np.full(num_nodes, -1)
        y[rows] = pc.index_in(labels, pa.array(classes, pa.large_string())).fill_null(-1)
        store.y = torch.from_numpy(y)
    if encoding := table.encoding(ids.encodings.get(node_type)):
        ids.encodings[node_type] = encoding
        blocks = encode(table.source, encoding)
        bounds = np.cumsum([0, *(block.shape[1] for block, _ in blocks)])
        what = f"{bounds[-1]:,} features of {num_nodes:,} nodes"
        check_fits_in_memory(4 * num_nodes * bounds[-1], what, "List fewer features (--features)")
        x = np.zeros((num_nodes, bounds[-1]), np.float32)
        for (block, own), first, last in zip(blocks, bounds, bounds[1:], strict=False):
            x[rows, first:last] = block[own]
        store.x = torch.from_numpy(x)


def _label_order(label: str) -> tuple[bool, int, str]:
    """Whole numbers by value, so that the labels 0, 1, 2, ... are their own classes."""
    is_number = label.removeprefix("-").isdecimal()
    return not is_number, int(label) if is_number else 0, label
