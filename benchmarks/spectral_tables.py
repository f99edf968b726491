"""The tables of docs/results-spectral.md."""

from statistics import geometric_mean

from .spectral import RACERS
from .tables import amount, figure, group, listing, markdown, pivot, score, select

# Supervised and published, as the README of ICT-GIMLab/SeHGNN lists them: ACM, IMDB and DBLP.
PUBLISHED = {
    "HAN": (90.8, 64.6, 92.1),
    "HGT": (91.0, 67.2, 93.5),
    "Simple-HGN": (93.4, 67.4, 94.5),
    "SeHGNN": (94.0, 69.2, 95.4),
}


def race_seconds(dim: str, threads: int) -> dict[str, list[float]]:
    """Per graph that all three ran on: ours, ProNE's and Cleora's. On one thread, CPU seconds."""
    graphs = group(select("spectral", "race", setting=dim, threads=threads), "dataset")
    field = "cpu_seconds" if threads == 1 else "seconds"
    times = {name: {row["method"]: row[field] for row in rows} for name, rows in graphs.items()}
    return {
        name: [own[m] for m in RACERS] for name, own in times.items() if len(own) == len(RACERS)
    }


def lead(seconds: list[float]) -> float:
    return min(seconds[1:]) / seconds[0]


def _race() -> str:
    races = {
        (dim, threads): race_seconds(dim, threads) for dim in ("64", "128") for threads in (1, 2)
    }

    def cell(seconds: list[float] | None) -> str:
        return f"{' / '.join(map(figure, seconds))}: **{lead(seconds):.1f}x**" if seconds else ""

    lines = [[name, *(cell(race.get(name)) for race in races.values())] for name in races["64", 1]]
    means = (
        f"**{geometric_mean(map(lead, race.values())):.1f}x**" if race else ""
        for race in races.values()
    )
    header = (f"d={dim}, {threads} thread{'s' * (threads > 1)}" for dim, threads in races)
    return markdown(["Graph", *header], [*lines, ["Geometric mean", *means]])


def _leaderboard() -> str:
    lines = []
    for method, rows in group(select("spectral", "leaderboard"), "method").items():
        cells = []
        for name in ("acm", "imdb", "dblp"):
            own = group(rows, "dataset").get(name)
            cells.append(
                f"{score('micro_f1')(own)}, {amount('cpu_seconds')(own)} s" if own else "not run"
            )
        lines.append([method, *cells])
    published = (
        [f"{name}, published", *(f"{x / 100:.3f}" for x in f1)] for name, f1 in PUBLISHED.items()
    )
    return markdown(["Method", "ACM", "IMDB", "DBLP"], [*lines, *published])


def _days() -> str:
    changes = {"F1": "micro_f1@20", "Link AUC": "auc", "Recall@20": "recall"}
    columns = {
        "Lowest cosine": score("lowest_cosine"),
        "Share of a fit's time": amount("time_share"),
    }
    columns |= {name: lambda rows, f=field: f"{rows[0][f]:+.3f}" for name, field in changes.items()}
    rows = sorted(select("spectral", "days"), key=lambda row: (row["method"], row["setting"]))
    return listing(group(rows, "method", "dataset", "setting"), "Model, graph, days", columns)


def _columns(experiment: str, down: tuple[str, ...], title: str, **columns: str) -> str:
    cells = {name: score(field) for field, name in columns.items()}
    return listing(group(select("spectral", experiment), *down), title, cells)


TABLES = {
    "spectral race": _race,
    "planted": lambda: pivot(
        select("spectral", "planted"), "method", ["dataset"], score("nmi"), False
    ),
    "leaderboard": _leaderboard,
    "halves": lambda: _columns(
        "halves",
        ("dataset", "setting"),
        "Graph, % shuffled",
        both="Both",
        structure="Structure alone",
        features="Features alone",
    ),
    "days": _days,
    "serving": lambda: _columns(
        "serving",
        ("method", "dataset"),
        "Model, graph",
        score="`score`",
        link_vectors="`link_vectors`",
        cosine="Cosine",
    ),
}
