"""The real paths behind a score."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...graph import EdgeType, Schema
from ...kernels.paths import Lists, Runs, spread
from .paths import PathSearch

_BEAM = 64


class LinkPath(NamedTuple):
    """One way from a source to a target.

    Attributes:
        nodes: Each node's type and its id within that type, from the source to the target.
        edge_types: The relation of each step, in the direction in which it is stored.
        backwards: Whether each step runs against that direction.
        weight: How far paths of this kind raise the score, times this one's share of them.
    """

    nodes: tuple[tuple[str, int], ...]
    edge_types: tuple[EdgeType, ...]
    backwards: tuple[bool, ...]
    weight: float

    def text(self, ids: Mapping[str, Sequence[Any]] | None = None) -> str:
        """As "user ann -buys-> item tea <-buys- user bob". `ids` names the nodes of each type."""
        names = [f"{t} {ids[t][i] if ids and t in ids else i}" for t, i in self.nodes]
        steps = (
            f" <-{relation}- {name}" if backwards else f" -{relation}-> {name}"
            for (_, relation, _), backwards, name in zip(
                self.edge_types, self.backwards, names[1:], strict=True
            )
        )
        return names[0] + "".join(steps)

    def __str__(self) -> str:
        return self.text()


def heaviest_paths(
    search: PathSearch, source: int, target: int, lifts: np.ndarray, k: int
) -> list[LinkPath]:
    """`lifts` holds how far each of the mixture's paths raises the pair's score."""
    lists = Lists.empty(search.tree, search.view.num_nodes, 0)
    spread(search.view.runs, search.tree, int(source), lists, 1)
    found = [
        _named(search.view.schema, nodes, search.mixture.paths[path], float(lifts[path] * share))
        for path in np.flatnonzero(lifts > 0)
        for share, nodes in _ways_back(search, lists, search.tree.ends[path], target, k + _BEAM)
    ]
    return sorted(found, key=lambda path: -path.weight)[:k]


def _ways_back(
    search: PathSearch, lists: Lists, step: int, target: int, width: int
) -> list[tuple[float, list[int]]]:
    """The likeliest walks along one path that repeat no node, with their shares of all."""
    runs, tree, reverse = search.view.runs, search.tree, search.view.schema.reverse
    total = _chances(lists, step).get(target, 0)
    # Each holds the chance of its steps, and its nodes.
    tails = [(1.0, [target])] if total else []
    while step:
        relation, step = tree.relation[step], tree.parent[step]
        reached, longer = _chances(lists, step), []
        for chance, nodes in tails:
            edges = _edges(runs, _run(runs, nodes[0], reverse[relation]))
            for before in sorted(reached.keys() & set(runs.col[edges].tolist()) - set(nodes)):
                if step == 0 or before != lists.node[0]:
                    own = chance * _step_chance(runs, before, relation, nodes[0])
                    longer.append((own * reached[before], own, [before, *nodes]))
        tails = [tail[1:] for tail in sorted(longer, key=lambda tail: -tail[0])[:width]]
    return [(min(chance / total, 1), nodes) for chance, nodes in tails]


def _chances(lists: Lists, step: int) -> dict[int, float]:
    own = slice(*lists.bounds[step : step + 2])
    return dict(zip(lists.node[own].tolist(), lists.value[own, 0].tolist(), strict=True))


def _run(runs: Runs, node: int, relation: int) -> int:
    first, last = runs.first[node : node + 2]
    return int(first + runs.relation[first:last].searchsorted(relation))


def _edges(runs: Runs, run: int) -> slice:
    return slice(*runs.start[run : run + 2])


def _step_chance(runs: Runs, node: int, relation: int, neighbour: int) -> float:
    edges = _edges(runs, run := _run(runs, node, relation))
    weight = runs.weight[edges][runs.col[edges].searchsorted(neighbour)] if len(runs.weight) else 1
    return float(weight / runs.strength[run])


def _named(schema: Schema, nodes: list[int], path: Sequence[int], weight: float) -> LinkPath:
    types = schema.type_of(np.array(nodes)).tolist()
    return LinkPath(
        tuple(
            (schema.node_types[t], int(node - schema.offsets[t]))
            for t, node in zip(types, nodes, strict=True)
        ),
        tuple(schema.edge_types[schema.forward[relation]] for relation in path),
        tuple(bool(schema.forward[relation] != relation) for relation in path),
        weight,
    )
