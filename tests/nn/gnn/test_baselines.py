import pytest
import torch
from torch_geometric.loader import NodeLoader
from torch_geometric.transforms import RandomNodeSplit

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.evaluation import link_prediction, split_links
from pyg_hetero_walks.nn import HAN, HGT
from pyg_hetero_walks.sampler import WalkNeighborSampler
from tests.helpers import BUYS, HAS, edge_set, hetero, shop
from tests.nn.models import assert_same_vectors, fitted

both = pytest.mark.parametrize("model_class", [HAN, HGT])


@pytest.fixture
def data():
    """Only items have features, so a user's class has to come through the graph."""
    data = planted_graph(300, 100, 8, mixing=0.1, seed=0)
    data["item"].x = torch.nn.functional.one_hot(data["item"].y) + 0.3 * torch.randn(100, 4)
    return RandomNodeSplit(num_val=0.2, num_test=0.4)(data)


def accuracy(model, store):
    return (model.predict(store.test_mask).argmax(1) == store.y[store.test_mask]).float().mean()


@both
@pytest.mark.parametrize("batch_size", [None, 64])
def test_supervised(model_class, batch_size, data):
    assert (
        accuracy(
            fitted(model_class(data, 16, target="user", seed=0), 40, batch_size=batch_size),
            data["user"],
        )
        > 0.85
    )


@both
def test_supervised_without_any_features(model_class, data):
    model = model_class(data, 16, target="user", use_features=False, seed=0)
    assert accuracy(fitted(model, 60), data["user"]) > 0.85


@both
@pytest.mark.parametrize(("epochs", "batch_size"), [(40, None), (10, 512)])
def test_without_labels(model_class, epochs, batch_size, data):
    split = split_links(data, BUYS)
    model = fitted(model_class(split.train, 16, seed=0), epochs, batch_size=batch_size)
    assert link_prediction(model.score, split)["auc"].mean > 0.7


@both
def test_a_seed_fixes_the_result_and_test_labels_play_no_part(model_class, data):
    state = torch.get_rng_state()
    first = fitted(model_class(data, 16, target="user", seed=0))
    assert torch.equal(state, torch.get_rng_state())
    data["user"].y[data["user"].test_mask] = 9
    assert_same_vectors(first, fitted(model_class(data, 16, target="user", seed=0)))
    first.reset_parameters()
    assert_same_vectors(first, model_class(data, 16, target="user", seed=0))


def test_early_stopping_keeps_the_best_epoch(data):
    model, seen = HGT(data, 16, target="user", seed=0), []
    predict, val = model.predict, data["user"].val_mask
    model.predict = lambda index: seen.append(predict(index)) or seen[-1]
    fitted(model, 500, patience=3)
    correct = [int((logits.argmax(1) == data["user"].y[val]).sum()) for logits in seen]
    assert len(seen) == correct.index(max(correct)) + 4
    torch.testing.assert_close(predict(val), seen[-4])


@both
def test_awkward_names_empty_types_and_types_that_no_edge_enters(model_class):
    edges = {
        ("a.b", "x__y", "type"): [(0, 0), (1, 1)],
        ("a.b", "x", "y__type"): [(0, 1)],
        ("type", "to", "items"): [],
    }
    data = hetero({"a.b": 2, "type": 2, "y__type": 2, "items": 0, "training": 3}, edges)
    for directed in (False, True):
        z = fitted(model_class(data, 8, num_layers=2, directed=directed))()
        assert z.shape == (9, 8) and z.isfinite().all()


def test_han_metapaths_are_found_given_and_capped():
    assert [BUYS, ("item", "rev_buys", "user")] in HAN(shop(), 8).metapaths
    graph = HAN(shop(), 8, metapaths=[[BUYS, HAS]], max_neighbors=500).message_graph
    assert edge_set(graph, ("tag", "metapath_0", "user")) == {
        (0, 0),
        (1, 0),
        (0, 1),
        (1, 1),
        (1, 2),
        (0, 3),
    }
    hub = hetero({"user": 3000, "item": 1}, {BUYS: [(i, 0) for i in range(3000)]})
    assert HAN(hub, 8, max_neighbors=5).message_graph.num_edges <= 6 * 3001


def test_loss_takes_pygs_own_batches(data):
    model = HGT(data, 16, target="user", seed=0).eval()
    graph = model.message_graph
    loader = NodeLoader(graph, WalkNeighborSampler(graph, 2, 3000), "user", batch_size=300)
    torch.testing.assert_close(model.loss(next(iter(loader))), model.loss(graph))


@pytest.mark.parametrize(
    ("model_class", "name", "target", "least"),
    [(HGT, "acm", "paper", 0.78), (HAN, "imdb", "movie", 0.5)],
)
def test_published_splits(model_class, name, target, least, real_dataset):
    data = real_dataset(name)[0]
    assert accuracy(fitted(model_class(data, target=target, seed=2), 25), data[target]) > least


@both
def test_few_labels_and_rows_that_sum_to_one(model_class):
    data = planted_graph(400, 100, 8, mixing=0.5, seed=0)
    user = data["user"]
    is_topical = torch.arange(800) % 4 == user.y[:, None]
    words = (torch.rand(400, 800) < 0.05 + 0.2 * is_topical).float()
    user.x = words / words.sum(1, keepdim=True)
    data = RandomNodeSplit("test_rest", num_train_per_class=10, num_val=100)(data)
    model = fitted(model_class(data, 32, target="user", seed=0), 25)
    assert accuracy(model, data["user"]) > 0.8


@both
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "usr"}, "Unknown node type"),
        ({"target": "user"}, "needs `y`"),
        ({"heads": 7}, "multiple"),
    ],
)
def test_bad_arguments(model_class, options, message):
    with pytest.raises(ValueError, match=message):
        model_class(shop(), **options)
