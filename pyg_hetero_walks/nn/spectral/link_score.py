"""How a model of proximity scores the links of one relation."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..popularity import expected_links

_SHARPNESS = 3.0
_TOP_SLOPE = 8.0


def log_popularity(degree: np.ndarray, is_isolated: np.ndarray) -> Tensor:
    """The logarithm of the links that each target can expect, over the mean."""
    expected = expected_links(degree, is_isolated)
    return torch.from_numpy(np.log(expected * len(expected) / expected.sum()))


class LinkScore(NamedTuple):
    """The cosine of `as_source` and `as_target` rows goes into `logit`.

    Attributes:
        matrix: The relation's, if the model has one.
        width: The vectors' first so many columns take part. The others are features.
        popularity: Each target's `log_popularity`.
    """

    matrix: Tensor | None
    width: int
    popularity: Tensor

    def as_source(self, vectors: Tensor) -> Tensor:
        own = vectors[:, : self.width]
        return F.normalize(own if self.matrix is None else own @ self.matrix)

    def as_target(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors[:, : self.width])

    def logit(self, cosine: Tensor, targets: Tensor | slice) -> Tensor:
        """A close match counts double: it is evidence of a link, where a poor one says little."""
        return _SHARPNESS * cosine * (1 + cosine.relu()) + self.popularity[targets]

    def tables(self, sources: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Their dot product is `logit` made linear where the best targets lie."""
        left = F.pad(_TOP_SLOPE * self.as_source(sources), (0, 1), value=1)
        return left, torch.cat([self.as_target(targets), self.popularity.unsqueeze(1)], dim=1)
