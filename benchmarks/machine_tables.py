"""The table of calls on a busy machine."""

from .tables import group, markdown, select


def _busy() -> str:
    runs = {
        name: rows[0]["calls"]
        for name, rows in group(select("busy", "together"), "setting", "threads").items()
    }
    lines = [
        [name, *(f"{runs[f'{jobs} 2'][name] / runs[f'{jobs} 1'][name]:.2f}" for jobs in "13")]
        for name in runs["1 1"]
    ]
    return markdown(["Call", "Alone", "Three jobs"], lines)


TABLES = {"busy": _busy}
