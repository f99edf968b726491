"""RFRL's discriminators and generators, and its losses. Numbers refer to the paper's equations.

Matrices are stacked and indexed by position, since type names are not safe as module keys.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module, Parameter

from ..graph import Schema
from .ops import fill_uniform, gather_dot, grouped_matmul
from .rfrl_batches import RFRLBatch

# Most pairs are negatives. From 0, the vectors would spend a dimension on saying so.
INITIAL_OFFSET = -1.0


class Discriminators(Module):
    """D1 and D2: a projection per node type, a matrix per relation, and optionally their biases."""

    relation_of: Tensor
    is_backwards: Tensor

    def __init__(self, schema: Schema, dim: int, use_offsets: bool) -> None:
        super().__init__()
        self.use_offsets = use_offsets
        relations, relation_of = np.unique(schema.forward, return_inverse=True)
        backwards = np.array(schema.same_as) != schema.forward
        self.register_buffer("relation_of", torch.from_numpy(relation_of), persistent=False)
        self.register_buffer("is_backwards", torch.from_numpy(backwards), persistent=False)
        self.type_projection = Parameter(torch.empty(len(schema.node_types), dim, dim))
        self.relation_matrix = Parameter(torch.empty(len(relations), dim, dim))
        self.type_offset = Parameter(torch.empty(len(schema.node_types)), use_offsets)
        self.relation_offset = Parameter(torch.empty(len(relations)), use_offsets)

    def initialize(self) -> None:
        for matrices in (self.type_projection, self.relation_matrix):
            matrices.copy_(torch.eye(matrices.size(1)))
        for offsets in (self.type_offset, self.relation_offset):
            offsets.fill_(INITIAL_OFFSET if self.use_offsets else 0)

    def project(self, x: Tensor, node_ptr: list[int]) -> Tensor:
        """f(i), equation 1."""
        return grouped_matmul(x, self.type_projection, node_ptr)

    def per_edge_type(self, matrices: Tensor) -> Tensor:
        """A reverse uses its relation's transpose, so a link scores the same from both ends."""
        both = torch.cat([matrices, matrices.mT])
        return both.index_select(0, self.relation_of + len(matrices) * self.is_backwards)

    def intra_logits(self, f: Tensor, batch: RFRLBatch) -> tuple[Tensor, Tensor]:
        """Equation 2 for every sample, and each row's offset."""
        offset = self.type_offset.index_select(0, batch.group)
        return gather_dot(f, f, batch.anchor, batch.other) + offset.unsqueeze(1), offset

    def inter_logits(self, f: Tensor, batch: RFRLBatch) -> tuple[Tensor, Tensor]:
        """Equations 11 and 12 for every sample, and each row's offset."""
        matrices = self.per_edge_type(self.relation_matrix)
        tran = grouped_matmul(f.index_select(0, batch.source), matrices, batch.source_ptr)
        offset = self.relation_offset[self.relation_of].index_select(0, batch.group)
        return gather_dot(tran, f, batch.source_of_row, batch.other) + offset.unsqueeze(1), offset


class NoisyGenerator(Module):
    """A matrix per group, Gaussian noise, then an MLP: equations 4 to 6, or 14 to 16."""

    def __init__(self, num_groups: int, dim: int, num_layers: int, noise_std: float) -> None:
        super().__init__()
        self.noise_std = noise_std
        self.matrix = Parameter(torch.empty(num_groups, dim, dim))
        self.layer_weight = Parameter(torch.empty(num_layers, dim, dim))
        self.layer_bias = Parameter(torch.empty(num_layers, dim))

    def initialize(self, generator: torch.Generator) -> None:
        for parameter in self.parameters():
            fill_uniform(parameter, parameter.size(-1) ** -0.5, generator)

    def forward(self, projected: Tensor, noise: Tensor) -> Tensor:
        hidden = projected + self.noise_std * noise.to(projected.dtype)
        for weight, bias in zip(self.layer_weight, self.layer_bias, strict=True):
            hidden = F.leaky_relu(F.linear(hidden, weight.t(), bias))
        return hidden


def real_loss(logits: Tensor, sign: Tensor) -> Tensor:
    """The sums over real positives and real negatives in equations 10 and 18."""
    sign = sign.to(logits.dtype)
    return -(F.logsigmoid(sign * logits) * sign.abs()).sum()


def intra_fake_losses(generated: Tensor, real: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
    """D1's loss on fakes (equation 10) and G1's (7 to 9). Inputs are [2 ends, pairs, dim]."""
    caught = _dissimilar(real, generated.detach().flip(0), offset)
    fixed = offset.detach()
    together = _similar(generated[0], generated[1], fixed)
    return caught, together + _similar(generated, real.detach(), fixed)


def inter_fake_losses(generated: Tensor, target: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
    """D2's loss on fakes (equation 18, as its prose has it) and G2's (17)."""
    caught = _dissimilar(generated.detach(), target, offset)
    return caught, _similar(generated, target.detach(), offset.detach())


def _similar(a: Tensor, b: Tensor, offset: Tensor) -> Tensor:
    return F.softplus(-torch.linalg.vecdot(a, b) - offset).sum()


def _dissimilar(a: Tensor, b: Tensor, offset: Tensor) -> Tensor:
    return F.softplus(torch.linalg.vecdot(a, b) + offset).sum()
