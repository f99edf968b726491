"""A column's values as ids, numbers or times."""

from collections.abc import Collection
from contextlib import suppress
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .delimited import NO_VALUE
from .source import Source

# These are also names and country codes, so they mean "missing" only among numbers or dates.
_NO_NUMBER = ("NA", "na", "N/A", "n/a", "nan", "NaT", "null", "Null", "None", "none", "-", "?")
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
WHOLE_NUMBER = r"^-?(0|[1-9]\d*)(\.0+)?$"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = (
    rf"^(\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?[-/. ](\d\d?|{_MONTH})[-/. ]\d{{4}}"
    rf"|\d\d?/\d\d?/\d\d|{_MONTH} \d\d?, \d{{4}})($|[ T]\d)"
)
_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y")
_NAMED_DAYS = ("%d-%b-%Y", "%d %b %Y", "%b %d, %Y")
_HOURS = ("", " %H:%M", " %H:%M:%S")
_ISO = "ISO"


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def is_among(text: pa.Array, values: Collection[str] | pa.Array) -> np.ndarray:
    value_set = values if isinstance(values, pa.Array) else pa.array(list(values), text.type)
    return pc.is_in(text, value_set).to_numpy(zero_copy_only=False)


def is_blank(text: pa.Array) -> np.ndarray:
    return is_among(text, NO_VALUE)


def is_no_number(text: pa.Array) -> np.ndarray:
    return is_among(text, [*NO_VALUE, *_NO_NUMBER])


def missing_ids(source: Source, column: int, markers: Collection[str] | None) -> np.ndarray:
    """Which of the column's distinct texts stand for no id. Damaged ids are refused."""
    ids, values = source.text(column).dictionary, source.values(column)
    source.refuse(
        column, pc.match_substring(ids, "\n"), "an id of several lines. Is a quote left open?"
    )
    rounded = "a float too large to be exact, so ids may have merged. Read and save them as text"
    if pa.types.is_floating(values.type):
        largest = 2.0 ** (np.finfo(values.type.to_pandas_dtype()).nmant + 1)
        source.refuse(column, np.abs(parse_numbers(ids)) >= largest, rounded)
    if pc.any(pc.match_substring(ids, "+")).as_py():
        source.refuse(column, matches(ids, r"^\d(\.\d+)?[eE]\+\d\d$"), rounded)
    if source.file and matches(ids[-1:], "(?i)^(grand )?(totals?|sum):?$").any():
        is_last = np.arange(len(ids)) == len(ids) - 1
        if (source.text(column).indices.to_numpy()[:-1] < len(ids) - 1).all() and (
            matches(ids, r"\d") | is_last
        ).all():
            source.refuse(column, is_last, "which looks like a sum. Delete the row, or move it up")
    if markers is not None:
        return is_among(ids, ["", *markers])
    missing = is_no_number(ids)
    others = ids.filter(~missing) if missing.any() else ids[:0]
    return missing if len(others) and matches(others, WHOLE_NUMBER).all() else is_blank(ids)


def parse_numbers(text: pa.Array, decimal_commas: bool = False) -> np.ndarray:
    """NaN for what is not a number."""
    if decimal_commas:
        text = pc.replace_substring(text, ",", ".")
    numbers = pc.if_else(matches(text, _NUMBER), text, None).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def has_decimal_commas(text: pa.Array) -> bool:
    """True if some comma cannot separate thousands, and no value has a point."""
    with_comma = text.filter(pc.match_substring(text, ","))
    thousands = matches(with_comma, r"^[+-]?[1-9]\d{0,2}(,\d{3})+$")
    return not thousands.all() and not matches(text, r"\.").any()


def is_numeric(values: pa.Array) -> bool:
    kind = values.type
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def weights(source: Source, column: int, rows: np.ndarray | None) -> np.ndarray:
    """float32. Only `rows`, or all with None, need to have one."""
    found = numbers(source, column)
    _require(source, column, found >= 0, "a number of at least 0", rows)
    return found.astype(np.float32)


def _require(
    source: Source, column: int, is_good: np.ndarray, wanted: str, rows: np.ndarray | None = None
) -> None:
    is_good = is_good if rows is None else is_good[rows]
    if not is_good.all():
        row = int(is_good.argmin() if rows is None else rows[is_good.argmin()])
        value = source.values(column)[row].as_py()
        source.fail(row, f"{source.headers[column]!r} is {value!r}, but must be {wanted}")


def numbers(source: Source, column: int, advice: str = "") -> np.ndarray:
    """float64, with NaN for a missing value."""
    values = source.values(column)
    if not is_numeric(values):
        # Most columns are clean, and many have as many distinct values as rows.
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            values = values.cast(pa.float64())
    if is_numeric(values):
        found = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        is_missing = np.isnan(found)
    else:
        text = source.text(column)
        rows = text.indices.to_numpy()
        found = parse_numbers(text.dictionary, has_decimal_commas(text.dictionary))[rows]
        is_missing = is_no_number(text.dictionary)[rows]
    largest = np.finfo(np.float32).max
    is_good = ((-largest <= found) & (found <= largest)) | is_missing
    _require(source, column, is_good, f"a number written like 1234.5{advice}")
    return found


def seconds(
    source: Source, column: int, day_format: str | None = None, advice: str = ""
) -> tuple[np.ndarray, str]:
    """Dates as float64 seconds since 1970, with NaN for a missing one, and how days are written.

    Args:
        day_format: How they were written before, which settles 01/02/2024.
    """
    values = source.values(column)
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return _since_1970(values), _ISO
    coded = source.text(column)
    text, rows = coded.dictionary, coded.indices.to_numpy()
    text = pc.if_else(is_missing := is_no_number(text), None, text)
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            iso = pc.replace_substring_regex(text, " UTC$", "Z") if zone else text
            return _since_1970(iso.cast(pa.timestamp("us", zone)))[rows], _ISO

    readings = {day: np.full(len(text), np.nan) for day in _DAYS + _NAMED_DAYS}
    for day, hour in product(readings, _HOURS):
        found = _since_1970(pc.strptime(text, day + hour, "s", error_is_null=True))
        readings[day] = np.fmax(readings[day], found)
    # strptime would take the year 24 for 24 AD.
    is_dated = matches(coded.dictionary, r"\d{4}")
    unread = {day: (np.isnan(found) | ~is_dated) & ~is_missing for day, found in readings.items()}
    best = min(unread, key=lambda day: (unread[day].sum(), day != day_format))
    source.refuse(column, unread[best], f"but must be a date written like 2024-12-31{advice}")
    for other in () if best == day_format else (d for d in unread if not unread[d].any()):
        problem = f"which could have the day or the month first. Write it like 2024-12-31{advice}"
        source.refuse(column, (readings[other] != readings[best]) & ~is_missing, problem)
    return readings[best][rows], best


def times(source: Source, column: int, rows: np.ndarray | None) -> np.ndarray:
    """Numbers as they are and dates as seconds since 1970: int64 if all are whole."""
    values = source.values(column)
    if not pa.types.is_temporal(values.type) and not values.null_count:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return np.array(values.cast(pa.int64()))
    is_date = matches(source.text(column).dictionary[:100], DATE).any()
    found = seconds(source, column)[0] if is_date else numbers(source, column)
    _require(source, column, ~np.isnan(found), "a number or a date", rows)
    found = np.nan_to_num(found)
    return found if (found % 1).any() else found.astype(np.int64)


def _since_1970(stamps: pa.Array) -> np.ndarray:
    microseconds = stamps.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return microseconds.to_numpy(zero_copy_only=False) / 1e6
