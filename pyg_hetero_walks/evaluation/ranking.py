"""Where hidden links stand in a ranking of all targets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import digamma

from ..checks import check_choice, check_int
from ..graph.edge_set import edge_ends, edge_keys
from ..graph.edit import contains, distinct
from ..kernels.select import count_rivals
from ..kernels.threads import stream_map
from .link_split import LinkSplit
from .links import check_split, chunked_scores, end_vectors, refuse_seen_links
from .products import Products
from .score import Score, summarize
from .search import link_products, scores_links, scoring

_SCORES_PER_BLOCK = 2**21
_MIN_HEIGHT = 32
_DEPTH = 256
_FEW_TARGETS = 1024


class _Block(NamedTuple):
    """Some sources. Their hidden and their barred targets are [2, n]: a row and a target."""

    rows: slice
    hidden: np.ndarray
    barred: np.ndarray


# A block's hidden links' scores, and [2, links] how many unbarred targets score above and the same.
_Standing = Callable[[_Block], tuple[np.ndarray, np.ndarray]]


@scoring()
def link_ranking(
    model: Any, split: LinkSplit, k: int = 20, *, method: str = "cosine"
) -> dict[str, Score]:
    """Ranks all targets for each source of a hidden link, leaving out the links that it knows.

    "recall" and "ndcg" judge the first `k`, and are means over sources. "mrr" is the mean
    reciprocal rank over links, with the source's other hidden links left out too. Ties count as
    if broken at random. The same three follow for ranking by popularity. Every hidden link
    counts, and "coverage" is the share whose ends both have an edge in the training graph.

    Args:
        model: A model that scores links, a function such as its `score`, or vectors by node type.
            Of over 1,024 targets a `LinkRanker` lists 256, and the rest tie behind them.
        method: How vectors make a score: "cosine" or "dot".
    """
    check_split(split)
    check_choice("method", method, ("cosine", "dot"))
    num_targets = split.num_nodes[1]
    k = min(check_int("k", k), num_targets)
    hidden = distinct(edge_keys(*split.pairs))
    if len(hidden) == 0:
        raise ValueError(f"The split hides no link of {split.edge_type}")
    sources = distinct(hidden >> 32)
    pairs = [_by_row(keys, sources) for keys in (hidden, _barred(split, hidden, sources))]

    def scores(standing: _Standing, height: int) -> dict[str, float]:
        def block(top: int) -> tuple[np.ndarray, np.ndarray]:
            own = (p[:, slice(*np.searchsorted(p[0], [top, top + height]))] for p in pairs)
            with scoring():
                return standing(_Block(slice(top, top + height), *(p - [[top], [0]] for p in own)))

        own, rivals = zip(*stream_map(block, range(0, len(sources), height)), strict=True)
        return _metrics(pairs[0][0], np.concatenate(own), np.hstack(rivals), k)

    result = scores(*_standing(model, split, sources, k, method))
    trivial = scores(_by_popularity(split.train_degree()), len(sources))
    result |= {f"popularity_{name}": value for name, value in trivial.items()}
    return summarize([result | {"coverage": split.covered().mean()}])


def _barred(split: LinkSplit, hidden: np.ndarray, sources: np.ndarray) -> np.ndarray:
    keys = split.true_keys
    if split.relation.unordered:
        keys = np.concatenate([keys, edge_keys(*edge_ends(keys)[::-1])])
    if split.relation.same_type:
        keys = distinct(np.concatenate([keys, edge_keys(sources, sources)]))
    return keys[contains(sources, keys >> 32) & ~contains(hidden, keys)]


def _by_row(keys: np.ndarray, sources: np.ndarray) -> np.ndarray:
    source, target = edge_ends(keys)
    return np.stack([np.searchsorted(sources, source), target])


def _standing(
    model: Any, split: LinkSplit, sources: np.ndarray, k: int, method: str
) -> tuple[_Standing, int]:
    """How to place the hidden links, and how many sources to take at a time."""
    num_targets = split.num_nodes[1]
    height = max(_SCORES_PER_BLOCK // num_targets, _MIN_HEIGHT)
    owner: Any = getattr(model, "__self__", None)
    model = owner if scores_links(owner) and model == owner.score else model
    refuse_seen_links(model, split)
    if scores_links(model):
        relation = model.schema.edge_type_id(split.edge_type)
        sources = model.schema.global_ids(split.edge_type[0], sources)
        if hasattr(model, "best_targets"):
            depth = num_targets if num_targets <= _FEW_TARGETS else max(k, _DEPTH)
            return _by_list(model, relation, sources, depth, num_targets), _DEPTH
        return _by_table(link_products(model, relation, sources).scores), height
    if isinstance(model, torch.nn.Module):
        raise ValueError(f"{type(model).__name__} does not score links. Pass model.embeddings()")
    if callable(model):

        def table(rows: slice) -> torch.Tensor:
            targets = np.tile(np.arange(num_targets), (len(sources[rows]), 1))
            return chunked_scores(model, split.edge_type, sources[rows], targets)

        return _by_table(table), height
    left, right = end_vectors(model, split)
    if method == "cosine":
        left, right = F.normalize(left), F.normalize(right)
    return _by_table(Products(left[sources], right, torch.arange(num_targets)).scores), height


def _by_table(table: Callable[[slice], torch.Tensor]) -> _Standing:
    def standing(block: _Block) -> tuple[np.ndarray, np.ndarray]:
        scores = table(block.rows).float().cpu().numpy()
        own = scores[tuple(block.hidden)]
        if np.isnan(own).any():
            raise ValueError("The model scores some hidden links as NaN")
        scores[tuple(block.barred)] = np.nan
        rivals = np.empty((2, len(own)), np.int64)
        count_rivals(scores, block.hidden[0], own, rivals)
        return own, rivals

    return standing


def _by_list(
    model: Any, relation: int, sources: np.ndarray, depth: int, num_targets: int
) -> _Standing:
    def standing(block: _Block) -> tuple[np.ndarray, np.ndarray]:
        barred, rows = edge_keys(*block.barred), block.hidden[0]
        scores, nodes = model.best_targets(relation, sources[block.rows], depth, barred, None)
        hidden, listed = edge_keys(*block.hidden), edge_keys(np.indices(nodes.shape)[0], nodes)
        is_hidden = contains(hidden, listed)
        own = np.full(len(rows), -np.inf, np.float32)
        own[np.searchsorted(hidden, listed[is_hidden])] = scores[is_hidden]
        rivals = np.empty((2, len(own)), np.int64)
        count_rivals(scores, rows, own, rivals)
        free = num_targets - np.bincount(block.barred[0], minlength=len(nodes))[rows]
        rivals[1] = np.where(own > -np.inf, rivals[1], free - rivals[0])
        return own, rivals

    return standing


def _by_popularity(degree: np.ndarray) -> _Standing:
    def standing(block: _Block) -> tuple[np.ndarray, np.ndarray]:
        rows, own = block.hidden[0], degree[block.hidden[1]]
        among_all = _rivals(np.zeros_like(degree), degree, np.zeros_like(own), own)
        return own, among_all - _rivals(block.barred[0], degree[block.barred[1]], rows, own)

    return standing


def _rivals(rows: np.ndarray, values: np.ndarray, own_rows: np.ndarray, own: np.ndarray) -> Any:
    """[2, n] How many of a row's `values`, small integers, are above `own`, and how many equal."""
    keys, own = np.sort(edge_keys(rows, values)), edge_keys(own_rows, own)
    past = np.searchsorted(keys, own, side="right")
    row_end = np.searchsorted(keys, (own_rows + 1) << 32)
    return np.stack([row_end - past, past - np.searchsorted(keys, own)])


def _metrics(rows: np.ndarray, own: np.ndarray, rivals: np.ndarray, k: int) -> dict[str, float]:
    """A link is equally likely to stand at each of the `tied` places after the first `above`."""
    above, tied = rivals
    count = np.bincount(rows)
    gain = np.append(0, np.cumsum(1 / np.log2(np.arange(k) + 2)))
    first, last = np.minimum(above, k), np.minimum(above + tied, k)
    recall = np.bincount(rows, (last - first) / tied) / count
    ndcg = np.bincount(rows, (gain[last] - gain[first]) / tied) / gain[np.minimum(count, k)]

    level = np.unique(own, return_inverse=True)[1]
    above, tied = rivals - _rivals(rows, level, rows, level) + [[0], [1]]
    reciprocal = (digamma(above + tied + 1) - digamma(above + 1)) / tied
    return {"recall": recall.mean(), "ndcg": ndcg.mean(), "mrr": reciprocal.mean()}
