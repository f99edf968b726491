"""Nearest nodes and most likely links, in memory that does not grow with queries times nodes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..checks import (
    Embeddings,
    check_choice,
    check_fits_in_memory,
    check_flag,
    check_int,
    checked_vectors,
)
from ..graph import NodeIndex, Schema
from ..nn import RFRL

_QUERIES_PER_BLOCK = 1024
_CANDIDATES_PER_BLOCK = 2048


class Ranking(NamedTuple):
    """Both are shaped [queries, k], best first. `node` is -1 where the candidates ran out."""

    score: Tensor
    node: Tensor


@torch.no_grad()
def nearest_nodes(
    embeddings: Embeddings,
    node_type: str,
    index: NodeIndex = None,
    k: int = 10,
    *,
    among: str | None = None,
    metric: str = "cosine",
) -> Ranking:
    """The `k` nodes most similar to each of `index`, of the type `among` (default: their own).

    The score is the "cosine", or the negated "euclidean" distance. Isolated nodes, whose vectors
    are zero, are near nothing.
    """
    check_choice("metric", metric, ("cosine", "euclidean"))
    own = checked_vectors(embeddings, node_type)
    same_type = among in (None, node_type)
    candidates = own if same_type else checked_vectors(embeddings, str(among))
    ids = Schema((node_type,), (len(own),), (), (), ()).global_ids(node_type, index)
    queries = own[ids]

    def block(rows: slice, columns: slice) -> Tensor:
        left, right = queries[rows], candidates[columns]
        if metric == "cosine":
            scores = F.normalize(left) @ F.normalize(right).t()
        else:
            scores = torch.cdist(left, right).neg_()
        scores[:, ~right.any(1)] = -torch.inf
        scores[~left.any(1)] = -torch.inf
        return scores

    excluded = np.stack([np.arange(len(ids)), ids])[:, : len(ids) * same_type]
    return _top_k(block, len(ids), len(candidates), k, excluded, own)


@torch.no_grad()
def top_links(
    model: RFRL, edge_type: Any, index: NodeIndex = None, k: int = 10, *, exclude_known: bool = True
) -> Ranking:
    """For the source nodes `index`, the `k` targets with the highest `model.score`.

    Leaving out the links that the model's graph has needs that graph.
    """
    if not isinstance(model, RFRL):
        raise ValueError(f"Only RFRL scores links, not {type(model).__name__}")
    schema = model.schema
    relation = schema.edge_type_id(edge_type)
    source_type, _, target_type = schema.edge_types[relation]
    sources, targets = schema.global_ids(source_type, index), schema.node_range(target_type)
    excluded = np.stack([np.arange(len(sources)), sources])[
        :, : len(sources) * (source_type == target_type)
    ]
    if check_flag("exclude_known", exclude_known):
        model.require_graph("exclude known links")
        excluded = np.hstack([excluded, model.graph.neighbours(sources, relation)])
    excluded[1] -= targets.start

    vectors, link = model.all_vectors(), model.link_score(relation)
    left = link.as_source(vectors[sources])

    def block(rows: slice, columns: slice) -> Tensor:
        return link.logit(left[rows] @ link.as_target(vectors[targets][columns]).t(), columns)

    return _top_k(block, len(sources), targets.stop - targets.start, k, excluded, vectors)


def _top_k(
    block: Callable[[slice, slice], Tensor],
    num_queries: int,
    num_candidates: int,
    k: int,
    excluded: np.ndarray,
    like: Tensor,
) -> Ranking:
    """`excluded` is [2, n]: a query and a candidate that it must not get."""
    k = min(check_int("k", k), num_candidates)
    check_fits_in_memory(
        12 * num_queries * k, f"{num_queries:,} x {k:,} results", "Ask for fewer at a time"
    )
    best = Ranking(like.new_empty(num_queries, k), like.new_empty(num_queries, k, dtype=torch.long))
    excluded = excluded[:, excluded[0].argsort(kind="stable")]
    width = max(_CANDIDATES_PER_BLOCK, k)
    height = max(_QUERIES_PER_BLOCK * _CANDIDATES_PER_BLOCK // width, 1)
    for top in range(0, num_queries, height):
        rows = slice(top, top + height)
        query, candidate = excluded[
            :, slice(*np.searchsorted(excluded[0], [rows.start, rows.stop]))
        ]
        score, index = best.score[rows, :0], best.node[rows, :0]
        for left in range(0, num_candidates, width):
            scores = block(rows, slice(left, left + width))
            inside = (candidate >= left) & (candidate < left + width)
            scores[query[inside] - top, candidate[inside] - left] = -torch.inf
            found, place = scores.topk(min(k, scores.size(1)))
            score, order = torch.cat([score, found], dim=1).topk(k)
            index = torch.cat([index, place + left], dim=1).gather(1, order)
        best.score[rows], best.node[rows] = score, index.masked_fill(score == -torch.inf, -1)
    return best
