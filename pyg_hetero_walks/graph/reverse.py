"""Finds which stored edge types are each other's reverse, and completes relations both ways."""

from typing import NamedTuple

from .edge_set import EdgeSet
from .options import ReverseEdgeTypes
from .schema import EdgeType, find_edge_type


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

    waiting: dict[tuple[str, str, int], list[int]] = {}
    for j, (source, _, target) in enumerate(edge_types):
        if j in settled or len(edges[j].keys) == 0:
            continue
        candidates = waiting.get((target, source, len(edges[j].keys)), [])
        partner = next((i for i in candidates if edges[i].mirrors(edges[j])), None)
        if partner is None:
            waiting.setdefault((source, target, len(edges[j].keys)), []).append(j)
        else:
            candidates.remove(partner)
            mirrors[j] = Mirror(partner, True)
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


def undirected_relations(
    edge_types: list[EdgeType], edges: list[EdgeSet], given: ReverseEdgeTypes
) -> Relations:
    mirrors = find_mirrors(edge_types, edges, given)
    names = list(edge_types)
    same_as = list(range(len(names)))
    reverse = {}
    walked = {}
    for i, edge_type in enumerate(edge_types):
        if i in mirrors:
            continue
        copies = {j: mirror.backwards for j, mirror in mirrors.items() if mirror.original == i}
        back = next((j for j, backwards in copies.items() if backwards), None)
        forth = edges[i] if back is None else edges[i].completed_by(edges[back].transposed)
        if edge_type[0] == edge_type[2]:
            # One relation for both directions, as `ToUndirected` would store it.
            back = i
            walked[i] = forth if forth.mirrors(forth) else forth.plus(forth.transposed)
        elif back is None:
            back = len(names)
            names.append(_unused_reversed_name(edge_type, names))
            same_as.append(back)
            walked[i], walked[back] = forth, forth.transposed
        else:
            walked[i], walked[back] = forth, edges[back].completed_by(edges[i].transposed)
        reverse[i], reverse[back] = back, i
        for j, backwards in copies.items():
            same_as[j] = back if backwards else i
    return Relations(names, [reverse[i] for i in same_as], same_as, walked)


def reversed_name(edge_type: EdgeType) -> EdgeType:
    source, name, target = edge_type
    return target, f"rev_{name}", source


def _unused_reversed_name(edge_type: EdgeType, taken: list[EdgeType]) -> EdgeType:
    source, name, target = reversed_name(edge_type)
    while (source, name, target) in taken:
        name = f"rev_{name}"
    return source, name, target
