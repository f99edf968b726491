"""One table from a file or a DataFrame, whose columns come out checked as text or as numbers."""

import os
from collections.abc import Collection, Mapping
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from .delimited import DelimitedFile, simplified

Column = str | int


class Source:
    """
    Args:
        table: A path, a DataFrame, an Arrow table or a dict of columns.
        description: Names a table that is not a file in messages.
        expected: Simplified column names that help to find a file's header.
    """

    def __init__(self, table: Any, description: str, expected: Collection[str] = ()) -> None:
        self.name = description
        self._file = None
        if isinstance(table, str | os.PathLike):
            path = Path(table)
            if not path.is_file():
                raise ValueError(f"There is no file {path}")
            self.name = str(path)
            if path.suffix.lower() in (".parquet", ".pq"):
                table = _read_parquet(path)
            else:
                self._file = DelimitedFile(path, expected)
                self.headers, self._columns = (
                    self._file.header.cells,
                    _without_blank_rows(self._file.read()),
                )
                return
        if isinstance(table, Mapping) or hasattr(table, "iloc"):
            columns = list(table.items())
        elif hasattr(table, "__arrow_c_stream__"):
            arrow = pa.table(table)
            columns = list(zip(arrow.column_names, arrow.columns, strict=True))
        else:
            raise ValueError(
                f"{self.name} must be a path or a DataFrame, not {type(table).__name__}"
            )
        self.headers, self._columns = (
            [str(name) for name, _ in columns],
            [values for _, values in columns],
        )
        if len(set(map(len, self._columns))) > 1:
            raise ValueError(f"The columns of {self.name} differ in length")

    def named_columns(self) -> list[int]:
        """All but those without a name, as the index that pandas writes."""
        return [i for i, name in enumerate(self.headers) if name.strip() and name != "Unnamed: 0"]

    def find(self, *names: str) -> int | None:
        """The column that has the first of these names, whatever its letter case and spaces."""
        for name in names:
            matches = [
                i for i, header in enumerate(self.headers) if simplified(header) == simplified(name)
            ]
            if matches:
                return matches[0] if len(matches) == 1 else None
        return None

    def column(self, column: Column) -> int:
        found = column if isinstance(column, int) else self.find(column)
        if found is None or not 0 <= found < len(self.headers):
            raise ValueError(
                f"{self.name} has no single column {column!r}. Its columns are {self.headers}"
            )
        return found

    def fail(self, row: int, problem: str) -> NoReturn:
        if self._file is None:
            raise ValueError(f"{self.name}, row {row + 1} (position {row}): {problem}")
        raise ValueError(
            f"{self.name}, line {next(islice(self._file.rows(), row, None)).line}: {problem}"
        )

    def text(self, column: int) -> pa.Array:
        """Trimmed, with "" for a missing value. A whole number has no decimal point."""
        values = self._arrow(column)
        if pa.types.is_floating(values.type):
            numbers = values.to_numpy(zero_copy_only=False)
            is_inexact = np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
            if is_inexact.any():
                problem = (
                    f"{self.headers[column]!r} holds a float too large to be exact. Read it as text"
                )
                self.fail(int(is_inexact.argmax()), problem)
            whole = pa.array(np.nan_to_num(numbers).astype(np.int64), mask=np.isnan(numbers))
            values = pc.if_else(numbers % 1 > 0, values.cast(pa.string()), whole.cast(pa.string()))
        try:
            return pc.utf8_trim_whitespace(values.cast(pa.large_string())).fill_null("")
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise ValueError(
                f"{self.name}: {self.headers[column]!r} holds {values.type}, not text"
            ) from error

    def ids(self, column: int) -> pa.Array:
        ids = self.text(column)
        for is_bad, problem in (
            (pc.equal(ids, ""), "is missing. Fill it in or delete the row"),
            (pc.match_substring(ids, "\n"), "spans several lines. Is a quote left open?"),
        ):
            if (row := pc.index(is_bad, True).as_py()) >= 0:
                self.fail(row, f"the id in {self.headers[column]!r} {problem}")
        return ids

    def numbers(self, column: int, minimum: float = -np.inf) -> np.ndarray:
        values = self._arrow(column)
        kind = values.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
            numbers = values.cast(pa.float64(), safe=False)
        else:
            values = text = self.text(column)
            if self._has_decimal_commas(text):
                text = pc.replace_substring(text, ",", ".")
            is_number = pc.match_substring_regex(text, r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
            numbers = pc.if_else(is_number, text, None).cast(pa.float64())
        array = numbers.to_numpy(zero_copy_only=False)
        if (is_bad := ~((array >= minimum) & (np.abs(array) <= np.finfo(np.float32).max))).any():
            row, wanted = int(is_bad.argmax()), "of at least 0, " * (minimum == 0)
            problem = f"{self.headers[column]!r} is {values[row].as_py()!r}, but must be a number "
            self.fail(row, f"{problem}{wanted}written like 1234.5")
        return array.astype(np.float32)

    @staticmethod
    def _has_decimal_commas(text: pa.Array) -> bool:
        """True if some comma cannot separate thousands, and no value has a point."""
        with_comma = text.filter(pc.match_substring(text, ","))
        thousands = pc.match_substring_regex(with_comma, r"^[+-]?[1-9]\d{0,2}(,\d{3})+$")
        return bool(thousands.false_count and not pc.any(pc.match_substring(text, ".")).as_py())

    def _arrow(self, column: int) -> pa.Array:
        values = self._columns[column]
        if not isinstance(values, pa.ChunkedArray | pa.Array):
            try:
                values = pa.array(values, from_pandas=True)
            except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
                # Numbers and text in one column.
                values = pa.array([None if _is_missing(value) else str(value) for value in values])
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        if pa.types.is_string(values.type):
            values = values.cast(pa.large_string())
        return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _is_missing(value: Any) -> bool:
    return not isinstance(value, int | str) and not pa.scalar(value, from_pandas=True).is_valid


def _without_blank_rows(columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    filled = reduce(
        pc.or_, (pc.not_equal(pc.utf8_trim_whitespace(column), "") for column in columns)
    )
    return [column.filter(filled) for column in columns]


def _read_parquet(path: Path) -> pa.Table:
    try:
        with path.open("rb") as file:
            return pyarrow.parquet.ParquetFile(file).read()
    except pa.ArrowInvalid as error:
        raise ValueError(f"{path} is not a whole Parquet file") from error
