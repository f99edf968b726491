"""Noise for robustness experiments and augmentation."""

from collections.abc import Sequence

import numpy as np
from torch_geometric.data import Batch
from torch_geometric.data.datapipes import functional_transform

from ..checks import check_fits_in_memory, check_float
from ..graph import EdgeType
from ..graph.edge_set import edge_ends
from ..graph.edit import Links, Relation
from ..sampler.keys import KeySequence
from .base import Graph, Transform


@functional_transform("perturb_edges")
class PerturbEdges(Transform):
    """Removes real links and adds false ones, at random and anew on every call.

    A link goes with all its repeats and reverses, and arrives in each edge type that stores its
    relation. A false link takes its edge attributes from a random real one. Self-loops stay.

    Args:
        remove: The share of each relation's distinct links to remove.
        add: How many false links to add, as a share of the real ones, or as many as fit.
        edge_types: The relations to change; by default all.
        seed: Fixes the sequence of results. None draws from torch's generator.
    """

    def __init__(
        self,
        remove: float = 0.0,
        add: float = 0.0,
        *,
        edge_types: Sequence[EdgeType] | None = None,
        seed: int | None = None,
    ) -> None:
        self.remove = check_float("remove", remove, 1)
        self.add = check_float("add", add)
        is_one_triplet = isinstance(edge_types, tuple) and isinstance(edge_types[0], str)
        if isinstance(edge_types, str) or is_one_triplet:
            raise ValueError(f"'edge_types' must be a list. Write [{edge_types!r}]")
        self.edge_types = None if edge_types is None else list(edge_types)
        self.seed, self._keys = seed, KeySequence(seed)

    def forward(self, data: Graph) -> Graph:
        if isinstance(data, Batch):
            raise ValueError("PerturbEdges would link a Batch's graphs. Apply it before batching")
        links, rng = Links(data), np.random.default_rng(self._keys.next())
        relations = map(
            links.relation, links.originals() if self.edge_types is None else self.edge_types
        )
        for relation in {frozenset(r.copies): r for r in relations}.values():
            keys = relation.keys
            removed = rng.choice(keys, round(self.remove * len(keys)), replace=False)
            added = _false_links(relation, round(self.add * len(keys)), rng)
            relation.edit(data, np.sort(removed), added, rng.choice(keys, added.shape[1]))
        return data


def _false_links(relation: Relation, wanted: int, rng: np.random.Generator) -> np.ndarray:
    num_sources, num_targets = relation.size
    num_pairs = num_sources * num_targets
    check_fits_in_memory(64 * min(wanted, num_pairs), f"{wanted:,} false links", "Lower 'add'")
    found, num_draws = np.empty(0, np.int64), wanted + wanted // 4
    while len(found) < wanted:
        num_draws = min(num_draws, num_pairs)
        source, target = np.divmod(rng.choice(num_pairs, num_draws, replace=False), num_targets)
        free = relation.are_free(source, target, relation.keys)
        found = np.unique(relation.keys_of(source[free], target[free]))
        if num_draws == num_pairs:
            break
        num_draws *= 2
    pairs = np.stack(edge_ends(rng.permutation(found)[:wanted]))
    return rng.permuted(pairs, axis=0) if relation.same_type else pairs
