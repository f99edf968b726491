"""HAWE and CHAWE: which nodes play the same role."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..checks import check_choice, check_int, optional_int
from ..graph import GraphInput, ReverseEdgeTypes
from ..sampler import AnonymousWalkSampler, Lexicon
from ..sampler.anonymous_walk_sampler import PatternChunk
from ..sampler.counts import Counts
from ..sampler.keys import derive_key
from .base import EpochJobs, Job, WalkModel, read_graph, split_by_type
from .counts_solver import CountsBatch, CountsBatches, CountsSolver, root_frequencies
from .ops import fill_uniform, new_rows, sparse_matmul
from .sgd_solver import SGDBatch, SGDBatches, SGDSolver
from .survey import Sample, Vocabulary, choose_vocabulary, replay, take_samples
from .training import FitOptions, Run, progress_bar, train

_SGD_EPOCHS = 30
_BATCH_SIZE = 256
# Adagrad slows sooner under trained weights. At this rate, vectors get as long as in `fit`.
_INFERENCE_LR = 0.06


class HAWE(WalkModel):
    """Embeds nodes so that those with similar surroundings are similar, however far apart. From
    Guo et al., "Representation Learning on Heterostructures via Heterogeneous Anonymous Walks".

    Args:
        data: A `HeteroData`, `Data`, `Batch` or `TypedGraph`.
        embedding_dim: The size of each vector.
        walk_length, walks_per_node, use_relations: As in `AnonymousWalkSampler`.
        solver: "counts" solves for the vectors from each node's pattern counts, so `fit` has no
            use for `epochs`. "sgd" is the paper's PV-DM with a hierarchical softmax.
        min_walk_length: For "counts", walks also count at every length from this one up to 8,
            so `walk_length` needs little tuning. None gives the paper's plain patterns.
        window: For "sgd", how many walks on either side of one are its context.
        weight_attr, directed, rev_edge_types: How the graph is read; see `TypedGraph`.
        seed: Fixes the result at a given thread count. None draws from torch's generator.

    Attributes:
        lexicon: The patterns that the model knows. Others are ignored.
    """

    kind = "haw"
    table_lr = 0.04
    matrix_lr = 0.01
    min_rounds_per_epoch = 6
    solver: CountsSolver | SGDSolver

    def __init__(
        self,
        data: GraphInput,
        embedding_dim: int = 128,
        *,
        walk_length: int = 6,
        walks_per_node: int = 1024,
        solver: str = "counts",
        min_walk_length: int | None = 2,
        window: int = 5,
        use_relations: bool = False,
        weight_attr: str | None = None,
        directed: bool = False,
        rev_edge_types: ReverseEdgeTypes = None,
        seed: int | None = None,
    ) -> None:
        sampling: dict[str, Any] = {
            "walk_length": walk_length,
            "walks_per_node": walks_per_node,
            "use_relations": use_relations,
        }
        options = {
            "embedding_dim": embedding_dim,
            "min_walk_length": optional_int("min_walk_length", min_walk_length),
            "solver": check_choice("solver", solver, ("counts", "sgd")),
            "window": check_int("window", window),
            "seed": seed,
        }
        options |= sampling
        if solver == "counts":
            sampling |= {"min_walk_length": min_walk_length, "stratified": True}
        sampler = AnonymousWalkSampler(
            data,
            kind=self.kind,
            weight_attr=weight_attr,
            directed=directed,
            rev_edge_types=rev_edge_types,
            **sampling,
        )
        super().__init__(sampler.walker, options)
        self.sampler, self._sampling = sampler, sampling
        self._survey: list[Sample] | None = None
        self._start(data)

    @property
    def lexicon(self) -> Lexicon:
        return self.sampler.lexicon

    def loss(self, batch: CountsBatch | SGDBatch) -> Tensor:
        """The reconstruction error for "counts", the negative log-probability for "sgd"."""
        if batch.num_tokens != len(self.lexicon):
            raise ValueError(
                "The batch is of another lexicon. Take batches from a new model.loader()"
            )
        return self.solver.loss(self._rows(batch.node), batch)  # type: ignore[arg-type]

    @torch.inference_mode(False)
    def embed(self, data: GraphInput) -> dict[str, Tensor]:
        """Vectors for any graph of the same node types, in this model's space.

        Patterns that the model has not seen are ignored, and the model stays as it is.
        """
        sampler = self.sampler_for(data)
        schema = sampler.graph.schema
        linked = np.flatnonzero(~sampler.walker.steps.isolated())
        if isinstance(self.solver, CountsSolver):
            vectors = self._encode(sampler, linked, self.solver.encoder())
        else:
            vectors = self._infer(sampler, linked)
        return split_by_type(vectors.to(self.embedding), schema)

    def sampler_for(self, data: GraphInput, lexicon: Lexicon | None = None) -> AnonymousWalkSampler:
        """A sampler of this model's patterns on a graph, with the lexicon frozen."""
        graph = read_graph(data, self.graph.options)
        for name, count in graph.schema.named_counts:
            if count and name not in self.schema.node_types:
                raise ValueError(
                    f"The model was fitted on the node types {list(self.schema.node_types)}, "
                    f"without {name!r}. Rename or remove that type, or fit anew"
                )
        known = self.lexicon if lexicon is None else lexicon
        return AnonymousWalkSampler(graph, kind=self.kind, lexicon=known, **self._sampling)

    def stream_counts(self, sampler: AnonymousWalkSampler, nodes: np.ndarray) -> Iterator[Counts]:
        """The counts behind the nodes' vectors, the same on every call."""
        return sampler.stream_counts(nodes, **replay(sampler, nodes, self._key))

    def _prepare(self, data: GraphInput) -> None:
        vocabulary, survey = choose_vocabulary(self.sampler, self._key)
        self._use_vocabulary(vocabulary)
        self._survey = survey if isinstance(self.solver, CountsSolver) else None

    def _use_vocabulary(self, vocabulary: Vocabulary) -> None:
        self.sampler = self.sampler_for(self.graph, vocabulary.lexicon)
        self._vocabulary, self._survey = vocabulary, None
        solver = (
            CountsSolver(vocabulary.ptr, self.embedding_dim)
            if self.options["solver"] == "counts"
            else SGDSolver(vocabulary.frequency, self.embedding_dim)
        ).to(self.embedding)
        # An optimiser that was made before `load_state_dict` must keep its parameters.
        for name, old in self._modules.get("solver", solver).named_parameters():  # type: ignore[union-attr]
            old.data, old.grad = getattr(solver, name).data, None
            setattr(solver, name, old)
        self.solver = solver

    def _fit(self, jobs: EpochJobs, epochs: int, options: FitOptions) -> None:
        if isinstance(self.solver, SGDSolver):
            train(self, jobs, epochs, options)
        elif (run := Run(self, options)).resumed is None:
            self._solve(self.solver, jobs.starts, run)
            run.write_checkpoint(step=1)

    @torch.no_grad()
    def _solve(self, solver: CountsSolver, linked: np.ndarray, run: Run) -> None:
        survey, ranks = self._survey or take_samples(self.sampler, self._key), run.ranks
        samples = [root_frequencies(counts, self.sampler) for _, counts in survey]
        basis = solver.solve(samples, torch.Generator().manual_seed(self._key)).to(self.embedding)
        ranks.copy_from_first([basis])
        encoder = solver.encoder(basis)

        # The model changes only at the end, so Ctrl-C leaves it as it was.
        surveyed = np.concatenate([nodes for nodes, _ in survey])
        own = np.setdiff1d(linked, surveyed, assume_unique=True)[ranks.rank :: ranks.size]
        with progress_bar(
            self, len(surveyed) + len(own), "node", run.shows_progress, len(surveyed)
        ) as bar:
            vectors = self._encode(self.sampler, own, encoder, bar).to(self.embedding)
        ranks.add_up(vectors)
        for (nodes, _), sample in zip(survey, samples, strict=True):
            vectors[torch.from_numpy(nodes)] = sparse_matmul(sample, encoder).to(vectors)
        solver.pattern_vectors.copy_(basis)
        self.embedding.copy_(vectors)
        self._survey = None

    def _encode(
        self,
        sampler: AnonymousWalkSampler,
        nodes: np.ndarray,
        encoder: Tensor,
        bar: tqdm | None = None,
    ) -> Tensor:
        """A row for every node of the sampler's graph, zero for those not in `nodes`."""

        def project(chunk: PatternChunk) -> np.ndarray:
            frequencies = root_frequencies(sampler.count_known(chunk), sampler)
            return sparse_matmul(frequencies, encoder).numpy()

        out = new_rows(encoder, sampler.graph.schema.total_nodes, self.embedding_dim, zeroed=True)
        done = 0
        for vectors in sampler.stream(nodes, project, **replay(sampler, nodes, self._key)):
            # Indexing in torch would wake its threads, which then spin on the samplers' cores.
            out.numpy()[nodes[done : done + len(vectors)]] = vectors
            done += len(vectors)
            if bar is not None:
                bar.update(len(vectors))
        return out

    def _infer(self, sampler: AnonymousWalkSampler, nodes: np.ndarray) -> Tensor:
        """Trains the nodes' vectors, as `fit` does, under a frozen copy of the solver."""
        solver: Any = copy.deepcopy(self.solver).requires_grad_(False)
        batches = SGDBatches(sampler, solver.tree, self.options["window"])
        out = self.embedding.new_zeros(sampler.graph.schema.total_nodes, self.embedding_dim)
        for first in range(0, len(nodes), _BATCH_SIZE):
            own = nodes[first : first + _BATCH_SIZE]
            jobs = (Job(own, derive_key(self._key, "embed", first, i)) for i in range(_SGD_EPOCHS))
            out[torch.from_numpy(own)] = solver.infer(
                len(own), (batches[job] for job in jobs), _INFERENCE_LR
            )
        return out

    def _initialize(self, generator: torch.Generator) -> None:
        fill_uniform(self.embedding, 0.5 / self.embedding_dim, generator)
        self.solver.initialize(generator)

    def _vectors(self, rows: Tensor) -> Tensor:
        return self.embedding.index_select(0, rows).masked_fill_(self.is_isolated[rows, None], 0)

    def _batches(self) -> CountsBatches | SGDBatches:
        if isinstance(self.solver, CountsSolver):
            return CountsBatches(self.sampler)
        return SGDBatches(self.sampler, self.solver.tree, self.options["window"])

    def _default_batch_size(self, num_starts: int) -> int:
        return _BATCH_SIZE

    def _default_epochs(self, jobs: EpochJobs) -> int:
        return _SGD_EPOCHS

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {
            "lexicon": self.lexicon.state_dict(),
            "token_ptr": self._vocabulary.ptr,
            "frequency": torch.from_numpy(self._vocabulary.frequency),
        }

    def _accept(self, state: dict[str, Any]) -> None:
        super()._accept(state)
        lexicon = Lexicon.from_state_dict(state["lexicon"])
        self._use_vocabulary(
            Vocabulary(lexicon, state["token_ptr"], state["frequency"].cpu().numpy())
        )


class CHAWE(HAWE):
    """`HAWE` on coarse patterns, which count a walk's node types instead of placing them."""

    kind = "chaw"
