"""Places the new nodes of a grown graph among vectors that stay fixed."""

import numpy as np
import torch
from torch import Tensor

from ...sampler.transitions import Steps
from ..ops import beside, sparse_matmul
from .walk_operator import step_matrix

_MIN_ROUNDS = 8
_MAX_ROUNDS = 100


def fold_in_(vectors: Tensor, known: np.ndarray, steps: Steps) -> None:
    """In place: each unknown node becomes the mean of the neighbours that have a vector by then.

    Nodes that no path ties to a known one stay zero.
    """
    unknown = np.flatnonzero(~known)
    step = beside(step_matrix(steps)[unknown], vectors)
    rows = torch.from_numpy(unknown).to(vectors.device)
    has_vector = torch.from_numpy(known).to(vectors).unsqueeze(1)
    for round_ in range(_MAX_ROUNDS):
        weight = sparse_matmul(step, has_vector)
        vectors[rows] = sparse_matmul(step, vectors) / weight.clamp(
            min=torch.finfo(weight.dtype).tiny
        )
        reached = (weight > 0).to(weight.dtype)
        if round_ >= _MIN_ROUNDS and torch.equal(reached, has_vector[rows]):
            break
        has_vector[rows] = reached
