import numpy as np
import pytest
import torch
from torch_geometric.data import HeteroData

from pyg_hetero_walks.evaluation import link_prediction, link_ranking, split_links
from pyg_hetero_walks.nn import RFRL, HeteroSpectral, LinkRanker
from pyg_hetero_walks.nn.popularity import expected_links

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
    expected = expected_links(seen) / 3
    for degree in np.flatnonzero(np.bincount(seen) > 10_000):
        at = seen == degree
        assert expected[at].mean() == pytest.approx((total - seen)[at].mean(), rel=0.06, abs=0.01)


def test_a_degree_that_few_targets_have_speaks_for_itself():
    np.testing.assert_allclose(expected_links(np.array([10, 400, 90])), [10.5, 400.5, 90.5], 0.02)
    assert len(expected_links(np.empty(0, np.int64))) == 0


def forum():
    """Each post has one author, and a tag of that author's topic."""
    generator, data = torch.Generator().manual_seed(0), HeteroData()
    data["user"].num_nodes, data["post"].num_nodes, data["tag"].num_nodes = 300, 6000, 12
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
    assert link_prediction(model.score, split)["auc"].mean > 0.95
