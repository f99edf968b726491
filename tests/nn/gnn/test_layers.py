import pytest
import torch
from hypothesis import given, settings
from torch_geometric.nn import HANConv, HGTConv
from torch_geometric.utils import add_self_loops

from pyg_hetero_walks.graph import TypedGraph
from pyg_hetero_walks.nn.gnn import attention
from pyg_hetero_walks.nn.gnn.layers import HANLayer, HGTLayer
from pyg_hetero_walks.nn.gnn.randomness import dropout
from tests.helpers import graphs, shop


def assert_same_as_pyg(data, layer_class, pyg_class, weighted=False):
    edges = TypedGraph(data, directed=True).edge_index_dict()
    counts = {name: data[name].num_nodes for name in data.node_types}
    x = {name: torch.randn(n, 6).double().requires_grad_() for name, n in counts.items()}
    ours, theirs = (c(6, 6, (list(x), list(edges)), 2).double() for c in (layer_class, pyg_class))
    for parameter in ours.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    theirs.load_state_dict(ours.state_dict())
    copies = {name: torch.randint(1, 2 + 2 * weighted, (e.size(1),)) for name, e in edges.items()}
    full = {name: e.repeat_interleave(copies[name], 1) for name, e in edges.items()}
    for name in full:
        if pyg_class is HANConv and name[0] == name[2]:
            full[name] = add_self_loops(full[name], num_nodes=counts[name[0]])[0]
    weight = torch.cat([*copies.values()]).double() if weighted else None
    results = []
    for layer, out in ((ours, ours(x, edges, weight, lambda h: h)), (theirs, theirs(x, full))):
        z = torch.cat([h if out.get(name) is None else out[name] for name, h in x.items()])
        inputs = [*x.values(), *layer.parameters()]
        results.append([z, *torch.autograd.grad(z.sin().sum(), inputs, materialize_grads=True)])
    torch.testing.assert_close(*results)


@settings(max_examples=15)
@given(graphs().filter(lambda data: TypedGraph(data).num_edges))
def test_values_and_gradients_are_those_of_pygs_layers(data):
    assert_same_as_pyg(data, HANLayer, HANConv)
    assert_same_as_pyg(data, HGTLayer, HGTConv)


def test_a_weight_counts_as_that_many_edges():
    assert_same_as_pyg(shop(), HGTLayer, HGTConv, weighted=True)


@pytest.mark.parametrize("classes", [(HANLayer, HANConv), (HGTLayer, HGTConv)])
def test_the_path_for_other_devices(classes, monkeypatch):
    monkeypatch.setattr(attention, "has_kernels", lambda tensor: False)
    assert_same_as_pyg(shop(), *classes)


@pytest.mark.parametrize("size", [10, 10_000])
def test_distinct(size):
    ids = torch.randint(size, (30,))
    torch.testing.assert_close(attention.distinct(ids, size), ids.unique(return_inverse=True))


@pytest.mark.parametrize("share", [0.2, 0.6])
def test_dropout_drops_its_share_in_every_column_and_keeps_the_mean(share):
    out = dropout(torch.ones(40_001, 4), share, None)
    torch.testing.assert_close(
        (out == 0).float().mean(0), torch.full([4], share), atol=0.01, rtol=0
    )
    assert out.max() == pytest.approx(1 / (1 - share))
