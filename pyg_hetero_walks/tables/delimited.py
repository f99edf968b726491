"""Finds the header of a CSV or TSV file. PyArrow reads the rows below it."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

_SEPARATORS = "\t;,|"
_SAMPLE_ROWS = 200


class Record(NamedTuple):
    """A row that is not blank, and the lines of the file that it starts and ends on."""

    line: int
    last_line: int
    cells: list[str]


def simplified(name: object) -> str:
    return re.sub(r"[\s_]+", "_", str(name).strip().lower())


def _records(path: Path, separator: str) -> Iterator[Record]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader, line = csv.reader(file, delimiter=separator), 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield Record(line, reader.line_num, [cell.strip() for cell in cells])
                line = reader.line_num + 1
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'") from error
        except csv.Error as error:
            raise ValueError(f"{path}, line {line}: {error}. Is a quote left open?") from error


def _usual_width(sample: list[Record]) -> tuple[int, int]:
    """The most common number of cells in a row, the larger on a tie, and how many rows have it."""
    widths = Counter(len(record.cells) for record in sample)
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _could_be_names_too(columns: list[tuple[str, ...]]) -> bool:
    """True if the first row has no digits, while both id columns or a later one always do below."""
    has_digit = [["0" in _shape(value) for value in values] for values in columns]
    if not columns or len(columns[0]) < 3 or any(column[0] for column in has_digit):
        return False
    always = [all(column[1:]) for column in has_digit]
    return all(always[:2]) or any(always[2:])


class DelimitedFile:
    """
    Args:
        expected: Simplified column names, any of which marks a row as the header.
    """

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        self.path = path
        samples = {s: list(islice(_records(path, s), _SAMPLE_ROWS)) for s in _SEPARATORS}

        def fit(separator: str) -> tuple[bool, int]:
            width, num_rows = _usual_width(samples[separator])
            return width > 1, num_rows

        self.separator = max(_SEPARATORS, key=fit)
        self.header = self._find_header(samples[self.separator], expected)

    def _find_header(self, sample: list[Record], expected: Collection[str]) -> Record:
        if not sample:
            raise ValueError(f"{self.path} is empty. It needs a header and one row per entry")
        width = _usual_width(sample)[0]
        # A title fills one cell, whether or not a spreadsheet pads it to the table's width.
        rows = [r for r in sample if sum(map(bool, r.cells)) >= min(width, 2)] or sample
        for record in rows[:10]:
            names = set(map(simplified, record.cells))
            if (
                len(record.cells) == width
                and len(names.intersection(expected)) >= min(len(expected), width, 2) > 0
            ):
                self._refuse_rows_above(record, rows)
                return record

        first, *below = rows
        if len(first.cells) != width:
            raise ValueError(
                f"{self.path}, line {first.line} has {len(first.cells)} cells, but most rows have "
                f"{width}. If it is a title, delete it"
            )
        columns = list(zip(*(r.cells for r in below if len(r.cells) == width), strict=True))
        for name, values in zip(first.cells, columns, strict=False):
            is_like_values = "0" in _shape(name) and _shape(name) in map(_shape, values)
            if name and (is_like_values or name in values):
                raise ValueError(
                    f"{self.path}, line {first.line} does not look like a header: {name!r} could "
                    "be a value of its column. Start with column names, or name the columns to read"
                )
        if _could_be_names_too(columns):
            raise ValueError(
                f"{self.path}: both line {first.line} and line {below[0].line} could be the "
                "header. Delete the title, or name the columns to read"
            )
        return first

    def _refuse_rows_above(self, header: Record, rows: list[Record]) -> None:
        if (
            len(
                above := [
                    r for r in rows if r.line < header.line and len(r.cells) == len(header.cells)
                ]
            )
            > 1
        ):
            raise ValueError(
                f"{self.path}, line {above[0].line} looks like data, but the header is on line "
                f"{header.line}. Move the header to the top"
            )

    def read(self) -> list[pa.ChunkedArray]:
        """Every column as text. Rows whose cells are all empty may remain."""
        names = [str(i) for i in range(len(self.header.cells))]

        def on_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
            return "error" if row.text.replace(self.separator, "").strip() else "skip"

        if next(self.rows(), None) is None:
            return [pa.chunked_array([], pa.string()) for _ in names]
        try:
            return pyarrow.csv.read_csv(
                self.path,
                pyarrow.csv.ReadOptions(
                    skip_rows=self.header.last_line, column_names=names, use_threads=False
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    invalid_row_handler=on_ragged_row,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ).columns
        except pa.ArrowInvalid as error:
            for line, _, cells in self.rows():
                if len(cells) != len(names):
                    raise ValueError(
                        f"{self.path}, line {line} has {len(cells)} cell(s), but the header has "
                        f"{len(names)}. Fill in what is missing, and quote values that hold "
                        f"{self.separator!r}"
                    ) from error
            raise ValueError(f"{self.path} cannot be read: {error}") from error

    def rows(self) -> Iterator[Record]:
        return (r for r in _records(self.path, self.separator) if r.line > self.header.line)
