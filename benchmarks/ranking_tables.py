"""The tables of docs/results-ranking.md."""

from collections.abc import Callable, Sequence
from statistics import fmean

from .harness import Row
from .tables import amount, group, listing, markdown, mean, pivot, score, select

PEERS = ("popularity", "three steps", "ALS")
_ORDER = (*PEERS, "RFRL", "HeteroSpectral", "LinkRanker, untrained", "LinkRanker")


def _compared(experiment: str = "compare") -> list[Row]:
    rows = select("ranking", experiment)
    rows += [
        {"method": "popularity", "dataset": name}
        | {field: own[0][f"popularity_{field}"] for field in ("recall", "ndcg")}
        for name, own in group(rows, "dataset").items()
    ]
    return sorted(rows, key=lambda row: _ORDER.index(row["method"]))


def _scores(field: str, experiment: str = "compare") -> str:
    return pivot(_compared(experiment), "method", ["dataset"], score(field, False), False)


def _recall() -> str:
    gains = []
    for rows in group(_compared(), "dataset").values():
        recall = {name: mean(own, "recall") for name, own in group(rows, "method").items()}
        gains.append(recall["LinkRanker"] / max(recall[peer] for peer in PEERS) - 1)
    cells = " | ".join(f"{gain:+.0%}" for gain in gains)
    return f"{_scores('recall')}\n| Over the best peer (mean {fmean(gains):+.0%}) | {cells} |"


def _by(experiment: str, field: str, **wanted: str) -> dict[str, list[Row]]:
    return group(select("ranking", experiment, **wanted), field)


def _times_product(field: str) -> Callable[[Sequence[Row]], str]:
    return lambda rows: f"{amount(field)(rows)} ({mean(rows, field) / mean(rows, 'product'):.2f}x)"


def _settings() -> str:
    rows = [own[0] for own in _by("compare", "dataset", method="ALS").values()]
    return markdown(
        ["", *(row["dataset"] for row in rows)],
        [
            ["Coverage", *(f"{row['coverage']:.3f}" for row in rows)],
            [
                "ALS's alpha, penalty",
                *(f"{row['alpha']:.3g}, {row['penalty']:.3g}" for row in rows),
            ],
        ],
    )


TABLES = {
    "ranking recall": _recall,
    "ranking ndcg": lambda: _scores("ndcg"),
    "ranking one source": lambda: _scores("recall", "one_source"),
    "ranking settings": _settings,
    "ranking cost": lambda: listing(
        _by("compare", "method", dataset="gowalla"),
        "Method",
        {
            "Fit, CPU s": amount("cpu_seconds"),
            "Fit, peak MB": amount("peak_mb"),
            "Rank every user, CPU s": amount("ranking_cpu_seconds"),
        },
    ),
    "ranking knowledge": lambda: listing(
        _by("knowledge", "method"),
        "Method",
        {
            "MRR": score("mrr"),
            "Popularity's": score("popularity_mrr"),
            "CPU s": amount("cpu_seconds"),
        },
    ),
    "ranking latency": lambda: listing(
        _by("latency", "dataset"),
        "Graph",
        {"Median, ms": amount("median_ms"), "99th percentile, ms": amount("p99_ms")},
    ),
    "ranking fresh": lambda: listing(
        group(select("ranking", "fresh"), "dataset", "setting"),
        "Graph and day",
        {
            "Recall@20, refitted": score("recall"),
            "Recall@20, fresh": score("fresh_recall"),
            "Refit, CPU s": amount("cpu_seconds"),
            "Fresh fit, CPU s": amount("fresh_cpu_seconds"),
        },
    ),
    "ranking search": lambda: listing(
        _by("search", "threads"),
        "Threads",
        {
            "Product alone": amount("product"),
            "`nearest_nodes`": _times_product("nearest_nodes"),
            "`top_links`": _times_product("top_links"),
        },
    ),
}
