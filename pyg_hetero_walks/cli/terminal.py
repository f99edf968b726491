"""Printing. Users' text stays text."""

import sys
from typing import Any


def printable(text: object) -> str:
    """Keeps control characters from acting on the terminal, and escapes what it cannot show."""
    safe = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return safe.encode(encoding, "backslashreplace").decode(encoding)


def say(*cells: object) -> None:
    print(*map(printable, cells), sep="\t", flush=True)


def tell(message: object) -> None:
    """For all that is not the answer."""
    print(f"hetero-walks: {printable(message)}", file=sys.stderr)


def say_ranking(table: Any) -> None:
    """The id and the score, and then the name and the reason if there are any."""
    for row in table.to_pylist():
        more = (row[column] for column in ("target_name", "why") if column in row)
        say(row["target"], f"{row['score']:.3f}", *more)


def arrow(edge_type: tuple[str, str, str]) -> str:
    return "{} -{}-> {}".format(*edge_type)
