import pytest
import torch
from hypothesis import given
from torch_geometric.data import Data
from torch_geometric.loader import LinkLoader, NodeLoader
from torch_geometric.nn import GraphSAGE
from torch_geometric.sampler import NegativeSampling
from torch_geometric.transforms import ToUndirected

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.sampler import WalkNeighborSampler
from tests.helpers import BUYS, graphs, shop

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def assert_true_to(data, batch):
    for (source, name, target), store in batch.edge_items():
        original = data[source, name, target]
        ends = [batch[source].n_id[store.edge_index[0]], batch[target].n_id[store.edge_index[1]]]
        assert torch.equal(torch.stack(ends), original.edge_index[:, store.e_id])
        assert len(store.e_id.unique()) == len(store.e_id) == sum(store.num_sampled_edges)
        assert "w" not in original or torch.equal(store.w, original.w[store.e_id])


@given(graphs())
def test_enough_walks_give_the_whole_neighbourhood_that_sends_to_the_seeds(data):
    sampler = WalkNeighborSampler(data, 2, 3000, seed=0)
    batch = next(iter(NodeLoader(data, sampler, ("item", torch.tensor([1, 0])), batch_size=2)))
    assert batch["item"].n_id[:2].tolist() == [1, 0]
    assert_true_to(data, batch)
    edges = {
        ((s, i), (t, j)) for (s, _, t), e in data.edge_index_dict.items() for i, j in e.t().tolist()
    }
    reached = {("item", 0), ("item", 1)}
    for _ in range(2):
        reached |= {source for source, target in edges if target in reached}
    assert {(t, i) for t in data.node_types for i in batch[t].n_id.tolist()} == reached


def test_a_gnn_sees_what_it_would_on_the_whole_graph_and_layers_can_be_trimmed():
    edge_index = torch.randint(40, (2, 80)).unique(dim=1)
    data = Data(
        x=torch.randn(40, 4),
        edge_index=torch.cat([edge_index, torch.tensor([[7], [7]])], 1).unique(dim=1),
    )
    seeds, gnn = torch.tensor([7, 3, 20]), GraphSAGE(4, 8, 2)
    batch = next(
        iter(NodeLoader(data, WalkNeighborSampler(data, 2, 2000, seed=0), seeds, batch_size=3))
    )
    hops = {
        "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
        "num_sampled_edges_per_hop": batch.num_sampled_edges,
    }
    for options in ({}, hops):
        torch.testing.assert_close(
            gnn(batch.x, batch.edge_index, **options)[:3], gnn(data.x, data.edge_index)[seeds]
        )


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("mode", ["binary", "triplet"])
def test_link_loader(mode, num_workers):
    data = ToUndirected()(planted_graph(40, 20, 4, seed=0))
    links = data[BUYS].edge_index
    options = {
        "neg_sampling": NegativeSampling(mode, 2),
        "batch_size": 100,
        "num_workers": num_workers,
    }
    for batch in LinkLoader(data, WalkNeighborSampler(data), (BUYS, links), **options):
        assert_true_to(data, batch)
        wanted = links[:, batch[BUYS].input_id]
        if mode == "binary":
            source, target = batch[BUYS].edge_label_index[:, batch[BUYS].edge_label == 1]
            assert (batch[BUYS].edge_label == 0).sum() == 2 * len(source)
        else:
            source, target = batch["user"].src_index, batch["item"].dst_pos_index
            assert batch["item"].dst_neg_index.shape == (len(source), 2)
        assert torch.equal(
            torch.stack([batch["user"].n_id[source], batch["item"].n_id[target]]), wanted
        )


def test_bias_names_edge_types_as_they_are_stored():
    batch = next(
        iter(
            NodeLoader(shop(), WalkNeighborSampler(shop(), 1, bias={BUYS: 0}), "item", batch_size=4)
        )
    )
    assert batch[BUYS].num_edges == 0 and batch["returns"].num_edges == 2


def test_times_are_refused_rather_than_ignored():
    loader = NodeLoader(shop(), WalkNeighborSampler(shop()), "user", input_time=torch.arange(5))
    with pytest.raises(ValueError, match="leak the future"):
        next(iter(loader))
