"""The ranker's parts against dense matrices."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.graph import TypedGraph
from pyg_hetero_walks.graph.edge_set import edge_ends, edge_keys
from pyg_hetero_walks.nn.ranker import paths, training
from pyg_hetero_walks.nn.ranker.evidence import Evidence
from pyg_hetero_walks.nn.ranker.hiding import rounds
from pyg_hetero_walks.nn.ranker.low_rank import LowRank
from pyg_hetero_walks.nn.ranker.paths import Mixture, PathSearch
from pyg_hetero_walks.nn.ranker.view import View
from tests.helpers import BUYS, FOLLOWS, HAS, graphs, hetero

NO_KEYS = np.empty(0, np.int64)


def view_of(data, edge_type=BUYS, timed=False, **reading):
    graph = TypedGraph(data, directed=True, **reading).both_ways()
    view = View(graph, graph.schema.edge_type_id(edge_type), None)
    order = (view.row + graph.col).astype(np.int64) % 7
    return View(graph, view.relation, order) if timed else view


def matrix(view, relation, values=None):
    out, own = np.zeros((view.num_nodes,) * 2), view.graph.edges_of(relation)
    out[view.row[own], view.graph.col[own]] = 1 if values is None else values[own]
    return out


def dense_measures(view, path, source):
    value = np.zeros((8, view.num_nodes))
    value[:, source] = 1
    age = (view.order.max() - view.order) / (view.order.max() + 1)
    for step, relation in enumerate(path):
        value[:, source] *= step == 0
        links, weight = matrix(view, relation), matrix(view, relation, view.graph.weight)
        time, root = matrix(view, relation, view.order), links.sum(1).clip(min=1) ** -0.5
        late = links / (1 + (time[:, None] > time[:, :, None]).sum(2)) if step == 0 else links
        chance, damped, ways, *_, fresh, _ = value
        value = np.stack(
            [
                chance / weight.sum(1).clip(min=1e-9) @ weight,
                damped * root @ links,
                ways @ links,
                (damped * root) ** 4 @ links,
                (chance * root) ** 2 @ links,
                (ways * root) ** 3 @ links,
                fresh * root @ late,
                fresh * root @ (late * matrix(view, relation, np.exp(-age / 0.15))),
            ]
        )
    return value


def some_paths(view):
    buys, follows, has = map(view.schema.edge_type_id, (BUYS, FOLLOWS, HAS))
    back = view.schema.reverse
    return [
        (follows, buys),
        (buys, back[buys], buys),
        (buys, has, back[has]),
        (back[follows], buys, back[buys], buys),
    ]


@given(data=graphs(), seed=st.integers(0, 9))
def test_measures_and_shortlists_match_dense_products(data, seed):
    view, rng = view_of(data, timed=True, weight_attr="w"), np.random.default_rng(seed)
    search = PathSearch(view, Mixture.even(some_paths(view), 8))
    sources, targets = np.arange(data["user"].num_nodes), np.r_[view.targets]
    asked = np.tile(targets, (len(sources), 2))
    pairs = search.measure(sources, edge_keys(np.indices(asked.shape)[0], asked).ravel())
    expected = [
        [dense_measures(view, p, s)[:, asked[0]] for p in some_paths(view)] for s in sources
    ]
    np.testing.assert_allclose(
        (pairs.shares * pairs.totals[pairs.query]).reshape(*asked.shape, 4, 8),
        np.transpose(expected, (0, 3, 1, 2)),
        rtol=1e-4,
    )

    barred, allowed = rng.choice(targets, len(sources)), rng.permutation(targets)[1:]
    keys = edge_keys(sources, barred)
    listed = search.measure(sources, NO_KEYS, 2, keys, search.allow(allowed)).targets
    mass = search.mass(pairs).reshape(asked.shape)
    for source, own in enumerate(listed.reshape(-1, 2)):
        free, own = set(allowed) - {barred[source]}, set(own) - {-1}
        assert own <= free and len(own) == min(len(free), 2)
        for left_out in free - own:
            # A shortlist is cut at one of 8 levels to a factor of 2.
            weights = mass[source, np.array([left_out, *own]) - targets[0]]
            assert weights[0] <= 1.13 * weights[1:].min()


def test_a_step_over_its_budget_leaves_out_the_hub(monkeypatch):
    monkeypatch.setattr(paths, "_EDGES_PER_STEP", (8, 8))
    tags = [(i, 0) for i in range(30)] + [(0, 1), (5, 1)]
    bought = [(0, 0)] + [(1, i) for i in range(30)]
    view = view_of(hetero({"user": 2, "item": 30, "tag": 2}, {BUYS: bought, HAS: tags}))
    has = view.schema.edge_type_id(HAS)
    mixture = Mixture.even([(view.relation, has, view.schema.reverse[has]), (view.relation,)], 6)
    asked = np.tile(np.r_[view.targets], (2, 1))
    pairs = PathSearch(view, mixture).measure(
        np.arange(2), edge_keys(np.indices(asked.shape)[0], asked).ravel()
    )
    assert np.flatnonzero(pairs.shares[:30, 0, 0]).tolist() == [0, 5]
    assert np.flatnonzero(pairs.shares[30:, 1, 0]).tolist() == list(range(0, 30, 4))


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("edge_type", [BUYS, FOLLOWS])
@given(data=graphs())
def test_a_round_keeps_no_step_along_a_hidden_link(edge_type, timed, data):
    view = view_of(data, edge_type, timed)
    assume(len(view.links))
    all_hidden = []
    for own, hidden in rounds(view, np.random.default_rng(0)):
        links, ends = matrix(own, view.relation), edge_ends(hidden)
        assert len(hidden) and matrix(view, view.relation)[ends].all() and not links[ends].any()
        assert (matrix(own, view.schema.reverse[view.relation]) == links.T).all()
        all_hidden += hidden.tolist()
    assert timed or len(all_hidden) == len(set(all_hidden)) == len(view.links)


def test_low_rank_entries_match_an_exact_svd():
    view = view_of(planted_graph(40, 12, 5, seed=0))
    links = matrix(view, view.relation)[:40, view.targets]
    roots = np.sqrt(np.outer(links.sum(1), links.sum(0)))
    left, values, right = np.linalg.svd(links / roots, full_matrices=False)
    asked = np.tile(np.r_[view.targets], (40, 1))
    pairs = PathSearch(view, Mixture.even([], 6)).measure(
        np.arange(40), edge_keys(np.indices(asked.shape)[0], asked).ravel()
    )
    entry, _ = LowRank(view, torch.randn(view.num_nodes, 64)).features(pairs)
    for column, rank in enumerate((4, 8, 16)):
        exact = (left * values)[:, :rank] @ right[:rank] / roots * links.sum()
        expected = np.sign(exact) * np.log1p(np.abs(exact))
        np.testing.assert_allclose(entry[:, column].view(40, 12), expected, atol=0.02)


def test_a_link_beyond_the_shortlist_stands_for_as_many_as_its_rivals_there():
    rng = np.random.default_rng(0)
    view, hidden = round_ = next(rounds(view_of(planted_graph(100, 2000, 8, seed=0)), rng))
    search = PathSearch(view, training.first_mixture(round_, 4, rng))
    evidence = Evidence(search, torch.randn(view.num_nodes, 8))
    values, log_count, label = training.collect_examples(evidence, hidden, 64, rng)[0]
    logit, count = values[..., 0].float(), log_count.exp()
    is_far = (label > 0) & (logit[:, :8] < logit[:, 16:].amin(1, keepdim=True) - 0.5)
    assert is_far.any() and (count[:, :8][is_far] == count[:, 8:16].max()).all()


def test_the_mixture_finds_the_shares_that_made_the_links():
    shares = np.zeros((1000, 3, 6), np.float32)
    shares[:700, 2], shares[700:900, 0] = 1, 1
    mixture = Mixture.even([(0,), (1,), (2,)], 6).fitted(shares, np.full((1000, 4), 1e-4), 2)
    assert mixture.paths == [(2,), (0,)]
    assert [*mixture.weight.sum(1), mixture.blind.sum()] == pytest.approx([0.7, 0.2, 0.1], abs=0.03)
