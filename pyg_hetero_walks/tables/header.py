"""Whether a text file's first row names its columns. In doubt it asks, so that no row is lost."""

import re
from collections.abc import Collection, Sequence

import pyarrow.compute as pc

from .delimited import DelimitedFile
from .names import is_id_name, named_pairs, type_key

_SAMPLE_ROWS = 200
_NO_NAME = re.compile(r"^[-+]?[\d.]+$|^/|://|\w@\w")
HEADER_ADVICE = "If the file has no header, pass header=False (--no-header)"
_WAY_OUT = f"{HEADER_ADVICE}. If that line is the header, pass header=True (--header)"


def find_header(
    file: DelimitedFile, header: bool | None, expected: Collection[str], by_position: bool
) -> tuple[list[str] | None, int]:
    """The column names, if there are any, and the first row of data.

    Args:
        expected: Names that mark a row as the header.
        by_position: Columns were chosen by number, which hints that they have no names.
    """
    columns = ([cell.strip() for cell in c[:_SAMPLE_ROWS].to_pylist()] for c in file.columns)
    rows = list(zip(*columns, strict=True))
    if header is False:
        if named_pairs(rows[0]) and all(re.fullmatch(r":?[A-Za-z_]{2,}", c) for c in rows[0]):
            raise ValueError(f"{file.path} starts with column names. Pass header=True (--header)")
        return None, 0

    def is_known(row: Sequence[str]) -> bool:
        found = set(map(type_key, row)).intersection(map(type_key, expected))
        return len(found) >= min(len(set(expected)), len(row), 2) > 0 or (
            not any(map(_has_digit, row)) and any(is_id_name(n) and n != "ID" for n in row)
        )

    # A title fills one cell, even where a spreadsheet pads it to the table's width.
    full = [i for i, row in enumerate(rows) if sum(map(bool, row)) >= min(len(row), 2)]
    first = full[0] if full and (rows[0][0] or len(rows[0]) > 2) else 0
    # One with a separator in it still stops short of the last column.
    wide = next((i for i, row in enumerate(rows[:10]) if row[-1]), first)
    if wide > first and not is_known(rows[first]) and not named_pairs(rows[first]):
        if not header and not is_known(rows[wide]):
            raise ValueError(
                f"{file.path}, line {file.line(first)} names no last column. If it is a title, "
                f"delete it. {_WAY_OUT}"
            )
        first = first if header else wide
    names, below = rows[first], rows[first + 1 :]
    is_plain = not _is_like_values(file, names, below, first)
    if header or is_known(names) or (is_plain and named_pairs(names)):
        return list(names), first + 1
    comment = [cell.strip() for cell in file.last_comment]
    if len(comment) == len(names) and (is_known(comment) or _names_ends(comment)):
        return comment, 0
    is_comment = names[0].startswith("#") and " " in "".join(c[first].as_py() for c in file.columns)
    if below and (expected or is_comment) and is_known(below[0]):
        return list(below[0]), first + 2

    where = f"{file.path}, line {file.line(first)}"
    if not is_plain:
        raise ValueError(f"{where} does not look like a header: {list(names)[:4]}. {_WAY_OUT}")
    way_up = "Delete what is above the column names, or pass header=True (--header)"
    for i in (i for i, row in enumerate(below[:10], first + 1) if is_known(row) and expected):
        raise ValueError(f"{where} looks like data, but line {file.line(i)} is a header. {way_up}")
    is_second_plain = len(below) > 2 and (is_known(below[0]) or _stands_out(below[0], below[1:], 2))
    if is_second_plain or (is_comment and below):
        lines = f"line {file.line(first)} and line {file.line(first + 1)}"
        raise ValueError(f"{file.path}: both {lines} could be the header. {way_up}")
    if by_position and not _stands_out(names, below, 0):
        raise ValueError(f"{where} could be a header or a row. {_WAY_OUT}")
    return list(names), first + 1


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _names_ends(comment: list[str]) -> bool:
    return any(len(comment) == 2 or pair[:2] == (0, 1) for pair in named_pairs(comment))


def _stands_out(row: Sequence[str], below: Sequence[Sequence[str]], num_ends: int) -> bool:
    """The row has no digits, while both first columns, or a later one, always have some below."""
    always = [all(map(_has_digit, values)) for values in zip(*below, strict=True)]
    in_ends = num_ends > 0 and all(always[:num_ends])
    return not any(map(_has_digit, row)) and (in_ends or any(always[num_ends:]))


def _is_like_values(
    file: DelimitedFile, row: Sequence[str], below: Sequence[Sequence[str]], place: int
) -> bool:
    def shape(cell: str) -> str:
        return re.sub(r"[\da-f]{6,}|[\d.]+", "0", cell)

    for i, name in enumerate(row):
        if name and (
            (_NO_NAME.search(name) and (not below or _NO_NAME.search(below[0][i])))
            or (_has_digit(name) and any(shape(name) == shape(other[i]) for other in below))
            or any(pc.index(file.columns[j][place + 1 : 2**20], name).as_py() >= 0 for j in {0, i})
        ):
            return True
    return False
