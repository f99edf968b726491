"""Which columns of an edge table are its ends, and of what types. In doubt it asks."""

from collections.abc import Collection, Sequence
from typing import NoReturn

import numpy as np
import pyarrow as pa

from .header import HEADER_ADVICE
from .names import (
    PLAIN_TYPE,
    is_id_name,
    is_time_name,
    named_pairs,
    plain,
    type_key,
    type_name,
    words,
)
from .source import Source
from .values import DATE, WHOLE_NUMBER, is_among, is_no_number, matches, parse_numbers

_RELATIONS = ("relation", "rel", "predicate", "metaedge", "relationship", "relation_type")
_DETAILS = {
    *("weight", "rating", "score", "count", "n", "quantity", "qty", "price", "amount", "total"),
    *("value", "stars", "review", "comment", "note", "remark", "text", "description"),
}
_ROW_NUMBERS = ("index", "idx", "row", "rowid", "level0")
_ROLES = {"friend", "follower", "following", "manager", "parent", "neighbor", "neighbour", "sender"}
_THINGS = {"item", "product", "movie", "book", "song", "artist", "business", "tag", "category"}
_SAMPLE_ROWS = 1000
_SHARED_IDS = 0.25


def find_relation(source: Source) -> int | None:
    """The column that names each row's relation."""
    if not source.has_header:
        return 1 if _holds_triples(source) else None
    if (found := source.find(*_RELATIONS, "edge_type")) is None and named_pairs(source.headers):
        found = source.find("type", "interaction")
        # Gephi's column of that name tells the direction.
        if found is not None and matches(_sample(source, found), "(?i)^(un)?directed$").any():
            return None
        is_between = len(source.headers) == 3 and named_pairs(source.headers[::2])
        if found is None and is_between and _is_text(source, 1) and not _is_detail(source, 1):
            return 1
    return found if len(source.named_columns()) > 2 else None


def find_ends(
    source: Source,
    chosen: Sequence[int | None],
    used: Collection[int | None],
    types: Sequence[str] | None,
    known_types: Collection[str],
) -> list[int]:
    """
    Args:
        chosen: The two ends, where the user named them.
        used: The columns that serve another purpose.
        types: The types of the two ends, if the user named them.
        known_types: Those of the graph's other tables.
    """
    ends = list(chosen)
    if types and types[0] != types[1]:
        for end, node_type in enumerate(types):
            if ends[end] is None and (named := source.find_type(node_type)) not in ends:
                ends[end] = named
    if None in ends:
        free = [i for i in source.named_columns() if i not in (*ends, *used)]
        if len(free) < ends.count(None):
            free = [i for i in source.index if i not in free and _is_text(source, i)] + free
        if len(free) < ends.count(None):
            raise ValueError(
                f"{source.name} needs two columns of ids, but has {source.headers}. If they are "
                "split wrongly, name the separator (--separator)"
            )
        found = _clear_ends(source, free, ends.count(None), known_types)
        ends = [found.pop(0) if end is None else end for end in ends]
    if ends[0] == ends[1]:
        raise ValueError(f"{source.name}: both ends are the column {ends[0]}. Choose two columns")
    return [end for end in ends if end is not None]


def _clear_ends(source: Source, free: list[int], count: int, known: Collection[str]) -> list[int]:
    names = source.headers
    pairs = [pair[:2] for pair in named_pairs(names) if count == 2 and set(pair[:2]) <= set(free)]
    if len(free) > count:
        free = [i for i in free if plain(names[i]) not in _ROW_NUMBERS]
    if len(pairs) == 1:
        ahead = free[: min(map(free.index, pairs[0]))]
        if all(plain(names[i]) in ("id", "edgeid") or _is_detail(source, i) for i in ahead):
            return list(pairs[0])
    if len(free) == count:
        return free
    with_id = [i for i in free if is_id_name(names[i])]
    dated = [i for i in free if source.has_header and is_time_name(names[i])]
    undated = [i for i in free if i not in dated]
    for clear in (
        [i for i in free if i in source.index],
        # The first of `order_id,user_id,product` only numbers the rows.
        with_id if count == 2 and with_id == free[:2] and _repeats(source, free[0]) else [],
        undated[:count] if all(_is_detail(source, i) for i in undated[count:]) else [],
        [i for i in free if count == 2 and type_key(names[i]) in map(type_key, known)],
    ):
        if len(clear) == count:
            return clear
    _ask_for_ends(source)


def _ask_for_ends(source: Source) -> NoReturn:
    raise ValueError(
        f"{source.name}: it is not clear which of the columns "
        f"{[source.headers[i] for i in source.named_columns()]} are the two ends. Name them with "
        "EdgeTable(table, source, target) (--columns A,B), and a column of relation names with "
        "relation= (--relation)" + f". {HEADER_ADVICE}" * bool(source.file and source.has_header)
    )


def find_type_columns(source: Source, ends: Sequence[int]) -> list[int] | None:
    """As `node1_type` beside `node1`, or `x_type` beside `x_id`."""
    names = [type_name(source.headers[end]) for end in ends]
    found = [source.find(f"{name}_type", f"{name}_node_type") for name in names]
    # `user_type` beside `user` is a detail of the user.
    if None in found or not named_pairs([source.headers[end] for end in ends]):
        return None
    return [column for column in found if column is not None]


def find_types(
    source: Source, ends: Sequence[int], has_relations: bool, is_alone: bool, known: Collection[str]
) -> list[str]:
    """
    Args:
        is_alone: No other table needs to agree with this one on its types.
        known: The types that the graph has so far.
    """
    headers = [source.headers[end] for end in ends]
    names = [type_name(header) or PLAIN_TYPE for header in headers]
    if set(map(type_key, names)) <= set(map(type_key, known)):
        return names
    for first, _, *stems in named_pairs(headers):
        return list(map(str, stems[::-1] if first else stems))
    if type_key(names[0]) == type_key(names[1]):
        return [names[0]] * 2
    if not source.has_header and set(known) == {"source", "target"}:
        return ["source", "target"]
    left, right = (_distinct_ids(source, end) for end in ends)
    shared = int(is_among(left, right).sum())
    are_numbers = all(matches(ids, WHOLE_NUMBER).all() for ids in (left, right))
    if not source.has_header:
        if is_alone and PLAIN_TYPE not in known and not shared and not has_relations:
            return ["source", "target"]
        if has_relations or not are_numbers:
            return [PLAIN_TYPE] * 2
        problem, names = "numbers may count one kind of node or two", ["user", "item"]
    elif shared > _SHARED_IDS * min(len(left), len(right)) and not (
        are_numbers and _overlap_by_chance(headers, left, right, shared)
    ):
        problem = f"{shared:,} ids are in both {headers[0]!r} and {headers[1]!r}"
    else:
        return names
    raise ValueError(
        f"{source.name}: {problem}. Name the types of the ends with types= (--types "
        f"{PLAIN_TYPE},{PLAIN_TYPE} for one type, --types {names[0]},{names[1]} for two)"
    )


def _overlap_by_chance(headers: list[str], left: pa.Array, right: pa.Array, shared: int) -> bool:
    """Two kinds of node that are each numbered from 1 share ids too."""
    first, second = (set(words(header)) - {"id"} for header in headers)
    if first & second or _ROLES & (first | second):
        return False
    if _THINGS & (first | second):
        return True
    few, many = sorted(map(parse_numbers, (left, right)), key=len)
    density = ((many >= few.min()) & (many <= few.max())).sum() / (np.ptp(few) + 1)
    return shared < 0.8 * len(many) and shared < 4 * density * len(few)


def _holds_triples(source: Source) -> bool:
    """Three columns, with a few words in the middle one and ids of one kind around it."""
    if len(source.headers) != 3 or not _is_text(source, 1):
        return False
    head, relation, tail = (source.text(i).dictionary for i in range(3))
    if len(relation) > max(len(head), len(tail)) or _is_text(source, 0) != _is_text(source, 2):
        return False
    if _is_text(source, 0) and is_among(head, tail).any():
        return not is_among(relation, head).any()
    is_prose = matches(tail, f" |{DATE}").any()
    return len(relation) <= len(tail) and not is_prose and not matches(relation, r"\d").any()


def _sample(source: Source, column: int) -> pa.Array:
    """The first values that are not missing, as text."""
    try:
        text = source.values(column)[:_SAMPLE_ROWS].drop_null().cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.array([], pa.large_string())
    return text.filter(~is_no_number(text))


def _distinct_ids(source: Source, column: int) -> pa.Array:
    ids = source.text(column).dictionary
    return ids.filter(~is_no_number(ids))


def _is_text(source: Source, column: int) -> bool:
    return bool(np.isnan(parse_numbers(_sample(source, column))).any())


def _repeats(source: Source, column: int) -> bool:
    return len(source.text(column).dictionary) < len(source)


def _is_detail(source: Source, column: int) -> bool:
    """By its name or its values, the column describes the edge and holds no ids."""
    name, sample = source.headers[column], _sample(source, column)
    if not source.has_header:
        return not _is_text(source, column) or bool(matches(sample, DATE).all())
    last_word = "".join(words(name)[-1:])
    return not is_id_name(name) and bool(
        is_time_name(name)
        or not _DETAILS.isdisjoint([last_word, last_word.removesuffix("s")])
        or matches(sample, DATE).all()
        or (not _is_text(source, column) and (parse_numbers(sample) % 1).any())
    )
