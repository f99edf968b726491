"""`hetero-walks evaluate`"""

from argparse import Namespace

from ..checks import check_int
from ..evaluation import link_ranking, split_links
from ..nn import LinkRanker
from ..tables import read_graph
from .links import choices, matching, ranker_options
from .terminal import arrow, say


def run(args: Namespace) -> None:
    check_int("-k", args.k)
    data, _, settings = read_graph(args.folder)
    found = matching(data.edge_types, args.type, args.relation, args.among)
    if not found:
        raise ValueError(f"No relation fits. The folder has {choices(data.edge_types)}")
    if args.by_time and not (found := [t for t in found if "time" in data[t]]):
        raise ValueError("These links have no times. Give `embed` their column with --time")
    edge_type = max(found, key=lambda t: data[t].num_edges)
    options = ranker_options(data, edge_type, settings)
    split = split_links(
        data,
        edge_type,
        args.test_share,
        time_attr="time" if args.by_time else None,
        directed=options["directed"],
        seed=args.seed,
    )
    scores = link_ranking(LinkRanker(split.train, edge_type, **options).fit(), split, args.k)
    how = "the latest" if args.by_time else "at random"
    say(f"{arrow(edge_type)}: hid {split.positive.size(1):,} links, {how}")
    say(f"{scores['coverage'].mean:.1%} of them join nodes that still have an edge")
    say(f"{'':12}{f'recall@{args.k}':>12}{f'ndcg@{args.k}':>12}{'mrr':>12}")
    for name, prefix in (("recommend", ""), ("popularity", "popularity_")):
        figures = (scores[prefix + measure].mean for measure in ("recall", "ndcg", "mrr"))
        say(f"{name:12}" + "".join(f"{figure:12.3f}" for figure in figures))
