"""Users and items in planted communities that are hard to find. Node `i` is in `i % k`."""

import numpy as np
import torch
from torch_geometric.data import HeteroData


def _graph(pairs: np.ndarray, labels: np.ndarray, num_items: int) -> HeteroData:
    data = HeteroData()
    data["user"].num_nodes, data["item"].num_nodes = len(labels), num_items
    data["user"].y = torch.from_numpy(labels)
    data["user", "buys", "item"].edge_index = torch.from_numpy(pairs)
    return data


def dense_graph(size: int, degree: int, ratio: float, k: int = 10, seed: int = 1) -> HeteroData:
    """A link is `ratio` times as likely within a community as between two."""
    labels = np.arange(size) % k
    odds = np.where(labels[:, None] == labels, ratio, 1.0)
    linked = np.random.default_rng(seed).random((size, size)) < odds * degree / odds[0].sum()
    return _graph(np.stack(np.nonzero(linked)), labels, size)


def sparse_graph(
    size: int, degree: int, inside: float, k: int = 5, num_scraps: int = 0, seed: int = 1
) -> HeteroData:
    """A share `inside` of the links keeps to its community. A scrap is two users and their item."""
    rng, scraps = np.random.default_rng(seed), np.arange(2 * num_scraps)
    user = rng.integers(size, size=size * degree)
    community = np.where(rng.random(len(user)) < inside, user % k, rng.integers(k, size=len(user)))
    item = rng.integers(size // k, size=len(user)) * k + community
    pairs = np.hstack([[user, item], [size + scraps, size + scraps // 2]])
    labels = np.concatenate([np.arange(size) % k, np.full(len(scraps), -1)])
    return _graph(pairs, labels, size + num_scraps)


PLANTED = {
    "dense and faint": lambda: dense_graph(3000, 1000, 1.5),
    "sparse": lambda: sparse_graph(20_000, 6, 0.6),
    "among small components": lambda: sparse_graph(5000, 10, 0.6, num_scraps=3000),
}
