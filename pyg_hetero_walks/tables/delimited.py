"""A text file as columns of text. PyArrow decompresses, splits and unquotes it."""

import re
from collections import Counter
from functools import reduce
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

NO_VALUE = ("", r"\N", "NULL", "NaN", "<NA>", "#N/A")
_SEPARATORS = ("\t", ";", ",", "::", "|")
_SAMPLE_BYTES = 2**16
_BLOCK_BYTES = 2**24
_QUOTED = r'"(?:[^"]|"")*"'
_LEADING_COMMENTS = re.compile(rb"(?:(?:(?:#[# ]|% )[^\r\n]*|[#%]|[ \t]*)(?:\r\n?|\n))*")
_QUOTE_ADVICE = "If quotes are ordinary characters in this file, pass quotes=False (--no-quotes)"


class DelimitedFile:
    """Every row that is not blank or a comment, the header among them.

    Attributes:
        last_comment: The cells of the comment just above the first row, where SNAP names columns.
    """

    def __init__(self, path: Path, separator: str | None, quotes: bool | None) -> None:
        self.path = path
        content = self._content()
        comments = _LEADING_COMMENTS.match(content)[0]  # type: ignore[index]
        content = content[len(comments) :]
        self._lines_above = len(comments.splitlines())
        self._has_comments = bool(comments.strip())
        sample = content[:_SAMPLE_BYTES].decode(errors="ignore")
        sample = sample if quotes is False else re.sub(_QUOTED, "_", sample)
        lines = [line for line in re.split("[\r\n]", sample) if line.strip() and line[:2] != "# "]
        self.separator = separator or _separator_of(lines)
        self._width = _usual_width(lines, self.separator)[0]
        comment = b"".join(comments.strip().splitlines()[-1:]).decode().lstrip("#% ")
        self.last_comment = _split(comment, self.separator)

        content, self._delimiter = _with_one_byte_separator(content, self.separator)
        has_quotes = quotes is not False and b'"' in content
        self._all = self._parse(self._well_quoted(content) if has_quotes else content, has_quotes)
        self._kept = self._rows_to_keep(content)
        self.columns = self._all if self._kept.all() else [c.filter(self._kept) for c in self._all]
        if has_quotes and quotes is None and content.count(b"\n") != len(self._kept):
            self._refuse_rows_inside_quotes()

    def line(self, row: int) -> int:
        """Where a row of `columns` starts."""
        place = int(np.flatnonzero(self._kept)[row])
        inside = (pc.sum(pc.count_substring(c[:place], "\n")).as_py() or 0 for c in self._all)
        return self._lines_above + place + 1 + sum(inside)

    def _fail(self, line: int, problem: str) -> NoReturn:
        raise ValueError(f"{self.path}, line {line} {problem}")

    def _content(self) -> bytes:
        not_text = f"{self.path} is not UTF-8 text. Unpack it, or save it as 'CSV UTF-8'"
        try:
            with pa.input_stream(self.path) as stream:
                content = stream.read().removeprefix(b"\xef\xbb\xbf")
            _as_text(content).validate(full=True)
        except pa.ArrowInvalid as error:
            raise ValueError(not_text) from error
        except OSError as error:
            raise ValueError(f"{self.path} cannot be read: {error}") from error
        if b"\0" in content[:16] or b"\0\0" in content[:512]:
            raise ValueError(not_text)
        return content if content.endswith(b"\n") else content + b"\n"

    def _well_quoted(self, content: bytes) -> bytes:
        """PyArrow accepts any quoting: it reads `"Big" Hall` as `Big Hall`, and an open quote as
        one value to the end of the file."""
        ends = rf"\x{ord(self._delimiter):02x}\r\n"
        cell = rf'(?:{_QUOTED}| *(?:[^" {ends}][^{ends}]*)?)[{ends}]'
        if pc.match_substring_regex(_as_text(content), rf"\A(?:{cell})*\z")[0].as_py():
            return content
        if self.separator != " ":
            padded = rf"(?:^|(?<=[{ends}])) *({_QUOTED}) *"
            content = re.sub(padded.encode(), rb"\1", content)
        end = re.match(f"(?:{cell})*+".encode(), content).end()  # type: ignore[union-attr]
        if end < len(content):
            line = self._lines_above + len((content[:end] + b".").splitlines())
            problem = "has a quote that is left open, or closed before the end of its cell"
            self._fail(line, f"{problem}. Mend it. {_QUOTE_ADVICE}")
        return content

    def _parse(self, content: bytes, has_quotes: bool) -> list[pa.ChunkedArray]:
        """Rows of another width are set aside. The short ones then come back, filled up."""
        ragged: list[pyarrow.csv.InvalidRow] = []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "error" if row.actual_columns > self._width and self._is_data(row) else "skip"

        def read(text: bytes) -> pa.Table:
            names = [str(i) for i in range(self._width)]
            return pyarrow.csv.read_csv(
                pa.BufferReader(text or b"\n"),
                # Only on one thread does it number the rows.
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=_BLOCK_BYTES
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter,
                    quote_char='"' if has_quotes else False,
                    newlines_in_values=has_quotes,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
                ),
            )

        try:
            table = read(content)
        except pa.ArrowInvalid as error:
            if ragged and ragged[-1].actual_columns > self._width:
                self._fail_as_ragged(ragged[-1])
            raise ValueError(f"{self.path} cannot be read: {error}") from error
        if not ragged:
            return table.columns
        self._check_short_rows(table, ragged)
        filled = (
            row.text + self._delimiter * (self._width - row.actual_columns)
            if self._is_data(row)
            else ""
            for row in ragged
        )
        table = pa.concat_tables([table, read("".join(f"{row}\n" for row in filled).encode())])
        is_ragged = np.zeros(len(table), bool)
        is_ragged[[row.number - 1 for row in ragged]] = True
        return table.take(is_ragged.argsort(kind="stable").argsort(kind="stable")).columns

    def _is_data(self, row: pyarrow.csv.InvalidRow) -> bool:
        return row.text.replace(self._delimiter, "").strip()[:1] not in ("", "#")

    def _check_short_rows(self, table: pa.Table, ragged: list[pyarrow.csv.InvalidRow]) -> None:
        """A row may stop early if it is a title, or lacks only what other rows leave empty too.
        Any other may have lost a cell in its middle."""
        is_filled = reduce(np.logical_or, map(_is_filled, table.columns))
        needed = [
            i
            for i, column in enumerate(table.filter(is_filled).columns)
            if not pc.any(pc.is_in(column, pa.array(NO_VALUE, column.type))).as_py()
        ]
        for count, row in enumerate(ragged):
            is_title = row.number - count <= is_filled.argmax() + 1
            if self._is_data(row) and not is_title and row.actual_columns <= max([1, *needed]):
                self._fail_as_ragged(row)

    def _fail_as_ragged(self, row: pyarrow.csv.InvalidRow) -> NoReturn:
        self._fail(
            self._lines_above + row.number,
            f"has {row.actual_columns} cell(s), but most rows have {self._width}: "
            f"{row.text[:60]!r}. Delete a title, fill in what is missing and quote values that "
            f"hold {self.separator!r}, or name another separator (--separator)",
        )

    def _rows_to_keep(self, content: bytes) -> np.ndarray:
        first = self._all[0]
        self._kept = kept = _is_filled(first)
        unsure = np.flatnonzero(~kept)
        if len(unsure):
            kept[unsure] = reduce(np.logical_or, (_is_filled(c.take(unsure)) for c in self._all))
        is_comment = pc.starts_with(first, "# ").to_numpy()
        if is_comment.any() and b'"# ' in content:
            is_comment = np.zeros_like(kept)
        if is_comment.any() and not self._has_comments:
            line = self.line(int(kept[: is_comment.argmax()].sum()))
            self._fail(line, "could be a comment or a row. Delete it, or quote its first cell")
        kept &= ~is_comment
        if not kept.any():
            raise ValueError(f"{self.path} is empty. It needs a header and one row per entry")
        return kept

    def _refuse_rows_inside_quotes(self) -> None:
        """Two stray quotes make valid CSV, with the rows between them as one value."""
        separator = rf"\x{ord(self._delimiter):02x}"

        def cells(num_separators: int) -> str:
            return rf"[^{separator}\r\n]*(?:{separator}[^{separator}\r\n]*){{{num_separators}}}"

        # Prose has a space after each comma, which tells it from rows unless they have one too.
        is_spaced = self.columns[-1][0].as_py().startswith(" ")
        unlike_prose = separator if is_spaced else rf"{separator}(?:[^ ]|$)"
        for i, column in enumerate(self.columns):
            between = rf"(?:{cells(self._width - 1)}[\r\n]|\s)*"
            rows = rf"\A{cells(self._width - 1 - i)}[\r\n]{between}{cells(i)}\z"
            is_bad = pc.and_(*(pc.match_substring_regex(column, p) for p in (rows, unlike_prose)))
            if (found := pc.index(is_bad, True).as_py()) >= 0:
                self._fail(
                    self.line(found),
                    f"opens a quote that takes in the rows below it. {_QUOTE_ADVICE}. If that is "
                    "one value, pass quotes=True (--quotes)",
                )


def _as_text(content: bytes) -> pa.Array:
    offsets = pa.py_buffer(np.array([0, len(content)], np.int64))
    return pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(content))


def _is_filled(column: pa.ChunkedArray) -> np.ndarray:
    return pc.binary_length(column).to_numpy().astype(bool) & ~pc.utf8_is_space(column).to_numpy()


def _split(line: str, separator: str) -> list[str]:
    return line.split(None if separator == " " else separator)


def _usual_width(lines: list[str], separator: str) -> tuple[int, int]:
    """The commonest number of cells in a line, the larger on a tie, and how many have it."""
    widths = Counter(len(_split(line, separator)) for line in lines)
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _separator_of(lines: list[str]) -> str:
    """The one that splits the most lines alike. Spaces also occur in names, so they come last."""
    fits = {s: count for s in _SEPARATORS for width, count in [_usual_width(lines, s)] if width > 1}
    if fits:
        return max(fits, key=fits.__getitem__)
    return " " if lines and len(lines[0].split()) == _usual_width(lines, " ")[0] > 1 else ","


def _with_one_byte_separator(content: bytes, separator: str) -> tuple[bytes, str]:
    """PyArrow splits at one ASCII character, and reads two in a row as an empty cell."""
    if separator == " ":
        if any(run in b"\n" + content for run in (b"  ", b"\t", b"\n ", b" \n", b" \r")):
            content = b"\n".join(b" ".join(line.split()) for line in content.splitlines()) + b"\n"
    elif len(separator.encode()) > 1:
        return content.replace(separator.encode(), b"\x1f"), "\x1f"
    return content, separator
