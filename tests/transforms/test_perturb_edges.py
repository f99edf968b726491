import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch
from torch_geometric.transforms import ToSparseTensor, ToUndirected

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.transforms import PerturbEdges
from tests.helpers import BUYS, FOLLOWS, HAS, RETURNS, edge_set, graphs, shop


def links(data, edge_type):
    if edge_type != FOLLOWS:
        return edge_set(data, edge_type)
    return {frozenset(pair) for pair in edge_set(data, edge_type) if pair[0] != pair[1]}


def rows(store, flip=False):
    return sorted(
        zip(
            *(store.edge_index.flip(0) if flip else store.edge_index).tolist(),
            store.w.tolist(),
            strict=True,
        )
    )


@given(graphs(), st.floats(0, 1), st.floats(0, 2))
def test_counts_reverses_and_attributes(data, remove, add):
    data[HAS].w = torch.ones(data[HAS].num_edges)
    data = ToUndirected()(data)
    out = PerturbEdges(remove, add, seed=0)(data)
    for edge_type in (BUYS, RETURNS, FOLLOWS, HAS):
        source, name, target = edge_type
        before, after = links(data, edge_type), links(out, edge_type)
        n, m = data[source].num_nodes, data[target].num_nodes
        room = (n * (n - 1) // 2 if source == target else n * m) - len(before)
        assert len(before - after) == round(remove * len(before))
        assert len(after - before) == min(round(add * len(before)), room)
        reverse = out[edge_type] if source == target else out[target, f"rev_{name}", source]
        assert rows(out[edge_type]) == rows(reverse, flip=True)
        kept = edge_set(out, edge_type) & edge_set(data, edge_type)
        assert [r for r in rows(out[edge_type]) if r[:2] in kept] == [
            r for r in rows(data[edge_type]) if r[:2] in kept
        ]


def test_only_the_chosen_relation_changes_once_and_anew_on_each_call():
    data = ToUndirected()(planted_graph(50, 50, 8, seed=0))
    transform = PerturbEdges(0.5, edge_types=[BUYS, "rev_buys"], seed=0)
    first, second = transform(data), transform(data)
    assert edge_set(first, HAS) == edge_set(data, HAS)
    assert first[BUYS].num_edges == pytest.approx(data[BUYS].num_edges / 2, abs=1)
    assert edge_set(first, BUYS) != edge_set(second, BUYS)


def test_what_cannot_be_edited_is_refused():
    with pytest.raises(ValueError, match="before batching"):
        PerturbEdges(0.1)(Batch.from_data_list([shop()]))
    with pytest.raises(ValueError, match="ToSparseTensor afterwards"):
        PerturbEdges(0.1)(ToSparseTensor(layout=torch.sparse_coo)(shop()))
