"""RFRL's discriminators and generators, and its losses. Numbers refer to the paper's equations.

Matrices are stacked and indexed by position, since type names are not safe as module keys.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module, Parameter

from ...graph import Schema
from ..ops import Table, chosen, fill_uniform, gather_dot, grouped_matmul, take_rows
from .batches import RFRLBatch


class Discriminators(Module):
    """D1 and D2: a projection per node type, a matrix per relation, and optionally their offsets.

    Attributes:
        choices: Each edge type's matrix, in the form of `grouped_matmul`. A reverse uses its
            relation's transpose, so a link scores the same from both ends.
    """

    def __init__(self, schema: Schema, dim: int, use_offsets: bool) -> None:
        super().__init__()
        self.use_offsets = use_offsets
        relations, relation_of = np.unique(schema.forward, return_inverse=True)
        is_forward = np.array(schema.same_as) == schema.forward
        self.choices: list[int] = np.where(is_forward, relation_of, ~relation_of).tolist()
        self._relation_of: list[int] = relation_of.tolist()
        self._end_types: list[list[int]] = schema.endpoint_types[relations].T.tolist()
        self.type_projection = Table(torch.empty(len(schema.node_types), dim, dim))
        self.relation_matrix = Parameter(torch.empty(len(relations), dim, dim))
        self.type_offset = Parameter(torch.empty(len(schema.node_types)), use_offsets)
        self.relation_offset = Parameter(torch.empty(len(relations)), use_offsets)

    def initialize(self, offset: float) -> None:
        for matrices in (self.type_projection, self.relation_matrix):
            matrices.copy_(torch.eye(matrices.size(1)))
        for offsets in (self.type_offset, self.relation_offset):
            offsets.fill_(offset if self.use_offsets else 0)

    def intra_logits(self, x: Tensor, batch: RFRLBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Equations 1 and 2 for every sample, each row's offset, and each node's |f(i)|^2."""
        f = grouped_matmul(x, self.type_projection, batch.node_ptr)
        # Pairing each node with itself in the same call saves a second gradient the size of f.
        own = torch.arange(len(f), dtype=torch.int32, device=f.device)
        with_itself = F.pad(own.unsqueeze(1), (0, batch.other.size(1) - 1), value=-1)
        dots = gather_dot(
            f, f, torch.cat([batch.anchor, own]), torch.cat([batch.other, with_itself])
        )
        logits, squared_norm = dots.split([len(batch.anchor), len(f)])
        offset = self.type_offset.index_select(0, batch.group)
        return logits + offset.unsqueeze(1), offset, squared_norm[:, 0]

    def inter_logits(self, x: Tensor, batch: RFRLBatch, well_typed: bool) -> tuple[Tensor, Tensor]:
        """Equations 1, 11 and 12 for every sample, and each row's offset.

        If every sample has its relation's node types, Tran(i) . f(j) is x(i) M . x(j) with one
        matrix M per relation. Where that is less work, the nodes are not projected one by one.
        """
        matrices: Tensor = self.relation_matrix
        if well_typed and 2 * matrices.size(0) * matrices.size(1) < len(x):
            matrices = self._folded_matrices()
        else:
            x = grouped_matmul(x, self.type_projection, batch.node_ptr)
        sources = take_rows(x, batch.source)
        reach = grouped_matmul(sources, matrices, batch.source_ptr, self.choices)
        offset = self.relation_offset[self._relation_of].index_select(0, batch.group)
        return gather_dot(reach, x, batch.source_of_row, batch.other) + offset.unsqueeze(1), offset

    def _folded_matrices(self) -> Tensor:
        """Each relation's source projection @ its matrix @ its target projection's transpose."""
        matrices, (sources, targets) = self.relation_matrix, self._end_types
        ptr = range(0, matrices.size(0) * matrices.size(1) + 1, matrices.size(1))
        left = self.type_projection.index_select(0, torch.tensor(sources, device=matrices.device))
        rows = grouped_matmul(left.flatten(0, 1), matrices, ptr)
        rows = grouped_matmul(rows, self.type_projection, ptr, [~target for target in targets])
        return rows.view_as(matrices)

    def matrix_of(self, edge_type_id: int) -> Tensor:
        return chosen(self.relation_matrix, self.choices[edge_type_id])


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
    return -torch.dot(F.logsigmoid(sign * logits).flatten(), sign.square().flatten())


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
