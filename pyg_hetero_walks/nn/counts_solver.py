"""HAWE's "counts" solver: a truncated SVD of the square roots of pattern frequencies."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..sampler import AnonymousWalkSampler
from ..sampler.counts import Counts
from .base import Job
from .ops import SparseRows, fill_uniform, grouped_matmul, sparse_matmul
from .svd import top_right_singular_vectors

# A type's root frequencies are stretched by this over their variance, up to `_MAX_STRETCH`. Under
# scikit-learn's default regularisation, nodes that differ little need it and the others overfit.
_STRETCH = 1.3
_MAX_STRETCH = 10.0


def root_frequencies(counts: Counts, sampler: AnonymousWalkSampler) -> SparseRows:
    value = counts.root_frequencies(sampler.counts_per_node)
    return SparseRows.from_numpy(counts.rowptr, counts.token, value)


class CountsBatch(NamedTuple):
    """Sorted nodes, the bounds of each type among them, and their root frequencies."""

    node: Tensor
    node_ptr: list[int]
    target: SparseRows
    num_tokens: int


class CountsBatches:
    def __init__(self, sampler: AnonymousWalkSampler) -> None:
        self.sampler = sampler

    def __getitem__(self, job: Job) -> CountsBatch:
        node = np.sort(job.starts)
        counts = Counts.stack(list(self.sampler.stream_counts(node, job.key)))
        node_ptr = np.searchsorted(node, self.sampler.graph.schema.offsets).tolist()
        target = root_frequencies(counts, self.sampler)
        return CountsBatch(torch.from_numpy(node), node_ptr, target, len(self.sampler.lexicon))


class CountsSolver(torch.nn.Module):
    """Reconstructs a node's root frequencies as `vector @ pattern_vectors.T`.

    A pattern names its start's type, so each type has its own patterns, `token_ptr[t]` to
    `token_ptr[t + 1]`, and all the dimensions to spend on them.
    """

    def __init__(self, token_ptr: list[int], dim: int) -> None:
        super().__init__()
        self.token_ptr = token_ptr
        self.pattern_vectors = torch.nn.Parameter(torch.empty(token_ptr[-1], dim))

    def initialize(self, generator: torch.Generator) -> None:
        for block in self._blocks():
            fill_uniform(block, max(len(block), block.size(1)) ** -0.5, generator)

    def loss(self, z: Tensor, batch: CountsBatch) -> Tensor:
        """The mean squared distance to the reconstruction, expanded so that nothing is dense."""
        target = batch.target.like(z)
        grams = torch.stack([block.t() @ block for block in self._blocks()])
        own_term = grouped_matmul(z, grams, batch.node_ptr)
        cross_term = sparse_matmul(target, self.pattern_vectors)
        return (target.value.square().sum() + (z * (own_term - 2 * cross_term)).sum()) / len(z)

    def solve(self, samples: list[SparseRows], generator: torch.Generator) -> Tensor:
        """The `pattern_vectors` that minimise `loss` on each type's sample."""
        solution = torch.zeros(self.pattern_vectors.shape)
        dim = solution.size(1)
        for type_id, (begin, end) in enumerate(pairwise(self.token_ptr)):
            if begin < end:
                sample = samples[type_id]._replace(col=samples[type_id].col - begin)
                basis = top_right_singular_vectors(sample, end - begin, dim, generator)
                # Each type's strongest components get their own columns, so types stay apart.
                columns = (torch.arange(basis.size(1)) + type_id * dim // len(samples)) % dim
                variance = sparse_matmul(sample, basis).var(0, correction=0).sum()
                solution[begin:end, columns] = basis * (variance / _STRETCH).clamp(1 / _MAX_STRETCH)
        return solution

    def encoder(self, pattern_vectors: Tensor | None = None) -> Tensor:
        """Maps root frequencies to the vectors that reconstruct them best. It is on the CPU."""
        blocks = (block.detach().cpu().double() for block in self._blocks(pattern_vectors))
        maps = [b @ torch.linalg.pinv(b.t() @ b, 1e-8, hermitian=True) for b in blocks]
        return torch.cat(maps).to(torch.promote_types(self.pattern_vectors.dtype, torch.float32))

    def _blocks(self, pattern_vectors: Tensor | None = None) -> tuple[Tensor, ...]:
        vectors = self.pattern_vectors if pattern_vectors is None else pattern_vectors
        return vectors.split(np.diff(self.token_ptr).tolist())
