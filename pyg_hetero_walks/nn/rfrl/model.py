"""RFRL's options, its parts and its objective."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...checks import (
    check_choice,
    check_fits_in_memory,
    check_flag,
    check_float,
    check_int,
    optional_int,
)
from ...sampler import TypeAwareBiasedSampler
from ..base import register, split_by_type
from ..io import Saved
from ..ops import fill_uniform, grouped_matmul, take_rows
from ..options import option
from ..spectral.proximity import Inheritance, ProximityModel, ProximityOptions
from ..spectral.readout import LARGE_TABLE, smoothed_projection
from ..spectral.walk_operator import WalkOperator
from ..train.schedule import Recipe
from ..trained import TrainedModel
from .batches import INTER, INTRA, RFRLBatch, RFRLBatches
from .networks import (
    Discriminators,
    NoisyGenerator,
    inter_fake_losses,
    intra_fake_losses,
    real_loss,
)
from .vectors import KeptReadout, StoredVectors

_START_NORM = 2.2
_EPOCHS = 2
_BATCHES_PER_EPOCH = 24
_MIN_BATCH_SIZE = 64
_MAX_PAIRS_PER_BATCH = 2**18
_PAIRS_PER_EDGE_TYPE = 2**11


@dataclass(frozen=True, kw_only=True)
class RFRLOptions(ProximityOptions):
    walk_length: int = option(40, check_int)
    walks_per_node: int = option(1, check_int)
    window: int = option(8, check_int)
    num_negative_samples: int = option(1, check_int)
    resample: bool = option(False, check_flag)
    link_negatives: str = option("node", check_choice, ("node", "relation"))
    link_weight: float = option(1.0, check_float, 1e6)
    adversarial_weight: float = option(0.05, check_float, 1e6)
    num_fake_samples: int | None = option(128, optional_int)
    noise_std: float = option(0.1, check_float, 1e3)
    weight_decay: float = option(0.12, check_float, 1e6)
    use_offsets: bool = option(True, check_flag)
    epochs_per_phase: int | None = option(None, optional_int)
    init: str = option("spectral", check_choice, ("spectral", "random"))
    smoothing_hops: int = option(5, check_int, 0, 100)


@register
class RFRL(ProximityModel, TrainedModel):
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
        weight_attr, directed, rev_edge_types: How the graph is read; see `GraphOptions`.
        seed: Fixes the result at a given thread count. None draws from torch's generator.
    """

    Options = RFRLOptions

    def _build(self) -> None:
        options, schema = self.options, self.schema
        self.sampler = TypeAwareBiasedSampler(
            self.graph,
            **options.named("walk_length", "walks_per_node", "window", "bias", "bias_strength"),
            **options.named("num_negative_samples", "resample", "link_negatives"),
        )
        super()._build()
        dim, num_types = self.embedding.size(1), len(schema.node_types)
        num_matrices = 2 * num_types + len(schema.edge_types)
        check_fits_in_memory(
            16 * num_matrices * dim**2,
            f"Training {num_matrices:,} matrices",
            "Lower 'embedding_dim'",
        )
        self.discriminators = Discriminators(schema, dim, options.use_offsets)
        num_relations = len(self.discriminators.relation_matrix)
        self.intra_generator = NoisyGenerator(num_types, dim, 1, options.noise_std)
        self.inter_generator = NoisyGenerator(num_relations, dim, 2, options.noise_std)
        self._first_hop = 1
        self.readout: KeptReadout | StoredVectors = KeptReadout()
        self.recipe = Recipe(
            table_lr=0.1,
            matrix_lr=1e-3,
            batch_size=self._batch_size(),
            min_epochs=_EPOCHS,
            min_batches=_EPOCHS * _BATCHES_PER_EPOCH,
            min_rounds_per_epoch=12,
            phases=(INTRA, INTER),
            epochs_per_phase=options.epochs_per_phase,
        )

    def _batch_size(self) -> int:
        options = self.options
        pairs_per_start = options.walks_per_node * options.walk_length * self.sampler.window
        size = max(-(-int((~self.is_isolated).sum()) // _BATCHES_PER_EPOCH), _MIN_BATCH_SIZE)
        # Every step updates every matrix, so many relations call for fewer, larger steps.
        max_pairs = max(_MAX_PAIRS_PER_BATCH, _PAIRS_PER_EDGE_TYPE * len(self.schema.edge_types))
        return min(size, max(max_pairs // pairs_per_start, 1))

    def _initialize(self, generator: torch.Generator) -> None:
        self._initialize_networks(generator)
        fill_uniform(self.embedding, self.embedding.size(1) ** -0.5, generator)
        if self.options.init == "spectral":
            self.embedding.copy_(self._modes().solve().x.mul_(_START_NORM))

    def _initialize_networks(self, generator: torch.Generator) -> None:
        self.discriminators.initialize()
        self.intra_generator.initialize(generator)
        self.inter_generator.initialize(generator)

    def _inherit(self, old: Inheritance, progress: bool) -> None:
        self._initialize_networks(torch.Generator().manual_seed(self.clock.key))
        modes = self._modes().solve(calm_rounds=1).align(old.vectors, old.rows)
        self.embedding.copy_(modes.x.mul_(_START_NORM))
        self.fit(1, progress=progress)

    def batches(self) -> RFRLBatches:
        limit = self.options.num_fake_samples or np.iinfo(np.int64).max
        num_fake_samples = limit if self.options.adversarial_weight else 0
        return RFRLBatches(self.sampler, num_fake_samples, self.embedding.size(1))

    def loss(self, batch: RFRLBatch) -> Tensor:
        """The phase's discriminator and generator losses, per positive sample.

        Each side's terms see the other side detached, so one backward pass trains both.
        """
        batch = batch.to(self.embedding.device)
        x = take_rows(self.embedding, batch.node)
        # Taken first, these rows get their gradient last, and autograd adds it without a copy.
        imitated = take_rows(x, batch.fake_node)
        if batch.phase == INTRA:
            logits, offset, squared_norm = self.discriminators.intra_logits(x, batch)
            visit_share = (batch.visits / batch.visits.sum()).to(x.dtype)
            weight, loss = 1.0, self.options.weight_decay * (squared_norm @ visit_share)
        else:
            well_typed = self.options.link_negatives == "node"
            logits, offset = self.discriminators.inter_logits(x, batch, well_typed)
            weight, loss = self.options.link_weight, 0.0

        loss = loss + real_loss(logits, batch.sign) / max(batch.num_positives, 1)
        if len(batch.fake):
            caught, fooled = self._fake_losses(imitated, batch, offset[batch.fake])
            loss = loss + self.options.adversarial_weight * (caught + fooled) / len(batch.fake)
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

    def _relation_matrix(self, relation: int) -> Tensor:
        return self.discriminators.matrix_of(relation)

    def _read_out(self) -> Tensor:
        (table, projections), hops = self._readout_parameters(), self.options.smoothing_hops
        if hops == 0:
            f = grouped_matmul(table, projections, self.schema.offsets.tolist())
            return self._with_features(f.masked_fill_(self.is_isolated.unsqueeze(1), 0))
        # Format 1 averaged in a node's own row, and centred without a phantom node.
        walk = WalkOperator(self.steps, self.schema, table, phantoms=self._first_hop)
        z = smoothed_projection(table, projections, walk, self.schema, self._first_hop, hops)
        return self._with_features(z)

    def _readout_parameters(self) -> list[Tensor]:
        return [self.embedding, self.discriminators.type_projection]

    def all_vectors(self) -> Tensor:
        return self.readout.value(self._read_out, self._readout_parameters())

    def _vectors(self, rows: Tensor) -> Tensor:
        return self.readout.rows(self._read_out, self._readout_parameters(), rows)

    def embeddings(self) -> dict[str, Tensor]:
        if self.embedding.numel() < LARGE_TABLE:
            return super().embeddings()
        return split_by_type(self.readout.hand_over(self.all_vectors()), self.schema)

    def _graph_summary(self) -> dict[str, Any]:
        return super()._graph_summary() | {"vectors": self.all_vectors()}

    def _restore(self, saved: Saved) -> None:
        super()._restore(saved)
        if self.graph.num_edges:
            self.readout.value(lambda: saved.summary["vectors"], self._readout_parameters())
        else:
            self.readout = StoredVectors(saved.summary["vectors"])

    def _accept(self, state: dict[str, Any]) -> None:
        if isinstance(self.readout, StoredVectors):
            self.require_graph("take other weights")
        super()._accept(state)
        self._first_hop = state.get("first_hop", 0)

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {"first_hop": self._first_hop}
