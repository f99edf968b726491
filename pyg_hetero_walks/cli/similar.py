"""`hetero-walks similar`"""

from argparse import Namespace
from pathlib import Path

from ..evaluation import nearest_nodes
from ..tables import read_embeddings
from ..tables.delimited import simplified
from ..tables.results import result_files
from . import printable


def run(args: Namespace) -> None:
    stored = result_files(Path(args.folder))
    node_type, among = (
        t if t in stored else simplified(t) for t in (args.type, args.among or args.type)
    )
    embeddings, ids = read_embeddings(args.folder, list({node_type, among}))
    row = ids.rows(node_type, args.id)
    if not embeddings[node_type][row].any():
        raise ValueError(f"The {node_type} {args.id!r} has no edges, so nothing is similar to it")
    scores, found = nearest_nodes(embeddings, node_type, row, args.k, among=among)
    for score, i in zip(scores[0].tolist(), found[0].tolist(), strict=True):
        if i >= 0:
            print(f"{printable(ids[among][i])}\t{score:.3f}")
