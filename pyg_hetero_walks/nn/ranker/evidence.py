"""Describes pairs to the network: by their paths, their vectors and the traits of both ends."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...kernels.paths import NUM_SUMMARIES, gather_anchors
from ..ops import grouped_matmul
from .low_rank import RANKS, LowRank
from .paths import Measured, PathSearch
from .view import NUM_TRAITS

_ANCHORS = 32
_WAYS = 2
# A known target is near if its cosine is within about this of 1.
_NEARNESS = 0.02
# The features that come before the paths'.
NUM_GENERAL = 1 + 2 * (NUM_TRAITS + 1) + NUM_SUMMARIES + 2 + 2 * len(RANKS)


class Features(NamedTuple):
    """Per pair. The first of `values` is the mixture's logit.

    Attributes:
        has_edges: Whether the source has any. If not, popularity is all there is to go by.
    """

    values: Tensor
    has_edges: Tensor


class Evidence:
    """`vectors` are the spectral vectors of all nodes. The work is done on the CPU."""

    def __init__(self, search: PathSearch, vectors: Tensor) -> None:
        self.search, self.view = search, search.view
        vectors = vectors.detach().cpu().float()
        self._unit = F.normalize(vectors)
        self._low_rank = LowRank(self.view, self._unit)
        # Smoothing shortens a node's vector if its neighbours point different ways.
        length = vectors.norm(dim=1, keepdim=True)
        focus = (length / length.mean().clamp(min=1e-30) + 0.01).log()
        self._traits = torch.cat([torch.from_numpy(self.view.traits), focus], dim=1)

    def features(self, pairs: Measured) -> Features:
        """No target may be -1."""
        view, (size, *shape) = self.view, pairs.shares.shape
        sources, query = pairs.sources[pairs.query], torch.from_numpy(pairs.query)
        # Measures count against their mean over all targets, but the number of ways as it is.
        scale = np.full((len(pairs.sources), *shape), view.num_targets, np.float32)
        scale[:, :, _WAYS] = pairs.totals[:, :, _WAYS]
        by_path = (
            torch.from_numpy(scale).index_select(0, query).mul_(torch.from_numpy(pairs.shares))
        )
        columns = [
            torch.from_numpy(self.search.mass(pairs) * view.num_targets).log_().view(size, 1),
            self._traits.index_select(0, torch.from_numpy(sources)),
            self._traits.index_select(0, torch.from_numpy(pairs.targets)),
            *self._likeness(pairs),
            *self._low_rank.features(pairs),
            by_path.add_(1).log_().flatten(1),
        ]
        return Features(torch.cat(columns, dim=1), torch.from_numpy(view.degree[sources] > 0))

    def _likeness(self, pairs: Measured) -> list[Tensor]:
        """Cosines with the source's summaries, and how near its known targets are."""
        unit = self._unit
        anchors = unit.new_zeros(len(pairs.sources), unit.size(1), _ANCHORS)
        counts = np.empty(len(pairs.sources), np.float32)
        runs, relation = self.view.runs, self.view.relation
        gather_anchors(runs, relation, pairs.sources, unit.numpy(), anchors.numpy(), counts)
        cosine = grouped_matmul(
            unit.index_select(0, torch.from_numpy(pairs.targets)), anchors, pairs.ptr()
        )
        summaries = cosine[:, :NUM_SUMMARIES].clone()
        cosine[:, :NUM_SUMMARIES] = 0
        nearness = cosine.neg_().add_(1 + _NEARNESS).square_().reciprocal_()
        density = nearness.sum(1) / torch.from_numpy(counts[pairs.query] + 1)
        return [summaries, torch.stack([nearness.amax(1), density], dim=1).log_()]
