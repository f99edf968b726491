"""Remembers which node attributes were computed from the links, and so would leak hidden ones."""

import torch
from torch_geometric.data import Data, HeteroData

_SUFFIX = "_saw_links"


def mark_made_from_links(data: Data | HeteroData, attr_name: str) -> None:
    # A scalar of the whole graph passes through batching, sampling and saving as it is.
    data[attr_name + _SUFFIX] = torch.tensor(True)


def made_from_links(data: Data | HeteroData) -> dict[str, str]:
    """Each node attribute that our transforms wrote and `data` still has, and its mark's name."""
    marks = (key for key in data.stores[0] if key.endswith(_SUFFIX))
    marked = {mark.removesuffix(_SUFFIX): mark for mark in marks}
    return {
        name: mark
        for name, mark in marked.items()
        if any(name in store for store in data.node_stores)
    }
