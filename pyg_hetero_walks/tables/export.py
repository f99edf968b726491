"""A ranking as a CSV or Parquet file."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from ..checks import FilePath
from ..nn.io import partial_file
from .folder import read_schema

_OUR_COLUMNS = {"source", "rank", "target", "score"}


def check_ranking_file(path: FilePath, overwrite: bool) -> None:
    """Raises whatever would stop the writing."""
    file = Path(path)
    if file.suffix.lower() not in (".csv", ".parquet"):
        raise ValueError(f"{path} must end in .csv or .parquet")
    with partial_file(file):
        pass
    if file.exists() and not _OUR_COLUMNS.issubset(_columns(file)):
        raise ValueError(f"{path} is not an earlier ranking, so it stays. Choose another name")
    if file.exists() and not overwrite:
        raise ValueError(f"{path} exists. Choose another name, or ask to overwrite (--overwrite)")


def write_ranking(table: pa.Table, path: FilePath) -> None:
    with partial_file(path) as file:
        if Path(path).suffix.lower() == ".parquet":
            pyarrow.parquet.write_table(table, file)
        else:
            columns = dict(zip(table.column_names, map(_inert, table.columns), strict=True))
            pyarrow.csv.write_csv(pa.table(columns), file)
        file.close()
        Path(file.name).replace(Path(path).resolve())


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    marked = pc.replace_substring_regex(column, r"^([-+=@\t\r\x{ff1d}])", r"'\1")
    return pc.if_else(pc.match_substring_regex(column, r"^-\d+$"), column, marked)


def _columns(file: Path) -> list[str]:
    try:
        if file.suffix.lower() == ".parquet":
            return read_schema(file).names
        with pyarrow.csv.open_csv(file) as reader:
            return reader.schema.names
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return []
