"""LinkRanker: which link comes next."""

import copy
import zlib
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from ...checks import check_flag, check_int
from ...graph import EdgeType, GraphInput, Schema, TypedGraph
from ...graph.edge_set import edge_keys
from ...graph.times import step_times
from ...kernels.paths import MEASURES
from ...kernels.threads import own_torch, stream_map
from ..base import StoredModel
from ..io import Saved, read_graph
from ..options import Options
from ..spectral.model import HeteroSpectral
from ..train.checkpoint import progress_bar
from .evidence import NUM_GENERAL, Evidence
from .explanation import LinkPath, heaviest_paths
from .hiding import enough_rounds, rounds
from .network import RankNetwork
from .paths import Measured, Mixture, PathSearch
from .training import (
    MAX_PATHS,
    collect_examples,
    first_mixture,
    fit_mixture,
    fit_network,
    in_blocks,
)
from .view import View, order_in_time

_EXAMPLES = 6144
_SHORTLIST = 256
_FEW_TARGETS = 1024
_PAIRS_PER_BLOCK = 2**13
# `refit` learns anew once the relation has grown or shrunk by this factor.
_MAX_GROWTH = 1.5


@dataclass(frozen=True, kw_only=True)
class RankerOptions(Options):
    edge_type: Any = None
    time_attr: str | None = None


class LinkRanker(StoredModel):
    """Ranks the targets of one relation by typed paths, spectral vectors and popularity. It learns
    how to weigh them from links that it hides from itself.

    Args:
        data: A `HeteroData`, `Data` or `Batch`. Without `time_attr`, also a `TypedGraph`.
        edge_type: The relation, or None for a graph's only one. To rank sources for a target,
            name its reverse: `rev_` and its name, if the data stores none.
        time_attr: The edge attribute that holds times. The ranker then learns from the latest
            links, and can favour recent ones.
        embedding_dim: The size of the spectral vectors.
        weight_attr, directed: How the graph is read; see `GraphOptions`. Direction is kept by
            default.
        seed: Fixes the result at a given thread count. None draws from torch's generator.

    Attributes:
        edge_type: The relation as a triplet.
    """

    Options = RankerOptions
    reading_defaults: ClassVar[dict[str, Any]] = {"directed": True}

    def __init__(self, data: GraphInput | Saved, edge_type: Any = None, **options: Any) -> None:
        if not isinstance(data, TypedGraph) and options.get("rev_edge_types") is None:
            options = self.reading_defaults | options
        super().__init__(data, edge_type=edge_type, **options)

    def _build(self) -> None:
        name, forward = self.options.edge_type, set(self.schema.forward.tolist())
        is_implied = name is None and len(forward) == 1
        self._relation = forward.pop() if is_implied else self.schema.edge_type_id(name)
        self.edge_type = self.schema.edge_types[self._relation]
        self.require_graph("follow paths")
        if not self.graph.relation_size[self._relation]:
            raise ValueError(f"{self.edge_type} has no links to learn from. Name another relation")
        self.network = RankNetwork(NUM_GENERAL + MAX_PATHS * MEASURES)
        self.spectral = self._new_vectors(self.graph, 0)
        self._mixture: Mixture | None = None
        self._evidence: Evidence | None = None
        self._links_learned = 0

    def _start(self, data: Any) -> None:
        order, time_attr = None, self.options.time_attr
        if time_attr is not None:
            order = order_in_time(step_times(data, self.graph, time_attr)[0])
            if (order[self.graph.edges_of(self._relation)] < 0).any():
                raise ValueError(
                    f"{self.edge_type} has no attribute {time_attr!r}. Set it for each of its "
                    "edges, or leave out 'time_attr'"
                )
        self._view = View(self.graph, self._relation, order)

    def _initialize(self, generator: torch.Generator) -> None:
        self.network.initialize(generator)
        self._mixture, self._evidence, self._links_learned = None, None, 0

    @own_torch()
    def fit(self, progress: bool = True) -> Self:
        """Finds the paths that matter, and learns their weights and the vectors from scratch."""
        return self._fit(progress)

    def _fit(self, progress: bool, spectral: HeteroSpectral | None = None) -> Self:
        """Nothing changes until all is done."""
        rng = np.random.default_rng(self.clock.key)
        hidden, examples = enough_rounds(self._view, rng), []
        network = copy.deepcopy(self.network)
        with progress_bar(self, len(hidden) + 3, "stage", check_flag("progress", progress)) as bar:
            mixture = fit_mixture(hidden, rng)
            bar.update()
            for view, links in hidden:
                # Vectors that had seen the hidden links would make finding them look easy.
                if len(view.links):
                    evidence = _evidence(view, mixture, self._fitted_vectors(view, rng))
                    examples += collect_examples(evidence, links, _EXAMPLES // len(hidden), rng)
                    del evidence
                bar.update()
            fit_network(network, examples, torch.Generator().manual_seed(self.clock.key))
            bar.update()
            spectral = spectral or self._fitted_vectors(self._view, rng)
            bar.update()
        self.network, self.spectral = network, spectral.to(network.weight)
        self._mixture, self._evidence, self._links_learned = mixture, None, len(self._view.links)
        return self

    def _fitted_vectors(self, view: View, rng: np.random.Generator) -> HeteroSpectral:
        return self._new_vectors(view.graph, int(rng.integers(2**62))).fit(progress=False)

    def _new_vectors(self, graph: TypedGraph, seed: int) -> HeteroSpectral:
        # The paths cover small relations, so the vectors need no bias towards them.
        return HeteroSpectral(graph, self.options.embedding_dim, bias_strength=0, seed=seed)

    @own_torch()
    def refit(self, data: GraphInput, progress: bool = True) -> Self:
        """A new ranker for this graph with nodes appended and edges added or removed.

        Its vectors start from these. It keeps the learned weights, unless the edge types have
        changed or the relation has grown or shrunk by half.
        """
        options = asdict(self.options) | {"edge_type": self.edge_type}
        if isinstance(data, TypedGraph) or self.options.time_attr is None:
            new = type(self)(read_graph(data, self.graph), **options)
        else:
            new = type(self)(data, **options, **self.graph.options)
        new.clock.key = self.clock.key
        new.spectral = self.spectral.refit(new.graph, progress=False)
        growth = self._links_learned / len(new._view.links)
        is_alike = _relations(new.schema) == _relations(self.schema)
        if is_alike and 1 / _MAX_GROWTH < growth < _MAX_GROWTH:
            new.network, new._mixture = copy.deepcopy(self.network), self._mixture
            new._links_learned = self._links_learned
        else:
            new._fit(progress, new.spectral)
        return new.to(self.device)

    @own_torch()
    @torch.no_grad()
    def score(self, edge_type: EdgeType | str, edge_label_index: Tensor) -> Tensor:
        """Each pair's logit. Among one source's targets, their softmax says which comes next."""
        relation, pairs = self.schema.global_pairs(edge_type, edge_label_index, "edge_label_index")
        search = self._evidence_for(relation).search
        keys, place = np.unique(edge_keys(*pairs), return_inverse=True)
        parts = stream_map(
            lambda block: self._logits(search.measure(*block)),
            [block for part in _chunks(keys, _PAIRS_PER_BLOCK) for block in in_blocks(part)],
        )
        return torch.cat([self.network.bias.new_empty(0), *parts])[place]

    forward = score

    @own_torch()
    def best_targets(
        self,
        relation: int,
        sources: np.ndarray,
        k: int,
        barred: np.ndarray,
        allowed: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `top_links` asks: [sources, k] scores and targets, or -inf and -1, in no order.

        Args:
            sources: Graph-wide ids. Targets are numbered within their type.
            barred: The sorted `edge_keys` of a position in `sources` and a target.
        """
        search, first = self._evidence_for(relation).search, self._view.targets.start
        among = search.allow(None if allowed is None else allowed + first)
        width = max(_SHORTLIST, k + _SHORTLIST // 2)
        width = max(len(among.popular), k) if len(among.popular) <= _FEW_TARGETS else width
        height = max(min(_PAIRS_PER_BLOCK // width, 64), 1)
        best_score, best_node = (
            np.empty((len(sources), k), np.float32),
            np.empty((len(sources), k), np.int64),
        )

        def rank(top: int) -> None:
            rows = slice(top, top + height)
            own = barred[slice(*np.searchsorted(barred, [top << 32, rows.stop << 32]))]
            pairs = search.measure(sources[rows], own[:0], width, own - (top << 32) + first, among)
            missing = pairs.targets < 0
            pairs.targets[missing] = first
            score = self._logits(pairs).float().cpu()
            score[torch.from_numpy(missing)] = -torch.inf
            found, place = score.view(-1, width).topk(k, sorted=False)
            node = np.where(missing, -1, pairs.targets - first).reshape(-1, width)
            best_score[rows], best_node[rows] = found, np.take_along_axis(node, place.numpy(), 1)

        list(stream_map(rank, range(0, len(sources), height)))
        return best_score, best_node

    @own_torch()
    def explain(self, source: int, target: int, k: int = 3) -> list[LinkPath]:
        """The `k` paths that carry most of the pair's score, by ids within their types.

        Without any, the score rests on vectors and popularity.
        """
        pair = [
            check_int(name, x.item() if isinstance(x, Tensor) and x.numel() == 1 else x, 0)
            for name, x in (("source", source), ("target", target))
        ]
        ends = self.schema.global_pairs(self.edge_type, torch.tensor(pair)[:, None], "The pair")[1]
        search = self._evidence_for(self._relation).search
        num_paths = len(search.mixture.paths)
        # The pair is scored with each path alone, and lastly with none.
        pairs = search.measure(ends[0], ends[1]).select(np.zeros(num_paths + 1, np.int64))
        pairs.shares[~np.eye(num_paths + 1, num_paths, dtype=np.bool_)] = 0
        logits = self._logits(pairs).float().cpu().numpy()
        return heaviest_paths(
            search, ends[0, 0], ends[1, 0], logits[:-1] - logits[-1], check_int("k", k)
        )

    def _evidence_for(self, relation: int) -> Evidence:
        if relation != self._relation:
            raise ValueError(
                f"This ranker is for {self.edge_type}. Fit another for "
                f"{self.schema.edge_types[relation]}"
            )
        if self._evidence is None:
            rng = np.random.default_rng(self.clock.key)
            mixture = self._mixture or first_mixture(next(rounds(self._view, rng)), MAX_PATHS, rng)
            self._evidence = _evidence(self._view, mixture, self.spectral)
        return self._evidence

    @torch.no_grad()
    def _logits(self, pairs: Measured) -> Tensor:
        return self.network(self._evidence_for(self._relation).features(pairs))

    def get_extra_state(self) -> dict[str, Any]:
        mixture = self._mixture and (self._mixture.paths, *map(torch.from_numpy, self._mixture[1:]))
        return super().get_extra_state() | {"mixture": mixture, "links": self._links_learned}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self._mixture, self._evidence, self._links_learned = None, None, state["links"]
        if state["mixture"] is not None:
            paths, *weights = state["mixture"]
            self._mixture = Mixture(list(paths), *(x.cpu().numpy() for x in weights))

    def _form(self) -> dict[str, Any]:
        return super()._form() | {"edge_type": self.edge_type} | self.options.named("time_attr")

    def _graph_summary(self) -> dict[str, Any]:
        return {} if self._view.order is None else {"times": zlib.crc32(self._view.order.data)}

    def _restore(self, saved: Saved) -> None:
        super()._restore(saved)
        self._start(saved.data)
        if saved.summary != self._graph_summary():
            raise ValueError(
                f"This graph's {self.options.time_attr!r} is not what the ranker was fitted on. "
                "Load it with its own graph, then call refit(data)"
            )

    def extra_repr(self) -> str:
        return f"edge_type={self.edge_type}, time_attr={self.options.time_attr!r}"


@torch.no_grad()
def _evidence(view: View, mixture: Mixture, spectral: HeteroSpectral) -> Evidence:
    return Evidence(PathSearch(view, mixture), spectral.all_vectors())


def _relations(schema: Schema) -> tuple[Any, ...]:
    return schema.edge_types, schema.reverse, schema.same_as


def _chunks(keys: np.ndarray, size: int) -> list[np.ndarray]:
    return [keys[begin : begin + size] for begin in range(0, len(keys), size)]
