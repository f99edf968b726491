from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data
from torch_geometric.loader import LinkLoader, NodeLoader
from torch_geometric.nn import GraphSAGE
from torch_geometric.sampler import NegativeSampling
from torch_geometric.transforms import ToUndirected

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.sampler import WalkNeighborSampler
from tests.helpers import BUYS, graphs, shop, shuffled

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


def with_times(data, level, random):
    """Tags and their edges have no times."""
    stores = data.node_stores[:2] if level == "node" else data.edge_stores[:3]
    for store in stores:
        size = store.num_nodes if level == "node" else store.num_edges
        store.time = torch.tensor([random.randrange(5) for _ in range(size)], dtype=torch.long)
    return data


def seen_at(data, node_type, seed, time):
    """The nodes and the (edge type, source, target, time) within two hops of what then existed."""
    edges = set()
    for name, store in data.edge_items():
        for row, (i, j) in enumerate(store.edge_index.t().tolist()):
            times = store.get("time", data[name[0]].get("time"))
            own = None if times is None else int(times[row if "time" in store else i])
            if own is None or own <= time:
                edges.add((name, i, j, own))
    nodes, seen = {(node_type, seed)}, set()
    for _ in range(2):
        seen |= {edge for edge in edges if (edge[0][2], edge[2]) in nodes}
        nodes |= {(name[0], i) for name, i, _, _ in seen}
    return nodes, seen


def part_of(batch, owner):
    nodes = {(t, i) for t, s in batch.node_items() for i in s.n_id[s.batch == owner].tolist()}
    edges = []
    for name, store in batch.edge_items():
        source, target = batch[name[0]], batch[name[2]]
        for row, (i, j) in enumerate(store.edge_index.t().tolist()):
            assert source.batch[i] == target.batch[j]
            times = store.get("time", source.get("time"))
            own = None if times is None else int(times[row if "time" in store else i])
            if source.batch[i] == owner:
                edges.append((name, int(source.n_id[i]), int(target.n_id[j]), own))
    return nodes, set(edges)


@settings(max_examples=30)
@given(graphs(), st.sampled_from(["node", "edge"]), st.sampled_from([None, "w"]), st.randoms())
def test_each_seed_sees_all_of_its_past_and_none_of_its_future(data, level, weight_attr, random):
    data = with_times(data, level, random)
    sampler = WalkNeighborSampler(
        data, 2, 20_000, time_attr="time", weight_attr=weight_attr, seed=0
    )
    seeds, times = torch.tensor([1, 0, 1, 1]), torch.tensor([2, 3, -1, 9])
    for node_type in ("item", "user"):
        loader = NodeLoader(data, sampler, (node_type, seeds), input_time=times, batch_size=4)
        batch = next(iter(loader))
        assert torch.equal(batch[node_type].n_id[:4], seeds)
        assert torch.equal(batch[node_type].seed_time, times)
        for owner in range(4):
            assert part_of(batch, owner) == seen_at(
                data, node_type, int(seeds[owner]), times[owner]
            )


@pytest.mark.parametrize("mode", [None, "binary", "triplet"])
@pytest.mark.parametrize("level", ["node", "edge"])
def test_links_see_no_future(mode, level):
    data = ToUndirected(merge=False)(with_times(shop(), level, Random(0)))
    links, times = data[BUYS].edge_index, torch.arange(8) % 5
    sampler = WalkNeighborSampler(data, 2, 500, time_attr="time")
    loader = LinkLoader(
        data, sampler, (BUYS, links), edge_label_time=times, neg_sampling=mode, batch_size=8
    )
    batch = next(iter(loader))
    for owner in range(8):
        seeds = [(t, batch[t].n_id[owner : batch[t].num_sampled_nodes[0] : 8]) for t in BUYS[::2]]
        expected = [seen_at(data, t, i, times[owner]) for t, ids in seeds for i in ids.tolist()]
        assert part_of(batch, owner) == tuple(set().union(*p) for p in zip(*expected, strict=True))


def test_the_future_does_not_even_shape_the_draw():
    data = ToUndirected()(planted_graph(40, 20, 4, seed=0))
    for store in data.edge_stores:
        store.time = store.edge_index.sum(0) % 10
        store.edge_weight = 1.0 + store.edge_index.prod(0) % 3
    past = data.edge_subgraph({name: store.time <= 4 for name, store in data.edge_items()})
    seeds = {"user": torch.arange(40)}, {"user": torch.full((40,), 4)}
    a, b = (
        WalkNeighborSampler(d, 2, 4, time_attr="time", seed=0).sample(*seeds) for d in (data, past)
    )
    torch.testing.assert_close((a.node, a.row, a.col), (b.node, b.row, b.col))


def test_a_data_with_types_and_node_times():
    data, _ = shuffled(shop().to_homogeneous(), 0)
    data.time = torch.arange(11.0)
    batch = next(iter(NodeLoader(data, WalkNeighborSampler(data, time_attr="time"), batch_size=11)))
    assert batch.num_edges and (batch.time <= batch.time[batch.batch]).all()
    assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
    one_relation = WalkNeighborSampler(data, bias={BUYS: 0}).sample(torch.arange(11))
    assert set(data.edge_type[one_relation.edge].tolist()) == {1, 2, 3}


def test_times_that_could_leak_are_refused():
    data = ToUndirected()(shop())
    data[BUYS].time = torch.arange(8)
    with pytest.raises(ValueError, match=r"rev_buys.*lacks 'time'"):
        WalkNeighborSampler(data, time_attr="time")
    data["rev_buys"].time = data[BUYS].time
    with pytest.raises(ValueError, match="each seed needs a time"):
        next(iter(NodeLoader(data, WalkNeighborSampler(data, time_attr="time"), "user")))
    data["user"].time = torch.arange(5)
    with pytest.raises(ValueError, match="Both nodes and edges"):
        WalkNeighborSampler(data, time_attr="time")
