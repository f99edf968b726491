"""HAWE's options and its lexicon. A solver does the rest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...checks import check_choice, check_flag, check_int, optional_int
from ...graph import GraphInput, Schema, TypedGraph
from ...kernels.threads import own_torch
from ...sampler import AnonymousWalkSampler, Lexicon
from ...sampler.anonymous_walk_sampler import DIRECTIONS
from ...sampler.counts import Counts
from ..base import register
from ..io import read_graph
from ..ops import fill_uniform, take_rows
from ..options import Options, option
from ..train.checkpoint import Run
from ..train.loop import Training
from ..trained import TrainedModel
from .counts import CountsBatch, CountsSolver
from .sgd import RECIPE, SGDBatch, SGDSolver
from .solver import Solver
from .vocabulary import Sample, Vocabulary, choose_vocabulary, replay_of

SOLVERS: dict[str, type[Solver]] = {"counts": CountsSolver, "sgd": SGDSolver}


@dataclass(frozen=True, kw_only=True)
class HAWEOptions(Options):
    walk_length: int = option(6, check_int)
    walks_per_node: int = option(1024, check_int)
    solver: str = option("counts", check_choice, SOLVERS)
    min_walk_length: int | None = option(2, optional_int)
    window: int = option(5, check_int)
    use_relations: bool = option(False, check_flag)
    share_tails: bool = option(True, check_flag)


@register
class HAWE(TrainedModel):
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
        share_tails: For "counts" on a large graph, walks from different nodes may end with the
            same steps. That is faster, and keeps each node's expected counts.
        window: For "sgd", how many walks on either side of one are its context.
        weight_attr, directed, rev_edge_types: How the graph is read; see `GraphOptions`.
        seed: Fixes the result at a given thread count. None draws from torch's generator.

    Attributes:
        lexicon: The patterns that the model knows. Others are ignored.
    """

    Options = HAWEOptions
    kind = "haw"
    recipe = RECIPE
    solver: Solver

    def _build(self) -> None:
        self._solver_class = SOLVERS[self.options.solver]
        self.sampler = self._sampler(self.graph, None)
        self._build_table(self.embedding_dim, self.sampler.walker.steps.isolated())

    def _start(self, data: Any) -> None:
        replay = replay_of(self.sampler, self.clock.key, self.options)
        self._use_vocabulary(*choose_vocabulary(self.sampler, self.clock.key, replay))

    def _initialize(self, generator: torch.Generator) -> None:
        fill_uniform(self.embedding, 0.5 / self.embedding_dim, generator)
        self.solver.initialize(generator)

    @property
    def lexicon(self) -> Lexicon:
        return self.sampler.lexicon

    def loss(self, batch: CountsBatch | SGDBatch) -> Tensor:
        """The reconstruction error for "counts", the negative log-probability for "sgd"."""
        if batch.num_tokens != len(self.lexicon):
            raise ValueError(
                "The batch is of another lexicon. Take batches from a new model.loader()"
            )
        return self.solver.loss(take_rows(self.embedding, batch.node), batch)

    def batches(self) -> Any:
        return self.solver.batches()

    def _fit(self, training: Training, run: Run) -> None:
        self.solver.fit(self.embedding, training, run)

    @own_torch()
    def embed(self, data: GraphInput) -> dict[str, Tensor]:
        """Vectors for any graph of the same node types, in this model's space.

        Patterns that the model has not seen are ignored, and the model stays as it is.
        """
        sampler = self.sampler_for(data)
        linked = np.flatnonzero(~sampler.walker.steps.isolated())
        vectors = self.solver.embed(sampler, linked, self.clock.key)
        return sampler.graph.schema.split_by_type(vectors.to(self.embedding))

    def sampler_for(self, data: GraphInput) -> AnonymousWalkSampler:
        """A sampler of this model's patterns on a graph, with the lexicon frozen."""
        graph = read_graph(data, self.graph)
        for name, count in graph.schema.named_counts:
            if count and name not in self.schema.node_types:
                raise ValueError(
                    f"The model was fitted on the node types {list(self.schema.node_types)}, "
                    f"without {name!r}. Rename or remove that type, or fit anew"
                )
        return self._sampler(graph, self.lexicon)

    def _sampler(self, graph: TypedGraph, lexicon: Lexicon | None) -> AnonymousWalkSampler:
        options = self.options.named("walk_length", "walks_per_node", "use_relations")
        needs_directions = graph.options["directed"] and _needs_directions(graph.schema)
        if needs_directions if lexicon is None else lexicon.edge_types == DIRECTIONS:
            options["use_relations"] = options["use_relations"] or "direction"
        if self._solver_class.reads_counts:
            options |= {"min_walk_length": self.options.min_walk_length, "stratified": True}
        return AnonymousWalkSampler(graph, kind=self.kind, lexicon=lexicon, **options)

    def stream_counts(self, sampler: AnonymousWalkSampler, nodes: np.ndarray) -> Iterator[Counts]:
        """The counts behind the nodes' vectors, the same on every call."""
        return sampler.stream_counts(
            nodes, **replay_of(sampler, self.clock.key, self.options).of(nodes)
        )

    def _use_vocabulary(self, vocabulary: Vocabulary, survey: list[Sample] | None = None) -> None:
        self.sampler = self._sampler(self.graph, vocabulary.lexicon)
        solver = self._solver_class(self.sampler, vocabulary, self.options, survey)
        solver.to(self.embedding)
        # An optimiser that was made before `load_state_dict` must keep its parameters.
        for name, old in self._modules.get("solver", solver).named_parameters():  # type: ignore[union-attr]
            old.data, old.grad = getattr(solver, name).data, None
            setattr(solver, name, old)
        self.solver = solver

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {
            "lexicon": self.lexicon.state_dict(),
            "token_ptr": self.solver.vocabulary.ptr,
            "frequency": torch.from_numpy(self.solver.vocabulary.frequency),
        }

    def _accept(self, state: dict[str, Any]) -> None:
        super()._accept(state)
        if state["version"] == 1:
            # Its vectors came from walks of their own, and `embed` must give them again.
            self.options = replace(self.options, share_tails=False)
        lexicon = Lexicon.from_state_dict(state["lexicon"])
        self._use_vocabulary(
            Vocabulary(lexicon, state["token_ptr"], state["frequency"].cpu().numpy())
        )


def _needs_directions(schema: Schema) -> bool:
    """Whether steps between the same two types go both with and against edges."""
    ways = {(*schema.edge_types[i][::2], schema.forward[i] == i) for i in set(schema.same_as)}
    return len(ways) > len({way[:2] for way in ways})


@register
class CHAWE(HAWE):
    """`HAWE` on coarse patterns, which count a walk's node types instead of placing them."""

    kind = "chaw"
