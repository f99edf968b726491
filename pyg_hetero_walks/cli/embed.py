"""`hetero-walks embed`"""

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..graph import EdgeType
from ..nn import MODELS
from ..tables import EdgeTable, from_tables, write_embeddings
from ..tables.build import open_edge_table
from ..tables.delimited import simplified
from ..tables.results import check_destination
from . import printable


def run(args: Namespace) -> None:
    check_destination(args.out, args.overwrite)
    data, ids = from_tables(_tables(args))
    is_weighted = any("edge_weight" in store for store in data.edge_stores)
    model = MODELS[args.model](
        data,
        args.dim,
        weight_attr="edge_weight" if is_weighted else None,
        directed=args.directed,
        seed=args.seed,
    )
    for node_type, names in ids.items():
        print(printable(f"{node_type}: {len(names):,} nodes"))
    for (source, relation, target), store in data.edge_items():
        weighted = ", weighted" * ("edge_weight" in store)
        print(
            printable(f"{source} -{relation}-> {target}: {store.num_edges:,} edges{weighted}"),
            flush=True,
        )

    model.fit(args.epochs, checkpoint=args.checkpoint)
    write_embeddings(args.out, model.embeddings(), ids, model, overwrite=args.overwrite)
    print(printable(f"Wrote {args.out}"))


def _tables(args: Namespace) -> dict[EdgeType, EdgeTable]:
    relations = [Path(file).stem for file in args.files]
    columns, types, weight = (
        _per_relation(o, getattr(args, o), relations) for o in ("columns", "types", "weight")
    )
    tables = {}
    for file, relation in zip(args.files, relations, strict=True):
        chosen: Any = _pair("columns", columns[relation]) if relation in columns else (None, None)
        source, ends = open_edge_table(EdgeTable(file, chosen[0], chosen[1], weight.get(relation)))
        names = (
            _pair("types", types[relation])
            if relation in types
            else [source.headers[i] for i in ends]
        )
        edge_type = (simplified(names[0]), relation, simplified(names[1]))
        if edge_type in tables:
            raise ValueError(f"Two files make the relation {edge_type}. Rename one, or join them")
        tables[edge_type] = EdgeTable(source, ends[0], ends[1], weight.get(relation))
    return tables


def _per_relation(option: str, values: list[str], relations: list[str]) -> dict[str, str]:
    chosen = (
        dict.fromkeys(relations, shared[-1])
        if (shared := [v for v in values if "=" not in v])
        else {}
    )
    for name, _, value in (v.rpartition("=") for v in values if "=" in v):
        relation = name if name in relations else Path(name).stem
        if relation not in relations:
            raise ValueError(
                f"--{option} names the relation {name!r}, but the files make {relations}"
            )
        chosen[relation] = value
    return chosen


def _pair(option: str, value: str) -> list[str]:
    names = [name.strip() for name in value.split(",")]
    if len(names) != 2 or not all(names):
        raise ValueError(f"--{option} needs two names with a comma between them, but got {value!r}")
    return names
