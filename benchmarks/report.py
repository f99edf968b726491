"""Rewrites the tables and plots in README.md and docs/ from benchmarks/results."""

import re
from collections.abc import Callable, Sequence
from importlib import import_module
from operator import itemgetter
from statistics import fmean, geometric_mean

from .graphs import CHECKOUT
from .harness import RESULTS, Row, read_results
from .pictures import draw
from .proximity import GRAPHS, SMALL_GRAPHS
from .roles import SMALL_TASKS
from .shortfalls import explained_shortfalls
from .spectral_tables import PUBLISHED, race_seconds
from .tables import (
    COSTS,
    THREE_SCORES,
    amount,
    figure,
    group,
    in_order,
    listing,
    markdown,
    mean,
    pivot,
    score,
    select,
    typical,
)

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def _compare(dataset: str) -> str:
    columns = {
        "Micro-F1": score("micro_f1@20"),
        "Macro-F1": score("macro_f1@20", False),
        "Micro-F1 at 80%": score("micro_f1@80", False),
        "NMI": score("nmi"),
        "Link AUC": score("auc"),
        "Link accuracy": score("accuracy", False),
        "MRR": score("mrr", False),
        "Recall@20": score("recall", False),
        "AUC by cosine": score("auc_cosine", False),
        "AUC by concat": score("auc_concat", False),
    }
    methods = group(in_order(select("proximity", "compare", dataset=dataset)), "method")
    return listing(methods, "Method", columns | COSTS) + explained_shortfalls(dataset, methods)


def _mean_over_graphs(field: str) -> Callable[[Sequence[Row]], str]:
    """Each seed's mean over the graphs, so that the spread is that of the seeds."""
    return lambda rows: score(field)(
        [{field: mean(own, field)} for own in group(rows, "seed").values() if field in own[0]]
    )


def _over_graphs(rows: list[Row], down: str) -> str:
    fields = {
        "Micro-F1": "micro_f1@20",
        "NMI": "nmi",
        "AUC by cosine": "auc_cosine",
        "Link AUC": "auc",
        "Recall@20": "recall",
    }
    columns = {name: _mean_over_graphs(field) for name, field in fields.items()}
    return listing(group(rows, down), down.capitalize(), columns | COSTS)


def _on_every(graphs: Sequence[str], rows: list[Row]) -> list[Row]:
    """Means compare only over the same graphs."""
    methods = group((row for row in in_order(rows) if row["dataset"] in graphs), "method").values()
    return [row for own in methods if len(group(own, "dataset")) == len(graphs) for row in own]


def _noise(setting: str) -> str:
    rows = _on_every(SMALL_GRAPHS, select("proximity", "noise", setting=setting))
    return _over_graphs(rows, "method") + explained_shortfalls("noise", group(rows, "method"))


def _hegan() -> str:
    rows = select("proximity", "compare", "noise", seed=0, method=("DeepWalk", "HeGAN"))
    named = [row | {"method": f"{row['setting'] or 'clean'}, {row['method']}"} for row in rows]
    return _over_graphs(sorted(_on_every(SMALL_GRAPHS, named), key=itemgetter("method")), "method")


def _role_rows() -> list[Row]:
    raced = select("roles", "threads", method=("HAWE sgd", "HAWE reference"), threads=1)
    return in_order(select("roles", "classify", "peers", dataset=SMALL_TASKS) + raced)


def _roles() -> str:
    rows = _role_rows()
    tasks = group(rows, "dataset").items()
    notes = "".join(
        explained_shortfalls(name, group(own, "method"), for_roles=True) for name, own in tasks
    )
    return pivot(rows, "method", ["dataset"], score("accuracy")) + notes


def _speedup(rows: list[Row], ours: str, peer: str, threads: int = 1) -> float:
    runs = group(rows, "method", "threads")
    own, other = (typical(runs[f"{method} {threads}"], "seconds") for method in (ours, peer))
    return other / own


def _walk_ratios() -> dict[str, float]:
    """Our rate over the fastest peer's, for each graph, mode and thread count."""
    rows, ratios = select("walks", "rate", setting=("uniform", "metapath")), {}
    for name, own in group(rows, "dataset", "setting", "threads").items():
        rates = {row["method"]: row["million_steps_per_second"] for row in own}
        ratios[name] = rates.pop("ours") / max(rates.values())
    return ratios


def _headline() -> str:
    def means(rows: list[Row], method: str, fields: Sequence[str]) -> str:
        datasets = group(group(rows, "method")[method], "dataset").values()
        return " / ".join(f"{fmean(mean(own, field) for own in datasets):.3f}" for field in fields)

    close, roles, walks = select("proximity", "compare"), _role_rows(), _walk_ratios().values()
    role_race, by_cosine = select("roles", "threads"), (*THREE_SCORES[:2], "auc_cosine")
    ranker, als = (
        select("ranking", "compare", dataset="gowalla", method=name)
        for name in ("LinkRanker", "ALS")
    )
    races = race_seconds("64", 1)
    board = group(select("spectral", "leaderboard", method="HeteroSpectral + features"), "dataset")
    return markdown(
        ["Ours, against", "Measure", "Ours", "Peer", "Faster by"],
        [
            *(
                [
                    f"HeteroSpectral, {peer}",
                    f"F1 / NMI / link AUC by cosine, mean of {len(GRAPHS)} graphs",
                    *(means(close, method, by_cosine) for method in ("HeteroSpectral", peer)),
                    f"{geometric_mean(races[name][i] / races[name][0] for name in GRAPHS):.1f}x",
                ]
                for i, peer in enumerate(("ProNE", "Cleora"), 1)
            ),
            [
                "HeteroSpectral with features, SeHGNN as published",
                "Micro-F1 on the HGB leaderboard's ACM / IMDB",
                " / ".join(f"{mean(own, 'micro_f1'):.3f}" for own in board.values()),
                " / ".join(f"{f1 / 100:.3f}" for f1 in PUBLISHED["SeHGNN"][: len(board)]),
                "",
            ],
            [
                "LinkRanker, tuned ALS",
                "Recall@20 on Gowalla; time to fit",
                *(f"{mean(own, 'recall'):.3f}" for own in (ranker, als)),
                f"{mean(als, 'cpu_seconds') / mean(ranker, 'cpu_seconds'):.1f}x",
            ],
            [
                "HAWE, its authors' training",
                f"Role accuracy, mean of {len(SMALL_TASKS)} tasks",
                *(means(roles, method, ["accuracy"]) for method in ("HAWE", "HAWE reference")),
                f"{_speedup(role_race, 'HAWE', 'HAWE reference'):,.0f}x",
            ],
            [
                "Walks, the fastest of 4 peers",
                "Steps per second",
                "",
                "",
                f"{min(walks):.1f}x to {max(walks):.0f}x",
            ],
        ],
    )


def _race(name: str, rows: list[Row], ours: str, peer: str, field: str) -> list[str]:
    """Over the graphs that the peer ran on."""
    datasets = {row["dataset"] for row in rows if row["method"] == peer}
    rows = [row for row in rows if row["dataset"] in datasets]
    runs = group(rows, "method", "threads")
    own, other = ([runs[f"{method} {threads}"] for threads in (1, 2)] for method in (ours, peer))
    seconds = [typical(part, "seconds") for part in own]
    return [
        name,
        str(len(datasets)),
        " / ".join(map(figure, seconds)),
        f"{seconds[0] / seconds[1]:.2f}x",
        " / ".join(f"{figure(_speedup(rows, ours, peer, threads))}x" for threads in (1, 2)),
        *(" / ".join(f"{mean(part, field):.3f}" for part in side) for side in (own, other)),
    ]


def _races() -> str:
    lines = []
    for ours in ("HAWE", "CHAWE", "HAWE sgd"):
        rows = select("roles", "threads")
        lines.append(_race(f"{ours}, HAWE reference", rows, ours, "HAWE reference", "accuracy"))
    header = ["Ours, peer", "Graphs", "Our seconds", "Gain from 2 threads", "Faster by"]
    return markdown([*header, "Our score", "Peer's score"], lines)


def _walk_rates() -> str:
    ratios, rows = _walk_ratios(), select("walks", "rate")
    lines = []
    methods = list(group(rows, "method"))
    for name, own in group(rows, "dataset", "setting", "threads").items():
        rates = [
            amount("million_steps_per_second")(group(own, "method").get(method, []))
            for method in methods
        ]
        lines.append([name, *rates, f"{ratios[name]:.1f}x" if name in ratios else ""])
    return markdown(["Graph, mode, threads", *methods, "Ours / fastest peer"], lines)


def _environment() -> str:
    rows = [
        row
        for path in sorted(RESULTS.glob("*.jsonl"))
        if "quick" not in path.name
        for row in read_results(path).values()
    ]
    packages = dict.fromkeys(name for line in group(rows, "versions") for name in line.split(", "))
    return "\n".join(f"- {line}" for line in (*group(rows, "hardware"), ", ".join(packages)))


def _features() -> str:
    columns = {
        "Micro-F1": score("micro_f1@20"),
        "NMI": score("nmi"),
        "Own split": score("own_split"),
    }
    return listing(
        group(select("proximity", "features"), "dataset", "method"),
        "Graph, method",
        columns | COSTS,
    )


def _scale(*experiments: str) -> str:
    columns = {
        "Edges": amount("edges"),
        "Seconds": amount("seconds"),
        **COSTS,
        "Memory ratio": amount("memory_ratio"),
    }
    return listing(
        group(
            sorted(select("scale", *experiments), key=itemgetter("edges")),
            "dataset",
            "method",
            "threads",
        ),
        "Graph, model, threads",
        columns,
    )


def _with_accuracy(rows: list[Row], *fields: str) -> str:
    return listing(group(rows, *fields), "Method", {"Accuracy": score("accuracy")} | COSTS)


def _cost(rows: Sequence[Row]) -> str:
    field = "seconds" if rows and rows[0]["method"].startswith("hetero-walks") else "cpu_seconds"
    return (
        f"{amount(field)(rows)} s" + f", {mean(rows, 'peak_mb'):,.0f} MB" * (field != "seconds")
        if rows
        else ""
    )


TABLES: dict[str, Callable[[], str]] = {
    "headline": _headline,
    "environment": _environment,
    **{f"compare {name}": lambda name=name: _compare(name) for name in GRAPHS},
    "means": lambda: _over_graphs(_on_every(GRAPHS, select("proximity", "compare")), "method"),
    "features": _features,
    "single relation": lambda: listing(
        group(select("proximity", "single_relation"), "dataset", "relation"),
        "Graph, relation",
        {"NMI": score("nmi")},
    ),
    "ablation": lambda: _over_graphs(select("proximity", "ablation"), "setting"),
    "noise removed": lambda: _noise("20% removed"),
    "noise false": lambda: _noise("20% false"),
    "hegan": _hegan,
    "races": _races,
    "roles": _roles,
    "roles, other sites": lambda: pivot(
        [row for row in select("roles", "classify") if row["dataset"] not in SMALL_TASKS],
        "method",
        ["dataset"],
        score("accuracy", False),
    ),
    "similar": lambda: pivot(
        [r for r in _role_rows() if r["dataset"].endswith(":user") and "top5_same_class" in r],
        "method",
        ["dataset"],
        score("top5_same_class"),
    ),
    "thinned": lambda: _with_accuracy(in_order(select("roles", "thinned")), "method"),
    "coarse reference": lambda: _with_accuracy(select("roles", "coarse_reference"), "method"),
    "plain": lambda: pivot(select("roles", "plain"), "setting", ["dataset"], score("accuracy")),
    "walks": _walk_rates,
    "awkward walks": lambda: pivot(
        select("walks", "awkward"),
        "dataset",
        ["setting"],
        amount("million_steps_per_second"),
        False,
    ),
    "scale": lambda: _scale("fit", "huge"),
    "entry points": lambda: pivot(
        select("scale", "entry_points"), "method", ["dataset"], _cost, False
    ),
    "start-up": lambda: listing(
        {"Seconds": select("scale", "start_up")},
        "",
        {
            "Import": amount("import"),
            "First use ever": amount("first_ever_use"),
            "First use later": amount("later_first_use"),
        },
    ),
    "encoding": lambda: _with_accuracy(select("pipelines", "encoding"), "method"),
    "mini-batches": lambda: _with_accuracy(select("pipelines", "mini_batches"), "method"),
    "small graph": lambda: listing(
        group(select("pipelines", "small_graph"), "dataset"),
        "Graph",
        {"Milliseconds": amount("milliseconds")},
    ),
    "transfer": lambda: pivot(
        select("pipelines", "transfer"), "setting", ["dataset"], score("accuracy", False), False
    ).replace("Setting", "Trained on"),
    "fold-in": lambda: _with_accuracy(select("pipelines", "fold_in"), "method", "setting"),
}
for _path in sorted((CHECKOUT / "benchmarks").glob("*_tables.py")):
    TABLES |= import_module(f"benchmarks.{_path.stem}").TABLES


def updated(text: str) -> str:
    return _BLOCK.sub(lambda match: f"{match[1]}{TABLES[match[2]]()}\n{match[3]}", text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(updated(page.read_text(encoding="utf-8")), encoding="utf-8")
    draw()
