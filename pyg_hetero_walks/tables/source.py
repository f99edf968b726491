"""One table from a file or a DataFrame: its columns, and where each row came from."""

import os
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet

from .delimited import DelimitedFile
from .header import find_header
from .names import plain, simplified, type_key

Column = str | int
_UNNAMED = ("", "Unnamed: 0", "__index_level_0__")


@dataclass(frozen=True, kw_only=True)
class TextFormat:
    """How a text file is written. With None it is read off the file, which asks when in doubt.

    Args:
        separator: Any text. " " stands for any run of spaces and tabs.
        header: Whether the first row names the columns.
        quotes: Whether a double quote starts a quoted value, or is an ordinary character.
    """

    separator: str | None = None
    header: bool | None = None
    quotes: bool | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and (
            not self.separator or set(self.separator) & set('"\r\n')
        ):
            raise ValueError(f"{self.separator!r} cannot be a separator. Give one such as ';'")
        for name in ("header", "quotes"):
            if not isinstance(getattr(self, name), bool | None):
                raise ValueError(f"'{name}' must be True, False or None")


class Source:
    """
    Args:
        table: A path, a DataFrame, an Arrow table or a dict of columns.
        description: Names a table that is not a file in messages.
        expected: The columns that will be asked for, which help to find a file's header.

    Attributes:
        index: The columns that were a pandas index.
        relation: What a relation named after the table is called.
    """

    def __init__(
        self, table: Any, description: str, form: TextFormat, expected: Collection[Column] = ()
    ) -> None:
        self.name, self.has_header = description, True
        self.relation = "to"
        self.file: DelimitedFile | None = None
        self.index: list[int] = []
        self._text: dict[int, pa.Array] = {}
        self.is_file = isinstance(table, str | os.PathLike)
        if self.is_file:
            path = Path(table)
            self.name, self.relation = str(path), relation_name(path)
            if not path.exists():
                raise ValueError(f"There is no file {path}")
            if path.is_dir() or path.suffix.lower() in (".parquet", ".pq"):
                self._take_arrow(_read_parquet(path))
            else:
                self._take_text(DelimitedFile(path, form.separator, form.quotes), form, expected)
        elif hasattr(table, "iloc"):
            frame = table.to_frame() if table.ndim == 1 else table
            levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
            self._take([*frame.items()], [(level.name, level) for level in levels])
        elif isinstance(table, Mapping):
            self._take([*table.items()], [])
        elif hasattr(table, "__arrow_c_stream__"):
            self._take_arrow(pa.table(table))
        else:
            raise ValueError(
                f"{self.name} must be a path or a DataFrame, not {type(table).__name__}"
            )
        if len(set(map(len, self._columns))) > 1:
            raise ValueError(f"The columns of {self.name} differ in length")

    def _take(self, columns: list[tuple[Any, Any]], index: list[tuple[Any, Any]]) -> None:
        """The index comes last, so that positions count as `iloc` does."""
        taken = {name for name, _ in columns}
        index = [("" if name is None else name, v) for name, v in index if name not in taken]
        self.headers = [str(name) for name, _ in columns + index]
        self._columns = [values for _, values in columns + index]
        self.index = list(range(len(columns), len(self.headers)))

    def _take_arrow(self, table: pa.Table) -> None:
        columns = list(zip(table.column_names, table.columns, strict=True))
        levels = (table.schema.pandas_metadata or {}).get("index_columns", [])
        index = [column for column in columns if column[0] in levels]
        for level in levels:
            # pandas stores evenly spaced ids as a range.
            if isinstance(level, dict) and level["name"] is not None:
                values = np.arange(level["start"], level["stop"], level["step"])
                index += [(level["name"], values)] * (len(values) == len(table))
        self._take([column for column in columns if column[0] not in levels], index)

    def _take_text(self, file: DelimitedFile, form: TextFormat, wanted: Collection[Column]) -> None:
        names = [column for column in wanted if isinstance(column, str) and not column.isdecimal()]
        headers, self._first_row = find_header(file, form.header, names, len(names) < len(wanted))
        self.file, self.has_header = file, headers is not None
        self.headers = headers or [str(i) for i in range(len(file.columns))]
        self._columns = [column[self._first_row :] for column in file.columns]
        self.index = [0] * (self.headers[0] in _UNNAMED)
        if headers and len(headers) > 1:
            for row in np.flatnonzero(pc.equal(self._columns[0], headers[0]).to_numpy())[:100]:
                if [column[row].as_py().strip() for column in self._columns] == headers:
                    self.fail(int(row), "the header comes again. Delete this line")

    def __len__(self) -> int:
        return len(self._columns[0]) if self._columns else 0

    def named_columns(self) -> list[int]:
        """Those of a named index first, and none without a name, as the row numbers of pandas."""
        order = dict.fromkeys([*self.index, *range(len(self.headers))])
        return [i for i in order if self.headers[i].strip() not in _UNNAMED]

    def find(self, *names: str) -> int | None:
        """The column that has the first of these names, however its words are joined."""
        for name in names:
            for form in (str, simplified, plain):
                matches = [i for i, header in enumerate(self.headers) if form(header) == form(name)]
                if len(matches) == 1:
                    return matches[0]
        return None

    def find_type(self, node_type: str) -> int | None:
        """The column of a type's ids: `item`, else `item_id` or `itemId`."""
        return self.find(node_type, f"{type_key(node_type)}_id", type_key(node_type))

    def position(self, column: Column) -> int | None:
        found = int(column) if isinstance(column, Integral) else self.find(str(column))
        if found is None and str(column).isdecimal():
            found = int(column)
        return found if found in range(len(self.headers)) else None

    def column(self, column: Column) -> int:
        if (found := self.position(column)) is None:
            raise ValueError(
                f"{self.name} has no single column {column!r}. Its columns are {self.headers}"
            )
        return found

    def fail(self, row: int, problem: str) -> NoReturn:
        if self.file is None:
            raise ValueError(f"{self.name}, row {row + 1} (position {row}): {problem}")
        raise ValueError(f"{self.name}, line {self.file.line(self._first_row + row)}: {problem}")

    def values(self, column: int) -> pa.Array | pa.ChunkedArray:
        values = self._columns[column]
        if not isinstance(values, pa.ChunkedArray | pa.Array):
            values = values.numpy(force=True) if hasattr(values, "is_cuda") else values
            try:
                values = pa.array(values, from_pandas=True)
            except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
                # Numbers and text in one column.
                values = pa.array([None if _is_missing(value) else str(value) for value in values])
        if not len(values):  # PyArrow 18 cannot encode a column without chunks.
            values = pa.array([], values.type)
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        if pa.types.is_string(values.type):
            values = values.cast(pa.large_string())
        self._columns[column] = values
        return values

    def text(self, column: int) -> pa.DictionaryArray:
        """The distinct values in order of appearance, and which of them each row has.

        They are trimmed, with "" for a missing value. A whole number has no decimal point.
        """
        if column not in self._text:
            try:
                coded = _coded(self.values(column))
                self._text[column] = recoded(coded, self._as_text(column, coded))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise ValueError(
                    f"{self.name}: {self.headers[column]!r} holds {self.values(column).type}, "
                    "not text or numbers"
                ) from error
        return self._text[column]

    def _as_text(self, column: int, coded: pa.DictionaryArray) -> pa.Array:
        values = coded.dictionary
        if pa.types.is_floating(values.type):
            numbers = values.to_numpy(zero_copy_only=False)
            with np.errstate(invalid="ignore"):
                is_whole = (numbers % 1 == 0) & (np.abs(numbers) < 2.0**63)
            whole = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
            values = pc.if_else(is_whole, whole, values.cast(pa.string()))
            values = pc.if_else(np.isnan(numbers), "", values)
        return tidy(values.cast(pa.large_string()).fill_null(""))

    def refuse(self, column: int, is_bad: Any, problem: str) -> None:
        """Fails at the first row whose value `is_bad`, a mask over the column's distinct texts."""
        if (is_bad := np.asarray(is_bad)).any():
            text = self.text(column)
            row = int(is_bad[text.indices.to_numpy()].argmax())
            self.fail(row, f"{self.headers[column]!r} is {text[row].as_py()[:60]!r}, {problem}")


def relation_name(path: str | os.PathLike[str]) -> str:
    file = Path(os.path.abspath(path))
    return Path(file.stem).stem if file.suffix in (".gz", ".bz2", ".zst", ".lz4") else file.stem


def _coded(values: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    """The distinct values, short texts padded with NUL, and which of them each row has."""
    values = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    is_text = pa.types.is_large_string(values.type) and len(values) and not values.null_count
    if not is_text or pc.max(pc.binary_length(values)).as_py() > 8:
        coded = values.dictionary_encode(null_encoding="encode")
        return coded.combine_chunks() if len(values) else values.chunk(0).dictionary_encode()
    # Hashing is most of the time that reading takes, and is far faster for integers.
    padded = (pc.ascii_rpad(chunk, 8, "\0").cast(pa.binary(8)) for chunk in values.chunks)
    coded = (
        pa.chunked_array([p.view(pa.uint64()) for p in padded]).dictionary_encode().combine_chunks()
    )
    texts = coded.dictionary.view(pa.binary(8)).cast(pa.large_binary()).cast(values.type)
    return pa.DictionaryArray.from_arrays(coded.indices, texts)


def tidy(text: pa.Array) -> pa.Array:
    """Without surrounding spaces, and with spaces and accented letters in one form."""
    text = pc.utf8_trim_whitespace(pc.ascii_rtrim(text, "\0"))
    if pc.string_is_ascii(text).false_count:
        spaced = pc.replace_substring(text, "\xa0", " ").to_pylist()
        return pa.array([unicodedata.normalize("NFC", t) for t in spaced], text.type)
    return text


def recoded(coded: pa.DictionaryArray, dictionary: pa.Array) -> pa.DictionaryArray:
    """With each distinct value replaced, which may make some equal."""
    if dictionary.equals(coded.dictionary):
        return coded
    merged = dictionary.dictionary_encode()
    return pa.DictionaryArray.from_arrays(merged.indices.take(coded.indices), merged.dictionary)


def _is_missing(value: Any) -> bool:
    return not isinstance(value, int | str) and not pa.scalar(value, from_pandas=True).is_valid


def _read_parquet(path: Path) -> pa.Table:
    try:
        if path.is_file():
            with path.open("rb") as file:
                return pyarrow.parquet.ParquetFile(file).read()
        parts = pyarrow.dataset.dataset(path.resolve(), partitioning="hive")
        if not parts.files:
            raise ValueError(f"The folder {path} holds no Parquet files")
        # Folder names such as user=007 are text too.
        keys = (
            parts.partitioning.schema.names
            if "=" in parts.files[0][len(str(path.resolve())) :]
            else []
        )
        as_text = pyarrow.dataset.partitioning(
            pa.schema(dict.fromkeys(keys, pa.string())), flavor="hive"
        )
        return pyarrow.dataset.dataset(path.resolve(), partitioning=as_text).to_table()
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise ValueError(
            f"{path} is not a whole Parquet file, or a folder of like parts: {error}"
        ) from error
