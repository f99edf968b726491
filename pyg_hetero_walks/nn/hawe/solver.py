"""What HAWE asks of a solver."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ...sampler import AnonymousWalkSampler
from ..train.checkpoint import Run
from ..train.loop import Training
from .vocabulary import Sample, Vocabulary


class Solver(torch.nn.Module):
    """Turns walks into vectors. Its `loss` takes the vectors of a batch's nodes, and the batch.

    Args:
        sampler: Walks on the model's graph, with the vocabulary's lexicon.
        survey: The counts that the vocabulary was chosen from, if they are at hand.
    """

    loss: Any
    # Whether only the counts of a node's walks matter, so that they need not be independent.
    reads_counts: ClassVar[bool]

    def __init__(
        self,
        sampler: AnonymousWalkSampler,
        vocabulary: Vocabulary,
        options: Any,
        survey: list[Sample] | None,
    ) -> None:
        super().__init__()
        self.sampler, self.vocabulary, self.options = sampler, vocabulary, options
        self.survey = survey if self.reads_counts else None
        shape = (len(vocabulary.lexicon), options.embedding_dim)
        self.pattern_vectors = torch.nn.Parameter(torch.empty(shape))

    def initialize(self, generator: torch.Generator) -> None:
        raise NotImplementedError

    def batches(self) -> Any:
        raise NotImplementedError

    def fit(self, table: Tensor, training: Training, run: Run) -> None:
        raise NotImplementedError

    def embed(self, sampler: AnonymousWalkSampler, nodes: np.ndarray, key: int) -> Tensor:
        """A row for every node of the sampler's graph, zero for those not in `nodes`."""
        raise NotImplementedError
