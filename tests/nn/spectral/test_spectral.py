import numpy as np
import pytest
import torch
import torch.nn.functional as F

from benchmarks.planted import dense_graph, sparse_graph
from benchmarks.spectral_peers import plain_svd
from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.evaluation import link_ranking, node_clustering, split_links
from pyg_hetero_walks.nn import RFRL, HeteroSpectral
from pyg_hetero_walks.nn.spectral.solve import Modes
from tests.helpers import BUYS, hetero
from tests.nn.models import assert_same_vectors, fitted

both = pytest.mark.parametrize("model_class", [HeteroSpectral, RFRL])


def test_a_ring_gets_its_slowest_modes_which_are_a_circle():
    ring = hetero({"a": 40}, {("a", "next", "a"): [(i, (i + 1) % 40) for i in range(40)]})
    z = F.normalize(fitted(HeteroSpectral(ring, 2, seed=0))().detach())
    angle = 2 * torch.pi * torch.arange(40) / 40
    torch.testing.assert_close(z @ z.t(), (angle[:, None] - angle).cos(), atol=0.05, rtol=0)


def test_the_filter_is_a_chebyshev_polynomial():
    model = HeteroSpectral(planted_graph(30, 20, 4, seed=0), 3, seed=0).double()
    modes = model._modes()
    start, step = modes.x.clone(), torch.tensor(modes.walk.matrix.toarray()).double()
    modes.filter(0.8)
    t = (step + 0.1 * torch.eye(len(step))) / 0.9
    fourth = 8 * t.matrix_power(4) - 8 * t @ t + torch.eye(len(step))
    torch.testing.assert_close(modes.x, fourth @ start, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: dense_graph(1000, 300, 2),
        lambda: sparse_graph(3000, 6, 0.65),
        lambda: sparse_graph(2000, 10, 0.6, num_scraps=1500),
    ],
)
def test_planted_communities_are_found_as_a_plain_svd_finds_them(make):
    data = make()
    y = data["user"].y
    ours, svd = (
        node_clustering(z, "user", y, repeats=1)["nmi"].mean
        for z in (
            fitted(HeteroSpectral(data, 64, seed=0)).embeddings(),
            plain_svd(data, int(y.max()) + 1, 0, {}),
        )
    )
    assert ours > max(svd - 0.05, 0.4)


def test_threads_and_a_second_fit_change_nothing(monkeypatch):
    monkeypatch.setattr("pyg_hetero_walks.nn.ops.dispatch._WORK_PER_THREAD", 1)
    data = planted_graph(2000, 1000, 20, seed=0)
    model = fitted(HeteroSpectral(data, 32, seed=0))
    torch.set_num_threads(3)
    assert_same_vectors(fitted(fitted(HeteroSpectral(data, 32, seed=0))), model)


def test_ctrl_c_leaves_the_model_as_it_was(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    new = HeteroSpectral(data := planted_graph(60, 30, 8, seed=0), 8, seed=0)
    models = [new, fitted(HeteroSpectral(data, 8, seed=0))]
    monkeypatch.setattr(Modes, "filter", interrupt)
    for model in models:
        before = model().detach()
        with pytest.raises(KeyboardInterrupt):
            fitted(model)
        assert torch.equal(model(), before)


@both
def test_the_smallest_graphs_get_vectors_that_make_sense(model_class):
    edge = fitted(model_class(hetero({"n": 2}, {("n", "to", "n"): [(0, 1)]}), seed=0), None)
    assert (edge().norm(dim=1) > 1e-3).all()
    baskets = hetero({"user": 2, "item": 2}, {BUYS: [(0, 0), (0, 1), (1, 0), (1, 1)]})
    assert F.cosine_similarity(*fitted(model_class(baskets, seed=0), None)("user"), dim=0) > 0.95


@both
def test_link_vectors_rank_as_the_model_does(model_class):
    split = split_links(planted_graph(500, 250, 20, seed=0), BUYS)
    model = fitted(model_class(split.train, 32, seed=0), None)
    tables = dict(zip(("user", "item"), model.link_vectors(BUYS), strict=True))
    own, by_dot = link_ranking(model, split), link_ranking(tables, split, method="dot")
    assert by_dot["recall"].mean > 0.95 * own["recall"].mean


def day(data, seed, num_users=600):
    """The first users, and a random 95% of their links."""
    data = data.subgraph({"user": torch.arange(num_users)})
    kept = np.random.default_rng(seed).random(data[BUYS].num_edges) < 0.95
    data[BUYS].edge_index = data[BUYS].edge_index[:, kept]
    return data


@both
@pytest.mark.parametrize("use_features", [False, True])
def test_refit_stays_in_its_space_and_places_new_users(model_class, use_features, tmp_path):
    data = planted_graph(700, 300, 20, seed=0)
    data["user"].x = F.one_hot(data["user"].y) + torch.randn(700, 4)
    first = fitted(model_class(day(data, 0), 32, use_features=use_features, seed=0), None)
    first.save(tmp_path / "m.pt")
    model, before = model_class.load(tmp_path / "m.pt"), first().detach()
    assert_same_vectors(*(m.refit(day(data, 1), progress=False) for m in (first, model)))
    for seed in range(1, 11):
        old, model = model, model.refit(day(data, seed, 600 + 10 * seed), progress=False)
        assert F.cosine_similarity(old("item"), model("item")).mean() > 0.9
    assert torch.equal(first(), before)
    nearest = (F.normalize(model("user")[600:]) @ F.normalize(first("user")).t()).argmax(1)
    assert (data["user"].y[nearest] == data["user"].y[600:]).float().mean() > 0.9
    model.save(tmp_path / "m.pt")
    assert_same_vectors(model_class.load(tmp_path / "m.pt", day(data, 10, 700)), model)


@both
def test_refit_solves_a_wholly_other_graph_and_refuses_fewer_nodes(model_class):
    data = sparse_graph(2000, 8, 0.65)
    renumbered = data.subgraph({"user": torch.randperm(2000), "item": torch.randperm(2000)})
    model = fitted(model_class(data, 32, seed=0), None)
    refitted, fresh = (
        node_clustering(own.embeddings(), "user", renumbered["user"].y, repeats=1)["nmi"].mean
        for own in (
            model.refit(renumbered, progress=False),
            fitted(model_class(renumbered, 32, seed=0), None),
        )
    )
    assert refitted > fresh - 0.05
    with pytest.raises(ValueError, match="has 5 nodes, but had 2000"):
        model.refit(data.subgraph({"user": torch.arange(5)}))
