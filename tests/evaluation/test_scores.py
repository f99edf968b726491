from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from torch.nn.functional import one_hot
from torch_geometric.transforms import RandomLinkSplit, ToUndirected

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.evaluation import (
    LinkSplit,
    link_prediction,
    node_classification,
    node_clustering,
    split_links,
)
from pyg_hetero_walks.evaluation.links import _metrics
from pyg_hetero_walks.nn import RFRL
from pyg_hetero_walks.transforms import AddAnonymousWalkPE, AddEmbeddings, PerturbEdges
from tests.helpers import BUYS, FOLLOWS, RETURNS, assert_same_graph, edge_set, graphs, hetero

REV_BUYS = ("item", "rev_buys", "user")


def linked_nodes(data, node_type):
    return {
        pair[end]
        for name in data.edge_types
        for pair in edge_set(data, name)
        for end in (0, 1)
        if name[2 * end] == node_type and (name[0] != name[2] or pair[0] != pair[1])
    }


def pairs_of(split):
    return set(map(tuple, split.positive.t().tolist()))


def test_classification_and_clustering_by_hand():
    y = torch.tensor([0, 0, 1, 1, 0, 0, 0, 1, -1])
    z = {"a": one_hot(torch.tensor([0, 0, 1, 1, 0, 0, 1, 1, 0])).float()}
    train = torch.arange(9) < 4
    scores = node_classification(z, "a", y, masks=(train, ~train))
    assert scores["accuracy"] == scores["micro_f1"] == (0.75, 0)
    assert scores["macro_f1"].mean == pytest.approx((4 / 5 + 2 / 3) / 2)
    assert node_clustering({"a": one_hot(y.abs()).float()}, "a", y)["nmi"].mean == pytest.approx(1)


def test_noise_scores_at_chance_so_no_label_leaks():
    z, y = {"a": torch.randn(400, 300)}, torch.arange(400) % 2
    score = node_classification(z, "a", y, train_share=0.5)["accuracy"]
    assert score.mean == pytest.approx(0.5, abs=0.06) and score.std > 0


@pytest.mark.parametrize(
    ("z", "y", "options", "message"),
    [
        ({"b": torch.ones(4, 2)}, [0, 1, 0, 1], {}, "No embeddings for 'a'"),
        ({"a": torch.ones(3, 2)}, [0, 1, 0, 1], {}, "4 nodes but 3"),
        ({"a": torch.full((4, 2), torch.nan)}, [0, 1, 0, 1], {}, "NaN"),
        ({"a": torch.ones(4, 2)}, [0, 0, 0, -1], {}, "two classes"),
        ({"a": torch.ones(4, 2)}, [0, 1, 0, 1], {"train_share": 1}, "no node to score"),
        ({"a": torch.ones(4, 2)}, [0, 1, 0, 1], {"masks": (torch.ones(4).bool(),) * 2}, "both"),
    ],
)
def test_bad_input(z, y, options, message):
    with pytest.raises(ValueError, match=message):
        node_classification(z, "a", torch.tensor(y), **options)


def test_link_metrics_by_hand():
    scores = _metrics(np.array([[3.0, 1, 2], [3, 1, 4], [3, 1, 3], [0, 1, 2]]))
    assert scores == pytest.approx(
        {"auc": 0.75, "accuracy": 7 / 8, "mrr": (1 + 1 / 2 + 1 / 1.5 + 1 / 3) / 4}
    )


@pytest.mark.parametrize("edge_type", [BUYS, REV_BUYS, FOLLOWS])
@given(data=graphs())
def test_a_split_hides_every_copy_and_draws_no_true_link(data, edge_type):
    data = ToUndirected()(data)
    assume(len({frozenset(pair) for pair in edge_set(data, edge_type) if len(set(pair)) > 1}) > 1)
    before, split = data.clone(), split_links(data, edge_type, 0.5)
    assert_same_graph(data, before)
    hidden = pairs_of(split)
    flipped = {pair[::-1] for pair in hidden}
    reverse = {BUYS: REV_BUYS, REV_BUYS: BUYS, FOLLOWS: FOLLOWS}[edge_type]
    gone = hidden | flipped if edge_type == FOLLOWS else hidden
    assert hidden and edge_set(split.train, edge_type) == edge_set(data, edge_type) - gone
    assert not edge_set(split.train, reverse) & flipped
    assert edge_set(split.train, RETURNS) == edge_set(data, RETURNS)
    assert len(split.train[edge_type].w) == split.train[edge_type].num_edges

    sources, linked = split.pairs[0], linked_nodes(split.train, edge_type[2])
    for source, targets in zip(
        sources, split.draw_negatives(sources, 5, np.random.default_rng(0)), strict=True
    ):
        allowed = {
            j
            for j in linked
            if (source, j) not in edge_set(data, edge_type)
            and (edge_type != FOLLOWS or j != source)
        }
        assert set(targets) <= (allowed or {-1})


@pytest.mark.parametrize("reverse_name", ["rev_buys", "sold_to"])
def test_a_careless_random_link_split_is_an_error(reverse_name):
    data, reverse = planted_graph(50, 30, 4, seed=0), ("item", reverse_name, "user")
    data[reverse].edge_index = data[BUYS].edge_index.flip(0)

    def split(data, **options):
        train, _, test = RandomLinkSplit(0, 0.2, neg_sampling_ratio=0, edge_types=BUYS, **options)(
            data
        )
        return LinkSplit(train, BUYS, test[BUYS].edge_label_index)

    assert split(data, rev_edge_types=reverse).positive.size(1) == int(0.2 * data[BUYS].num_edges)
    with pytest.raises(ValueError, match=f"{reverse_name}.*rev_edge_types"):
        split(data)
    data[BUYS].edge_index = data[BUYS].edge_index.repeat(1, 2)
    with pytest.raises(ValueError, match="repeated rows"):
        split(data, rev_edge_types=reverse)


def test_a_model_that_saw_the_test_links_is_an_error_even_once_saved(tmp_path):
    data = planted_graph(50, 30, 4, seed=0)
    RFRL(data, 4).save(tmp_path / "m")
    for model in (RFRL(data, 4), RFRL.load(tmp_path / "m")):
        with pytest.raises(ValueError, match="Fit it on split.train"):
            link_prediction(model.score, split_links(data, BUYS))


def test_concatenation_cannot_see_a_match_but_the_default_can():
    data = planted_graph(400, 200, 4, mixing=0, seed=0)
    split, z = (
        split_links(data, BUYS),
        {t: one_hot(y).float() for t, y in data.collect("y").items()},
    )
    auc = {
        m: link_prediction(z, split, method=m)["auc"].mean
        for m in ("cosine", "dot", "hadamard", "concat")
    }
    assert auc.pop("concat") == pytest.approx(0.5, abs=0.05)
    assert auc == pytest.approx(dict.fromkeys(auc, 0.89), abs=0.03)


@pytest.mark.parametrize("options", [{}, {"attr_name": None}, {"attr_name": "z"}])
@pytest.mark.parametrize("transform", [partial(AddEmbeddings, "hawe"), AddAnonymousWalkPE])
def test_splitting_after_a_transform_saw_the_links_is_an_error(transform, options):
    with pytest.raises(ValueError, match="Split first"):
        split_links(transform(**options)(planted_graph(20, 10, 4)), BUYS)


def test_a_share_that_hides_nothing_is_refused():
    with pytest.raises(ValueError, match="both parts need some"):
        split_links(hetero({"user": 2, "item": 2}, {BUYS: [(0, 0), (1, 1)]}))


def test_one_rule_for_both_ends_and_the_share_covered():
    """User 3 and item 4 have no training edge. User 2 and item 3 have one of another relation."""
    edges = {BUYS: [(0, 0), (1, 1), (1, 2)], RETURNS: [(2, 3)]}
    hidden = torch.tensor([[0, 2, 0, 3, 1], [1, 0, 3, 0, 4]])
    split = LinkSplit(hetero({"user": 4, "item": 5}, edges), BUYS, hidden)

    def score(_, pairs):
        assert pairs[0].max() < 3 and pairs[1].max() < 4
        return (pairs.t()[:, None] == hidden.t()).all(2).any(1).float()

    scores = link_prediction(score, split)
    assert scores["coverage"].mean == pytest.approx(3 / 5) and scores["auc"].mean == 1


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("size", [100, 1400])
def test_a_relation_that_contains_the_asked_one_is_not_its_reverse(symmetric, size):
    knows, married = ("p", "knows", "p"), ("p", "married", "p")
    pairs = torch.randint(500, (2000, 2))
    data = hetero({"p": 500}, {knows: pairs.flip(1).tolist(), married: pairs[:size].tolist()})
    data = ToUndirected()(data) if symmetric else data
    for asked, other in ((married, knows), (knows, married)):
        split = split_links(data, asked)
        assert pairs_of(split) <= edge_set(data, asked)
        assert edge_set(split.train, other) == edge_set(data, other)


def test_a_directed_split_leaves_the_other_direction():
    ring = [(i, (i + 1) % 40) for i in range(40)]
    data = hetero({"user": 40}, {FOLLOWS: ring + [pair[::-1] for pair in ring[:30]]})
    split = split_links(data, FOLLOWS, 0.2, directed=True)
    assert len(pairs_of(split)) == 14
    assert edge_set(split.train, FOLLOWS) == edge_set(data, FOLLOWS) - pairs_of(split)
    with pytest.raises(ValueError, match="directed=True"):
        LinkSplit(split.train, FOLLOWS, split.positive)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"neg_sampling_ratio": 2, "add_negative_train_samples": False, "disjoint_train_ratio": 0.3},
        {"neg_sampling_ratio": 0},
        {"split_labels": True},
    ],
)
def test_random_link_split_is_taken_as_users_pass_it(options):
    data = ToUndirected()(planted_graph(600, 200, 12, seed=0))
    train, _, test = RandomLinkSplit(edge_types=BUYS, rev_edge_types=REV_BUYS, **options)(data)
    pairs = test[BUYS].get("edge_label_index", test[BUYS].get("pos_edge_label_index"))
    links = pairs[:, : int(0.2 * data[BUYS].num_edges)]
    for given_as in ((test,), (test[BUYS],), (pairs, data), (links,), (links, data)):
        assert torch.equal(LinkSplit(train, BUYS, *given_as).positive, links)
    assert len(LinkSplit(train, BUYS, test).true_keys) == data[BUYS].num_edges
    if pairs.size(1) > links.size(1):
        with pytest.raises(ValueError, match="non-links.*test graph"):
            LinkSplit(train, BUYS, pairs)


def test_a_split_by_time_by_hand():
    """(0, 0) is an old link with a late repeat. The times differ by less than float64 can tell."""
    rows = [(0, 0), (0, 1), (1, 0), (1, 1), (2, 1), (0, 0)]
    data = hetero({"user": 3, "item": 2}, {BUYS: rows})
    data[BUYS].time = 2**60 + torch.tensor([0, 1, 3, 2, 3, 4])
    data = ToUndirected()(data)
    split = split_links(data, BUYS, 0.2, time_attr="time")
    assert pairs_of(split) == {(1, 0), (2, 1)}
    for name in (BUYS, REV_BUYS):
        assert (split.train[name].time - 2**60).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="attribute 'when'"):
        split_links(data, BUYS, 0.2, time_attr="when")
    data[BUYS].time = torch.zeros(6)
    with pytest.raises(ValueError, match="same 'time'"):
        split_links(data, BUYS, 0.2, time_attr="time")


@pytest.mark.parametrize("options", [{}, {"time_attr": "time"}])
def test_a_data_with_types_is_edited_as_its_heterogeneous_form(options):
    data = planted_graph(30, 20, 4, seed=0)
    for store in data.edge_stores:
        store.time = torch.randperm(store.num_edges)
    data = ToUndirected()(data)
    typed = data.to_homogeneous()
    ours, expected = (split_links(graph, BUYS, **options) for graph in (typed, data))
    assert torch.equal(ours.positive, expected.positive)
    perturbed = (PerturbEdges(0.2, 0.2, seed=0)(graph) for graph in (typed, data))
    for one, other in ((ours.train, expected.train), perturbed):
        for name, store in one.to_heterogeneous().edge_items():
            assert torch.equal(store.edge_index, other[name].edge_index)
            assert torch.equal(store.time, other[name].time)
