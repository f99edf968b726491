"""Markdown tables from the raw results."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, geometric_mean, pstdev
from typing import Any

from .harness import RESULTS, Row, read_results
from .methods import METHODS

THREE_SCORES = ("micro_f1@20", "nmi", "auc")


def select(script: str, *experiments: str, **wanted: Any) -> list[Row]:
    """The rows of some experiments. A wanted value that is a tuple allows any of its entries."""
    allowed = {k: v if isinstance(v, tuple) else (v,) for k, v in wanted.items()}
    rows = read_results(RESULTS / f"{script}.jsonl").values()
    return [
        r
        for r in rows
        if r["experiment"] in experiments and all(r[k] in v for k, v in allowed.items())
    ]


def in_order(rows: list[Row]) -> list[Row]:
    return sorted(
        rows,
        key=lambda row: list(METHODS).index(row["method"] if row["method"] in METHODS else "RFRL"),
    )


def group(rows: Iterable[Row], *fields: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        name = " ".join(str(row[field]) for field in fields).replace("stackexchange-", "").strip()
        groups.setdefault(name, []).append(row)
    return groups


def mean(rows: Sequence[Row], field: str) -> float:
    return fmean(row[field] for row in rows)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 0.01 else f"{value:.3f}"


def score(field: str, spread: bool = True) -> Callable[[Sequence[Row]], str]:
    """A cell with the mean over seeds and, if there are several, their standard deviation."""

    def cell(rows: Sequence[Row]) -> str:
        values = [row[field] for row in rows if field in row]
        if not values:
            return ""
        return f"{fmean(values):.3f}" + (
            f" ±{pstdev(values):.3f}" if spread and len(values) > 1 else ""
        )

    return cell


def amount(field: str) -> Callable[[Sequence[Row]], str]:
    return lambda rows: figure(mean(rows, field)) if rows else ""


def typical(rows: Sequence[Row], field: str) -> float:
    """The geometric mean over datasets."""
    return geometric_mean(mean(own, field) + 1e-9 for own in group(rows, "dataset").values())


COSTS = {
    "CPU s": lambda rows: figure(typical(rows, "cpu_seconds")),
    "Peak MB": lambda rows: f"{max(row['peak_mb'] for row in rows):,.0f}",
}


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *lines))


def listing(
    groups: dict[str, list[Row]], title: str, columns: dict[str, Callable[[Sequence[Row]], str]]
) -> str:
    return markdown(
        [title, *columns],
        ([name, *(cell(rows) for cell in columns.values())] for name, rows in groups.items()),
    )


def pivot(
    rows: Sequence[Row],
    down: str,
    across: Sequence[str],
    cell: Callable[[Sequence[Row]], str],
    costs: bool = True,
) -> str:
    def column(name: str) -> Callable[[Sequence[Row]], str]:
        return lambda own: cell(group(own, *across).get(name, []))

    columns = {name: column(name) for name in group(rows, *across)}
    return listing(group(rows, down), down.capitalize(), columns | (COSTS if costs else {}))
