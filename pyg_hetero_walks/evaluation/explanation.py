"""The walk patterns that set some nodes apart."""

from typing import NamedTuple

import numpy as np

from ..checks import check_int
from ..graph import GraphInput, NodeIndex
from ..nn import HAWE
from ..sampler import AnonymousWalkSampler, Lexicon

_MAX_NODES = 10_000


class Contrast(NamedTuple):
    """One pattern, and the share of walks that have it inside and outside the group.

    `effect` is the difference of the mean root frequencies, in standard deviations.
    """

    text: str
    inside: float
    outside: float
    effect: float
    token: int
    lexicon: Lexicon

    def __repr__(self) -> str:
        return f"{self.inside:7.2%} vs {self.outside:7.2%}  {self.text}"


def explain(
    model: HAWE,
    node_type: str | None,
    index: NodeIndex,
    k: int = 5,
    *,
    against: NodeIndex = None,
    data: GraphInput | None = None,
) -> list[Contrast]:
    """The `k` patterns that most mark the nodes `index` out from the others of their type.

    A pattern that only lengthens or shortens a listed one is left out. At most 10,000 evenly spaced
    nodes stand for each side.

    Args:
        against: The nodes to compare with; by default all others.
        data: The graph that the nodes are in; by default the model's own.
    """
    if not isinstance(model, HAWE):
        raise ValueError(f"Only HAWE and CHAWE have walk patterns, not {type(model).__name__}")
    check_int("k", k)
    if data is None:
        model.require_graph("explain")
    sampler = model.sampler if data is None else model.sampler_for(data)
    schema, linked = sampler.graph.schema, np.flatnonzero(~sampler.walker.steps.isolated())
    name = schema.node_types[schema.node_type_id(node_type)]
    group = np.intersect1d(schema.global_ids(name, index), linked)
    others = np.setdiff1d(np.intersect1d(schema.global_ids(name, against), linked), group)
    if len(group) == 0 or len(others) == 0:
        raise ValueError(
            "Both the group and the nodes to compare it with need a node that has edges"
        )

    (share_in, root_in), (share_out, root_out) = (
        _means(model, sampler, n) for n in (group, others)
    )
    # The floor is the sampling noise of a root frequency.
    variance = (share_in - root_in**2 + share_out - root_out**2) / 2
    effect = (root_in - root_out) / np.sqrt(
        variance.clip(min=0) + 1 / (4 * sampler.walker.walks_per_node)
    )

    lexicon, found = model.lexicon, list[Contrast]()
    for token in np.argsort(-effect, kind="stable").tolist():
        if len(found) == k or effect[token] <= 0:
            break
        if not any(_is_prefix_pair(lexicon, token, other.token) for other in found):
            numbers = (float(x[token]) for x in (share_in, share_out, effect))
            found.append(Contrast._make((lexicon.decode(token), *numbers, token, lexicon)))
    return found


def _means(model: HAWE, sampler: AnonymousWalkSampler, nodes: np.ndarray) -> np.ndarray:
    """Each pattern's mean frequency and mean root frequency."""
    nodes = nodes[:: -(-len(nodes) // _MAX_NODES)]
    sums = np.zeros((2, len(model.lexicon)))
    for counts in model.stream_counts(sampler, nodes):
        frequency = counts.value / sampler.walker.walks_per_node
        np.add.at(sums[0], counts.token, frequency)
        np.add.at(sums[1], counts.token, np.sqrt(frequency))
    return sums / len(nodes)


def _is_prefix_pair(lexicon: Lexicon, first: int, second: int) -> bool:
    a, b = lexicon.inner_patterns[..., first], lexicon.inner_patterns[..., second]
    compared = (a >= 0) & (b >= 0) & (np.array(lexicon.channels) != "count")[:, None]
    return bool((a == b)[compared].all() and (a[0] >= 0).sum() != (b[0] >= 0).sum())
