"""How a model of proximity scores the links of one relation."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

_SHARPNESS = 3.0


class LinkScore(NamedTuple):
    """The cosine of `as_source` and `as_target` rows goes into `logit`.

    Attributes:
        matrix: The relation's. It covers the vectors' trained columns, which come first.
        popularity: The logarithm of each target's degree in the relation, over the mean degree.
    """

    matrix: Tensor
    popularity: Tensor

    @classmethod
    def of(cls, matrix: Tensor, in_degree: Tensor) -> "LinkScore":
        degree = in_degree.to(matrix.device) + 0.5
        return cls(matrix, (degree / degree.mean()).log().to(matrix.dtype))

    def as_source(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors[:, : len(self.matrix)] @ self.matrix)

    def as_target(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors[:, : len(self.matrix)])

    def logit(self, cosine: Tensor, targets: Tensor | slice) -> Tensor:
        """A close match counts double: it is evidence of a link, where a poor one says little."""
        return _SHARPNESS * cosine * (1 + cosine.relu()) + self.popularity[targets]
