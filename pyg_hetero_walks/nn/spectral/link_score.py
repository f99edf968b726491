"""How a model of proximity scores the links of one relation."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_SHARPNESS = 3.0
_TOP_SLOPE = 8.0


class LinkScore(NamedTuple):
    """The cosine of `as_source` and `as_target` rows goes into `logit`.

    Attributes:
        matrix: The relation's, if the model has one.
        width: The vectors' first so many columns take part. The others are features.
        popularity: The logarithm of each target's degree in the relation, over the mean degree.
    """

    matrix: Tensor | None
    width: int
    popularity: Tensor

    @classmethod
    def of(cls, matrix: Tensor | None, table: Tensor, in_degree: Tensor) -> "LinkScore":
        degree = in_degree.to(table.device) + 0.5
        return cls(matrix, table.size(1), (degree / degree.mean()).log().to(table.dtype))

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
