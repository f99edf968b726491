"""Class probabilities for every node, from the few that have a label.

It is ridge regression with a Gaussian kernel. Its leave-one-out predictions have a closed form,
so choosing its settings costs one eigendecomposition per kernel.
"""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..checks import Embeddings, check_fits_in_memory, check_int, checked_vectors
from ..graph import NodeIndex
from ..kernels.threads import own_torch, stream_map
from .label_input import chosen_nodes, read_labels, require_two_classes

_MAX_TUNING_NODES = 1024
_MAX_LANDMARKS = 2048
_ROWS_PER_CHUNK = 4096
_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_SLOPES = torch.logspace(0.3, 1.3, 21).tolist()
# With fewer labels a class, leaving one out says more about its class's size than about settings.
_MIN_LABELS_PER_CLASS = 4


class Kernel(NamedTuple):
    """Each half of the vectors has a weight, since a model keeps features in the second."""

    first_half_share: float = 0.5
    sharpness: float = 1.0
    unit_rows: bool = True

    def halves(self, vectors: Tensor) -> list[Tensor]:
        halves = vectors.tensor_split(2, dim=1)
        return [F.normalize(half) for half in halves] if self.unit_rows else list(halves)


class Space:
    """The kernel's values between any vectors and some landmarks."""

    def __init__(self, kernel: Kernel, landmarks: Tensor) -> None:
        self.kernel, halves = kernel, kernel.halves(landmarks)
        shares = (kernel.first_half_share, 1 - kernel.first_half_share)
        self.means = [half.mean(0) for half in halves]
        spreads = [
            float((h - m).square().sum(1).mean()) for h, m in zip(halves, self.means, strict=True)
        ]
        self.scales = [
            (kernel.sharpness * share / spread) ** 0.5 if spread > 1e-20 else 0
            for share, spread in zip(shares, spreads, strict=True)
        ]
        self.landmarks = self._points(landmarks)

    def _points(self, vectors: Tensor) -> Tensor:
        parts = zip(self.kernel.halves(vectors), self.means, self.scales, strict=True)
        return torch.cat([(half - mean) * scale for half, mean, scale in parts], dim=1)

    def __call__(self, vectors: Tensor) -> Tensor:
        # The constant stands in for an intercept.
        return torch.cdist(self._points(vectors), self.landmarks).square_().neg_().exp_().add_(1)


class Trial(NamedTuple):
    error: float
    kernel: Kernel
    penalty: float
    left_out: Tensor


@own_torch()
@torch.no_grad()
def predict_labels(
    embeddings: Embeddings, node_type: str, y: Tensor, mask: NodeIndex = None, *, seed: int = 0
) -> Tensor:
    """[nodes, classes] The probability of each class for every node of `node_type`.

    Args:
        y: One class per node, or [nodes, classes] of 0s and 1s; -1 where a node has no label.
            In the second form, probabilities are shifted so that those over a half give the best
            cross-validated micro-F1.
        mask: The nodes whose labels may be used, as a mask or as ids. Without it all are, and a
            row of 0s counts as no label.
        seed: Draws the nodes that stand for the rest when over a thousand have a label.
    """
    labels, known = read_labels(y)
    vectors = checked_vectors(embeddings, node_type, len(labels))
    rng = np.random.default_rng(check_int("seed", seed, 0))
    nodes = rng.permutation(chosen_nodes(labels, known, node_type, mask))
    require_two_classes(labels[nodes], node_type)
    is_single = labels.ndim == 1
    num_classes = int(labels.max()) + 1 if is_single else labels.shape[1]
    check_fits_in_memory(
        16 * len(labels) * num_classes, f"{num_classes:,} classes", "Number the classes from 0"
    )
    own = torch.from_numpy(labels[nodes]).to(vectors.device)
    x, targets = vectors[nodes], (F.one_hot(own, num_classes) if is_single else own).float()

    best = _tuned(x[:_MAX_TUNING_NODES], targets[:_MAX_TUNING_NODES])
    scores = _regression(best, x, targets, vectors)
    left_out, truth = best.left_out, targets[:_MAX_TUNING_NODES]
    if is_single:
        slope = min(_SLOPES, key=lambda slope: float(F.cross_entropy(slope * left_out, truth)))
        return scores.mul_(slope).masked_fill_(~targets.bool().any(0), -torch.inf).softmax(1)
    threshold = _best_threshold(left_out, truth)
    loss = F.binary_cross_entropy_with_logits
    slope = min(_SLOPES, key=lambda slope: float(loss(slope * (left_out - threshold), truth)))
    return scores.sub_(threshold).mul_(slope).sigmoid_()


def _tuned(x: Tensor, targets: Tensor) -> Trial:
    """Changes one setting after another, and keeps what lowers the leave-one-out error."""
    first, second = (
        float((half - half.mean(0)).square().sum()) for half in x.tensor_split(2, dim=1)
    )
    as_given = Kernel(first / max(first + second, 1e-20), unit_rows=False)
    if len(x) < _MIN_LABELS_PER_CLASS * targets.bool().any(0).sum():
        return _trial(as_given, x, targets, [0.1])

    def best_of(kernels: Iterable[Kernel], *earlier: Trial) -> Trial:
        trials = stream_map(lambda kernel: _trial(kernel, x, targets, _PENALTIES), list(kernels))
        return min([*earlier, *trials], key=attrgetter("error"))

    best = best_of([Kernel(), as_given])
    best = best_of(
        (best.kernel._replace(first_half_share=s) for s in (0.05, 0.25, 0.75, 0.95)), best
    )
    return best_of((best.kernel._replace(sharpness=s) for s in (0.25, 3.0)), best)


def _trial(kernel: Kernel, x: Tensor, targets: Tensor, penalties: Iterable[float]) -> Trial:
    values, basis = torch.linalg.eigh(Space(kernel, x)(x))
    projected, squares, trials = basis.t() @ targets, basis.square(), []
    for penalty in penalties:
        inverse = 1 / (values.clamp(min=0) + penalty).unsqueeze(1)
        residual = basis @ (inverse * projected) / (squares @ inverse)
        trials.append(Trial(float(residual.square().sum()), kernel, penalty, targets - residual))
    return min(trials, key=attrgetter("error"))


def _regression(best: Trial, x: Tensor, targets: Tensor, vectors: Tensor) -> Tensor:
    """Exact while every labelled node is a landmark, and Nyström's approximation beyond."""
    space = Space(best.kernel, x[:_MAX_LANDMARKS])
    gram = space(x[:_MAX_LANDMARKS]).double()
    if len(x) <= _MAX_LANDMARKS:
        system, right = gram, targets.double()
        system.diagonal().add_(best.penalty)
    else:
        gram.diagonal().add_(1e-3)
        system, right = best.penalty * gram, gram.new_zeros(len(gram), targets.size(1))
        for rows, own in zip(x.split(_ROWS_PER_CHUNK), targets.split(_ROWS_PER_CHUNK), strict=True):
            values = space(rows).double()
            system.addmm_(values.t(), values)
            right.addmm_(values.t(), own.double())
    weights = torch.linalg.solve(system, right).float()
    return torch.cat(
        list(stream_map(lambda rows: space(rows) @ weights, vectors.split(_ROWS_PER_CHUNK)))
    )


def _best_threshold(scores: Tensor, truth: Tensor) -> float:
    """Between two noisy estimates: the best cut of these scores, and half of its micro-F1."""
    ordered, order = scores.flatten().sort(descending=True)
    predicted = torch.arange(1, len(order) + 1, device=order.device)
    half_f1, place = (truth.flatten()[order].cumsum(0) / (predicted + truth.sum())).max(0)
    return float(half_f1 + ordered[place : place + 2].mean()) / 2
