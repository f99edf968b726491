"""The baselines read graphs and batches by the rules of the other models."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch_geometric.loader import LinkLoader
from torch_geometric.transforms import RandomNodeSplit

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.nn import HAN, HGT
from pyg_hetero_walks.sampler import WalkNeighborSampler
from tests.helpers import BUYS, FOLLOWS, hetero, shop, shuffled
from tests.nn.models import assert_same_vectors, fitted

both = pytest.mark.parametrize("model_class", [HAN, HGT])


@both
def test_isolated_nodes_are_zero_unless_they_have_features(model_class):
    data = shop()
    model = fitted(model_class(data, 16, seed=0))
    assert model.isolated("user").tolist() == [False] * 4 + [True]
    assert torch.equal(model.isolated(), (model() == 0).all(1))
    data["user"].x = torch.eye(5)
    assert model_class(data, 16, seed=0)("user", 4).any()


@both
@pytest.mark.parametrize("blank_columns", [0, 40])
def test_timestamps_train_as_their_standard_scores(model_class, blank_columns):
    data, seconds = shop(), torch.tensor([[0], [3], [4], [9], [20]]).double()
    models = []
    for x in (1.7e9 + seconds, (seconds - seconds.mean()) / seconds.std(correction=0)):
        data["user"].x = F.pad(x, (0, blank_columns))
        models.append(model_class(data, 8, seed=0))
    torch.testing.assert_close(*(model() for model in models))


@both
def test_a_data_with_types_is_its_hetero_data(model_class):
    data = RandomNodeSplit(num_val=0.2, num_test=0.2)(planted_graph(60, 30, 8, seed=0))
    flat = data.to_homogeneous()
    models = [fitted(model_class(graph, 8, target="user", seed=0)) for graph in (data, flat)]
    assert_same_vectors(*models)


@pytest.mark.parametrize("batch_size", [None, 64])
def test_labels_on_all_rows_of_a_data_with_types(batch_size):
    flat, _ = shuffled(planted_graph(100, 60, 8, seed=0).to_homogeneous(node_attrs=[]), 0)
    flat.y = torch.randint(3, (flat.num_nodes,))
    flat.x = F.one_hot(flat.y).float()
    flat = RandomNodeSplit(num_val=0.2, num_test=0.2)(flat)
    model = fitted(
        HGT(flat, 16, target="node", num_layers=1, dropout=0, seed=0), 30, batch_size=batch_size
    )
    assert (model.predict().argmax(1) == flat.y).float().mean() > 0.8


@both
def test_weights_say_which_neighbours_count(model_class):
    """Every user buys every item, and much more of the one that gives away its class."""
    y, pairs = torch.arange(120) % 3, [(i, j) for i in range(120) for j in range(3)]
    data = hetero({"user": 120, "item": 3}, {BUYS: pairs})
    data[BUYS].edge_weight = (1 + 999 * F.one_hot(y)).flatten().float()
    data["user"].x, data["user"].y, data["item"].x = torch.ones(120, 1), y, torch.eye(3)
    data = RandomNodeSplit(num_val=0.2, num_test=0.2)(data)
    options = {"metapaths": [[BUYS]]} if model_class is HAN else {}
    for reading, is_learnt in (({}, True), ({"weight_attr": None}, False)):
        model = fitted(model_class(data, 16, target="user", seed=0, **options, **reading), 40)
        assert ((model.predict().argmax(1) == y).float().mean() > 0.9) == is_learnt


@both
def test_a_directed_link_scores_above_its_opposite(model_class):
    """In each of 6 communities, 5 fans follow 5 stars."""
    pairs = [(10 * group + i, 10 * group + 5 + j) for group, i, j in np.ndindex(6, 5, 5)]
    data = hetero({"user": 60}, {FOLLOWS: pairs})
    model, links = (
        fitted(model_class(data, 16, directed=True, dropout=0, seed=0), 60),
        data[FOLLOWS].edge_index,
    )
    along = model.score(FOLLOWS, links)
    assert (along > model.score(FOLLOWS, links.flip(0))).float().mean() > 0.75
    torch.testing.assert_close(along, model.score("rev_follows", links.flip(0)))


@both
@pytest.mark.parametrize("amount", [1, 3])
@pytest.mark.parametrize("edge_type", [BUYS, FOLLOWS])
def test_a_triplet_batch_trains_on_its_seed_links(model_class, edge_type, amount):
    model = model_class(shop(), 8, seed=0).eval()
    graph, seeds = model.message_graph, torch.tensor([[0, 1, 2], [1, 1, 3]])
    loader = LinkLoader(
        graph,
        WalkNeighborSampler(graph),
        (edge_type, seeds),
        neg_sampling={"mode": "triplet", "amount": amount},
        batch_size=3,
    )
    batch = next(iter(loader))
    z, target = model.encode(batch), batch[edge_type[2]]
    source = z["user"][batch["user"].src_index, None]
    positive, negative = (
        (source * z[edge_type[2]][index.view(3, -1)]).sum(-1)
        for index in (target.dst_pos_index, target.dst_neg_index)
    )
    expected = F.softplus(-positive).mean() + F.softplus(negative).mean()
    torch.testing.assert_close(model.loss(batch), expected)


@both
def test_a_batch_that_names_missing_nodes_is_refused(model_class):
    model = model_class(shop(), 8)
    batch = next(iter(model.loader())).clone()
    batch.edge_stores[0].edge_index[0, 0] = 99
    with pytest.raises(ValueError, match="does not hold"):
        model.loss(batch)


@both
def test_memory_follows_the_edges_not_the_relations(model_class):
    def saved_values(num_relations):
        links = torch.randint(2000, (num_relations, 200 // num_relations, 2)).tolist()
        data = hetero({"e": 2000}, {("e", f"r{i}", "e"): own for i, own in enumerate(links)})
        model, sizes = model_class(data, 16, seed=0), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            model.loss(next(iter(model.loader())))
        return sum(sizes)

    assert saved_values(40) < 1.5 * saved_values(1)
