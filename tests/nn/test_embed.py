"""New nodes without retraining."""

import copy

import pytest
import torch

from pyg_hetero_walks.datasets import pinwheel_graph, planted_graph
from pyg_hetero_walks.evaluation import node_classification
from pyg_hetero_walks.nn import CHAWE, HAWE, RFRL
from tests.helpers import BUYS, FOLLOWS, hetero, shop
from tests.nn.models import assert_same_vectors, every_model, fitted


def grown_shop():
    """User 5 buys item 1, user 6 follows only user 5, user 7 nothing; old user 4 buys item 3."""
    data = shop()
    data["user"].num_nodes = 8
    for edge_type, added in ((BUYS, [[5, 4], [1, 3]]), (FOLLOWS, [[6], [5]])):
        data[edge_type].edge_index = torch.cat([data[edge_type].edge_index, torch.tensor(added)], 1)
    return data


@every_model
def test_embed_repeats_and_leaves_the_model_alone(make):
    model = fitted(make(shop()))
    twin, first = copy.deepcopy(model), model.embed(grown_shop())
    assert first["user"][5:].any(1).tolist() == [True, True, False]
    with torch.inference_mode():
        torch.testing.assert_close(model.embed(grown_shop()), first, rtol=0, atol=0)
    assert_same_vectors(fitted(model), fitted(twin))


@pytest.mark.parametrize("model_class", [HAWE, CHAWE])
@pytest.mark.parametrize(("solver", "floor"), [("counts", 1), ("sgd", 0.95)])
def test_roles_carry_over_to_a_graph_with_its_types_in_another_order(model_class, solver, floor):
    small, large = pinwheel_graph(8), pinwheel_graph(20)
    circle = large["circle"].to_dict()
    del large["circle"]
    large["circle"].update(circle)
    correct = []
    for seed in range(4):
        model = fitted(model_class(small, 16, solver=solver, seed=seed), None)
        for name, z in model.embed(large).items():
            nearest = torch.cdist(z, model()).argmin(1)
            correct.append(small.to_homogeneous().y[nearest] == large[name].y)
    assert torch.cat(correct).float().mean() >= floor


def test_inferred_vectors_are_as_long_as_trained_ones():
    data = pinwheel_graph(8)
    model = fitted(HAWE(data, 16, solver="sgd", seed=0), None)
    inferred = torch.cat(list(model.embed(data).values()))
    assert float(inferred.norm() / model().detach().norm()) == pytest.approx(1, abs=0.15)


def test_unseen_patterns_are_ignored_and_unseen_types_refused():
    model = fitted(HAWE(hetero({"user": 1, "item": 1}, {BUYS: [(0, 0)]}), 4))
    assert not model.embed(hetero({"user": 2}, {FOLLOWS: [(0, 1)]}))["user"].any()
    assert model.embed(hetero({"user": 2}, {}))["user"].shape == (2, 4)
    with pytest.raises(ValueError, match="without 'tag'"):
        model.embed(shop())


def test_rfrl_keeps_old_vectors_and_averages_neighbours():
    model = fitted(RFRL(shop(), 8, seed=0))
    z = model.embed(grown_shop())
    for name, old in model.embeddings().items():
        assert torch.equal(z[name][: len(old)], old)
    torch.testing.assert_close(z["user"][5:7], z["item"][[1, 1]])
    torch.testing.assert_close(
        model.embed(grown_shop(), fill_isolated=True)["user"][4], z["item"][3]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.subgraph({"user": torch.arange(4)}), "'user' has 4 nodes, but had 5"),
        (lambda d: d.subgraph({"item": torch.tensor([1, 0, 2, 3])}), "fitted edge.*is missing"),
        (lambda d: d.edge_type_subgraph([BUYS, ("item", "has", "tag")]), "returns.*is missing"),
        (lambda d: d.node_type_subgraph(["user", "item"]), "are not the fitted"),
    ],
)
def test_rfrl_refuses_what_is_not_an_extension(change, message):
    with pytest.raises(ValueError, match=message):
        RFRL(shop(), 8).embed(change(shop()))


@pytest.mark.parametrize("use_features", [False, True])
def test_new_users_classify_like_old_ones(use_features):
    data = planted_graph(500, 200, 20, mixing=1 if use_features else 0.2, seed=0)
    data["user"].x = torch.nn.functional.one_hot(data["user"].y) + 0.1 * torch.randn(500, 4)
    model = fitted(
        RFRL(data.subgraph({"user": torch.arange(400)}), 16, use_features=use_features, seed=0),
        None,
    )
    is_old = torch.arange(500) < 400
    scores = node_classification(model.embed(data), "user", data["user"].y, masks=(is_old, ~is_old))
    assert scores["accuracy"].mean > 0.93
