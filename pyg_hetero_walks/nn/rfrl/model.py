"""RFRL's parts and its objective."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ...checks import FilePath, check_fits_in_memory
from ...sampler import TypeAwareBiasedSampler
from ..base import register
from ..io import Saved, read_model_file
from ..ops import fill_uniform, grouped_matmul, take_rows
from ..spectral.proximity import ProximityModel
from ..spectral.readout import LARGE_TABLE, smoothed_projection
from ..spectral.walk_operator import WalkOperator
from ..train.checkpoint import Run
from ..train.loop import Training, train
from ..train.ranks import Ranks
from ..train.schedule import Schedule
from ..trained import TrainedModel
from .batches import INTRA, RFRLBatch, RFRLBatches
from .networks import (
    Discriminators,
    NoisyGenerator,
    inter_fake_losses,
    intra_fake_losses,
    real_loss,
)
from .options import RFRLOptions
from .vectors import KeptReadout, StoredVectors

_START_NORM = 3.0
# Most pairs are negatives. From 0, the vectors would spend a dimension on saying so.
_FIRST_OFFSET = {"spectral": -3.0, "random": -1.0}
_REFIT_SHARE = 0.25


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
        smoothing_hops: The returned vectors are averaged over steps 1 to this many of a walk.
            With 0 they are the paper's f(i), unchanged.
        weight_attr, directed, rev_edge_types: How the graph is read; see `GraphOptions`.
        seed: Fixes the result at a given thread count. None draws from torch's generator.
    """

    Options = RFRLOptions

    def _build(self) -> None:
        options, schema = self.options, self.schema
        super()._build()
        self._plan_training()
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

    def _plan_training(self) -> None:
        self.sampler = TypeAwareBiasedSampler(
            self.graph,
            **self.options.named(
                "walk_length", "walks_per_node", "window", "bias", "bias_strength"
            ),
            **self.options.named("num_negative_samples", "resample", "link_negatives"),
        )
        self.recipe = self.options.recipe(self.schema, int((~self.is_isolated).sum()))

    def _epochs_to_resume(self, checkpoint: FilePath) -> int | None:
        """A run that began in format 1 goes on under the defaults that it began with."""
        content = read_model_file(checkpoint)
        run, state = content.get("run", {}), content["state"]["_extra_state"]
        is_ours = not state.get("first_hop") and run.get("graph checksum") == self.graph.checksum()
        if self.clock.epoch or not is_ours or not (options := self.options.as_in_format_1(run)):
            return None
        self.options = options
        self._plan_training()
        return run["epochs"]

    def _initialize(self, generator: torch.Generator) -> None:
        self._initialize_networks(generator)
        fill_uniform(self.embedding, self.embedding.size(1) ** -0.5, generator)
        if self.options.init == "spectral":
            self.embedding.copy_(self._modes().solve().x.mul_(_START_NORM))

    def _initialize_networks(self, generator: torch.Generator) -> None:
        self.discriminators.initialize(_FIRST_OFFSET[self.options.init])
        self.intra_generator.initialize(generator)
        self.inter_generator.initialize(generator)

    def _inherit(self, old: Self, rows: Tensor, progress: bool) -> None:
        self._initialize_networks(torch.Generator().manual_seed(self.clock.key))
        modes, *alignment = self._modes_after(old, rows)
        self.embedding.copy_(modes.whiten().align(*alignment).x.mul_(_START_NORM))
        whole = self._schedule(None, shuffle=True)
        starts = np.random.default_rng(self.clock.key).permutation(whole.starts)
        some = starts[: int(_REFIT_SHARE * len(starts)) + 1]
        schedule, epochs = (
            Schedule(self.recipe, self.clock, some, None, True),
            self.recipe.epochs(whole.num_batches),
        )
        training = Training(self.batches, self.loss, self.optimizer, schedule, epochs)
        train(training, Run(self, None, 0, Ranks(False), progress))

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
        return self.schema.split_by_type(self.readout.hand_over(self.all_vectors()))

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
