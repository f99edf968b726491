"""Needs torch_scatter and torch_sparse: `make test-sparse`."""

import pytest
import torch
from torch_geometric.loader import HGTLoader, NeighborLoader, NodeLoader
from torch_geometric.transforms import Compose, RandomNodeSplit, ToSparseTensor, ToUndirected

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.nn import HAN, HGT
from pyg_hetero_walks.sampler import WalkNeighborSampler, WalkSampler
from pyg_hetero_walks.transforms import AddAnonymousWalkPE, AddAnonymousWalks, AddEmbeddings
from tests.helpers import BUYS, shop
from tests.nn.models import assert_same_vectors, every_model, fitted
from tests.transforms.test_stored_walks import assert_resolves, with_walks

torch_sparse = pytest.importorskip(
    "torch_sparse", reason="needs the sparse extra: make test-sparse"
)


def weighted_shop():
    data = shop()
    for store in data.edge_stores:
        if "w" in store:
            store.edge_weight = store.pop("w")
    return data


@pytest.mark.parametrize("weight_attr", [None, "edge_weight"])
def test_sparse_tensors_give_the_same_walks(weight_attr):
    sparse = ToSparseTensor()(weighted_shop())
    assert isinstance(sparse[BUYS].adj_t, torch_sparse.SparseTensor)
    walks = [
        WalkSampler(data, weight_attr=weight_attr, seed=0).sample().node
        for data in (weighted_shop(), sparse)
    ]
    assert torch.equal(*walks)


@every_model
def test_sparse_tensors_give_the_same_vectors(make):
    assert_same_vectors(fitted(make(shop())), fitted(make(ToSparseTensor()(shop()))))


@pytest.mark.parametrize("loader_class", [NeighborLoader, HGTLoader])
def test_transforms_through_pygs_loaders(loader_class):
    transform = Compose(
        [AddAnonymousWalkPE(8), AddAnonymousWalks(), AddEmbeddings(embedding_dim=8)]
    )
    data = transform(with_walks(ToUndirected()(planted_graph(60, 30, 8, seed=0))))
    for batch in loader_class(data, [4, 4], input_nodes="user", batch_size=16):
        assert_resolves(batch)
        for name in ("anonymous_walk_pe", "anonymous_walk", "embedding"):
            assert torch.equal(batch["item"][name], data["item"][name][batch["item"].n_id])


def test_our_sampler_finds_the_same_edges_as_neighbor_loader():
    data = ToUndirected()(planted_graph(60, 30, 8, degree=2, seed=0))
    seeds = {"input_nodes": ("user", torch.tensor([5, 2])), "batch_size": 2}
    theirs = next(iter(NeighborLoader(data, [-1, -1], **seeds)))
    ours = next(iter(NodeLoader(data, WalkNeighborSampler(data, 2, 5000), **seeds)))
    for edge_type in data.edge_types:
        assert set(ours[edge_type].e_id.tolist()) == set(theirs[edge_type].e_id.tolist())
    sparse = ToSparseTensor()(data)
    batch = next(iter(NodeLoader(sparse, WalkNeighborSampler(sparse, 2, 5000), **seeds)))
    assert batch[BUYS].adj_t.nnz() == ours[BUYS].num_edges


@pytest.mark.parametrize("model_class", [HAN, HGT])
@pytest.mark.parametrize("loader_class", [NeighborLoader, HGTLoader])
def test_baselines_train_through_pygs_loaders(model_class, loader_class):
    data = RandomNodeSplit(num_val=0.1, num_test=0.4)(
        planted_graph(200, 100, 8, mixing=0.1, seed=0)
    )
    model, user = model_class(data, 16, target="user", seed=0), data["user"]
    optimizer = model.optimizer()
    loader = loader_class(
        model.message_graph, [100, 100], input_nodes=("user", user.train_mask), batch_size=50
    )
    for _ in range(30):
        for batch in loader:
            optimizer.zero_grad()
            model.loss(batch).backward()
            optimizer.step()
    assert (model.predict(user.test_mask).argmax(1) == user.y[user.test_mask]).float().mean() > 0.7
