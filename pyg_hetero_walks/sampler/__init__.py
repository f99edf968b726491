"""Samplers: graphs in, tensors out."""

from .anonymous_walk_sampler import AnonymousWalkSampler
from .lexicon import Lexicon, type_code
from .type_aware_biased_sampler import Samples, TypeAwareBiasedSampler, TypeAwareSamples
from .walk_neighbor_sampler import WalkNeighborSampler
from .walk_sampler import Walks, WalkSampler

__all__ = [
    "AnonymousWalkSampler",
    "Lexicon",
    "Samples",
    "TypeAwareBiasedSampler",
    "TypeAwareSamples",
    "WalkNeighborSampler",
    "WalkSampler",
    "Walks",
    "type_code",
]
