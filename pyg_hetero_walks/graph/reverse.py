"""Finds which stored edge types are each other's reverse, and completes relations both ways."""

from collections import Counter, defaultdict
from collections.abc import Container
from typing import Any, NamedTuple

from .edge_set import EdgeSet
from .options import ReverseEdgeTypes
from .schema import EdgeType, find_edge_type

# The only two edge types between two node types are a pair if they share this much.
_UNNAMED_REVERSE_SHARE = 0.9


class Mirror(NamedTuple):
    """The stored edge type that another one repeats, and whether it does so backwards."""

    original: int
    backwards: bool


class Relations(NamedTuple):
    """The fields of `Schema`, and the edges of each type that is not the same as another."""

    edge_types: list[EdgeType]
    reverse: list[int]
    same_as: list[int]
    edges: dict[int, EdgeSet]


def find_mirrors(
    edge_types: list[EdgeType], edges: list[EdgeSet], given: ReverseEdgeTypes
) -> dict[int, Mirror]:
    """Pairs edge types by their edges. Names only settle which of several equal ones pair up."""
    mirrors, settled = _given_mirrors(edge_types, given)
    position = {edge_type: i for i, edge_type in enumerate(edge_types)}
    fixed = set(settled)

    # Shorter names first, so that `rev_rev_x` finds `rev_x` already tied to `x`.
    for i in sorted(position.values(), key=lambda i: len(edge_types[i][1])):
        j = position.get(reversed_name(edge_types[i]))
        if j is not None and not {i, j} & fixed and edges[i].mirrors(edges[j]):
            original, backwards = mirrors.get(i, Mirror(i, False))
            mirrors[j] = Mirror(original, not backwards)
            settled |= {i, j}

    # Comparing only edge types of equal size and sums keeps this linear in their number.
    open_ids = [j for j in range(len(edges)) if j not in settled and len(edges[j].keys)]
    sizes = Counter(len(edges[j].keys) for j in open_ids)
    waiting: dict[tuple[Any, ...], list[int]] = {}
    for j in open_ids:
        if sizes[len(edges[j].keys)] == 1:
            continue
        (source, _, target), (source_sum, target_sum, products) = edge_types[j], edges[j].sums()
        candidates = waiting.get((target, source, target_sum, source_sum, products), [])
        partner = next((i for i in candidates if edges[i].mirrors(edges[j])), None)
        if partner is None:
            waiting.setdefault((source, target, source_sum, target_sum, products), []).append(j)
        else:
            candidates.remove(partner)
            mirrors[j] = Mirror(partner, True)
    return mirrors


def _find_inexact_mirrors(
    edge_types: list[EdgeType], edges: list[EdgeSet], taken: set[int], by_name: bool
) -> dict[int, Mirror]:
    """Reverses that lack a few links, which would otherwise double the weight of all the rest.

    With `by_name`, edge types of one name between two node types are a pair whatever they hold.
    """
    free = {name: i for i, name in enumerate(edge_types) if i not in taken}
    between = defaultdict(list)
    for name in free:
        between[name[::2]].append(name)
    mirrors = {}

    def pair(name: EdgeType, other: EdgeType, min_share: float) -> None:
        if name == other or name not in free or other not in free:
            return
        ours, theirs = edges[free[name]], edges[free[other]]
        smaller, larger = sorted((len(ours.keys), len(theirs.keys)))
        if smaller > min_share * larger and ours.num_mirrored(theirs) > min_share * larger:
            original = free.pop(name)
            mirrors[free.pop(other)] = Mirror(original, True)

    for name in list(free):
        pair(name, reversed_name(name), 0)
        if by_name:
            pair(name, name[::-1], -1)
    for (source, target), names in between.items():
        opposite = between.get((target, source), [])
        if len(names) == len(opposite) == 1:
            pair(names[0], opposite[0], _UNNAMED_REVERSE_SHARE)
    return mirrors


def _given_mirrors(
    edge_types: list[EdgeType], given: ReverseEdgeTypes
) -> tuple[dict[int, Mirror], set[int]]:
    partner: dict[int, int] = {}
    for name, reverse_name in (given or {}).items():
        i = find_edge_type(name, edge_types)
        j = i if reverse_name is None else find_edge_type(reverse_name, edge_types)
        if reverse_name is not None and edge_types[i][::2] != edge_types[j][::-2]:
            raise ValueError(
                f"'rev_edge_types' pairs {edge_types[i]} with {edge_types[j]}, but a reverse "
                "must lead from the target type back to the source type"
            )
        if partner.setdefault(i, j) != j or partner.setdefault(j, i) != i:
            raise ValueError(f"'rev_edge_types' pairs {name} or its reverse twice. Keep one pair")
    return {j: Mirror(i, True) for i, j in partner.items() if i < j}, set(partner)


def directed_relations(edge_types: list[EdgeType], edges: list[EdgeSet]) -> Relations:
    ids = list(range(len(edge_types)))
    return Relations(edge_types, [-1] * len(ids), ids, dict(enumerate(edges)))


def two_way_relations(
    edge_types: list[EdgeType],
    edges: list[EdgeSet],
    given: ReverseEdgeTypes = None,
    *,
    keep_direction: bool = False,
    by_name: bool = False,
) -> Relations:
    """Within one node type both directions are one relation, unless `keep_direction` is set."""
    mirrors = find_mirrors(edge_types, edges, given)
    taken = {*mirrors, *(mirror.original for mirror in mirrors.values())}
    taken |= _given_mirrors(edge_types, given)[1]
    mirrors |= _find_inexact_mirrors(edge_types, edges, taken, by_name)
    copies_of: dict[int, dict[int, bool]] = defaultdict(dict)
    for j, mirror in mirrors.items():
        copies_of[mirror.original][j] = mirror.backwards
    names = dict.fromkeys(edge_types)
    same_as = list(range(len(names)))
    reverse = {}
    walked = {}
    for i, edge_type in enumerate(edge_types):
        if i in mirrors:
            continue
        copies = copies_of[i]
        back = next((j for j, backwards in copies.items() if backwards), None)
        forth = edges[i] if back is None else edges[i].completed_by(edges[back].transposed)
        if edge_type[0] == edge_type[2] and (
            not keep_direction or (len(forth.keys) and forth.mirrors(forth))
        ):
            back = i
            walked[i] = forth.completed_by(forth.transposed)
        elif back is None:
            back = len(names)
            names[_unused_reversed_name(edge_type, names)] = None
            same_as.append(back)
            walked[i], walked[back] = forth, forth.transposed
        else:
            walked[i], walked[back] = forth, edges[back].completed_by(edges[i].transposed)
        reverse[i], reverse[back] = back, i
        for j, backwards in copies.items():
            same_as[j] = back if backwards else i
    return Relations(list(names), [reverse[i] for i in same_as], same_as, walked)


def reversed_name(edge_type: EdgeType) -> EdgeType:
    source, name, target = edge_type
    return target, f"rev_{name}", source


def _unused_reversed_name(edge_type: EdgeType, taken: Container[EdgeType]) -> EdgeType:
    source, name, target = reversed_name(edge_type)
    while (source, name, target) in taken:
        name = f"rev_{name}"
    return source, name, target
