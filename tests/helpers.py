"""Small graphs, and slow obvious versions of what the package computes."""

from collections import Counter, defaultdict
from contextlib import contextmanager

import numpy as np
import torch
from hypothesis import strategies as st
from scipy.stats import chisquare
from torch_geometric.data import HeteroData

from pyg_hetero_walks.graph import TypedGraph

BUYS, RETURNS = ("user", "buys", "item"), ("user", "returns", "item")
FOLLOWS, HAS = ("user", "follows", "user"), ("item", "has", "tag")


def hetero(num_nodes, edges, weights=None):
    data = HeteroData()
    for name, count in num_nodes.items():
        data[name].num_nodes = count
    for edge_type, pairs in edges.items():
        data[edge_type].edge_index = torch.tensor(pairs, dtype=torch.long).view(-1, 2).t()
    for edge_type, values in (weights or {}).items():
        data[edge_type].w = torch.tensor(values, dtype=torch.float)
    return data


def shop():
    """Has a repeat, a self-loop, two relations between the same types, and isolated user 4."""
    return hetero(
        {"user": 5, "item": 4, "tag": 2},
        {
            BUYS: [(0, 0), (0, 1), (0, 2), (1, 1), (2, 2), (2, 3), (3, 0), (0, 1)],
            RETURNS: [(0, 1), (1, 3)],
            FOLLOWS: [(0, 1), (1, 0), (1, 2), (3, 3)],
            HAS: [(0, 0), (1, 0), (1, 1), (3, 1)],
        },
        {BUYS: [1, 2, 3, 4, 0.5, 6, 7, 2], RETURNS: [5, 1], FOLLOWS: [1, 2, 3, 9]},
    )


@st.composite
def graphs(draw):
    """Any small graph with at least one edge, whose relations are not each other's reverse."""
    counts = {name: draw(st.integers(2, 6)) for name in ("user", "item", "tag")}
    edges, weights = {}, {}
    for edge_type in (BUYS, RETURNS, FOLLOWS, HAS):
        ends = st.tuples(*(st.integers(0, counts[name] - 1) for name in edge_type[::2]))
        edges[edge_type] = draw(st.lists(ends, min_size=edge_type == BUYS, max_size=10))
        weights[edge_type] = [draw(st.integers(1, 9)) for _ in edges[edge_type]]
    return hetero(counts, edges, weights)


def shuffled(data, seed):
    """A `Data` with its nodes in another order, and each node's new row."""
    order = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(seed))
    out = data.clone()
    out.edge_index = order.argsort()[data.edge_index]
    for name in data.to_dict():
        if name in ("node_type", "x", "serial", "truth") or name.startswith("walk"):
            out[name] = data[name][order] if data[name].dim() else data[name]
    return out, order.argsort().tolist()


def steps(data, **options):
    graph = data if isinstance(data, TypedGraph) else TypedGraph(data, **options)
    source = np.arange(graph.schema.total_nodes).repeat(np.diff(graph.rowptr))
    weight = graph.weight if len(graph.weight) else np.ones(graph.num_edges)
    source, target = graph.schema.input_ids(source), graph.schema.input_ids(graph.col)
    rows = zip(source, graph.relation, target, weight, strict=True)
    return sorted((i, graph.schema.edge_types[r], j, w) for i, r, j, w in rows)


def first_ids(data):
    counts = [store.num_nodes for store in data.node_stores]
    return dict(zip(data.node_types, np.cumsum([0, *counts]).tolist(), strict=False))


def adjacency(data, weighted=False, directed=False):
    """{node: {edge type: {neighbour: weight}}} of a graph that stores no reverse edge types."""
    first, out = first_ids(data), defaultdict(lambda: defaultdict(Counter))
    for (source, name, target), store in data.edge_items():
        weights = store.w.tolist() if weighted and "w" in store else None
        own = Counter()
        for row, (i, j) in enumerate(store.edge_index.t().tolist()):
            pair = (first[source] + i, first[target] + j)
            if pair[0] != pair[1]:
                own[pair] = own[pair] + weights[row] if weights else 1
        back = (target, name if source == target else f"rev_{name}", source)
        for (i, j), weight in own.items():
            out[i][source, name, target][j] += weight
            if not directed and not (source == target and (j, i) in own):
                out[j][back][i] += weight
    if not weighted:
        for neighbours in (n for relations in out.values() for n in relations.values()):
            neighbours.update(
                dict.fromkeys(neighbours, 1) | {j: 1 - w for j, w in neighbours.items()}
            )
    return out


def step_distribution(relations, relation_weight=None):
    """{(edge type, neighbour): probability} of one node."""
    mass = {}
    for edge_type, neighbours in relations.items():
        scale = (
            1 if relation_weight is None else relation_weight(edge_type) / sum(neighbours.values())
        )
        mass |= {(edge_type, j): scale * w for j, w in neighbours.items() if scale}
    return {step: value / sum(mass.values()) for step, value in mass.items()}


def assert_distributed_as(observed, probabilities):
    assert set(observed) <= set(probabilities)
    if len(probabilities) > 1:
        counts = np.array([observed[key] for key in probabilities])
        expected = counts.sum() * np.array(list(probabilities.values()))
        assert chisquare(counts, expected).pvalue > 1e-5


@contextmanager
def default_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def edge_set(data, edge_type):
    return set(map(tuple, data[edge_type].edge_index.t().tolist()))


def assert_same_graph(a, b):
    torch.testing.assert_close(a.to_dict(), b.to_dict(), rtol=0, atol=0)
