"""From the command's files and options to a graph."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch_geometric.data import HeteroData

from ..tables import EdgeTable, NodeIds, NodeTable, from_tables
from ..tables.encoding import KINDS
from ..tables.names import simplified, spelled_as, type_name
from ..tables.source import relation_name
from .arguments import PER_TABLE_OPTIONS
from .terminal import arrow, say, tell

# For each file's name, and for each node type, the options that were given: {"weight": ["n"]}.
Reading = dict[str, Any]
_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " "}
_NODE_OPTIONS = ("id", "name", "label", "features")
_MAX_LINES = 30


class Inputs:
    """The files of one run, and how to read each.

    Args:
        earlier: The `reading` of an earlier run, which the options add to.

    Attributes:
        reading: Plain values: each option under each table's name.
    """

    def __init__(self, args: Namespace, earlier: Reading | None = None) -> None:
        earlier = earlier or {"edges": {}, "nodes": {}}
        self.edges = _edge_files(args.files, list(earlier["edges"]))
        self.nodes = _node_files(args.nodes, list(earlier["nodes"]))
        self.reading: Reading = {
            "edges": {name: {} for name, _ in self.edges} | earlier["edges"],
            "nodes": {name: {} for name in self.nodes} | earlier["nodes"],
            "missing": args.missing or earlier.get("missing"),
            "skip_missing": args.skip_missing or earlier.get("skip_missing", False),
        }
        edges = [(name, file, self.reading["edges"][name]) for name, file in self.edges]
        nodes = [(name, file, self.reading["nodes"][name]) for name, file in self.nodes.items()]
        for option in PER_TABLE_OPTIONS:
            tables = nodes if option in _NODE_OPTIONS else edges + nodes * (option == "separator")
            _assign(option, getattr(args, option), tables)
        for option in ("header", "quotes"):
            _assign(option, ["no"] * getattr(args, f"no_{option}"), edges + nodes)
            _assign(
                option, [f"{n}=yes" if n else "yes" for n in getattr(args, option)], edges + nodes
            )
        self._shared_time = [value for value in args.time if "=" not in value]

    def paths(self) -> list[str]:
        return [file for _, file in self.edges] + list(self.nodes.values())

    def read(self, ids: NodeIds | None = None) -> tuple[HeteroData, NodeIds]:
        tables = [t for name, file in self.edges for t in self._edge_tables(name, file)]
        if self._shared_time and all(table.time is None for table in tables):
            tables[0].open().column(self._shared_time[-1])
        nodes = {
            spelled_as(name, ids or ()): _node_table(file, self.reading["nodes"][name])
            for name, file in self.nodes.items()
        }
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            data, found = from_tables(
                tables,
                nodes,
                ids=ids,
                skip_missing=self.reading["skip_missing"],
                missing=self.reading["missing"],
            )
        for name, count in found.skipped.items():
            tell(f"{name}: skipped {count:,} row(s) without an end")
        if not data.num_edges:
            raise ValueError(f"There are no edges in {', '.join(f for _, f in self.edges)}")
        linked = sorted(
            {t for edge_type in data.edge_types for t in edge_type[::2]} | {*(ids or ())}
        )
        for node_type in set(nodes).difference(linked):
            raise ValueError(f"--nodes names the type {node_type!r}, but the edges have {linked}")
        return data, found

    def _edge_tables(self, name: str, file: str) -> list[EdgeTable]:
        options = self.reading["edges"][name]
        columns = [_pair("columns", value) for value in options.get("columns", [None])]
        types = [_pair("types", value, simplified) for value in options.get("types", [None])]
        if len(types) not in (1, len(columns)):
            raise ValueError(f"Give {name} one --types for each --columns, or one for all")
        relation = _last(options, "relation")
        shared = EdgeTable(
            file,
            weight=_last(options, "weight"),
            time=_last(options, "time"),
            relation=None if relation == "none" else relation,
            type_columns=_pair("type-columns", _last(options, "type_columns")),
            name=name if relation == "none" else None,
            **_text_format(options),
        )
        tables = [
            replace(shared, source=ends and ends[0], target=ends and ends[1], types=own)
            for ends, own in zip(columns, types * len(columns), strict=False)
        ]
        source, time = tables[0].open(), shared.time
        source.relation = name
        # A --time for all files is for those that have such a column.
        if time in self._shared_time and source.position(str(time)) is None:
            time = None
            options.pop("time")
        return [replace(table, table=source, time=time) for table in tables]


def _edge_files(arguments: Sequence[str], earlier: list[str]) -> list[tuple[str, str]]:
    """Each one's name and path."""
    files: list[tuple[str, str]] = []
    for argument in arguments:
        name, is_named, file = argument.partition("=")
        if not is_named or Path(argument).exists():
            name, file = relation_name(argument), argument
            # As buys-tuesday.csv for buys.
            starts = [known for known in earlier if name.startswith(known)]
            if earlier and (starts or len(earlier) == len(arguments) == 1):
                name = max(starts or earlier, key=len)
            elif earlier:
                raise ValueError(
                    f"{file} is named after none of {earlier}. Say which it is, as "
                    f"{earlier[0]}={file}"
                )
        if any(name == other and Path(file).resolve() == Path(f).resolve() for other, f in files):
            raise ValueError(f"{file} is given twice. For a second relation, repeat --columns")
        files.append((name, file))
    return files


def _node_files(arguments: Sequence[str], earlier: list[str]) -> dict[str, str]:
    files: dict[str, str] = {}
    for argument in arguments:
        name, _, file = argument.partition("=")
        if not name or not file:
            raise ValueError(f"--nodes needs TYPE=FILE, as user=users.csv, but got {argument!r}")
        if (name := spelled_as(type_name(name), [*earlier, *files])) in files:
            raise ValueError(f"--nodes gives {name!r} two tables. Join them")
        files[name] = file
    return files


def _assign(option: str, values: list[str], tables: list[tuple[str, str, dict[str, Any]]]) -> None:
    """Writes the values for all tables, and then those for one, into the tables' options."""
    flag, shared = f"--{option.replace('_', '-')}", []
    own: dict[int, list[str]] = {}
    if values and not tables:
        raise ValueError(f"{flag} is for node tables. Give one with --nodes TYPE=FILE")
    for value in values:
        name, _, rest = value.rpartition("=")
        if not name:
            shared.append(value)
            continue
        meant = [i for i, (known, file, _) in enumerate(tables) if name in (known, file)] or [
            i
            for i, (known, file, _) in enumerate(tables)
            if spelled_as(relation_name(name), [known, relation_name(file)])
            in (known, relation_name(file))
        ]
        if not meant:
            raise ValueError(f"{flag} names {name!r}, but the tables are {[t[0] for t in tables]}")
        for i in meant:
            own.setdefault(i, []).append(rest)
    for i, (_, _, options) in enumerate(tables):
        if chosen := own.get(i, shared):
            options[option] = chosen


def _last(options: Mapping[str, list[str]], option: str) -> Any:
    return options[option][-1] if option in options else None


def _pair(option: str, value: str | None, tidy: Callable[[str], str] = str.strip) -> Any:
    if value is None:
        return None
    names = list(map(tidy, value.split(",")))
    if len(names) != 2 or not all(names):
        raise ValueError(f"--{option} needs two names with a comma between them, but got {value!r}")
    return names


def _text_format(options: Mapping[str, list[str]]) -> dict[str, Any]:
    separator = _last(options, "separator")
    flags = {o: _last(options, o) == "yes" for o in ("header", "quotes") if o in options}
    return {"separator": _SEPARATORS.get(separator, separator), **flags}


def _node_table(file: str, options: Mapping[str, list[str]]) -> NodeTable:
    features: dict[Any, str | None] | None = None
    if (listed := _last(options, "features")) is not None:
        features = {}
        for item in filter(None, map(str.strip, listed.split(",") if listed != "none" else ())):
            column, _, kind = item.rpartition(":")
            features |= {column: kind} if column and kind in KINDS else {item: None}
    columns = {option: _last(options, option) for option in ("id", "label", "name")}
    return NodeTable(file, features=features, **columns, **_text_format(options))


def describe(data: HeteroData, ids: NodeIds) -> None:
    lines = []
    for node_type, own in ids.items():
        features = ", ".join(
            f"{c} ({s['kind']})" for c, s in ids.encodings.get(node_type, {}).items()
        )
        lines.append(f"{node_type}: {len(own):,} nodes" + f", with {features}" * bool(features))
    for edge_type, store in data.edge_items():
        more = ", weighted" * ("edge_weight" in store) + ", with times" * ("time" in store)
        lines.append(f"{arrow(edge_type)}: {store.num_edges:,} edges{more}")
    for line in lines[:_MAX_LINES]:
        say(line)
    if lines[_MAX_LINES:]:
        say(f"and {len(lines) - _MAX_LINES:,} more")
