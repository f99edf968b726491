"""Hides links so that no copy of them reaches training."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from ..checks import check_flag, check_float, check_int
from ..graph import EdgeType, made_from_links
from ..graph.data_types import has_types
from ..graph.edge_set import edge_ends, edge_keys
from ..graph.edit import Links, Relation, contains, distinct, latest_cut
from ..graph.read import edge_stores, read_edges, read_num_nodes
from ..graph.schema import DATA_EDGE_TYPE, checked_pairs
from ..graph.times import read_edge_times
from ..kernels.threads import own_torch
from .labelled_links import labelled_links, without_negatives

_MAX_DRAWS = 20
_MADE_FROM_EDGES = ("embedding", "walk", "anonymous_walk", "anonymous_walk_pe")


class LinkSplit:
    """A training graph and the links hidden from it. Build it from any split to check that split.

    Args:
        train: The graph that the embeddings see.
        edge_type: The relation of the hidden links.
        positive: [2, links] The hidden links. Or the test graph of `RandomLinkSplit`, whose
            non-links are left out.
        known: A graph with further true links that must not count as non-links, such as the
            whole graph when validation links were hidden too.
        directed: Within one node type, a link's other direction is another link, which may stay
            in `train`. Only models that keep direction can be scored on such a split.

    Attributes:
        true_keys: The sorted keys of every link: hidden, in `train` or `known`.

    Raises:
        ValueError: If a hidden link is still in `train`, in any direction or copy.
    """

    @own_torch()
    def __init__(
        self,
        train: Data | HeteroData,
        edge_type: EdgeType | str | None,
        positive: Tensor | Data | HeteroData | Mapping[str, Any],
        known: Data | HeteroData | None = None,
        *,
        directed: bool = False,
    ) -> None:
        links = Links(train)
        name = links.find(edge_type)
        self.train, self.edge_type = train, name
        whole = [g for g in (known, positive) if isinstance(g, Data | HeteroData)]
        keys = distinct(np.concatenate([_keys_in(graph, name, links) for graph in (train, *whole)]))
        self.pairs = _test_links(positive, train, name, links, keys if whole else keys[:0])
        keys = distinct(np.concatenate([keys, edge_keys(*self.pairs)]))
        reverses = links.stale_reverses(name, keys, complete=bool(whole))
        self.relation = links.relation(name, check_flag("directed", directed), reverses)
        self.num_nodes = self.relation.size
        _refuse_leaks(self.relation, distinct(self.relation.keys_of(*self.pairs)))
        self.true_keys = distinct(self.relation.keys_of(*edge_ends(keys)))
        self._has_edge = [_has_edge(links, node_type) for node_type in name[::2]]

    @property
    def positive(self) -> Tensor:
        return torch.from_numpy(self.pairs)

    def covered(self) -> np.ndarray:
        """Per hidden link, whether both of its ends have an edge of any relation in `train`."""
        return self._has_edge[0][self.pairs[0]] & self._has_edge[1][self.pairs[1]]

    def train_degree(self) -> np.ndarray:
        """The number of training links of each node of the target type."""
        source, target = edge_ends(self.relation.keys)
        ends = np.concatenate([source, target]) if self.relation.unordered else target
        return np.bincount(ends, minlength=self.num_nodes[1])

    def draw_negatives(
        self, source: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """[sources, count] Targets with an edge in `train` that are not linked to their source.

        A source that is linked to every such target gets -1.
        """
        candidates = np.flatnonzero(self._has_edge[1])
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
        return self.relation.are_free(source, target, self.true_keys)

    def __repr__(self) -> str:
        return f"LinkSplit({self.edge_type}, hidden={self.pairs.shape[1]})"


@own_torch()
def split_links(
    data: Data | HeteroData,
    edge_type: Any = None,
    test_share: float = 0.1,
    *,
    time_attr: str | None = None,
    directed: bool = False,
    seed: int = 0,
) -> LinkSplit:
    """Hides `test_share` of a relation's distinct links, with their repeats and reverses.

    Split before any transform that computes something from the edges. `data` is not changed.

    Args:
        time_attr: Hide the links that first appear latest by this edge attribute, and not random
            ones. Links of equal time stay together, and no later row of the relation is left.
        directed: Within one node type, hide a link without its other direction.
    """
    links = Links(data)
    name = links.find(edge_type)
    reverses = links.stale_reverses(name, links.sets[name].keys, complete=True)
    relation = links.relation(name, check_flag("directed", directed), reverses)
    _refuse_made_from_edges(data)
    num_hidden = round(check_float("test_share", test_share, 1) * len(relation.keys))
    if not 0 < num_hidden < len(relation.keys):
        raise ValueError(
            f"test_share={test_share} hides {num_hidden} of the {len(relation.keys)} links of "
            f"{name}, but both parts need some"
        )
    rng = np.random.default_rng(check_int("seed", seed, 0))
    train = copy.copy(data)
    if time_attr is None:
        hidden = np.sort(rng.choice(relation.keys, num_hidden, replace=False))
        relation.edit(train, hidden)
    else:
        hidden = _hide_latest(train, links, relation, num_hidden, time_attr)
    positive = np.stack(edge_ends(hidden))
    if relation.unordered:
        positive = rng.permuted(positive, axis=0)
        is_stored = contains(links.sets[name].keys, edge_keys(*positive))
        positive = np.where(is_stored, positive, positive[::-1])
    return LinkSplit(train, name, torch.from_numpy(positive), data, directed=directed)


def _hide_latest(
    train: Data | HeteroData, links: Links, relation: Relation, count: int, time_attr: str
) -> np.ndarray:
    name, times = relation.edge_type, read_edge_times(train, links.stored, time_attr)
    if (time := times.get(name)) is None:
        raise ValueError(f"{name} has no attribute {time_attr!r}. Set it, or correct 'time_attr'")
    by_time = time.argsort(kind="stable")
    keys, first = np.unique(relation.row_keys[name][by_time], return_index=True)
    is_link = contains(relation.keys, keys)
    keys, first_time = keys[is_link], time[by_time[first[is_link]]]
    cut = latest_cut(first_time, count)
    if cut is None:
        raise ValueError(
            f"All links of {name} first appear at the same {time_attr!r}, so none is the latest. "
            "Leave out 'time_attr'"
        )
    hidden = keys[first_time >= cut]
    # The other rows from after the cut are repeats of earlier links.
    relation.edit(train, hidden, dropped={name: time >= cut for name, time in times.items()})
    return hidden


def _refuse_made_from_edges(data: Data | HeteroData) -> None:
    ways_out = {name: f"del data.{mark}" for name, mark in made_from_links(data).items()}
    # A dataset that an earlier release processed carries no marks.
    for name in _MADE_FROM_EDGES:
        if all(name in store for store in data.node_stores):
            ways_out.setdefault(name, "rename it")
    for name, way_out in ways_out.items():
        raise ValueError(
            f"`{name}` was computed from all the edges, so it would leak the hidden links. "
            f"Split first and transform split.train. If it comes from elsewhere, {way_out}"
        )


def _keys_in(graph: Data | HeteroData, name: EdgeType, train: Links) -> np.ndarray:
    """The relation's links in `graph`, those that it holds for supervision included."""
    if (edges := read_edges(graph, read_num_nodes(graph)).get(name)) is None:
        raise ValueError(f"The test graph and 'known' need the edge type {name}, as 'train' has")
    edge_index = torch.from_numpy(np.stack([edges.source, edges.target]))
    pairs = checked_pairs("edge_index", name, edge_index, train.num_nodes)
    labelled = labelled_links(graph, name, train.num_nodes)
    return edge_keys(*(pairs if labelled is None else np.hstack([pairs, labelled])))


def _test_links(
    positive: Any, train: Data | HeteroData, name: EdgeType, links: Links, known: np.ndarray
) -> np.ndarray:
    if isinstance(positive, Data | HeteroData | Mapping):
        pairs = labelled_links(positive, name, links.num_nodes)
        if pairs is None:
            raise ValueError(
                f"The test graph has no edge_label_index for {name}. Name that edge type in "
                "RandomLinkSplit, or pass the hidden links as a tensor shaped [2, links]"
            )
        return pairs
    pairs = checked_pairs("'positive'", name, positive, links.num_nodes)
    if "edge_label_index" in edge_stores(train)[DATA_EDGE_TYPE if has_types(train) else name]:
        return without_negatives(pairs, links, name, known)
    return pairs


def _has_edge(links: Links, node_type: str) -> np.ndarray:
    found = np.zeros(links.num_nodes[node_type], np.bool_)
    for name, edges in links.sets.items():
        for end_type, ends in zip(name[::2], edge_ends(edges.keys), strict=True):
            if end_type == node_type:
                found[ends] = True
    return found


def _refuse_leaks(relation: Relation, hidden: np.ndarray) -> None:
    for name, row_keys in relation.row_keys.items():
        if num_leaked := len(np.unique(row_keys[contains(hidden, row_keys)])):
            cause = (
                "as repeated rows or in the other direction (if that is another link, pass "
                "directed=True)"
                if name == relation.edge_type
                else "which is its reverse (RandomLinkSplit needs rev_edge_types to hide those; "
                "if it is another relation, pass the whole graph as 'known')"
            )
            raise ValueError(
                f"{num_leaked} of the {len(hidden)} test links of {relation.edge_type} are still "
                f"in the training graph, in {name}, {cause}. Use split_links, which removes "
                "every copy"
            )
