"""The ranked relation alone, rebuilt from its leading singular vectors."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from ..ops import grouped_gram, grouped_matmul, sparse_matmul
from .paths import Measured
from .view import View

# How many of them suit a graph is for the network to find out.
RANKS = (4, 8, 16, 32, 64, 128)
_ITERATIONS = 4
_SMALLEST_SQUARE = 1e-5
_PADDED_RANKS = 16


class LowRank:
    """The links are normalised by root degrees. The spectral `vectors` span nearly the right space
    already, so a few products find it."""

    def __init__(self, view: View, vectors: Tensor) -> None:
        ends = (view.row[view.links], view.graph.col[view.links])
        degrees = [np.bincount(end, minlength=view.num_nodes) for end in ends]
        # Only linked nodes get a row. The others share row 0, which stays zero.
        self._row = [(degree > 0).cumsum() * (degree > 0) for degree in degrees]
        roots = [np.append(1, degree[degree > 0]).astype(np.float32) ** 0.5 for degree in degrees]
        source, target = (
            row[end].astype(np.int32) for row, end in zip(self._row, ends, strict=True)
        )
        entries = 1 / (roots[0][source] * roots[1][target])
        links = csr_array((entries, (source, target)), shape=tuple(map(len, roots)))
        source_root, target_root = (torch.from_numpy(root)[:, None] for root in roots)

        right = vectors[np.append(0, np.flatnonzero(degrees[1]))].mul_(target_root)
        for _ in range(_ITERATIONS):
            right = sparse_matmul(links, sparse_matmul(links, right), transposed=True)
            squares, axes = _principal_axes(right)
            is_real = squares > _SMALLEST_SQUARE * squares[0]
            right = _times(right, axes * squares.rsqrt().where(is_real, 0))
        left = sparse_matmul(links, right)
        axes = _principal_axes(left)[1]
        self._left = _times(left, axes * len(entries)).div_(source_root)
        self._right = _times(right, axes).div_(target_root)

        ranks = torch.tensor(RANKS + (0,) * (_PADDED_RANKS - len(RANKS)))
        self._within = (torch.arange(vectors.size(1))[:, None] < ranks).float()
        self._inverse_length = [
            (x.square() @ self._within[:, : len(RANKS)]).add_(1e-6).rsqrt_()
            for x in (self._left, self._right)
        ]

    def features(self, pairs: Measured) -> list[Tensor]:
        """At each rank, the pair's entry over what degrees alone predict, and its cosine."""
        source = torch.from_numpy(self._row[0][pairs.sources])
        target = torch.from_numpy(self._row[1][pairs.targets])
        cut = self._left.index_select(0, source)[:, :, None] * self._within
        entry = grouped_matmul(self._right.index_select(0, target), cut, pairs.ptr())
        entry = entry[:, : len(RANKS)].contiguous()
        cosine = entry * self._inverse_length[0].index_select(0, source[pairs.query])
        cosine *= self._inverse_length[1].index_select(0, target)
        return [entry.abs().add_(1).log_().copysign_(entry), cosine]


def _principal_axes(x: Tensor) -> tuple[Tensor, Tensor]:
    """The squared singular values, largest first, and the right singular vectors."""
    squares, axes = torch.linalg.eigh(grouped_gram(x, [0, len(x)])[0].double())
    return squares.flip(0).float(), axes.flip(1).float()


def _times(x: Tensor, matrix: Tensor) -> Tensor:
    return grouped_matmul(x, matrix.contiguous()[None], [0, len(x)])
