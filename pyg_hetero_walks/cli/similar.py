"""`hetero-walks similar`"""

from argparse import Namespace

from ..tables import read_embeddings, similar
from ..tables.names import spelled_as
from ..tables.results import stored_types
from .terminal import say_ranking


def run(args: Namespace) -> None:
    stored = stored_types(args.folder)
    node_type, among = (spelled_as(t, stored) for t in (args.type, args.among or args.type))
    embeddings, ids = read_embeddings(args.folder, list({node_type, among}))
    if not embeddings[node_type][ids.rows(node_type, args.id)].any():
        raise ValueError(f"The {node_type} {args.id!r} has no edges, so nothing is similar to it")
    say_ranking(similar(embeddings, ids, node_type, args.id, args.k, among=among))
