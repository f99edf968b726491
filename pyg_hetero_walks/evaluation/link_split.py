"""Hides links so that no copy of them reaches training."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from ..checks import check_float, check_int
from ..graph import EdgeType
from ..graph.edge_set import edge_ends
from ..graph.edit import Links, Relation, contains
from ..graph.schema import checked_pairs

_MAX_DRAWS = 20
_MADE_FROM_EDGES = ("embedding", "walk", "anonymous_walk", "anonymous_walk_pe")


class LinkSplit:
    """A training graph and the links hidden from it. Build it from any split to check that split.

    Args:
        train: The graph that the embeddings see.
        edge_type: The relation of the hidden links.
        positive: [2, links] The hidden links.
        known: A graph with further true links that must not be drawn as negatives, such as the
            whole graph when validation links were hidden too.

    Raises:
        ValueError: If a hidden link is still in `train`, in any direction or copy.
    """

    def __init__(
        self,
        train: Data | HeteroData,
        edge_type: EdgeType | str | None,
        positive: Tensor,
        known: Data | HeteroData | None = None,
    ) -> None:
        links = Links(train, stale_reverses=True)
        self.relation = links.relation(edge_type)
        self.train, self.edge_type = train, self.relation.edge_type
        self.num_nodes = self.relation.size
        self.pairs = checked_pairs("'positive'", self.edge_type, positive, links.num_nodes)
        hidden = self.relation.keys_of(*self.pairs)
        _refuse_leaks(self.relation, np.sort(hidden))
        others = (
            []
            if known is None
            else [Links(known, stale_reverses=True).relation(self.edge_type).keys]
        )
        self._true_keys = np.sort(np.concatenate([self.relation.keys, hidden, *others]))

    @property
    def positive(self) -> Tensor:
        return torch.from_numpy(self.pairs)

    def train_degree(self) -> np.ndarray:
        """The number of training links of each node of the target type."""
        source, target = edge_ends(self.relation.keys)
        ends = np.concatenate([source, target]) if self.relation.same_type else target
        return np.bincount(ends, minlength=self.num_nodes[1])

    def draw_negatives(
        self, source: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """[sources, count] Targets with training links that are not linked to their source.

        A source that is linked to every such target gets -1.
        """
        candidates = np.flatnonzero(self.train_degree())
        sources = source.repeat(count)
        target = np.full(len(sources), -1)
        missing = np.arange(len(sources))
        for _ in range(_MAX_DRAWS):
            drawn = rng.choice(candidates, len(missing))
            free = self._are_free(sources[missing], drawn)
            target[missing[free]] = drawn[free]
            missing = missing[~free]
        for hub in np.unique(sources[missing]):
            left = candidates[self._are_free(np.full(len(candidates), hub), candidates)]
            places = missing[sources[missing] == hub]
            target[places] = rng.choice(left, len(places)) if len(left) else -1
        return target.reshape(-1, count)

    def _are_free(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return self.relation.are_free(source, target, self._true_keys)

    def __repr__(self) -> str:
        return f"LinkSplit({self.edge_type}, hidden={self.pairs.shape[1]})"


def split_links(
    data: Data | HeteroData, edge_type: Any = None, test_share: float = 0.1, *, seed: int = 0
) -> LinkSplit:
    """Hides `test_share` of a relation's distinct links, with their repeats and reverses.

    Split before any transform that computes something from the edges. `data` is not changed.
    """
    relation = Links(data, stale_reverses=True).relation(edge_type)
    for name in _MADE_FROM_EDGES:
        if all(name in store for store in data.node_stores):
            raise ValueError(
                f"`{name}` was computed from all the edges, so it would leak the hidden links. "
                "Split first and transform split.train. If it comes from elsewhere, rename it"
            )
    num_hidden = round(check_float("test_share", test_share, 1) * len(relation.keys))
    if not 0 < num_hidden < len(relation.keys):
        raise ValueError(
            f"test_share={test_share} hides {num_hidden} of the {len(relation.keys)} links of "
            f"{relation.edge_type}, but both parts need some"
        )
    rng = np.random.default_rng(check_int("seed", seed, 0))
    hidden = np.sort(rng.choice(relation.keys, num_hidden, replace=False))
    train = copy.copy(data)
    relation.edit(train, hidden)
    positive = np.stack(edge_ends(hidden))
    if relation.same_type:
        positive = rng.permuted(positive, axis=0)
    return LinkSplit(train, relation.edge_type, torch.from_numpy(positive))


def _refuse_leaks(relation: Relation, hidden: np.ndarray) -> None:
    for name, row_keys in relation.row_keys.items():
        if num_leaked := len(np.unique(row_keys[contains(hidden, row_keys)])):
            cause = (
                "as repeated rows or in the other direction"
                if name == relation.edge_type
                else "which is its reverse (RandomLinkSplit needs rev_edge_types to hide those)"
            )
            raise ValueError(
                f"{num_leaked} of the {len(hidden)} test links of {relation.edge_type} are still "
                f"in the training graph, in {name}, {cause}. Use split_links, which removes "
                "every copy"
            )
