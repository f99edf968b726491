"""`hetero-walks recommend`"""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch_geometric.data import HeteroData

from ..checks import check_int
from ..graph import EdgeType
from ..nn import LinkRanker
from ..tables import read_graph, recommend
from ..tables.export import check_ranking_file, write_ranking
from ..tables.folder import RANKER_FILE, is_our_archive
from .links import choices, matching, ranker_options
from .terminal import arrow, say, say_ranking, tell


def run(args: Namespace) -> None:
    check_int("-k", args.k)
    if args.out is not None:
        check_ranking_file(args.out, args.overwrite)
    elif args.id is None:
        raise ValueError("Give one id, or --out FILE to write the links of all")
    data, ids, settings = read_graph(args.folder)
    stored, edge_type = _relation(args, data.edge_types)
    # A wrong id must not wait for the ranker.
    ids.rows(edge_type[0], [] if args.id is None else args.id)
    ranker = _ranker(Path(args.folder), data, stored, edge_type, settings)
    table = recommend(ranker, ids, edge_type, args.id, args.k, why=args.why)
    if args.out is not None:
        write_ranking(table, args.out)
        say(f"Wrote {len(table):,} links to {args.out}")
    elif len(table):
        say_ranking(table)
    else:
        tell(f"the {edge_type[0]} {args.id!r} is already linked to every {edge_type[2]}")


def _relation(args: Namespace, edge_types: list[EdgeType]) -> tuple[EdgeType, EdgeType]:
    """The stored relation, and the same as seen from the type that was asked for."""
    forward = matching(edge_types, args.type, args.relation, args.among)
    found = forward or matching(edge_types, args.among, args.relation, args.type)
    if len(found) != 1:
        raise ValueError(
            f"{len(found) or 'No'} relations of {args.type!r} fit. Choose with the type, "
            f"--relation and --among from {choices(found or edge_types)}"
        )
    source, name, target = found[0]
    return found[0], found[0] if forward else (target, f"rev_{name}", source)


def _ranker(
    folder: Path, data: HeteroData, stored: EdgeType, edge_type: EdgeType, settings: dict[str, Any]
) -> LinkRanker:
    """Fitted on first use, and then kept in the folder if that can be written."""
    number = 2 * data.edge_types.index(stored) + (edge_type != stored)
    path = folder / RANKER_FILE.format(number)
    with suppress(ValueError, OSError):
        if (ranker := LinkRanker.load(path, data)).edge_type == edge_type:
            return ranker
    tell(f"learning to rank {arrow(edge_type)}")
    ranker = LinkRanker(data, edge_type, **ranker_options(data, stored, settings)).fit()
    if not path.exists() or is_our_archive(path):
        with suppress(OSError):
            ranker.save(path)
    return ranker
