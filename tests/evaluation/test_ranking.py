from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.evaluation import LinkSplit, link_ranking, ranking, split_links
from pyg_hetero_walks.nn import HAWE, RFRL
from tests.helpers import BUYS, FOLLOWS, edge_set, graphs, hetero


def means(scores, prefix=""):
    return [scores[prefix + name].mean for name in ("recall", "ndcg", "mrr")]


def by_every_order(table, true, hidden, k):
    """The three scores, averaged over each way of breaking ties."""
    recall, ndcg, reciprocal = [], [], []
    for source in {s for s, _ in hidden}:
        own = {t for s, t in hidden if s == source}
        free = [t for t in range(len(table[source])) if (source, t) not in true - hidden]
        orders = [sorted(p, key=lambda t: -table[source][t]) for p in permutations(free)]
        places = np.array([sorted(map(order.index, own)) for order in orders])
        ideal = (1 / np.log2(np.arange(min(k, len(own))) + 2)).sum()
        recall.append((places < k).mean())
        ndcg.append(((places < k) / np.log2(places + 2)).sum(1).mean() / ideal)
        for target in own:
            kept = [[t for t in order if t == target or t not in own] for order in orders]
            reciprocal.append(np.mean([1 / (order.index(target) + 1) for order in kept]))
    return pytest.approx([np.mean(recall), np.mean(ndcg), np.mean(reciprocal)])


def test_by_hand():
    """Every user ranks the items 0, 1, 2, 3, 4. Item 4 is the most popular, and 3 is isolated."""
    train = hetero({"user": 3, "item": 5}, {BUYS: [(0, 0), (1, 4), (2, 4), (2, 1), (2, 2)]})
    split = LinkSplit(train, BUYS, torch.tensor([[0, 0, 1], [1, 3, 1]]))
    z = {"user": torch.ones(3, 1), "item": torch.tensor([[5.0], [4], [3], [2], [1]])}
    scores = link_ranking(z, split, k=2, method="dot")
    second = 1 / np.log2(3)
    assert means(scores) == pytest.approx([3 / 4, (1 / (1 + second) + second) / 2, 2 / 3])
    assert scores["popularity_recall"].mean == pytest.approx((1 / 4 + 2 / 3) / 2)
    assert scores["coverage"].mean == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("edge_type", "directed"), [(BUYS, False), (FOLLOWS, False), (FOLLOWS, True)]
)
@given(data=graphs(), k=st.integers(1, 4), seed=st.integers(0, 99))
def test_against_every_order(edge_type, directed, data, k, seed):
    true = edge_set(data, edge_type)
    assume(len({frozenset(pair) for pair in true if len(set(pair)) > 1}) > 1)
    split = split_links(data, edge_type, 0.5, directed=directed)
    if edge_type == FOLLOWS:
        true |= {(i, i) for i in range(6)} | {pair[::-1] for pair in true if not directed}
    hidden = set(map(tuple, split.positive.t().tolist()))
    table = torch.from_numpy(np.random.default_rng(seed).integers(3, size=split.num_nodes))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranking, "_SCORES_PER_BLOCK", 1)
        patch.setattr(ranking, "_MIN_HEIGHT", 2)
        scores = link_ranking(lambda _, pairs: table[tuple(pairs)], split, k)
    assert means(scores) == by_every_order(table.tolist(), true, hidden, k)
    assert means(scores, "popularity_") == by_every_order(
        [split.train_degree()] * 6, true, hidden, k
    )


def test_a_model_is_ranked_by_its_score_unless_it_saw_the_links():
    data = planted_graph(60, 40, 5, seed=0)
    split = split_links(data, BUYS)
    model = RFRL(split.train, 8, seed=0)
    expected = link_ranking(lambda *pair: model.score(*pair), split, 5)
    assert means(link_ranking(model, split, 5)) == pytest.approx(means(expected))
    with pytest.raises(ValueError, match="Fit it on split.train"):
        link_ranking(RFRL(data, 8), split)
    with pytest.raises(ValueError, match="does not score links"):
        link_ranking(HAWE(split.train, 4), split)
