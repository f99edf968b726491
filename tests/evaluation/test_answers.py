import pytest
import torch
import torch.nn.functional as F

from pyg_hetero_walks.datasets import pinwheel_graph, planted_graph
from pyg_hetero_walks.evaluation import (
    explain,
    nearest_nodes,
    plot_embeddings,
    plot_patterns,
    products,
    top_links,
)
from pyg_hetero_walks.nn import CHAWE, HAN, HAWE, HGT, RFRL, HeteroSpectral
from tests.helpers import BUYS, FOLLOWS, HAS, hetero, shop


@pytest.fixture(autouse=True)
def many_blocks(monkeypatch):
    monkeypatch.setattr(products, "_QUERIES_PER_BLOCK", 4)
    monkeypatch.setattr(products, "_FIRST_TILE", 8)
    monkeypatch.setattr(products, "_PRODUCTS_PER_TILE", 600)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("among", ["a", "b"])
def test_nearest_nodes_match_a_full_sort(metric, among):
    z = {"a": torch.randn(30, 5), "b": torch.randn(20, 5)}
    full = (
        F.normalize(z["a"]) @ F.normalize(z[among]).t()
        if metric == "cosine"
        else -torch.cdist(z["a"], z[among])
    )
    expected = (full.fill_diagonal_(-9) if among == "a" else full)[3:].topk(5)
    torch.testing.assert_close(
        tuple(nearest_nodes(z, "a", range(3, 30), 5, among=among, metric=metric)), tuple(expected)
    )


def test_isolated_nodes_are_near_nothing():
    z = {"a": torch.tensor([[1.0, 0], [0, 0], [-1, 1]])}
    assert nearest_nodes(z, "a", k=9).node.tolist() == [[2, -1, -1], [-1, -1, -1], [0, -1, -1]]


def test_top_links_match_score_without_known_links():
    data = planted_graph(20, 30, 4, seed=0)
    model = RFRL(data, 8, seed=0).fit(progress=False)
    full = (
        model.score(BUYS, torch.cartesian_prod(torch.arange(20), torch.arange(30)).t())
        .view(20, 30)
        .detach()
    )
    torch.testing.assert_close(
        top_links(model, BUYS, k=4, exclude_known=False).score, full.topk(4).values
    )
    full[tuple(data[BUYS].edge_index)] = -torch.inf
    torch.testing.assert_close(
        tuple(top_links(model, BUYS, [9, 2], 4)), tuple(full[[9, 2]].topk(4))
    )
    assert set(top_links(RFRL(shop(), 8), FOLLOWS, 0).node[0].tolist()) == {2, 3, 4, -1}


@pytest.mark.parametrize("threads", [1, 2])
def test_skipping_low_products_loses_no_link(threads):
    torch.set_num_threads(threads)
    model = RFRL(planted_graph(120, 500, 6, seed=0), 8, seed=0)
    pairs = torch.cartesian_prod(torch.arange(120), torch.arange(500)).t()
    full, allowed = model.score(BUYS, pairs).view(120, 500).detach(), torch.rand(500) < 0.7
    expected = full.masked_fill(~allowed, -torch.inf).topk(5).values
    for among in (allowed, allowed.nonzero().squeeze(1).flip(0).repeat(2)):
        found = top_links(model, BUYS, k=5, among=among, exclude_known=False)
        torch.testing.assert_close(found.score, expected)
        torch.testing.assert_close(full.gather(1, found.node), expected)
    assert top_links(model, BUYS, 0, 2, among=[]).node.tolist() == [[-1, -1]]
    assert top_links(model, BUYS, [], 2).node.shape == (0, 2)
    with pytest.raises(ValueError, match="'among' holds 500"):
        top_links(model, BUYS, among=[500])


@pytest.mark.parametrize("model_class", [HeteroSpectral, HAN, HGT])
def test_top_links_takes_any_model_that_scores_links(model_class):
    model = model_class(planted_graph(20, 30, 4, seed=0), 8, seed=0).eval()
    full = model.score(BUYS, torch.cartesian_prod(torch.arange(20), torch.arange(30)).t())
    found = top_links(model, BUYS, k=4, exclude_known=False)
    torch.testing.assert_close(found.score, full.detach().view(20, 30).topk(4).values)


def test_a_stored_link_of_weight_0_is_known():
    data = hetero({"user": 2, "item": 3}, {BUYS: [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2)]})
    data[BUYS].edge_weight = torch.tensor([1.0, 0, 1, 1, 1])
    assert top_links(RFRL(data, 4), BUYS, 0).node.tolist() == [[2, -1, -1]]


def test_a_model_without_a_link_score_is_refused():
    with pytest.raises(ValueError, match="HAWE does not score links"):
        top_links(HAWE(shop(), 4), BUYS)


def test_distances_far_from_the_origin_and_under_autocast():
    x = torch.randn(200, 4).double() + 1000
    with torch.autocast("cpu"), torch.inference_mode():
        found = nearest_nodes({"a": x}, "a", k=1, metric="euclidean")
    expected = torch.cdist(*[x.float().double()] * 2).fill_diagonal_(99).min(1)
    assert torch.equal(found.node[:, 0], expected.indices)


def test_explain_by_hand():
    """Items 0 and 1 have only a tag, and the others only a buyer."""
    data = hetero(
        {"user": 3, "item": 5, "tag": 2}, {HAS: [(0, 0), (1, 1)], BUYS: [(0, 2), (1, 3), (2, 4)]}
    )
    (found,) = explain(HAWE(data, 4, walk_length=3), "item", [0, 1])
    assert found.text.startswith("item#0 - tag#1 - item#0") and (found.inside, found.outside) == (
        1,
        0,
    )
    with pytest.raises(ValueError, match="need a node"):
        explain(HAWE(data, 4), "item", None)


def test_an_international_airport_reaches_another_country(real_dataset):
    data = real_dataset("airports")[0]
    model, y = HAWE(data, seed=0), data["airport"].y
    two_countries = [
        any(
            len({node for node in c.text.split(" - ") if "country" in node}) > 1
            for c in explain(model, "airport", y == label, 10)
        )
        for label in (0, 1)
    ]
    assert two_countries == [False, True]


@pytest.mark.parametrize("model_class", [HAWE, CHAWE])
def test_patterns_are_drawn_as_graphs(model_class, tmp_path):
    contrasts = explain(model_class(pinwheel_graph(), use_relations=True), "circle", [0], 3)
    figure = plot_patterns(contrasts, tmp_path / "p.png")
    for ax, contrast in zip(figure.axes, contrasts, strict=True):
        assert len(ax.collections) == contrast.lexicon.patterns[contrast.token, 0].max() + 1
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_plots_group_by_type_or_label_and_keep_names_as_text(tmp_path):
    z = {r"$\oops{$": torch.randn(6, 3), "_b": torch.randn(4, 3)}
    (ax,) = plot_embeddings(z, path=tmp_path / "p.png").axes
    assert [len(c.get_offsets()) for c in ax.collections] == [6, 4] and len(
        ax.get_legend().texts
    ) == 2
    (ax,) = plot_embeddings(z, {"_b": ["x", "y", "x", "x"]}, method="tsne").axes
    assert [len(c.get_offsets()) for c in ax.collections] == [3, 1]
