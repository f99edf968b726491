"""Recognises the validation and test graphs that follow a training graph of `RandomLinkSplit`."""

from typing import Any

import numpy as np
from torch import Tensor

from ..graph.edge_set import edge_keys
from ..graph.edit import contains
from ..graph.fingerprint import feature_fingerprint
from ..graph.read import edge_stores, read_features, read_num_nodes
from .base import Graph


def _labelled_pairs(store: Any) -> list[Tensor]:
    """`RandomLinkSplit` puts pairs in `<key>_index` and their labels in `<key>`."""
    names = (name for name in store if name.endswith("_index") and name[: -len("_index")] in store)
    return [store[name] for name in names if isinstance(store[name], Tensor)]


def is_link_split(data: Graph) -> bool:
    stores = edge_stores(data).values()
    return all("edge_index" in s for s in stores) and any(map(_labelled_pairs, stores))


def _keys(pairs: Tensor) -> np.ndarray:
    return edge_keys(*pairs.detach().cpu().long().numpy().reshape(2, -1))


def _shape(data: Graph, reads_features: bool) -> Any:
    features = feature_fingerprint(read_features(data)) if reads_features else None
    return read_num_nodes(data), list(edge_stores(data)), features


class SplitMemory:
    """Compose hands a transform the three graphs one by one, the training graph first."""

    def __init__(self, train: Graph, vectors: dict[str, Tensor], reads_features: bool) -> None:
        self.vectors, self._reads_features = vectors, reads_features
        self._shape = _shape(train, reads_features)
        self._edges = {name: _keys(s.edge_index) for name, s in edge_stores(train).items()}
        self._labelled: dict[tuple[str, str], list[np.ndarray]] = {}
        self._note_labels(train)

    def is_continued_by(self, data: Graph) -> bool:
        """True if `data` has the training edges, and beyond them only labelled pairs."""
        if not is_link_split(data) or _shape(data, self._reads_features) != self._shape:
            return False
        for name, store in edge_stores(data).items():
            fitted, own = self._edges[name], _keys(store.edge_index)
            allowed = np.concatenate([fitted, *self._labelled.get(name[::2], [])])
            if not (
                np.array_equal(fitted, own) or (_within(fitted, own) and _within(own, allowed))
            ):
                return False
        self._note_labels(data)
        return True

    def _note_labels(self, data: Graph) -> None:
        for (source, _, target), store in edge_stores(data).items():
            for pairs in _labelled_pairs(store):
                self._labelled.setdefault((source, target), []).append(_keys(pairs))
                self._labelled.setdefault((target, source), []).append(_keys(pairs.flip(0)))


def _within(keys: np.ndarray, others: np.ndarray) -> bool:
    return bool(contains(np.sort(others), keys).all())
