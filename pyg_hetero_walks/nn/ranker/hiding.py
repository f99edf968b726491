"""The links that the ranker hides from itself, in order to learn how to find them."""

from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from ...graph.edge_set import edge_keys
from ...graph.edit import contains, distinct, latest_cut
from .view import View

_FOLDS = 10
_WINDOWS = 4
_OWN_SHARE = 0.15
_ENOUGH_SOURCES = 6000
# A round fits vectors of its own, so rounds times the graph's size is held below this.
_BUDGET = 2_000_000
_EDGES_PER_NODE = 16


class Round(NamedTuple):
    """A view, and the sorted `edge_keys` of the links that are to be found in it."""

    view: View
    hidden: np.ndarray


def enough_rounds(view: View, rng: np.random.Generator) -> list[Round]:
    """As many as give enough examples, if the graph's size allows them."""
    fewest = 2 if _has_a_past(view) else 1
    size = view.graph.num_edges + _EDGES_PER_NODE * view.num_nodes
    taken, num_sources = [], 0
    for round_ in islice(rounds(view, rng), max(_BUDGET // size, fewest)):
        taken.append(round_)
        num_sources += len(distinct(round_.hidden >> 32))
        if num_sources >= _ENOUGH_SOURCES and len(taken) >= fewest:
            break
    return taken


def rounds(view: View, rng: np.random.Generator) -> Iterator[Round]:
    """Each hides other links: random ones or, with times, the latest that are left.

    The latest of all show what is in fashion, but come from few sources. They take turns with
    each source's own latest.
    """
    if view.order is None or not _has_a_past(view):
        return _at_random(view, rng)
    turns = zip_longest(_latest(view, view.order), _own_latest(view, view.order, rng))
    return filter(None, chain.from_iterable(turns))


def _has_a_past(view: View) -> bool:
    return view.order is not None and np.ptp(view.order[view.links]) > 0


def _at_random(view: View, rng: np.random.Generator) -> Iterator[Round]:
    source, target = view.row[view.links], view.graph.col[view.links]
    is_symmetric = view.schema.reverse[view.relation] == view.relation
    links = rng.permutation(np.flatnonzero(source < target) if is_symmetric else len(source))
    for fold in np.array_split(links, min(_FOLDS, len(links))):
        is_hidden = np.zeros(len(source), np.bool_)
        is_hidden[fold] = True
        kept = _steps_without(view, is_hidden)
        yield Round(view.keep_steps(kept), _keys(view, view.links[~kept[view.links]]))


def _latest(view: View, order: np.ndarray) -> Iterator[Round]:
    """The view also lacks what other relations gained after the cut."""
    links = view.links
    for _ in range(_WINDOWS):
        if (cut := latest_cut(order[links], len(view.links) // _FOLDS)) is None:
            return
        is_hidden = order[links] >= cut
        yield Round(view.keep_steps(order < cut), _keys(view, links[is_hidden]))
        links = links[~is_hidden]


def _own_latest(view: View, order: np.ndarray, rng: np.random.Generator) -> Iterator[Round]:
    source = view.row[view.links]
    latest_first = np.lexsort((rng.random(len(source)), -order[view.links], source))
    later = np.arange(len(source)) - np.searchsorted(source, source)
    window = np.empty(len(source))
    jitter = rng.random(view.num_nodes)[source]
    window[latest_first] = (later + jitter) / np.bincount(source)[source] // _OWN_SHARE
    for turn in range(_WINDOWS):
        if (window == turn).any():
            kept = _steps_without(view, window <= turn)
            yield Round(view.keep_steps(kept), _keys(view, view.links[window == turn]))


def _steps_without(view: View, is_hidden: np.ndarray) -> np.ndarray:
    """A mask of all steps but those along some of the view's links, in either direction."""
    forth, back = view.links, view.graph.edges_of(view.schema.reverse[view.relation])
    kept = np.ones(view.graph.num_edges, np.bool_)
    turned = edge_keys(
        view.graph.col[forth[is_hidden]].astype(np.int64), view.row[forth[is_hidden]]
    )
    kept[forth[is_hidden]] = False
    kept[back[contains(np.sort(turned), _keys(view, back))]] = False
    return kept


def _keys(view: View, edges: np.ndarray) -> np.ndarray:
    return edge_keys(view.row[edges].astype(np.int64), view.graph.col[edges])


def sample_links(
    hidden: np.ndarray, max_sources: int, max_each: int, rng: np.random.Generator
) -> np.ndarray:
    """The sorted keys of a few links of each of some sources."""
    sources, first, which = np.unique(hidden >> 32, return_index=True, return_inverse=True)
    is_chosen = rng.permutation(len(sources)) < max_sources
    shuffled = edge_keys(which, rng.permutation(len(hidden))).argsort()
    is_early = np.arange(len(hidden)) - first[which] < max_each
    return hidden[np.sort(shuffled[is_chosen[which] & is_early])]
