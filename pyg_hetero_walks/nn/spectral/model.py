"""HeteroSpectral: the solve as a model of its own."""

from typing import Self

import torch
from torch import Tensor

from ...kernels.threads import own_torch
from ..base import register
from ..ops import ReadoutCache, fill_uniform
from ..train.checkpoint import progress_bar, weights_digest
from .proximity import ProximityModel, ProximityOptions


@register
class HeteroSpectral(ProximityModel):
    """Embeds nodes so that close ones are similar, with no gradient steps: a node's vector is its
    place in the slowest modes of a type-aware biased walk.

    Args:
        data: A `HeteroData`, `Data`, `Batch` or `TypedGraph`.
        embedding_dim: The size of each vector.
        use_features: Give the second half of each vector to `x`, wherever a type has it, averaged
            over the graph. That half is not zero for an isolated node with features.
        bias, bias_strength: The walk, as in `WalkSampler`.
        weight_attr, directed, rev_edge_types: How the graph is read; see `GraphOptions`.
        seed: Fixes the result at any thread count. None draws from torch's generator.
    """

    Options = ProximityOptions

    def _build(self) -> None:
        super()._build()
        self._joined_vectors = ReadoutCache()

    def _initialize(self, generator: torch.Generator) -> None:
        fill_uniform(self.embedding, self.embedding.size(1) ** -0.5, generator)
        self.embedding[self.is_isolated] = 0

    @own_torch()
    @torch.no_grad()
    def fit(self, *, progress: bool = True) -> Self:
        """Solves for the vectors from a new start, until they converge, and returns the model.

        Ctrl-C leaves a fitted model as it was.
        """
        self.require_graph("train")
        is_new = weights_digest(self) == self.clock.start
        former = None if is_new else self.embedding.clone()
        try:
            if not is_new:
                self.reset_parameters()
            with progress_bar(self, None, "round", progress) as bar:
                self.embedding.copy_(self._modes().solve(bar.update).read_out().x)
                bar.total = bar.n
        except BaseException:
            self.reset_parameters() if former is None else self.embedding.copy_(former)
            raise
        return self

    def _inherit(self, old: Self, rows: Tensor, progress: bool) -> None:
        self.embedding.copy_(self._modes_after(old, rows)[0].x)

    def _vectors(self, rows: Tensor) -> Tensor:
        return self._with_features(super()._vectors(rows), rows)

    def all_vectors(self) -> Tensor:
        table = self.embedding.detach()
        if self.features is None:
            return table
        return self._joined_vectors.value(lambda: self._with_features(table), [self.embedding])
