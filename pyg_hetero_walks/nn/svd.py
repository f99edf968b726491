"""A truncated SVD of a sparse matrix."""

import torch
from torch import Tensor

from .ops import SparseRows, sparse_matmul

_OVERSAMPLING = 16


def top_right_singular_vectors(
    matrix: SparseRows, num_columns: int, rank: int, generator: torch.Generator, iterations: int = 1
) -> Tensor:
    """[columns, at most `rank`] by randomised subspace iteration; exact for few columns."""
    width = rank + _OVERSAMPLING
    if num_columns <= width:
        basis = torch.eye(num_columns)
    else:
        image = torch.randn(matrix.num_rows, width, generator=generator)
        basis = torch.linalg.qr(sparse_matmul(matrix, image, num_columns)).Q
        for _ in range(iterations):
            image = sparse_matmul(matrix, basis)
            basis = torch.linalg.qr(sparse_matmul(matrix, image, num_columns)).Q
    image = sparse_matmul(matrix, basis).double()
    energy, rotation = torch.linalg.eigh(image.t() @ image)
    strongest = energy.argsort(descending=True)[
        : min(rank, int((energy > 1e-10 * energy[-1]).sum()))
    ]
    vectors = basis @ rotation[:, strongest].float()
    return vectors * vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()
