"""HAWE's "counts" solver: a truncated SVD of the square roots of pattern frequencies."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from tqdm.auto import tqdm

from ...kernels.rows import combine_rows
from ...kernels.threads import stream_map
from ...sampler import AnonymousWalkSampler
from ...sampler.anonymous_walk_sampler import WalkChunk
from ...sampler.counts import Counts, root_shares
from ...sampler.keys import derive_key
from ...sampler.replay import Replay
from ..ops import fill_uniform, grouped_matmul, new_rows, sparse_matmul, sparse_rows
from ..ops.svd import top_right_singular_vectors
from ..train.checkpoint import Run
from ..train.loop import Training
from ..train.schedule import Job
from .solver import Solver
from .vocabulary import replay_of, take_samples

# A type's root frequencies are stretched by this over their variance, up to `_MAX_STRETCH`. Under
# scikit-learn's default regularisation, nodes that differ little need it and the others overfit.
_STRETCH = 1.3
_MAX_STRETCH = 10.0


def root_frequencies(counts: Counts, sampler: AnonymousWalkSampler) -> csr_array:
    value = root_shares(counts.value, sampler.counts_per_node)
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
        replay = replay_of(self.sampler, key, self.options)
        survey = self.survey or take_samples(self.sampler, key, replay)
        samples = [root_frequencies(counts, self.sampler) for _, counts in survey]
        basis = self.solve(samples, key).to(table)
        ranks.copy_from_first([basis])
        encoder = self.encoder(basis)

        # The model changes only at the end, so Ctrl-C leaves it as it was.
        surveyed = np.concatenate([nodes for nodes, _ in survey])
        others = np.setdiff1d(training.schedule.starts, surveyed, assume_unique=True)
        own = others[ranks.rank :: ranks.size]
        with run.bar(len(surveyed) + len(own), "node", len(surveyed)) as bar:
            vectors = _encode(self.sampler, own, replay, encoder, bar).to(table)
        ranks.add_up(vectors)
        for (nodes, _), sample in zip(survey, samples, strict=True):
            vectors[torch.from_numpy(nodes)] = sparse_matmul(sample, encoder).to(vectors)
        self.pattern_vectors.copy_(basis)
        table.copy_(vectors)
        self.survey = None
        run.write_checkpoint(step=1)

    def embed(self, sampler: AnonymousWalkSampler, nodes: np.ndarray, key: int) -> Tensor:
        return _encode(sampler, nodes, replay_of(sampler, key, self.options), self.encoder())

    def solve(self, samples: list[csr_array], key: int) -> Tensor:
        """The `pattern_vectors` that minimise `loss` on each type's sample."""
        solution = torch.zeros(self.pattern_vectors.shape, dtype=torch.float32)
        dim, ptr = solution.size(1), self.vocabulary.ptr

        def solve_type(type_id: int) -> None:
            own, begin, end = samples[type_id], ptr[type_id], ptr[type_id + 1]
            sample = sparse_rows(own.indptr, own.indices - begin, own.data, end - begin)
            generator = torch.Generator().manual_seed(derive_key(key, "basis", type_id))
            basis = top_right_singular_vectors(sample, min(dim, sample.shape[0]), generator)
            # Each type's strongest components get their own columns, so types stay apart.
            columns = (torch.arange(basis.size(1)) + type_id * dim // len(samples)) % dim
            variance = sparse_matmul(sample, basis).var(0, correction=0).sum()
            solution[begin:end, columns] = basis * (variance / _STRETCH).clamp(1 / _MAX_STRETCH)

        # A type with most of the work is better off with all threads in its products.
        sizes = [sample.nnz for sample in samples]
        each = map if max(sizes) > 2 / 3 * sum(sizes) else stream_map
        list(each(solve_type, np.flatnonzero(np.diff(ptr)).tolist()))
        return solution

    def encoder(self, pattern_vectors: Tensor | None = None) -> Tensor:
        """Maps root frequencies to the vectors that reconstruct them best. It is on the CPU."""
        dtype = torch.promote_types(self.pattern_vectors.dtype, torch.float32)
        blocks = [block.detach().cpu() for block in self._blocks(pattern_vectors)]
        return torch.cat([part.to(dtype) for part in stream_map(_transposed_inverse, blocks)])

    def _blocks(self, pattern_vectors: Tensor | None = None) -> tuple[Tensor, ...]:
        vectors = self.pattern_vectors if pattern_vectors is None else pattern_vectors
        return vectors.split(np.diff(self.vocabulary.ptr).tolist())


def _transposed_inverse(block: Tensor) -> Tensor:
    """`pinv(block).T`, from the smaller Gram matrix of the columns that are in use."""
    out, used = torch.zeros_like(block, dtype=torch.float64), block.any(0)
    b = block[:, used].double()
    if b.size(1) <= len(b):
        out[:, used] = b @ torch.linalg.pinv(b.t() @ b, 1e-8, hermitian=True)
    else:
        out[:, used] = torch.linalg.pinv(b @ b.t(), 1e-8, hermitian=True) @ b
    return out


def _encode(
    sampler: AnonymousWalkSampler,
    nodes: np.ndarray,
    replay: Replay,
    encoder: Tensor,
    bar: tqdm | None = None,
) -> Tensor:
    # The kernel is called bare, since SciPy's and torch's wrappers hold the GIL.
    def project(chunk: WalkChunk) -> np.ndarray:
        rowptr, token, counts = sampler.count_known(chunk)
        roots = root_shares(counts, sampler.counts_per_node).astype(rows.dtype, copy=False)
        vectors = np.empty((len(rowptr) - 1, rows.shape[1]), rows.dtype)
        matrix = (rowptr.astype(np.int32), token, roots)
        combine_rows(matrix, factors, rows, vectors, vectors, 0, len(vectors))
        return vectors

    rows = new_rows(encoder, *encoder.shape).copy_(encoder).numpy()
    one, zero = rows.dtype.type(1), rows.dtype.type(0)
    factors = (one, zero, zero)
    out = new_rows(encoder, sampler.graph.schema.total_nodes, encoder.size(1), zeroed=True)
    done = 0
    for vectors in sampler.stream(nodes, project, **replay.of(nodes)):
        out.numpy()[nodes[done : done + len(vectors)]] = vectors
        done += len(vectors)
        if bar is not None:
            bar.update(len(vectors))
    return out
