"""The tables of second-order walks, and of the encoding beside features."""

from .tables import figure, markdown, pivot, score, select
from .walks import P_AND_Q, SECOND_ORDER


def _second_order() -> str:
    lines = []
    for row in select("walks", "second_order"):
        for p, q in P_AND_Q:
            ours, *peers = rates = [row.get(f"{name} {p} {q}", 0) for name in SECOND_ORDER]
            ratio = f"{ours / max(peers):.1f}x" if any(peers) else ""
            cells = [figure(rate) if rate else "" for rate in rates]
            lines.append([row["dataset"], f"{row['threads']}", f"{p}, {q}", *cells, ratio])
    return markdown(["Graph", "Threads", "p, q", *SECOND_ORDER, "Ours / fastest peer"], lines)


TABLES = {
    "second-order walks": _second_order,
    "encoding beside features": lambda: pivot(
        select("pipelines", "beside_features"), "method", ["setting"], score("accuracy"), False
    ),
}
