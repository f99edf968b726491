"""What the name of a column says about it."""

import re
from collections.abc import Iterable, Sequence

_END_MARKS = (
    *[(s, t) for s in ("source", "src") for t in ("target", "dst", "dest", "tgt", "destination")],
    *[("origin", t) for t in ("dest", "destination")],
    ("from", "to"),
    ("head", "tail"),
    ("subject", "object"),
    ("start", "end"),
    ("parent", "child"),
    ("citing", "cited"),
    ("follower", "followee"),
    ("1", "2"),
    ("a", "b"),
    ("x", "y"),
)
_TIME_WORDS = {"time", "timestamp", "date", "datetime", "ts", "at", "when", "since", "day", "year"}
PLAIN_TYPE = "node"


def simplified(name: object) -> str:
    return re.sub(r"[\s_]+", "_", str(name).strip().lower())


def words(name: str) -> list[str]:
    """`itemId`, `Item ID` and `item_id` are all "item", "id". Neo4j's `:float` is left out."""
    name = re.sub(r"(?<=\w):(int|long|float|double|string|date|datetime)$", "", name.strip())
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def plain(name: str) -> str:
    return "".join(words(name)) or name


def is_id_name(name: str) -> bool:
    return words(name)[-1:] in (["id"], ["uuid"], ["guid"])


def is_time_name(name: str) -> bool:
    return not is_id_name(name) and not _TIME_WORDS.isdisjoint(words(name)[-1:])


def type_key(name: str) -> str:
    """Equal for all spellings of one node type."""
    return plain(name).removesuffix("id") or "id"


def type_name(header: str) -> str:
    """The node type that a column is named after."""
    return simplified(re.sub(r"(?<=\w)[\s_.-]+[iI][dD]$|(?<=[a-z])I[dD]$|^#", "", header))


def spelled_as(name: str, node_types: Iterable[str]) -> str:
    """The one of `node_types` that `name` means, or else `name`."""
    same = [t for t in node_types if type_key(t) == type_key(name)]
    return name if name in same or not same else same[0]


def named_pairs(headers: Sequence[str]) -> list[tuple[int, int, str, str]]:
    """The columns named as two ends, such as `src,dst` or `user1,user2`, and their node types."""
    marked: dict[str, list[tuple[int, str]]] = {}
    for column, header in enumerate(headers):
        parts = [word for word in words(header) if word != "id"]
        for place in {0, len(parts) - 1} if parts and not is_time_name(header) else ():
            stem = "_".join(parts[:place] + parts[place + 1 :])
            # A letter or a digit alone says nothing.
            if len(header.strip()) > 1 and stem not in ("type", "node_type", "label", "name"):
                marked.setdefault(parts[place], []).append((column, stem))
    return [
        (source, target, source_stem or PLAIN_TYPE, target_stem or PLAIN_TYPE)
        for first, second in _END_MARKS
        for source, source_stem in marked.get(first, ())
        for target, target_stem in marked.get(second, ())
        if source_stem == target_stem
        or (len(first) > 1 and is_id_name(headers[source]) and is_id_name(headers[target]))
        or (first in ("source", "src", "from") and source_stem and target_stem)
        or headers[source].startswith(":")
    ]
