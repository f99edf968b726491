import copy
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from torch_geometric.transforms import ToUndirected

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.evaluation import link_ranking, ranking, split_links, top_links
from pyg_hetero_walks.graph import TypedGraph
from pyg_hetero_walks.nn import LinkRanker
from pyg_hetero_walks.nn.ranker import model, training
from tests.helpers import BUYS, FOLLOWS, HAS, assert_same_graph, edge_set, graphs, hetero, shop


def fit(data, edge_type=BUYS, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "_EXAMPLES", 600)
        patch.setattr(training, "_MIN_STEPS", 40)
        patch.setattr("pyg_hetero_walks.nn.ranker.hiding._ENOUGH_SOURCES", 400)
        return LinkRanker(data, edge_type, embedding_dim=16, seed=0, **options).fit(progress=False)


def all_scores(ranker, sources=None):
    sizes = [dict(ranker.schema.named_counts)[name] for name in ranker.edge_type[::2]]
    pairs = torch.cartesian_prod(torch.arange(sources or sizes[0]), torch.arange(sizes[1])).t()
    return ranker.score(ranker.edge_type, pairs).view(-1, sizes[1])


def recall(ranker, split, k=10):
    return link_ranking(ranker, split, k)["recall"].mean


@pytest.fixture(scope="module")
def split():
    """Users 200 and 201 have no edge."""
    data = planted_graph(200, 120, 8, seed=0)
    data["user"].num_nodes = 202
    return split_links(data, BUYS)


@pytest.fixture(scope="module")
def ranker(split):
    return fit(split.train)


def test_top_links_and_link_ranking_agree_with_score(ranker, split):
    scores = all_scores(ranker)
    scores[tuple(split.train[BUYS].edge_index)] = -torch.inf
    torch.testing.assert_close(top_links(ranker, BUYS, k=5).score, scores.topk(5).values)
    among = torch.arange(0, 120, 7)
    found = top_links(ranker, "buys", [3, 3, 1], 4, among=among)
    assert torch.equal(found.node, among[scores[[3, 3, 1]][:, among].topk(4).indices])
    assert top_links(ranker, BUYS, 0, 2, among=[]).node.tolist() == [[-1, -1]]
    assert ranker.score(BUYS, torch.empty(2, 0, dtype=torch.long)).shape == (0,)
    expected = link_ranking(lambda _, pairs: scores[tuple(pairs)], split)
    assert link_ranking(ranker, split) == {
        name: pytest.approx(score, abs=1e-4) for name, score in expected.items()
    }
    assert expected["recall"].mean > 1.3 * expected["popularity_recall"].mean


def test_a_shortlist_finds_the_best_on_any_number_of_threads(ranker, monkeypatch):
    exact = top_links(ranker, BUYS, k=3).node
    monkeypatch.setattr(model, "_FEW_TARGETS", 0)
    monkeypatch.setattr(model, "_SHORTLIST", 60)
    torch.set_num_threads(2)
    assert (top_links(ranker, BUYS, k=3).node == exact).float().mean() > 0.95


def test_targets_beyond_the_list_tie_behind_it(ranker, split, monkeypatch):
    found = top_links(ranker, BUYS, k=30)
    table = torch.full((202, 120), -99.0).scatter_(1, found.node, found.score)
    expected = link_ranking(lambda _, pairs: table[tuple(pairs)], split)["mrr"]
    monkeypatch.setattr(ranking, "_FEW_TARGETS", 0)
    monkeypatch.setattr(ranking, "_DEPTH", 30)
    assert link_ranking(ranker, split)["mrr"] == pytest.approx(expected)


def test_a_source_without_edges_gets_the_popular_targets(ranker, split):
    degree = torch.from_numpy(split.train_degree())
    assert torch.equal(degree[top_links(ranker, BUYS, 201).node[0]], degree.topk(10).values)


def test_a_target_without_links_is_found_through_its_other_relation():
    """Users buy within one of 20 tags, and nobody has bought each tag's last item."""
    rng = np.random.default_rng(0)
    bought = [(u, u % 20 + 20 * i) for u in range(200) for i in rng.choice(8, 3, replace=False)]
    tags = [(i, i % 20) for i in range(180)]
    ranker = fit(hetero({"user": 200, "item": 180, "tag": 20}, {BUYS: bought, HAS: tags}))
    assert top_links(ranker, BUYS, range(20), 1, among=range(160, 180)).node[:, 0].tolist() == [
        *range(160, 180)
    ]
    assert 163 in top_links(ranker, BUYS, 3, 6).node
    assert ranker.explain(3, 163)[0].edge_types == (BUYS, HAS, HAS)


def test_direction_is_kept_and_one_path_is_found_among_many_relations():
    """a follows b if a -r3-> x <-r7- b. The other relations are noise."""
    edges = {("user", f"r{i}", "user"): torch.randint(400, (400, 2)).tolist() for i in range(60)}
    edges[FOLLOWS] = [
        (a, b)
        for a, x in edges["user", "r3", "user"]
        for b, y in edges["user", "r7", "user"]
        if x == y
    ]
    split = split_links(hetero({"user": 400}, edges), FOLLOWS, directed=True)
    ranker = fit(split.train, FOLLOWS)
    assert link_ranking(ranker, split)["mrr"].mean > 0.9
    forth, back = (ranker.score(FOLLOWS, p) for p in (split.positive, split.positive.flip(0)))
    assert (forth > back).float().mean() > 0.95
    path = ranker.explain(*split.positive[:, 0])[0]
    assert [name[1] for name in path.edge_types] == ["r3", "r7"] and path.backwards == (False, True)


def test_times_let_it_follow_a_fashion(tmp_path):
    """Each link goes to one of the 10 items that are in fashion at its time."""
    time = torch.arange(2000)
    pairs = torch.stack([torch.randint(200, (2000,)), time // 40 + torch.randint(10, (2000,))], 1)
    data = hetero({"user": 200, "item": 60}, {BUYS: pairs.tolist()})
    data[BUYS].time = 1_700_000_000 + time
    split = split_links(data, BUYS, 0.03, time_attr="time")
    fit(split.train, time_attr="time").save(tmp_path / "r")
    assert recall(LinkRanker.load(tmp_path / "r", split.train), split) > 0.7
    assert recall(fit(split.train), split) < 0.2
    split.train[BUYS].time = -split.train[BUYS].time
    with pytest.raises(ValueError, match="'time' is not what"):
        LinkRanker.load(tmp_path / "r", split.train)


def test_explain_by_hand():
    """Ann reaches jam through Bob with chance 1/2 * 1/2 * 1/2, and Cy with 1/2 * 1/2 * 1/3."""
    bought = [(0, 0), (0, 1), (1, 0), (1, 2), (2, 1), (2, 2), (2, 3)]
    ranker = LinkRanker(hetero({"user": 3, "item": 5}, {BUYS: bought}), seed=0)
    first, second = ranker.explain(0, 2)
    ids = {"user": ["ann", "bob", "cy"], "item": ["tea", "egg", "jam", "oil", "new"]}
    assert first.text(ids) == "user ann -buys-> item tea <-buys- user bob -buys-> item jam"
    assert str(second) == "user 0 -buys-> item 1 <-buys- user 2 -buys-> item 2"
    assert first.weight / second.weight == pytest.approx(3 / 2)
    assert ranker.explain(0, 4) == [] and ranker.explain(0, 2, k=1) == [first]


@settings(max_examples=12)
@given(data=graphs())
def test_any_small_graph_gets_finite_scores_and_real_paths(data):
    before = data.clone()
    ranker = fit(data, weight_attr="w")
    assert all_scores(ranker).isfinite().all()
    assert_same_graph(data, before)
    for path in (p for item in range(data["item"].num_nodes) for p in ranker.explain(0, item)):
        steps = zip(pairwise(path.nodes), path.edge_types, path.backwards, strict=True)
        for ends, edge_type, backwards in steps:
            (_, source), (_, target) = ends[::-1] if backwards else ends
            assert (source, target) in edge_set(data, edge_type)


def test_the_result_does_not_depend_on_how_the_graph_is_stored_or_on_torchs_modes(ranker, split):
    expected = all_scores(ranker, 20)
    with torch.inference_mode(), torch.autocast("cpu"):
        again = fit(split.train.to_homogeneous())
        assert torch.equal(all_scores(again, 20), expected)
    torch.set_default_dtype(torch.float64)
    try:
        other = fit(ToUndirected()(split.train))
        assert recall(other, split) == pytest.approx(recall(ranker, split), abs=0.08)
    finally:
        torch.set_default_dtype(torch.float32)


def test_save_load_and_state_dict(ranker, split, tmp_path):
    ranker.save(tmp_path / "r")
    blank = LinkRanker(split.train, BUYS, embedding_dim=16)
    all_scores(blank, 1)
    blank.load_state_dict(ranker.state_dict())
    for other in (LinkRanker.load(tmp_path / "r", split.train), blank, copy.deepcopy(ranker)):
        assert torch.equal(all_scores(other, 20), all_scores(ranker, 20))
    with pytest.raises(ValueError, match=r"load\(path, data\)"):
        LinkRanker.load(tmp_path / "r")
    with pytest.raises(ValueError, match="graph"):
        LinkRanker.load(tmp_path / "r", split_links(split.train, BUYS).train)


def test_refit_serves_new_users_and_new_links_and_leaves_the_old_ranker(ranker, split):
    before, grown, kind = all_scores(ranker, 20), split.train.clone(), split.train["item"].y
    grown["user"].num_nodes = 203
    others = (kind == (grown["user"].y[0] + 1) % 4).nonzero()[:, 0]
    added = torch.cartesian_prod(torch.tensor([0, 202]), others[:22]).t()
    grown[BUYS].edge_index = torch.cat([grown[BUYS].edge_index[:, 3:], added], dim=1)
    new = ranker.refit(grown)
    assert torch.isin(top_links(new, BUYS, [0, 202], 3).node, others[22:]).float().mean() > 0.6
    assert torch.equal(new.network.weight, ranker.network.weight)
    assert torch.equal(all_scores(ranker, 20), before)
    assert torch.cosine_similarity(new.spectral("item"), ranker.spectral("item")).mean() > 0.8
    grown[BUYS].edge_index = grown[BUYS].edge_index[:, :40]
    assert not torch.equal(ranker.refit(grown).network.weight, ranker.network.weight)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LinkRanker(shop()), "Unknown edge type None"),
        (lambda: LinkRanker(shop(), BUYS, time_attr="when"), "attribute 'when'"),
        (lambda: LinkRanker(shop(), HAS, time_attr="w"), "no attribute 'w'"),
        (lambda: LinkRanker(TypedGraph(shop()), BUYS, time_attr="w"), "pass the data itself"),
        (lambda: top_links(LinkRanker(shop(), BUYS), HAS), "Fit another"),
        (lambda: LinkRanker(shop(), BUYS).explain(0, 4), "holds the id 4"),
        (lambda: link_ranking(LinkRanker(shop(), BUYS), split_links(shop(), BUYS)), "split.train"),
        (
            lambda: LinkRanker(shop(), BUYS).refit(
                hetero({"user": 4, "item": 4, "tag": 2}, {BUYS: [(0, 0)]})
            ),
            "had 5",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
