"""Where RFRL's vectors come from: its readout or, without a graph, its file."""

from typing import Any

import torch
from torch import Tensor

from ..ops import ReadoutCache


class KeptReadout(ReadoutCache):
    def hand_over(self, vectors: Tensor) -> Tensor:
        """Forgetting the readout saves a third copy of a large table."""
        self._value = None
        return vectors


class StoredVectors(torch.nn.Module):
    """Answers as `KeptReadout` does, but has no use for the readout or its parameters."""

    vectors: Tensor

    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.register_buffer("vectors", vectors, persistent=False)

    def value(self, readout: Any, parameters: Any) -> Tensor:
        return self.vectors

    def rows(self, readout: Any, parameters: Any, rows: Tensor) -> Tensor:
        return self.vectors[rows]

    def hand_over(self, vectors: Tensor) -> Tensor:
        return vectors.clone()
