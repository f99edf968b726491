import pytest
import torch
from hypothesis import given
from torch_geometric.data import Batch, Data
from torch_geometric.loader import NodeLoader

from pyg_hetero_walks.sampler import WalkNeighborSampler, WalkSampler
from pyg_hetero_walks.transforms import AddTypeAwareWalks, resolve_walks
from tests.helpers import graphs, shop, shuffled


def with_walks(data, first_serial=0):
    """`serial` names a node for good, and `truth` holds its walks in serials."""
    out = AddTypeAwareWalks(4, 3, seed=0)(data)
    expected = WalkSampler(data, 4, 3, bias="global", seed=0).sample().node.view(-1, 3, 5)
    sizes = [store.num_nodes for store in out.node_stores]
    serials = (first_serial + torch.arange(data.num_nodes)).split(sizes)
    truths = (first_serial + expected).where(expected >= 0, -1).split(sizes)
    for store, serial, truth in zip(out.node_stores, serials, truths, strict=True):
        store.serial, store.truth = serial, truth
    return out


def assert_resolves(data):
    serial = torch.cat([store.serial for store in data.node_stores])
    for name, store in data.node_items():
        walks = resolve_walks(data, name)
        present = torch.isin(store.truth, serial)
        assert torch.equal(walks.node >= 0, present)
        assert torch.equal(serial[walks.node[present]], store.truth[present])
        for type_id, other in enumerate(walks.node_types):
            here = present & (walks.node_type == type_id)
            assert torch.equal(data[other].serial[walks.local_node[here]], store.truth[here])


@given(graphs(), graphs())
def test_walks_stay_true_after_batching_cutting_and_sampling(a, b):
    batch = Batch.from_data_list([with_walks(a), with_walks(b, 100), with_walks(a, 200)])
    cut = batch.subgraph(
        {
            "user": torch.randperm(batch["user"].num_nodes)[:5],
            "tag": torch.tensor([], dtype=torch.long),
        }
    )
    sampled = next(
        iter(
            NodeLoader(
                batch, WalkNeighborSampler(batch), ("item", torch.tensor([1, 0, 1])), batch_size=3
            )
        )
    )
    for data in (with_walks(a), batch, batch[2], cut, sampled):
        assert_resolves(data)


def test_types_and_relations():
    walks = resolve_walks(AddTypeAwareWalks(4, 3, seed=0)(shop()), "user")
    expected = WalkSampler(shop(), 4, 3, bias="global", seed=0).sample("user")
    assert torch.equal(walks.node_type.view(-1, 5), expected.node_type)
    names = [
        [[*w.edge_types, None][r] for r in w.edge_type[..., -4:].flatten()]
        for w in (walks, expected)
    ]
    assert names[0] == names[1]


def test_walks_added_before_to_homogeneous():
    stored = with_walks(shop())
    typed, _ = shuffled(stored.to_homogeneous(), 0)
    walks, expected = resolve_walks(typed), resolve_walks(stored, "item")
    assert torch.equal(typed.serial[walks.node].where(walks.node >= 0, -1), typed.truth)
    assert walks.edge_types == expected.edge_types
    items = (typed.node_type == 1).nonzero().flatten()
    items = items[typed.serial[items].argsort()]
    assert torch.equal(walks.node_type[items], expected.node_type)
    assert torch.equal(walks.edge_type[items], expected.edge_type)
    with pytest.raises(ValueError, match="lost the types"):
        resolve_walks(Batch.from_data_list([typed]))


def test_walks_added_to_a_data_with_types():
    typed = AddTypeAwareWalks(3, 2)(shuffled(shop().to_homogeneous(), 0)[0])
    for data in (typed, Batch.from_data_list([typed, typed])):
        walks = resolve_walks(data)
        assert torch.equal(walks.node[:, 0, 0], torch.arange(data.num_nodes))
        assert torch.equal(walks.node_type, data.node_type[walks.node].where(walks.node >= 0, -1))
        assert torch.equal(walks.edge_type[..., 1:] >= 0, walks.node[..., 1:] >= 0)


def test_stored_keys_cannot_be_mistaken_for_ids():
    data = AddTypeAwareWalks()(shop())
    for keys in (data["user"].walk[0], data["user"].walk[4, :, 1:]):
        with pytest.raises(IndexError):
            torch.zeros(1000)[keys]


def test_copies_that_cannot_be_told_apart_are_refused():
    graph = AddTypeAwareWalks(2, 1)(Data(edge_index=torch.tensor([[0], [1]]), num_nodes=2))
    batch = Batch.from_data_list([graph, graph])
    assert resolve_walks(batch).node[2].tolist() == [[2, 3, 2]]
    del batch.batch
    with pytest.raises(ValueError, match="copies of one graph"):
        resolve_walks(batch)
