"""A truncated SVD. With scikit-learn's, a small HAWE fit takes a tenth to a sixth longer."""

import torch
from scipy.sparse import csr_array
from torch import Tensor

from .sparse import sparse_matmul

_OVERSAMPLING = 16


def top_right_singular_vectors(
    matrix: csr_array, rank: int, generator: torch.Generator, iterations: int = 1
) -> Tensor:
    """[columns, at most `rank`] by randomised subspace iteration; exact for few columns."""
    width, (num_rows, num_columns) = rank + _OVERSAMPLING, matrix.shape
    if num_columns <= width:
        basis = torch.eye(num_columns, dtype=torch.float32)
    else:
        image = torch.randn(num_rows, width, generator=generator, dtype=torch.float32)
        basis = torch.linalg.qr(sparse_matmul(matrix, image, transposed=True)).Q
        for _ in range(iterations):
            image = sparse_matmul(matrix, basis)
            basis = torch.linalg.qr(sparse_matmul(matrix, image, transposed=True)).Q
    image = sparse_matmul(matrix, basis).double()
    energy, rotation = torch.linalg.eigh(image.t() @ image)
    strongest = energy.argsort(descending=True)[
        : min(rank, int((energy > 1e-10 * energy[-1]).sum()))
    ]
    vectors = basis @ rotation[:, strongest].float()
    return vectors * vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()
