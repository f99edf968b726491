"""A saved model knows the graph that it was fitted on."""

from pathlib import Path

import pytest
import torch
from hypothesis import given
from torch_geometric.data import Data, HeteroData

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.evaluation import split_links
from pyg_hetero_walks.graph import TypedGraph
from pyg_hetero_walks.graph.fingerprint import edge_fingerprint, feature_fingerprint
from pyg_hetero_walks.nn import RFRL, HeteroSpectral, LinkRanker, WalkModel
from tests.helpers import BUYS, graphs, shop
from tests.nn.models import assert_same_vectors, every_model, fitted

SAVED = Path(__file__).parent / "saved"


def shuffled(data):
    """The same graph, with its types and its edges in another order."""
    other = HeteroData()
    for name, store in reversed(data.node_items()):
        other[name].update(store)
    for name, store in reversed(data.edge_items()):
        order = torch.randperm(store.num_edges)
        other[name].update({key: value[..., order] for key, value in store.items()})
    return other


@given(graphs())
def test_a_fingerprint_ignores_order_and_sees_every_weight(data):
    def of(graph):
        return edge_fingerprint(TypedGraph(graph, weight_attr="w", directed=True))

    before = of(data)
    assert of(shuffled(data)) == before
    data[BUYS].w[0] += 1
    assert of(data)["links"] == before["links"] and of(data)["weights"] != before["weights"]


def test_features_have_one_fingerprint_in_any_form():
    x = torch.randn(6, 4).relu()
    forms = [feature_fingerprint({"a": y}) for y in (x, x.double(), x.to_sparse(), x.flip(0))]
    assert forms[0] == forms[1] == forms[2] != forms[3]


@every_model
def test_load_takes_any_order_and_refuses_any_other_graph(make, tmp_path):
    model, path = fitted(make(shop(), weight_attr="w")), tmp_path / "m.pt"
    model.save(path)
    WalkModel.load(path).save(path)
    loaded = WalkModel.load(path, shuffled(shop()))
    assert_same_vectors(loaded, model)
    assert torch.equal(loaded(), torch.cat([model(name) for name in ("tag", "item", "user")]))
    assert_same_vectors(fitted(loaded), fitted(model))

    reweighted = shop()
    reweighted[BUYS].w[0] = 3
    for other in (shop().subgraph({"user": torch.tensor([1, 0, 2, 3, 4])}), reweighted):
        with pytest.raises(ValueError, match=r"(links|weights) of .*ids=.*embed"):
            WalkModel.load(path, other)
        with pytest.raises(ValueError, match="not the graph"):
            make(other, weight_attr="w").load_state_dict(model.state_dict())


def test_load_refuses_other_features(tmp_path):
    data = shop()
    data["item"].x = torch.eye(4, 3)
    RFRL(data, 8, use_features=True).save(tmp_path / "m.pt")
    for path in (tmp_path / "m.pt", SAVED / "format_1_rfrl-features.pt"):
        data["item"].x = torch.eye(4, 3)
        assert RFRL.load(path, data)("item").any()
        data["item"].x = torch.eye(4, 3).flip(0)
        with pytest.raises(ValueError, match="features"):
            RFRL.load(path, data)


@pytest.mark.parametrize(("name", "order"), [("rfrl", [1, 0, 2, 3, 4]), ("hawe", [4, 1, 2, 3, 0])])
def test_format_1_is_checked_as_far_as_it_can_be(name, order):
    with pytest.raises(ValueError, match="not the graph"):
        WalkModel.load(
            SAVED / f"format_1_{name}.pt", shop().subgraph({"user": torch.tensor(order)})
        )


def typed_data():
    edge_index = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])
    types = {"edge_type": torch.tensor([0, 1, 0, 1]), "node_type": torch.tensor([1, 0, 1, 0])}
    return Data(edge_index=edge_index, num_nodes=4, **types)


@pytest.mark.parametrize("model", ["rfrl", "hawe"])
@pytest.mark.parametrize("name", ["directed", "weighted", "typed", "numpy-names"])
def test_format_1_keeps_its_vectors_where_graphs_are_read_otherwise_now(model, name):
    stored = torch.load(SAVED / "format_1_readings.pt", weights_only=True)[f"{model}-{name}"]
    path, data = SAVED / f"format_1_{model}-{name}.pt", typed_data() if name == "typed" else shop()
    for loaded in (WalkModel.load(path), WalkModel.load(path, data)):
        torch.testing.assert_close(loaded(), stored)
    assert (
        fitted(loaded)().isfinite().all()
        and loaded.embed(data).keys() == loaded.embeddings().keys()
    )


def test_the_leak_guard_survives_saving(tmp_path):
    data = planted_graph(60, 30, 8, seed=0)
    split = split_links(data, BUYS)
    hidden = (split.train, BUYS, split.positive)
    for name, graph in (("honest", split.train), ("saw all", data)):
        RFRL(graph, 8).save(tmp_path / name)
    RFRL.load(tmp_path / "honest").refuse_seen_links(*hidden)
    for graph in (None, data):
        with pytest.raises(ValueError, match="Fit it on split.train"):
            RFRL.load(tmp_path / "saw all", graph).refuse_seen_links(*hidden)
    split = split_links(shop(), BUYS, 0.3)
    with pytest.raises(ValueError, match="Fit it on split.train"):
        RFRL.load(SAVED / "format_1_rfrl.pt").refuse_seen_links(split.train, BUYS, split.positive)


@pytest.mark.parametrize("make", [HeteroSpectral, RFRL, lambda data: LinkRanker(data, BUYS)])
def test_a_refit_does_not_wash_out_a_leak(make, tmp_path):
    data = planted_graph(60, 30, 8, seed=0)
    split = split_links(data, BUYS)
    fewer, hidden = split_links(split.train, BUYS).train, (split.train, BUYS, split.positive)
    fitted(make(split.train), 1).refit(fewer, progress=False).refuse_seen_links(*hidden)
    model = fitted(make(data), 1).refit(split.train, progress=False).refit(fewer, progress=False)
    model.save(tmp_path / "m.pt")
    with pytest.raises(ValueError, match="refitted from one that saw"):
        type(model).load(tmp_path / "m.pt", fewer).refuse_seen_links(*hidden)


@every_model
def test_a_typed_data_keeps_its_rows(make, tmp_path):
    data = planted_graph(40, 20, 4, seed=0)
    order = torch.randperm(data.num_nodes)
    mixed = data.to_homogeneous().subgraph(order)
    model = fitted(make(mixed))
    model.save(tmp_path / "m.pt")
    for own in (model, WalkModel.load(tmp_path / "m.pt"), WalkModel.load(tmp_path / "m.pt", mixed)):
        assert torch.equal(own()[mixed.node_type == 1], model.embeddings()["item"])
