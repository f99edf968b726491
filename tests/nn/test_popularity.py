import numpy as np
import pytest
import torch
from torch_geometric.data import HeteroData

from pyg_hetero_walks.evaluation import link_prediction, link_ranking, split_links, top_links
from pyg_hetero_walks.nn import RFRL, HeteroSpectral, LinkRanker
from pyg_hetero_walks.nn.popularity import expected_links, robbins_estimate

WRITES = ("user", "writes", "post")


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, size: rng.negative_binomial(0.7, 0.2, size),
        lambda rng, size: rng.poisson(3, size),
        lambda rng, size: np.full(size, 3),
        lambda rng, size: rng.choice([1, 6], size),
    ],
)
def test_it_is_the_mean_number_of_hidden_links_at_each_degree(draw):
    rng = np.random.default_rng(0)
    total = draw(rng, 400_000)
    seen = rng.binomial(total, 0.75)
    expected = robbins_estimate(seen) / 3
    for degree in np.flatnonzero(np.bincount(seen) > 10_000):
        hidden = (total - seen)[seen == degree].mean()
        assert expected[degree] == pytest.approx(hidden, rel=0.06, abs=0.01)


@pytest.mark.parametrize(
    "counts",
    [{10: 1, 90: 1, 400: 1}, {0: 300, 1: 9000, 2: 900, 3: 300, 4: 150, 5: 90, 6: 60, 7: 45}, {}],
)
def test_few_targets_and_a_long_tail_keep_the_plain_estimate(counts):
    degree = np.repeat(np.array(list(counts), int), list(counts.values()))
    expected = expected_links(degree, degree == 0)
    # The highest degree of a tail looks like a limit.
    np.testing.assert_allclose(expected[degree != 7], degree[degree != 7] + 0.5, rtol=0.03)


def test_new_items_are_not_popular_for_being_few():
    degree = np.append([0, 0, 0], np.random.default_rng(0).zipf(2, 10_000).clip(max=5000))
    np.testing.assert_allclose(expected_links(degree, np.zeros(len(degree), bool)), degree + 0.5)


def forum():
    """Each post has one author, and a tag of that author's topic. The last 500 have no edge."""
    generator, data = torch.Generator().manual_seed(0), HeteroData()
    data["user"].num_nodes, data["post"].num_nodes, data["tag"].num_nodes = 300, 6500, 12
    posts = torch.arange(6000)
    author = torch.randint(300, (6000,), generator=generator)
    data[WRITES].edge_index = torch.stack([author, posts])
    data["post", "has", "tag"].edge_index = torch.stack([posts, author % 4 * 3 + posts % 3])
    return data


@pytest.mark.parametrize("model_class", [HeteroSpectral, RFRL, LinkRanker])
def test_a_post_that_has_its_only_author_is_not_suggested(model_class):
    split = split_links(forum(), WRITES, 0.03, seed=0)
    options = {"edge_type": WRITES} if model_class is LinkRanker else {}
    model = model_class(split.train, embedding_dim=16, seed=0, **options).fit(progress=False)
    # About 45 posts of a user's topic lack an author, among 1,500.
    assert link_ranking(model, split, k=60)["recall"].mean > 0.8
    assert (top_links(model, WRITES, k=30).node < 6000).all()
    assert link_prediction(model.score, split)["auc"].mean > 0.95
