"""Graphs that need no download. Each edge is stored once; `seed=None` draws from torch."""

import numpy as np
import torch
from torch_geometric.data import HeteroData

from ..checks import check_fits_in_memory, check_float, check_int
from ..graph.edge_set import edge_ends, edge_keys
from ..sampler.keys import KeySequence


def pinwheel_graph(num_blades: int = 8) -> HeteroData:
    """A ring of hubs that alternate between the types "circle" and "square".

    Each hub carries a blade of its own type: a stem with two tips. Hub, stem and tip in two
    types make 6 roles, held in `y`. Without types, only 3 could be told apart.
    """
    if check_int("num_blades", num_blades, 4) % 2:
        raise ValueError(f"'num_blades' must be even for the types to alternate, not {num_blades}")
    data = HeteroData()
    blade = torch.arange(num_blades // 2)
    hub, stem, tips = 4 * blade, 4 * blade + 1, torch.cat([4 * blade + 2, 4 * blade + 3])
    for i, name in enumerate(("circle", "square")):
        data[name].num_nodes = 4 * len(blade)
        data[name].y = torch.tensor([0, 1, 2, 2]).repeat(len(blade)) + 3 * i
        data[name, "blade", name].edge_index = torch.stack(
            [torch.cat([hub, stem, stem]), torch.cat([stem, tips])]
        )
    data["circle", "ring", "square"].edge_index = torch.stack(
        [hub.repeat(2), torch.cat([hub, hub.roll(1)])]
    )
    return data


def planted_graph(
    num_users: int = 1000,
    num_items: int = 500,
    num_tags: int = 50,
    *,
    num_communities: int = 4,
    degree: int = 8,
    mixing: float = 0.2,
    seed: int | None = None,
) -> HeteroData:
    """Users who buy items that have tags, each in a community held in `y`.

    A user draws `degree` items and an item 2 tags. With chance `mixing` a draw is from the whole
    graph, and otherwise from the node's own community.
    """
    check_int("num_communities", num_communities)
    check_int("degree", degree)
    check_float("mixing", mixing, 1)
    sizes = {"user": num_users, "item": num_items, "tag": num_tags}
    for name, size in sizes.items():
        check_int(f"num_{name}s", size, num_communities)
    rng = _generator(seed, num_users * degree + 2 * num_items + num_tags)

    data = HeteroData()
    for name, size in sizes.items():
        data[name].num_nodes = size
        data[name].y = torch.arange(size) % num_communities
    for edge_type, draws in ((("user", "buys", "item"), degree), (("item", "has", "tag"), 2)):
        source = np.arange(sizes[edge_type[0]]).repeat(draws)
        community, num_targets = source % num_communities, sizes[edge_type[2]]
        num_members = (num_targets - community - 1) // num_communities + 1
        inside = community + num_communities * rng.integers(num_members)
        anywhere = rng.integers(num_targets, size=len(source))
        target = np.where(rng.random(len(source)) < mixing, anywhere, inside)
        data[edge_type].edge_index = _distinct_edges(source, target)
    return data


def erdos_renyi_graph(
    num_nodes: int, mean_degree: float = 10, num_node_types: int = 2, *, seed: int | None = None
) -> HeteroData:
    """`num_nodes * mean_degree / 2` edges between uniformly chosen pairs of different nodes."""
    check_int("num_nodes", num_nodes, 2)
    num_edges = round(num_nodes * check_float("mean_degree", mean_degree, num_nodes - 1) / 2)
    rng = _generator(seed, num_nodes + num_edges)
    pair = rng.choice(num_nodes * (num_nodes - 1) // 2, num_edges, replace=False, shuffle=False)
    # On a circle of the nodes, each pair is one node and a gap of at most half the circle.
    gap, source = np.divmod(pair, num_nodes)
    return _with_types(source, (source + gap + 1) % num_nodes, num_nodes, num_node_types)


def barabasi_albert_graph(
    num_nodes: int, edges_per_node: int = 1, num_node_types: int = 2, *, seed: int | None = None
) -> HeteroData:
    """Each new node draws `edges_per_node` earlier ones by their degree; repeats are merged."""
    check_int("num_nodes", num_nodes, 2)
    check_int("edges_per_node", edges_per_node)
    rng = _generator(seed, num_nodes * edges_per_node)
    source = np.arange(1, num_nodes).repeat(edges_per_node)
    # A uniform end of an earlier edge is a node drawn by degree. Even ends are known sources;
    # an odd end is an earlier edge's target, so follow it until a source or node 0 turns up.
    end = rng.integers(np.maximum(2 * edges_per_node * (source - 1), 1))
    end[:edges_per_node] = -2
    while len(open_ends := np.flatnonzero(end % 2)):
        end[open_ends] = end[end[open_ends] // 2]
    target = np.where(end < 0, 0, source[end // 2])
    shuffled = rng.permutation(num_nodes)
    return _with_types(shuffled[source], shuffled[target], num_nodes, num_node_types)


def _generator(seed: int | None, num_items: int) -> np.random.Generator:
    check_fits_in_memory(48 * num_items, "Generating this graph", "Ask for fewer nodes or edges")
    return np.random.default_rng(KeySequence(seed).next())


def _distinct_edges(source: np.ndarray, target: np.ndarray) -> torch.Tensor:
    keys = np.sort(edge_keys(source, target))
    return torch.from_numpy(np.stack(edge_ends(keys[np.diff(keys, prepend=-1) > 0])))


def _with_types(
    source: np.ndarray, target: np.ndarray, num_nodes: int, num_types: int
) -> HeteroData:
    """Deals the nodes out to the types "n0", "n1", ..., with one relation per linked pair."""
    check_int("num_node_types", num_types, maximum=num_nodes)
    data = HeteroData()
    for i in range(num_types):
        data[f"n{i}"].num_nodes = len(range(i, num_nodes, num_types))
    swap = source % num_types > target % num_types
    source, target = np.where(swap, target, source), np.where(swap, source, target)
    type_pair = source % num_types * num_types + target % num_types
    order = np.argsort(type_pair.astype(np.min_scalar_type(num_types**2)), kind="stable")
    for edges in np.split(order, np.flatnonzero(np.diff(type_pair[order])) + 1):
        if len(edges):
            i, j = divmod(int(type_pair[edges[0]]), num_types)
            data[f"n{i}", "to", f"n{j}"].edge_index = _distinct_edges(
                source[edges] // num_types, target[edges] // num_types
            )
    return data
