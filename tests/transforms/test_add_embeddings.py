import pytest
import torch
import torch_geometric.transforms as T

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.nn import RFRL
from pyg_hetero_walks.transforms import AddEmbeddings
from tests.helpers import BUYS

REVERSE = ("item", "rev_buys", "user")


def graph(seed=0):
    return T.ToUndirected()(planted_graph(60, 30, 8, seed=seed))


def own_fit(data):
    return RFRL(data, 8, seed=0).fit(1, progress=False)().detach()


def stored(data):
    return torch.cat([store.embedding for store in data.node_stores])


@pytest.mark.parametrize("options", [{}, {"disjoint_train_ratio": 0.3}, {"split_labels": True}])
@pytest.mark.parametrize("is_typed", [True, False])
def test_three_splits_get_the_vectors_of_the_training_graph(options, is_typed):
    data = graph() if is_typed else graph().to_homogeneous([], [], False, False)
    if not is_typed:
        data.num_nodes = 98
    relation = {"edge_types": BUYS, "rev_edge_types": REVERSE}
    split = T.RandomLinkSplit(**options, **relation if is_typed else {"is_undirected": True})
    both = T.Compose([split, AddEmbeddings("rfrl", embedding_dim=8, epochs=1, seed=0)])
    for _ in range(2):
        splits = both(data)
        assert all(torch.equal(stored(part), own_fit(splits[0])) for part in splits)


def test_other_graphs_get_their_own_fit():
    add = AddEmbeddings("rfrl", embedding_dim=8, epochs=1, seed=0)
    split = T.RandomLinkSplit(edge_types=BUYS, rev_edge_types=REVERSE)
    train, _, test = split(graph())
    whole = graph()
    whole[BUYS].edge_label_index, whole[BUYS].edge_label = torch.zeros(2, 1).long(), torch.ones(1)
    for data in (test, train, whole, graph(), split(graph(1))[0]):
        assert torch.equal(stored(add(data)), own_fit(data))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_vectors_go_to_the_datas_device():
    model = RFRL(graph(), 8)
    assert stored(AddEmbeddings(model)(graph().cuda())).is_cuda
    assert stored(AddEmbeddings(model.cuda())(graph())).is_cpu
