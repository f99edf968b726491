"""The small network that corrects the mixture's logit."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .evidence import Features

_HIDDEN = 48
_MIN_SPREAD = 1e-3
# A feature that hardly varied in training must not swamp the rest when it does.
_MAX_SCALE = 4.0
_RIDGE = 0.1


class Whitening(NamedTuple):
    """The features are strongly correlated. Training on `(values - mean) @ matrix.T` is faster."""

    mean: Tensor
    matrix: Tensor

    @classmethod
    def of(cls, sample: Tensor) -> "Whitening":
        spread, mean = torch.std_mean(sample, 0, correction=0)
        scale = (1 / spread).clamp(max=_MAX_SCALE) * (spread > _MIN_SPREAD)
        standard = (sample - mean) * scale
        variance, axes = torch.linalg.eigh((standard.t() @ standard).double() / len(sample))
        return cls(mean, (axes / (variance + _RIDGE).sqrt() @ axes.t()).to(scale) * scale)


class RankNetwork(torch.nn.Module):
    """It has room for `max_features`, and uses as many as it is given. At first it adds nothing."""

    def __init__(self, max_features: int) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(_HIDDEN, max_features))
        self.bias = torch.nn.Parameter(torch.zeros(_HIDDEN))
        self.output = torch.nn.Parameter(torch.zeros(_HIDDEN))

    @torch.no_grad()
    def initialize(self, generator: torch.Generator, num_features: int = 0) -> None:
        for parameter in self.parameters():
            parameter.zero_()
        noise = torch.randn(_HIDDEN, num_features, generator=generator, dtype=torch.float32)
        self.weight[:, :num_features] = noise / max(2 * num_features, 1) ** 0.5

    def forward(self, features: Features, whitening: Whitening | None = None) -> Tensor:
        values, has_edges = (x.to(self.weight) for x in features)
        layer = (
            self._layer(whitening) if whitening else (self.weight[:, : values.size(-1)], self.bias)
        )
        return values[..., 0] + has_edges * (F.silu(F.linear(values, *layer)) @ self.output)

    def _layer(self, whitening: Whitening) -> tuple[Tensor, Tensor]:
        weight = self.weight[:, : len(whitening.mean)] @ whitening.matrix
        return weight, self.bias - weight @ whitening.mean

    @torch.no_grad()
    def absorb(self, whitening: Whitening) -> None:
        """From now on the network gives without `whitening` what it gave with it."""
        self.weight[:, : len(whitening.mean)], self.bias[:] = self._layer(whitening)
