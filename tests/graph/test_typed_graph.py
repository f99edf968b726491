import pytest
import torch
from hypothesis import given
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.transforms import ToSparseTensor, ToUndirected

from pyg_hetero_walks.graph import TypedGraph
from pyg_hetero_walks.sampler import WalkSampler
from tests.helpers import (
    BUYS,
    FOLLOWS,
    RETURNS,
    adjacency,
    assert_same_graph,
    graphs,
    hetero,
    shop,
    steps,
)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("directed", [False, True])
@given(data=graphs())
def test_matches_a_dict_of_dicts(data, weighted, directed):
    slow = adjacency(data, weighted, directed)
    expected = [(i, r, j, w) for i in slow for r in slow[i] for j, w in slow[i][r].items()]
    before = data.clone()
    assert steps(data, weight_attr="w" if weighted else None, directed=directed) == sorted(expected)
    assert_same_graph(data, before)


@given(graphs())
def test_to_undirected_changes_nothing_even_twice(data):
    once = ToUndirected()(data)
    assert steps(data) == steps(once) == steps(ToUndirected()(once))


def test_weights_are_not_doubled_by_stored_reverses():
    data = shop()
    data[FOLLOWS].w[1] = 1
    stored = ToUndirected(reduce="max")(data)
    assert steps(data, weight_attr="w") == steps(stored, weight_attr="w")


def test_a_reverse_is_known_by_its_edges_not_its_name():
    there, back = ("a", "to", "b"), ("b", "to", "a")
    data = hetero({"a": 2, "b": 2}, {there: [(0, 1), (1, 1)], back: [(1, 1), (1, 0)]})
    assert len(steps(data)) == 4
    assert len(steps(data, rev_edge_types={there: None})) == 8

    false_friend = ("b", "rev_to", "a")
    data = hetero({"a": 2, "b": 2}, {there: [(0, 1)], false_friend: [(0, 0)]})
    assert len({edge_type for _, edge_type, _, _ in steps(data)}) == 4
    paired = steps(data, rev_edge_types={there: false_friend})
    assert [(i, j) for i, edge_type, j, _ in paired if edge_type == there] == [(0, 2), (0, 3)]


def test_relations_with_equal_edges_stay_apart():
    data = ToUndirected()(hetero({"user": 2, "item": 2}, {BUYS: [(0, 1)], RETURNS: [(0, 1)]}))
    assert TypedGraph(data).schema.reverse == (2, 3, 0, 1)


def test_a_stored_reverse_within_one_type_is_merged():
    followed = ("user", "followed_by", "user")
    data = hetero({"user": 3}, {FOLLOWS: [(0, 1), (1, 2)], followed: [(1, 0), (2, 1)]})
    assert {edge_type for _, edge_type, _, _ in steps(data)} == {FOLLOWS}
    assert len(steps(data)) == 4


@pytest.mark.parametrize(
    "convert",
    [
        lambda e: e.int(),
        lambda e: e.to(torch.uint8),
        lambda e: e.repeat_interleave(2, dim=1)[:, ::2],
        lambda e: EdgeIndex(e.contiguous()),
    ],
)
def test_forms_of_edge_index(convert):
    data = shop()
    for store in data.edge_stores:
        store.edge_index = convert(store.edge_index)
    assert steps(data) == steps(shop())


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
def test_adj_t_and_its_values(layout):
    data = hetero({"user": 3, "item": 2}, {BUYS: [(2, 0), (0, 1), (1, 1)]})
    data[BUYS].edge_weight = torch.tensor([1.0, 2.0, 3.0])
    options = {"weight_attr": "edge_weight", "directed": True}
    assert steps(ToSparseTensor(layout=layout)(data), **options) == steps(data, **options)


def test_empty_relations_and_types_are_ordinary():
    data = shop()
    data["ghost"].num_nodes = 0
    data["user", "sees", "ghost"].edge_index = torch.tensor([])
    assert steps(data) == steps(shop())


def test_data_and_batch():
    path = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=3)
    pairs = [(i, j) for i, _, j, _ in steps(Batch.from_data_list([path, path]), directed=True)]
    assert pairs == [(0, 1), (1, 2), (3, 4), (4, 5)]
    assert len(steps(Batch.from_data_list([shop(), shop()]))) == 2 * len(steps(shop()))


def test_zero_weights_are_not_edges():
    data = hetero({"user": 2, "item": 2}, {BUYS: [(0, 0), (1, 1)]}, {BUYS: [0, 2]})
    assert [(i, j) for i, _, j, _ in steps(data, weight_attr="w")] == [(1, 3), (3, 1)]


def changed(**attributes):
    data = shop()
    data[RETURNS].update(attributes)
    return data


@pytest.mark.filterwarnings("ignore:Unable to accurately infer")
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (changed(edge_index=torch.tensor([[0], [4]])), {}, "returns.*id 4.*'item' has 4 nodes"),
        (changed(edge_index=torch.tensor([[-1], [0]])), {}, "id -1.*'user'"),
        (changed(edge_index=torch.zeros(3, 2).long()), {}, r"shape \[3, 2\]"),
        (changed(edge_index=torch.ones(2, 2)), {}, "float32"),
        (changed(edge_index=[[0], [1]]), {}, "is a list"),
        (changed(w=torch.tensor([1, -2.0])), {"weight_attr": "w"}, "returns.*-2.0 at edge 1"),
        (changed(w=torch.tensor([torch.nan, 1])), {"weight_attr": "w"}, "nan at edge 0"),
        (changed(w=torch.tensor([torch.inf, 1])), {"weight_attr": "w"}, "inf at edge 0"),
        (changed(w=torch.ones(3)), {"weight_attr": "w"}, "one weight per edge"),
        (shop(), {"weight_attr": "typo"}, "No edge type has the attribute 'typo'"),
        (shop(), {"directed": "yes"}, "True or False"),
        (shop(), {"rev_edge_types": {BUYS: RETURNS}}, "must lead from the target"),
        (shop(), {"rev_edge_types": [BUYS]}, "must be a dict"),
        (hetero({"user": 2}, {BUYS: [(0, 0)]}), {}, r"data\['item'\].num_nodes"),
        (hetero({"user": 2}, {FOLLOWS: [(1, 1)]}), {}, "no edges"),
        (hetero({"user": 2**31}, {FOLLOWS: [(0, 1)]}), {}, "at most"),
        (HeteroData(), {}, "no edges"),
        ([shop()], {}, "Expected a HeteroData"),
    ],
)
def test_bad_input_names_its_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        WalkSampler(data, **options)
