"""Packs the sampler's pairs into the tensors that RFRL's loss reads."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...kernels.pairs import number_within_groups
from ...sampler import TypeAwareBiasedSampler
from ...sampler.type_aware_biased_sampler import Pairs, WalkBatch
from ..train.schedule import Job

INTRA, INTER = "intra", "inter"
_MIN_NODES_OF_TYPE = 3


class RFRLBatch(NamedTuple):
    """One phase's samples. Nodes are numbered by their place in `node`.

    Attributes:
        phase: "intra" for pairs of one node type, "inter" for links.
        node: The sorted, distinct nodes of the walks; `node_ptr` bounds each type.
        visits: How often the walks visit each.
        anchor, other, sign, ptr: As in `sampler.Pairs`, and `group` is each row's type.
        source, source_ptr, source_of_row: Each edge type's distinct anchors, so that a node is
            transformed once per relation and not once per link. Empty in the "intra" phase.
        fake, fake_ptr: The sorted rows whose positives the generators imitate, and their groups.
        fake_node, fake_node_ptr: Those positives' sorted, distinct nodes, and each type's bounds.
        fake_ends: The places in `fake_node` of their anchors, and then of their other ends.
        noise: [2 or 1, len(fake), embedding_dim] Standard normal noise for the generator.
    """

    phase: str
    node: Tensor
    node_ptr: list[int]
    visits: Tensor
    anchor: Tensor
    other: Tensor
    sign: Tensor
    ptr: list[int]
    group: Tensor
    num_positives: int
    source: Tensor
    source_ptr: list[int]
    source_of_row: Tensor
    fake: Tensor
    fake_ptr: list[int]
    fake_node: Tensor
    fake_node_ptr: list[int]
    fake_ends: Tensor
    noise: Tensor

    def to(self, device: torch.device | str) -> "RFRLBatch":
        moved: list[Any] = [x.to(device) if isinstance(x, Tensor) else x for x in self]
        return RFRLBatch(*moved)


def _without_small_types(pairs: Pairs, walks: WalkBatch) -> Pairs:
    """Among a handful of nodes every pair meets, which would only make them all alike."""
    sizes, is_kept = np.diff(pairs.ptr), np.diff(walks.node_ptr) >= _MIN_NODES_OF_TYPE
    if is_kept[sizes > 0].all():
        return pairs
    rows = is_kept.repeat(sizes)
    return Pairs(np.cumsum([0, *(sizes * is_kept)]), *(x[rows] for x in pairs[1:]))


class RFRLBatches:
    def __init__(
        self, sampler: TypeAwareBiasedSampler, num_fake_samples: int, embedding_dim: int
    ) -> None:
        self.sampler = sampler
        self.num_fake_samples, self.embedding_dim = num_fake_samples, embedding_dim
        self._last_walks: WalkBatch | None = None

    def __getitem__(self, job: Job) -> RFRLBatch:
        # Both phases use the same walks. Keeping them only saves walking again from the same key.
        walks = self._last_walks
        if walks is None or walks.key != job.key:
            walks = self._last_walks = self.sampler.walk(job.starts, job.key)
        sample = self.sampler.intra_pairs if job.phase == INTRA else self.sampler.inter_pairs
        ptr, anchor, other, sign = sample(walks)
        if job.phase == INTRA:
            ptr, anchor, other, sign = _without_small_types(Pairs(ptr, anchor, other, sign), walks)

        source, source_of_row = np.empty((2, len(anchor) if job.phase == INTER else 0), np.int32)
        source_ptr = np.zeros_like(ptr)
        if job.phase == INTER:
            number_within_groups(anchor, ptr, len(walks.node), source, source_ptr, source_of_row)

        rng = np.random.default_rng([job.key, job.phase == INTRA])
        positives = np.flatnonzero(sign[:, 0] > 0)
        num_fake = min(self.num_fake_samples, len(positives))
        fake = np.sort(rng.choice(positives, num_fake, replace=False, shuffle=False))
        fake_node, fake_ends = np.unique([anchor[fake], other[fake, 0]], return_inverse=True)
        noise_shape = (2 if job.phase == INTRA else 1, num_fake, self.embedding_dim)
        return RFRLBatch(
            phase=job.phase,
            node=torch.from_numpy(walks.node),
            node_ptr=walks.node_ptr.tolist(),
            visits=torch.from_numpy(walks.visits),
            anchor=torch.from_numpy(anchor),
            other=torch.from_numpy(other),
            sign=torch.from_numpy(sign),
            ptr=ptr.tolist(),
            group=torch.from_numpy(np.arange(len(ptr) - 1).repeat(np.diff(ptr))),
            num_positives=len(positives),
            source=torch.from_numpy(source[: source_ptr[-1]]).long(),
            source_ptr=source_ptr.tolist(),
            source_of_row=torch.from_numpy(source_of_row),
            fake=torch.from_numpy(fake),
            fake_ptr=np.searchsorted(fake, ptr).tolist(),
            fake_node=torch.from_numpy(fake_node).long(),
            fake_node_ptr=np.searchsorted(fake_node, walks.node_ptr).tolist(),
            fake_ends=torch.from_numpy(fake_ends.ravel()),
            noise=torch.from_numpy(rng.standard_normal(noise_shape, np.float32)),
        )
