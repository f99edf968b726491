"""Takes the true links out of what `RandomLinkSplit` returns, which holds non-links too."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import mannwhitneyu
from torch_geometric.data import Data, HeteroData

from ..graph import EdgeType
from ..graph.edge_set import edge_ends, edge_keys
from ..graph.edit import Links, contains
from ..graph.read import edge_stores
from ..graph.schema import checked_pairs

_PAIRS_COMPARED = 500
_SIGNIFICANCE = 1e-3


def labelled_links(data: Any, edge_type: EdgeType, num_nodes: dict[str, int]) -> np.ndarray | None:
    """[2, links] The links that a graph or its edge store holds for supervision, if it has any."""
    store = edge_stores(data).get(edge_type, {}) if isinstance(data, Data | HeteroData) else data
    name = next((n for n in ("pos_edge_label_index", "edge_label_index") if n in store), None)
    if name is None:
        return None
    pairs, label = checked_pairs(name, edge_type, store[name], num_nodes), store.get("edge_label")
    if name != "edge_label_index" or label is None or pairs.size == 0:
        return pairs
    if len(label) != pairs.shape[1]:
        raise ValueError(
            f"{edge_type} has {len(label)} entries in edge_label, but {pairs.shape[1]} pairs in "
            "edge_label_index. Give one label per pair"
        )
    label = label.detach().cpu().double().reshape(len(label), -1).numpy()
    is_link = label.any(1)
    # Non-links come last. A 0 in among other classes, such as ratings, is a class.
    if label.max() > 1 and not is_link[: is_link.sum()].all():
        return pairs
    return pairs[:, is_link]


def without_negatives(
    pairs: np.ndarray, train: Links, edge_type: EdgeType, known_keys: np.ndarray
) -> np.ndarray:
    """The links among an `edge_label_index` that came without its labels."""
    if (is_link := contains(known_keys, edge_keys(*pairs))).any():
        return pairs[:, is_link]
    # The links come shuffled and then the non-links, so only non-links make the two ends differ.
    if count := min(pairs.shape[1] // 3, _PAIRS_COMPARED):
        first, last = (_paths(p, train, edge_type) for p in (pairs[:, :count], pairs[:, -count:]))
        if mannwhitneyu(first, last, alternative="greater").pvalue < _SIGNIFICANCE:
            raise ValueError(
                f"The last test pairs of {edge_type} look like the non-links that RandomLinkSplit "
                "appends. Pass its test graph in place of edge_label_index, or the graph from "
                "before the split as 'known'"
            )
    return pairs


def _paths(pairs: np.ndarray, train: Links, edge_type: EdgeType) -> np.ndarray:
    """Per pair, its three-step paths, and the degrees of its ends to settle ties."""
    keys, shape = train.sets[edge_type].keys, [train.num_nodes[name] for name in edge_type[::2]]
    links = sparse.csr_array((np.ones(len(keys)), edge_ends(keys)), shape=shape)
    if edge_type[0] == edge_type[2]:
        links = links + links.T + sparse.identity(shape[0])
    from_source, from_target = links[pairs[0]], links.T.tocsr()[pairs[1]]
    degrees = from_source.sum(1) * from_target.sum(1)
    return (from_source @ links.T).multiply(from_target).sum(1) + degrees / (degrees + 1)
