"""What is read when no keyword is given, and the graph that models walk."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import ToSparseTensor, ToUndirected

from pyg_hetero_walks.graph import Schema, TypedGraph, read_like
from pyg_hetero_walks.graph.read import read_features
from pyg_hetero_walks.sampler import TypeAwareBiasedSampler, WalkSampler
from tests.helpers import BUYS, FOLLOWS, graphs, hetero, shop, shuffled, steps

REV_BUYS, REV_FOLLOWS = ("item", "rev_buys", "user"), ("user", "rev_follows", "user")


def test_edge_weight_is_read_unless_turned_off():
    data = shop()
    for store in data.edge_stores[:3]:
        store.edge_weight = store.w
    assert steps(data) == steps(shop(), weight_attr="w") != steps(shop())
    assert steps(data, weight_attr=None) == steps(shop())
    assert len(TypedGraph(shop()).weight) == 0
    data[BUYS].edge_weight = -data[BUYS].w
    with pytest.raises(ValueError, match="weight_attr=None"):
        TypedGraph(data)
    with pytest.raises(TypeError, match="wieght_attr"):
        WalkSampler(data, wieght_attr=None)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_matrix_of_ones_has_no_weights():
    assert steps(ToSparseTensor(layout=torch.sparse_csr)(shop())) == steps(shop())


def steps_of_first_user(edges):
    weights = {name: [1.0] * len(pairs) for name, pairs in edges.items()}
    data = hetero({"user": 40, "item": 40}, edges, weights)
    return [step for step in steps(data, weight_attr="w") if step[0] == 0]


@pytest.mark.parametrize("far", [FOLLOWS, BUYS, "reverse"])
@pytest.mark.parametrize(("reverse", "size"), [(REV_BUYS, 1), (("item", "sold_to", "user"), 20)])
def test_a_far_edge_changes_no_step(far, reverse, size):
    bought = [(i, i) for i in range(size)]
    edges = {FOLLOWS: [(0, 1), (1, 0)], BUYS: bought, reverse: bought}
    far = reverse if far == "reverse" else far
    expected = [(0, BUYS, 40, 1), (0, FOLLOWS, 1, 1)]
    assert steps_of_first_user(edges) == expected
    assert steps_of_first_user(edges | {far: [*edges[far], (30, 31)]}) == expected


@given(graphs(), st.booleans(), st.integers(0, 99))
def test_a_data_with_types_is_its_hetero_data_in_any_order(data, directed, seed):
    del data.edge_stores[-1].w
    typed, row = shuffled(data.to_homogeneous(), seed)
    options = {"weight_attr": "w", "directed": directed}
    expected = sorted((row[i], r, row[j], w) for i, r, j, w in steps(data, **options))
    assert steps(typed, **options) == expected

    walks = WalkSampler(typed, 3, **options).sample()
    assert torch.equal(walks.node[:, 0], torch.arange(typed.num_nodes))
    assert torch.equal(walks.node_type, typed.node_type[walks.node].where(walks.node >= 0, -1))
    parts = torch.stack([walks.node[:, :-1], walks.edge_type, walks.node[:, 1:]], -1)
    taken = {(i, walks.edge_types[r], j) for i, r, j in parts.view(-1, 3).tolist() if j >= 0}
    assert taken <= {step[:3] for step in expected}


def test_a_data_is_named_by_its_rows_or_by_a_type():
    typed, _ = shuffled(shop().to_homogeneous(), 0)
    items = (typed.node_type == 1).nonzero().flatten()
    sampler = WalkSampler(typed, 2)
    for arguments in (("item", None), (None, items), ("node", typed.node_type == 1)):
        assert torch.equal(sampler.sample(*arguments).node[:, 0], items)
    along = WalkSampler(typed, 1, metapath=["has"])
    assert torch.equal(along.sample().node[:, 0], items)
    assert torch.equal(along.sample(index=items).node[:, 0], items)
    with pytest.raises(ValueError, match="cannot start at"):
        along.sample(index=typed.node_type == 0)
    pairs = TypeAwareBiasedSampler(typed, seed=0).sample().inter[BUYS].pos
    assert typed.node_type[pairs].unique(dim=1).tolist() == [[0], [1]]

    schema = sampler.graph.schema
    assert torch.equal(schema.in_input_order(schema.in_own_order(typed.node_type)), typed.node_type)
    assert schema.split_by_type(schema.in_own_order(typed.node_type))["item"].tolist() == [1] * 4


def test_knowledge_graphs_and_their_batches():
    edges = torch.tensor([[0, 1, 2], [1, 2, 3]])
    data = Data(edge_index=edges, edge_type=torch.tensor([7, 0, 7]), num_nodes=4)
    both = Batch.from_data_list([data, data])
    found = [(i, name, j) for i, (_, name, _), j, _ in steps(both, directed=True)]
    assert found == [(0, "7", 1), (1, "0", 2), (2, "7", 3), (4, "7", 5), (5, "0", 6), (6, "7", 7)]
    for bad in (torch.tensor([0, 1]), torch.tensor([0.5, 1, 1]), torch.eye(3)):
        data.edge_type = bad
        with pytest.raises(ValueError, match="one integer for each of the 3 edges"):
            TypedGraph(data)


def test_one_relation_stored_in_either_direction_counts_once():
    data = Data(
        edge_index=torch.tensor([[0, 1, 1], [1, 0, 2]]), node_type=["a", "b", "a"], num_nodes=3
    )
    assert [(i, j) for i, _, j, _ in steps(data)] == [(0, 1), (1, 0), (1, 2), (2, 1)]


def test_a_graph_is_read_like_a_stored_schema():
    plain = Schema(("node",), (11,), (("node", "to", "node"),), (0,), (0,))
    assert read_like(shop().to_homogeneous(), plain).schema == plain
    stale = hetero({"user": 2, "item": 2}, {BUYS: [(0, 0), (1, 1)], REV_BUYS: [(0, 0)]})
    apart = TypedGraph(stale, rev_edge_types={BUYS: None}).schema
    assert read_like(stale, apart).schema == apart != TypedGraph(stale).schema
    directed = TypedGraph(shop(), directed=True)
    for schema in (directed.schema, directed.both_ways().schema):
        assert read_like(shop(), schema, directed=True).schema == schema


def test_features_keep_their_digits_and_their_types():
    data = shop()
    data["user"].x = 1.7e9 + torch.arange(5, dtype=torch.float64).view(-1, 1)
    for graph in (data, data.to_homogeneous()):
        features = read_features(graph)
        assert list(features) == ["user"] and torch.equal(features["user"], data["user"].x)
    data["user"].x = data["user"].x.long()
    assert read_features(data)["user"].diff(dim=0).tolist() == [[1]] * 4


def test_names_become_plain_strings():
    user, follows = np.array(["user", "follows"])
    schema = TypedGraph(hetero({user: 2}, {(user, follows, user): [(0, 1)]})).schema
    assert {type(name) for name in (*schema.node_types, *schema.edge_types[0])} == {str}


@given(graphs())
def test_both_ways_gives_each_edge_its_reverse(data):
    directed = TypedGraph(data, directed=True, weight_attr="w")
    graph, forth = directed.both_ways(), steps(directed)
    back = {
        name: graph.schema.edge_types[i]
        for name, i in zip(graph.schema.edge_types, graph.schema.reverse, strict=True)
    }
    turned = [(j, back[r], i, w) for i, r, j, w in forth if back[r] != r]
    assert steps(graph) == sorted(forth + turned)
    follows = {(i, j) for i, r, j, _ in forth if r == FOLLOWS}
    is_symmetric = follows and follows == {pair[::-1] for pair in follows}
    assert back[FOLLOWS] == (FOLLOWS if is_symmetric else REV_FOLLOWS)
    assert graph.both_ways() is graph and graph.options == directed.options


def test_both_ways_pairs_stored_reverses():
    stored = TypedGraph(ToUndirected(merge=False)(shop()), directed=True).both_ways()
    assert steps(stored) == steps(TypedGraph(shop(), directed=True).both_ways())
    undirected = TypedGraph(shop())
    assert undirected.both_ways() is undirected


@pytest.mark.parametrize("directed", [False, True])
def test_a_link_of_weight_zero_is_known(directed):
    data = hetero({"user": 2, "item": 2}, {BUYS: [(0, 0), (0, 1), (1, 1)]}, {BUYS: [0, 1, 2]})
    graph = TypedGraph(data, weight_attr="w", directed=directed).both_ways()
    assert graph.num_edges == 4
    assert graph.has_edges(REV_BUYS, torch.tensor([[0, 0], [0, 1]])).tolist() == [True, False]
    assert graph.neighbours(np.array([0, 1]), 0).tolist() == [[0, 0, 1], [2, 3, 3]]


def test_many_relations_of_one_size():
    names = [("e", f"r{i}", "e") for i in range(40)]
    edges = {name: [(i, i + 1), (i + 2, i)] for i, name in enumerate(names)}
    edges["e", "back", "e"] = [(6, 5), (5, 7)]
    graph = TypedGraph(hetero({"e": 50}, edges))
    assert graph.schema.same_as == (*range(40), 5)
    assert graph.edge_index_dict()[names[1]].tolist() == [[1, 1, 2, 3], [2, 3, 1, 1]]


def test_keep_steps():
    graph = TypedGraph(shop(), weight_attr="w")
    kept = graph.keep_steps(graph.relation != 0)
    assert steps(kept) == [step for step in steps(graph) if step[1] != BUYS]
    assert kept.relation_size.tolist() == [0, *graph.relation_size[1:]]
