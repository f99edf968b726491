"""Link prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from torch import Tensor

from ..checks import Embeddings, check_choice, check_int, checked_vectors
from ..graph import EdgeType
from ..graph.edge_set import edge_ends
from ..kernels.threads import serial_libraries
from .link_split import LinkSplit
from .score import Score, summarize
from .search import scoring

LinkScorer = Callable[[EdgeType, Tensor], Tensor]

_PAIRS_PER_CHUNK = 2**15
_MAX_CLASSIFIER_LINKS = 100_000


@scoring()
def link_prediction(
    embeddings: Embeddings | LinkScorer,
    split: LinkSplit,
    *,
    method: str = "cosine",
    num_negatives: int = 20,
    repeats: int = 5,
    seed: int = 0,
) -> dict[str, Score]:
    """Scores the hidden links whose ends both have a training edge, over draws of negatives.

    A negative has the link's source and a random target that has a training edge. "auc" and
    "accuracy" use one per link; accuracy takes its threshold from the other half of the links.
    "mrr" is the mean reciprocal rank among `num_negatives`. "coverage" is the share of the hidden
    links that were scored.

    Args:
        embeddings: Vectors by node type, or a function such as `RFRL.score`.
        method: How two vectors make a score: "cosine", "dot", or logistic regression on training
            links with the "hadamard" product or, as in the RFRL paper, the vectors in "concat".
            The last cannot see whether two nodes match, only how popular each is.
    """
    check_split(split)
    check_choice("method", method, ("cosine", "dot", "hadamard", "concat"))
    check_int("num_negatives", num_negatives)
    rng = np.random.default_rng(check_int("seed", seed, 0))
    if isinstance(embeddings, torch.nn.Module):
        raise ValueError("Pass model.embeddings() or model.score, not the model itself")
    refuse_seen_links(embeddings, split)
    scorer = embeddings if callable(embeddings) else _vector_scorer(embeddings, split, method, rng)
    source, target = split.pairs[:, split.covered()]

    def repeat() -> dict[str, float]:
        negative = split.draw_negatives(source, num_negatives, rng)
        usable = rng.permutation(np.flatnonzero(negative[:, 0] >= 0))
        if len(usable) < 2:
            raise ValueError(
                f"Fewer than two hidden links of {split.edge_type} have ends that are still "
                "linked and a non-link to compare with. Hide another share or relation"
            )
        targets = np.column_stack([target, negative])[usable]
        scores = chunked_scores(scorer, split.edge_type, source[usable], targets)
        return _metrics(scores.numpy()) | {"coverage": len(usable) / split.pairs.shape[1]}

    return summarize(repeat() for _ in range(check_int("repeats", repeats)))


def check_split(split: Any) -> None:
    if not isinstance(split, LinkSplit):
        raise ValueError("'split' must come from split_links, or be a LinkSplit of your own split")


def refuse_seen_links(scorer: Any, split: LinkSplit) -> None:
    """Asks a model, or the model whose method `scorer` is. Bare vectors cannot tell."""
    model = getattr(scorer, "__self__", scorer)
    if hasattr(model, "refuse_seen_links"):
        model.refuse_seen_links(split.train, split.edge_type, split.positive)


def chunked_scores(
    scorer: LinkScorer, edge_type: EdgeType, source: np.ndarray, targets: np.ndarray
) -> Tensor:
    """`targets` has a row for each source, and so has the result."""
    # A ranker follows a source's paths once for each chunk that holds it.
    order = source.argsort(kind="stable")
    pairs = torch.from_numpy(
        np.stack([source[order].repeat(targets.shape[1]), targets[order].ravel()])
    )
    parts = [scorer(edge_type, part) for part in pairs.split(_PAIRS_PER_CHUNK, dim=1)]
    return torch.cat(parts).float().cpu().view(targets.shape)[order.argsort()]


def end_vectors(embeddings: Embeddings, split: LinkSplit) -> list[Tensor]:
    """The vectors of the split's source type and of its target type."""
    return [
        checked_vectors(embeddings, node_type, size).cpu()
        for node_type, size in zip(split.edge_type[::2], split.num_nodes, strict=True)
    ]


def _metrics(scores: np.ndarray) -> dict[str, float]:
    """`scores` has a row per link: its own score, then its negatives'."""
    own, rivals = scores[:, :1], scores[:, 1:]
    rank = 1 + (rivals > own).sum(1) + (rivals == own).sum(1) / 2

    def labelled(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.tile([True, False], len(rows)), rows[:, :2].ravel()

    halves = np.array_split(scores, 2)
    correct = 0
    for tuning, scored in (halves, halves[::-1]):
        false_rate, true_rate, thresholds = roc_curve(*labelled(tuning))
        truth, values = labelled(scored)
        correct += np.sum((values >= thresholds[np.argmax(true_rate - false_rate)]) == truth)
    return {
        "auc": roc_auc_score(*labelled(scores)),
        "accuracy": correct / (2 * len(scores)),
        "mrr": float(np.mean(1 / rank)),
    }


def _vector_scorer(
    embeddings: Embeddings, split: LinkSplit, method: str, rng: np.random.Generator
) -> LinkScorer:
    left, right = end_vectors(embeddings, split)
    if method != "dot":
        left, right = torch.nn.functional.normalize(left), torch.nn.functional.normalize(right)

    def features(source: Any, target: Any) -> Tensor:
        if method == "concat":
            return torch.cat([left[source], right[target]], dim=1)
        return left[source] * right[target]

    if method in ("cosine", "dot"):
        return lambda _, pairs: features(*pairs).sum(1)

    source, target = edge_ends(rng.permutation(split.relation.keys)[:_MAX_CLASSIFIER_LINKS])
    negative = split.draw_negatives(source, 1, rng)[:, 0]
    x = torch.cat(
        [features(source, target), features(source, negative)[torch.tensor(negative >= 0)]]
    )
    with serial_libraries():
        classifier = LogisticRegression(max_iter=1000).fit(
            x.numpy(), np.arange(len(x)) < len(source)
        )
    weight = torch.from_numpy(classifier.coef_[0]).float()
    return lambda _, pairs: features(*pairs) @ weight
