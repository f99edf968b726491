"""PyG transforms over the samplers and models."""

from .add_anonymous_walk_pe import AddAnonymousWalkPE
from .add_anonymous_walks import AddAnonymousWalks
from .add_embeddings import AddEmbeddings
from .add_type_aware_walks import AddTypeAwareWalks, ResolvedWalks, resolve_walks
from .perturb_edges import PerturbEdges

__all__ = [
    "AddAnonymousWalkPE",
    "AddAnonymousWalks",
    "AddEmbeddings",
    "AddTypeAwareWalks",
    "PerturbEdges",
    "ResolvedWalks",
    "resolve_walks",
]
