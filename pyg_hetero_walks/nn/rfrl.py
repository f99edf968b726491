"""RFRL: which nodes are close."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..checks import (
    check_choice,
    check_fits_in_memory,
    check_flag,
    check_float,
    check_int,
    optional_int,
)
from ..graph import EdgeType, GraphInput, ReverseEdgeTypes
from ..graph.read import read_features
from ..sampler import TypeAwareBiasedSampler
from ..sampler.transitions import Bias, free_steps
from .base import EpochJobs, WalkModel, read_graph, split_by_type
from .features import FeatureEncoder
from .fold_in import fold_in_, ids_in_extension
from .link_score import LinkScore
from .ops import fill_uniform, gather_dot, grouped_matmul, take_rows
from .readout_cache import ReadoutCache
from .rfrl_batches import INTER, INTRA, RFRLBatch, RFRLBatches
from .rfrl_networks import (
    Discriminators,
    NoisyGenerator,
    inter_fake_losses,
    intra_fake_losses,
    real_loss,
)
from .smoothing import LARGE_TABLE, smoothed_projection, spectral_start, step_matrix

_START_NORM = 2.2
_EPOCHS = 2
_BATCHES_PER_EPOCH = 24
_MIN_BATCH_SIZE = 64
_MAX_PAIRS_PER_BATCH = 2**18
_PAIRS_PER_EDGE_TYPE = 2**11
_STRUCTURE_WEIGHT = 0.4


class RFRL(WalkModel):
    """Embeds nodes so that close ones are similar. From "Robust and fast representation learning
    for heterogeneous information networks"; docs/departures.md lists where the defaults differ.

    Args:
        data: A `HeteroData`, `Data`, `Batch` or `TypedGraph`.
        embedding_dim: The size of each vector.
        use_features: Give the second half of each vector to `x`, wherever a type has it, averaged
            over the graph. That half is not zero for an isolated node with features.
        walk_length, walks_per_node, window, num_negative_samples, resample, link_negatives, bias,
            bias_strength: The samples of each epoch, as in `TypeAwareBiasedSampler`.
        link_weight: The weight of the inter-type loss, against 1 for the intra-type loss.
        adversarial_weight: The weight of the generated samples in both discriminators' losses.
            0 turns the generators off.
        num_fake_samples: How many of a batch's positives get a generated twin, standing in for
            all. None takes all.
        noise_std: The generators' sigma.
        weight_decay: The penalty on a projected vector's squared norm, per visit, in the
            intra-type phase.
        use_offsets: Add a learned offset per node type and relation to each logit.
        epochs_per_phase: None alternates the intra- and inter-type phase after every batch. A
            number alternates after that many epochs, and both phases get the same walks.
        init: "spectral" starts from the graph's broad layout, "random" from noise.
        smoothing_hops: The returned vectors are averaged over this many steps of a walk. With 0
            they are the paper's f(i), unchanged.
        weight_attr, directed, rev_edge_types: How the graph is read; see `TypedGraph`.
        seed: Fixes the result at a given thread count. None draws from torch's generator.
    """

    table_lr = 0.1
    matrix_lr = 1e-3
    min_rounds_per_epoch = 12

    def __init__(
        self,
        data: GraphInput,
        embedding_dim: int = 128,
        *,
        use_features: bool = False,
        walk_length: int = 40,
        walks_per_node: int = 1,
        window: int = 8,
        num_negative_samples: int = 1,
        resample: bool = False,
        link_negatives: str = "node",
        bias: Bias = "balanced",
        bias_strength: float = 0.4,
        link_weight: float = 1.0,
        adversarial_weight: float = 0.05,
        num_fake_samples: int | None = 128,
        noise_std: float = 0.1,
        weight_decay: float = 0.12,
        use_offsets: bool = True,
        epochs_per_phase: int | None = None,
        init: str = "spectral",
        smoothing_hops: int = 5,
        weight_attr: str | None = None,
        directed: bool = False,
        rev_edge_types: ReverseEdgeTypes = None,
        seed: int | None = None,
    ) -> None:
        sampling: dict[str, Any] = {
            "walk_length": walk_length,
            "walks_per_node": walks_per_node,
            "window": window,
            "num_negative_samples": check_int("num_negative_samples", num_negative_samples),
            "resample": resample,
            "link_negatives": link_negatives,
            "bias": bias,
            "bias_strength": bias_strength,
        }
        options = {
            "embedding_dim": embedding_dim,
            "use_features": check_flag("use_features", use_features),
            "link_weight": check_float("link_weight", link_weight, 1e6),
            "adversarial_weight": check_float("adversarial_weight", adversarial_weight, 1e6),
            "num_fake_samples": optional_int("num_fake_samples", num_fake_samples),
            "noise_std": check_float("noise_std", noise_std, 1e3),
            "weight_decay": check_float("weight_decay", weight_decay, 1e6),
            "use_offsets": check_flag("use_offsets", use_offsets),
            "epochs_per_phase": optional_int("epochs_per_phase", epochs_per_phase),
            "init": check_choice("init", init, ("spectral", "random")),
            "smoothing_hops": check_int("smoothing_hops", smoothing_hops, 0, 100),
            "seed": seed,
        }
        sampler = TypeAwareBiasedSampler(
            data,
            weight_attr=weight_attr,
            directed=directed,
            rev_edge_types=rev_edge_types,
            **sampling,
        )
        feature_dim = check_int("embedding_dim", embedding_dim, 2) // 2 if use_features else 0
        super().__init__(sampler.walker, options | sampling, feature_dim)
        self.sampler = sampler
        self.features = FeatureEncoder(len(self.embedding), feature_dim) if use_features else None
        dim = self.embedding.size(1)
        num_matrices = 2 * len(self.schema.node_types) + len(self.schema.edge_types)
        check_fits_in_memory(
            16 * num_matrices * dim**2,
            f"Training {num_matrices:,} matrices",
            "Lower 'embedding_dim'",
        )
        self.discriminators = Discriminators(self.schema, dim, use_offsets)
        num_types, num_relations = (
            len(self.schema.node_types),
            len(self.discriminators.relation_matrix),
        )
        self.intra_generator = NoisyGenerator(num_types, dim, 1, noise_std)
        self.inter_generator = NoisyGenerator(num_relations, dim, 2, noise_std)
        self._readout_cache = ReadoutCache()
        self._in_degrees: dict[int, Tensor] = {}
        self.register_buffer("stored_vectors", None, persistent=False)
        self._start(data)

    def loss(self, batch: RFRLBatch) -> Tensor:
        """The phase's discriminator and generator losses, per positive sample.

        Each side's terms see the other side detached, so one backward pass trains both.
        """
        batch = batch.to(self.embedding.device)
        x = self._rows(batch.node)
        # Taken first, these rows get their gradient last, and autograd adds it without a copy.
        imitated = take_rows(x, batch.fake_node, sparse_gradient=True)
        if batch.phase == INTRA:
            logits, offset, squared_norm = self.discriminators.intra_logits(x, batch)
            visit_share = (batch.visits / batch.visits.sum()).to(x.dtype)
            weight, loss = 1.0, self.options["weight_decay"] * (squared_norm @ visit_share)
        else:
            well_typed = self.options["link_negatives"] == "node"
            logits, offset = self.discriminators.inter_logits(x, batch, well_typed)
            weight, loss = self.options["link_weight"], 0.0

        loss = loss + real_loss(logits, batch.sign) / max(batch.num_positives, 1)
        if len(batch.fake):
            caught, fooled = self._fake_losses(imitated, batch, offset[batch.fake])
            loss = loss + self.options["adversarial_weight"] * (caught + fooled) / len(batch.fake)
        return weight * loss

    def _fake_losses(self, x: Tensor, batch: RFRLBatch, offset: Tensor) -> tuple[Tensor, Tensor]:
        """The discriminator's and the generator's loss on the fakes. `x` holds `fake_node`."""

        def projected(rows: Tensor, matrices: Tensor) -> Tensor:
            f = grouped_matmul(rows, matrices, batch.fake_node_ptr)
            return f.index_select(0, batch.fake_ends).unflatten(0, (2, -1))

        real, first = projected(x, self.discriminators.type_projection), self.intra_generator
        if batch.phase == INTRA:
            generated = first(projected(x.detach(), first.matrix), batch.noise)
            return intra_fake_losses(generated, real, offset)
        source, second = projected(x.detach(), first.matrix.detach())[0], self.inter_generator
        transformed = grouped_matmul(
            source, second.matrix, batch.fake_ptr, self.discriminators.choices
        )
        return inter_fake_losses(second(transformed, batch.noise[0]), real[1], offset)

    def score(self, edge_type: EdgeType | str, edge_label_index: Tensor) -> Tensor:
        """The logit that each pair is a link, rather than its source with a random target.

        It adds how well the two vectors match under the relation's matrix to how popular the
        target is in that relation.
        """
        relation, pairs = self.schema.global_pairs(edge_type, edge_label_index, "edge_label_index")
        nodes, place = torch.from_numpy(pairs).to(self.embedding.device).unique(return_inverse=True)
        z, link = self._vectors(nodes), self.link_score(relation)
        cosine = gather_dot(link.as_source(z), link.as_target(z), place[0], place[1, :, None])
        first_target = self.schema.node_range(self.schema.edge_types[relation][2]).start
        return link.logit(cosine.squeeze(1), nodes[place[1]] - first_target)

    def link_score(self, relation: int) -> LinkScore:
        return LinkScore.of(self.discriminators.matrix_of(relation), self._in_degree(relation))

    def _in_degree(self, relation: int) -> Tensor:
        if relation not in self._in_degrees:
            self._in_degrees[relation] = torch.from_numpy(self.graph.in_degree(relation)).int()
        return self._in_degrees[relation]

    @torch.no_grad()
    def embed(self, data: GraphInput, *, fill_isolated: bool = False) -> dict[str, Tensor]:
        """Vectors for a grown graph: the fitted one with nodes appended and edges added.

        Old nodes keep their vectors, and a new node gets the mean of its neighbours'. One that no
        path ties to an old node gets zero, apart from what its features give.

        Args:
            fill_isolated: Also place old nodes that were isolated and now have edges.
        """
        self.require_graph("embed new nodes")
        graph = read_graph(data, self.graph.options)
        old = torch.from_numpy(ids_in_extension(self.graph, graph)).to(self.embedding.device)
        vectors = self.embedding.new_zeros(graph.schema.total_nodes, self.embedding_dim)
        vectors[old] = fitted = self.all_vectors()
        known = np.zeros(len(vectors), np.bool_)
        known[old[~self.is_isolated].cpu().numpy()] = True
        steps = free_steps(graph, self.options["bias"], self.options["bias_strength"])
        fold_in_(vectors, known, steps)
        if self.features is not None:
            from_features = self.features.encode(read_features(data), graph.schema, steps)
            vectors = self._joined(vectors[:, : self.embedding.size(1)], from_features.to(vectors))
        kept = ~self.is_isolated if check_flag("fill_isolated", fill_isolated) else slice(None)
        vectors[old[kept]] = fitted[kept]
        return split_by_type(vectors, graph.schema)

    def _readout(self) -> Tensor:
        (table, projections), hops = self._readout_parameters(), self.options["smoothing_hops"]
        z = smoothed_projection(table, projections, self.steps, self.schema, self.is_isolated, hops)
        return z if self.features is None else self._joined(z, self.features.vectors)

    @staticmethod
    def _joined(structure: Tensor, features: Tensor) -> Tensor:
        return torch.cat([_STRUCTURE_WEIGHT * F.normalize(structure), features], dim=1)

    def _prepare(self, data: GraphInput) -> None:
        if self.features is not None:
            generator = torch.Generator().manual_seed(self._key)
            self.features.fit(read_features(data), self.schema, self.steps, generator)

    def _readout_parameters(self) -> list[Tensor]:
        return [self.embedding, self.discriminators.type_projection]

    def embeddings(self) -> dict[str, Tensor]:
        if self.stored_vectors is not None or self.embedding.numel() < LARGE_TABLE:
            return super().embeddings()
        # Handing the readout over saves a third copy of a large table.
        vectors, self._readout_cache = self.all_vectors(), ReadoutCache()
        return split_by_type(vectors, self.schema)

    def all_vectors(self) -> Tensor:
        """The kept readout itself: no copy, no gradient, and not to be changed."""
        if self.stored_vectors is not None:
            return self.stored_vectors
        return self._readout_cache.value(self._readout, self._readout_parameters())

    def _vectors(self, rows: Tensor) -> Tensor:
        if self.stored_vectors is not None:
            return self.stored_vectors[rows]
        return self._readout_cache.rows(self._readout, self._readout_parameters(), rows)

    def _graph_summary(self) -> dict[str, Any]:
        in_degrees = {i: self._in_degree(i) for i in set(self.schema.same_as)}
        return super()._graph_summary() | {"vectors": self.all_vectors(), "in_degrees": in_degrees}

    def _use_graph_summary(self, summary: dict[str, Any]) -> None:
        super()._use_graph_summary(summary)
        self.stored_vectors, self._in_degrees = summary["vectors"], summary["in_degrees"]

    def _accept(self, state: dict[str, Any]) -> None:
        if self.stored_vectors is not None:
            self.require_graph("take other weights")
        super()._accept(state)

    def _initialize(self, generator: torch.Generator) -> None:
        self.discriminators.initialize()
        self.intra_generator.initialize(generator)
        self.inter_generator.initialize(generator)
        fill_uniform(self.embedding, self.embedding.size(1) ** -0.5, generator)
        if self.options["init"] == "spectral":
            step = step_matrix(self.steps)
            start = spectral_start(self.embedding.float(), step, self.schema, self.is_isolated)
            self.embedding.copy_(start.mul_(_START_NORM))

    def _batches(self) -> RFRLBatches:
        limit = self.options["num_fake_samples"] or np.iinfo(np.int64).max
        num_fake_samples = limit if self.options["adversarial_weight"] else 0
        return RFRLBatches(self.sampler, num_fake_samples, self.embedding.size(1))

    def _default_batch_size(self, num_starts: int) -> int:
        walker = self.sampler.walker
        pairs_per_start = walker.walks_per_node * walker.walk_length * self.sampler.window
        size = max(-(-num_starts // _BATCHES_PER_EPOCH), _MIN_BATCH_SIZE)
        # Every step updates every matrix, so many relations call for fewer, larger steps.
        max_pairs = max(_MAX_PAIRS_PER_BATCH, _PAIRS_PER_EDGE_TYPE * len(self.schema.edge_types))
        return min(size, max(max_pairs // pairs_per_start, 1))

    def _default_epochs(self, jobs: EpochJobs) -> int:
        """A small graph has fewer batches, and so more epochs."""
        epochs = max(_EPOCHS, _EPOCHS * _BATCHES_PER_EPOCH // jobs.num_batches)
        per_phase = self.options["epochs_per_phase"]
        return epochs if per_phase is None else 2 * per_phase * -(-epochs // per_phase)

    def _schedule(self, epoch: int) -> tuple[int, tuple[str, ...]]:
        per_phase = self.options["epochs_per_phase"]
        if per_phase is None:
            return epoch, (INTRA, INTER)
        turn, within = divmod(epoch, per_phase)
        return turn // 2 * per_phase + within, (INTER if turn % 2 else INTRA,)
