"""HAWE's "counts" solver: a truncated SVD of the square roots of pattern frequencies."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from tqdm.auto import tqdm

from ...sampler import AnonymousWalkSampler
from ...sampler.anonymous_walk_sampler import PatternChunk
from ...sampler.counts import Counts
from ..ops import fill_uniform, grouped_matmul, new_rows, sparse_matmul, sparse_rows
from ..ops.svd import top_right_singular_vectors
from ..train.checkpoint import Run
from ..train.loop import Training
from ..train.schedule import Job
from .solver import Solver
from .vocabulary import replay, take_samples

# A type's root frequencies are stretched by this over their variance, up to `_MAX_STRETCH`. Under
# scikit-learn's default regularisation, nodes that differ little need it and the others overfit.
_STRETCH = 1.3
_MAX_STRETCH = 10.0


def root_frequencies(counts: Counts, sampler: AnonymousWalkSampler) -> csr_array:
    value = counts.root_frequencies(sampler.counts_per_node)
    return sparse_rows(counts.rowptr, counts.token, value, len(sampler.lexicon))


class CountsBatch(NamedTuple):
    """Sorted nodes, the bounds of each type among them, and their root frequencies."""

    node: Tensor
    node_ptr: list[int]
    target: csr_array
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


class CountsSolver(Solver):
    """Reconstructs a node's root frequencies as `vector @ pattern_vectors.T`.

    A pattern names its start's type, so each type has its own patterns, and all the dimensions
    to spend on them.
    """

    reads_counts = True

    def batches(self) -> CountsBatches:
        return CountsBatches(self.sampler)

    def initialize(self, generator: torch.Generator) -> None:
        for block in self._blocks():
            fill_uniform(block, max(len(block), block.size(1)) ** -0.5, generator)

    def loss(self, z: Tensor, batch: CountsBatch) -> Tensor:
        """The mean squared distance to the reconstruction, expanded so that nothing is dense."""
        target = batch.target
        grams = torch.stack([block.t() @ block for block in self._blocks()])
        own_term = grouped_matmul(z, grams, batch.node_ptr)
        cross_term = sparse_matmul(target, self.pattern_vectors)
        return (
            float(np.square(target.data).sum()) + (z * (own_term - 2 * cross_term)).sum()
        ) / len(z)

    @torch.no_grad()
    def fit(self, table: Tensor, training: Training, run: Run) -> None:
        if run.begin() is not None:
            return
        key, ranks = training.schedule.clock.key, run.ranks
        survey = self.survey or take_samples(self.sampler, key)
        samples = [root_frequencies(counts, self.sampler) for _, counts in survey]
        basis = self.solve(samples, torch.Generator().manual_seed(key)).to(table)
        ranks.copy_from_first([basis])
        encoder = self.encoder(basis)

        # The model changes only at the end, so Ctrl-C leaves it as it was.
        surveyed = np.concatenate([nodes for nodes, _ in survey])
        others = np.setdiff1d(training.schedule.starts, surveyed, assume_unique=True)
        own = others[ranks.rank :: ranks.size]
        with run.bar(len(surveyed) + len(own), "node", len(surveyed)) as bar:
            vectors = _encode(self.sampler, own, key, encoder, bar).to(table)
        ranks.add_up(vectors)
        for (nodes, _), sample in zip(survey, samples, strict=True):
            vectors[torch.from_numpy(nodes)] = sparse_matmul(sample, encoder).to(vectors)
        self.pattern_vectors.copy_(basis)
        table.copy_(vectors)
        self.survey = None
        run.write_checkpoint(step=1)

    def embed(self, sampler: AnonymousWalkSampler, nodes: np.ndarray, key: int) -> Tensor:
        return _encode(sampler, nodes, key, self.encoder())

    def solve(self, samples: list[csr_array], generator: torch.Generator) -> Tensor:
        """The `pattern_vectors` that minimise `loss` on each type's sample."""
        solution = torch.zeros(self.pattern_vectors.shape, dtype=torch.float32)
        dim = solution.size(1)
        for type_id, (begin, end) in enumerate(pairwise(self.vocabulary.ptr)):
            if begin < end:
                own = samples[type_id]
                sample = sparse_rows(own.indptr, own.indices - begin, own.data, end - begin)
                basis = top_right_singular_vectors(sample, dim, generator)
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
        return vectors.split(np.diff(self.vocabulary.ptr).tolist())


def _encode(
    sampler: AnonymousWalkSampler,
    nodes: np.ndarray,
    key: int,
    encoder: Tensor,
    bar: tqdm | None = None,
) -> Tensor:
    def project(chunk: PatternChunk) -> np.ndarray:
        frequencies = root_frequencies(sampler.count_known(chunk), sampler)
        return sparse_matmul(frequencies, encoder).numpy()

    out = new_rows(encoder, sampler.graph.schema.total_nodes, encoder.size(1), zeroed=True)
    done = 0
    for vectors in sampler.stream(nodes, project, **replay(sampler, nodes, key)):
        out.numpy()[nodes[done : done + len(vectors)]] = vectors
        done += len(vectors)
        if bar is not None:
            bar.update(len(vectors))
    return out
