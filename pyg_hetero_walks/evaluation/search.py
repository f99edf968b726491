"""Nearest nodes and most likely links, in memory that does not grow with queries times nodes."""

from collections.abc import Iterator
from contextlib import contextmanager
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
from ..graph.edge_set import edge_keys
from ..graph.edit import distinct
from ..kernels.threads import own_torch
from .products import Products, best_products

_RESULTS_PER_CHUNK = 2**14


class Ranking(NamedTuple):
    """Both are shaped [queries, k], best first. `node` is -1 where the candidates ran out."""

    score: Tensor
    node: Tensor


@contextmanager
def scoring() -> Iterator[None]:
    """No gradients, no lowered precision, and no spinning threads. It serves as a decorator too."""
    with own_torch(), torch.no_grad():
        yield


@scoring()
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
    if own.size(1) != candidates.size(1):
        raise ValueError(f"The embeddings of {node_type!r} and {among!r} differ in size")
    ids = Schema((node_type,), (len(own),), (), (), ()).global_ids(node_type, index)
    k = _checked_k(k, len(ids), len(candidates))
    queries, nodes = own[ids], candidates.any(1).nonzero().squeeze(1)
    left, right = queries, candidates[nodes]
    if metric == "cosine":
        left, right = F.normalize(left), F.normalize(right, out=right)
    else:
        # The nearest has the highest 2xy - yy. Centring keeps that from cancelling.
        centre = right.mean(0)
        left = F.pad(2 * (left - centre), (0, 1), value=-1)
        right = torch.cat([right.sub_(centre), right.square().sum(1, keepdim=True)], dim=1)

    itself = edge_keys(np.arange(len(ids)), ids)[: len(ids) * same_type]
    found = best_products(Products(left, right, nodes), k, itself)
    score, node = (torch.from_numpy(x).to(own.device) for x in found)
    if metric == "euclidean":
        height = max(_RESULTS_PER_CHUNK // max(k, 1), 1)
        for out, x, near in zip(*(t.split(height) for t in (score, queries, node)), strict=True):
            out.copy_(-(candidates[near] - x[:, None]).norm(dim=2))
    return _best_first(score, node.masked_fill_(~queries.any(1, keepdim=True), -1))


@scoring()
def top_links(
    model: Any,
    edge_type: Any,
    index: NodeIndex = None,
    k: int = 10,
    *,
    among: NodeIndex = None,
    exclude_known: bool = True,
) -> Ranking:
    """For the source nodes `index`, the `k` targets with the highest `model.score`.

    Args:
        model: Any model that scores links. A `LinkRanker` scores a shortlist for each source.
        among: The allowed targets, as ids or a mask.
        exclude_known: Leave out the links that the model's graph stores, whatever their weight.
            That needs the graph.
    """
    if not scores_links(model):
        raise ValueError(
            f"{type(model).__name__} does not score links. Pass a model such as LinkRanker or "
            "HeteroSpectral, or use nearest_nodes on vectors"
        )
    schema = model.schema
    relation = schema.edge_type_id(edge_type)
    source_type, _, target_type = schema.edge_types[relation]
    sources, targets = schema.global_ids(source_type, index), schema.node_range(target_type)
    allowed = None if among is None else _checked_among(schema, target_type, among) - targets.start
    k = _checked_k(k, len(sources), targets.stop - targets.start)
    barred = np.stack([np.arange(len(sources)), sources])
    barred = barred[:, : len(sources) * (source_type == target_type)]
    if check_flag("exclude_known", exclude_known):
        model.require_graph("exclude known links")
        barred = np.hstack([barred, model.graph.neighbours(sources, relation)])
    keys = distinct(edge_keys(barred[0], barred[1] - targets.start))

    if hasattr(model, "best_targets"):
        found = model.best_targets(relation, sources, k, keys, allowed)
    else:
        found = best_products(link_products(model, relation, sources, allowed), k, keys)
    return _best_first(*(torch.from_numpy(x).to(model.device) for x in found))


def scores_links(model: Any) -> bool:
    return hasattr(model, "best_targets") or hasattr(model, "link_score")


def link_products(
    model: Any, relation: int, sources: np.ndarray, allowed: np.ndarray | None = None
) -> Products:
    """A vector model's scores of graph-wide `sources`, for targets numbered within their type."""
    link, vectors = model.link_score(relation), model.all_vectors()
    targets = vectors[model.schema.node_range(model.schema.edge_types[relation][2])]
    nodes = torch.arange(len(targets), device=vectors.device)
    if allowed is not None:
        targets, nodes = targets[allowed], nodes[allowed]
    left, right = link.as_source(vectors[sources]), link.as_target(targets)
    return Products(left.float(), right.float(), nodes, link.logit)


def _checked_among(schema: Schema, node_type: str, among: NodeIndex) -> np.ndarray:
    try:
        return distinct(schema.global_ids(node_type, among))
    except ValueError as error:
        raise ValueError(str(error).replace("'index'", "'among'")) from None


def _checked_k(k: int, num_queries: int, num_candidates: int) -> int:
    k = min(check_int("k", k), num_candidates)
    check_fits_in_memory(
        32 * num_queries * k, f"{num_queries:,} x {k:,} results", "Ask for fewer at a time"
    )
    return k


def _best_first(score: Tensor, node: Tensor) -> Ranking:
    score, order = score.masked_fill_(node < 0, -torch.inf).sort(descending=True, stable=True)
    return Ranking(score, node.gather(1, order))
