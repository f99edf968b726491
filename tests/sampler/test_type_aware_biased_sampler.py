from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.sampler import TypeAwareBiasedSampler, WalkSampler
from tests.helpers import BUYS, adjacency, graphs, hetero


def pairs(tensor):
    return Counter(map(tuple, tensor.t().tolist()))


@given(graphs(), st.integers(1, 4), st.booleans())
def test_positives_are_read_off_each_walk_separately(data, window, directed):
    options = {"seed": 5, "directed": directed}
    samples = TypeAwareBiasedSampler(data, 8, 2, window=window, resample=False, **options).sample()
    walks = WalkSampler(data, 8, 2, **options).sample()
    for type_id, name in enumerate(walks.node_types):
        expected = Counter()
        for nodes, types in zip(walks.node, walks.node_type, strict=True):
            queue = nodes[types == type_id].tolist()
            expected.update(
                (a, b) for i, a in enumerate(queue) for b in queue[i + 1 : i + 1 + window] if a != b
            )
        assert pairs(samples.intra[name].pos) == expected
    for relation, name in enumerate(walks.edge_types):
        taken = walks.edge_type == relation
        assert pairs(samples.inter[name].pos) == pairs(
            torch.stack([walks.node[:, :-1][taken], walks.node[:, 1:][taken]])
        )


@given(graphs(), st.booleans())
def test_negatives_keep_their_types_and_are_never_links(data, resample):
    samples, slow = (
        TypeAwareBiasedSampler(data, 8, 2, resample=resample, seed=0).sample(),
        adjacency(data),
    )
    type_of = [name for name, store in data.node_items() for _ in range(store.num_nodes)]
    for name, (_, neg) in samples.intra.items():
        assert all(type_of[i] == type_of[j] == name and i != j for i, j in pairs(neg))
    for name, (_, neg) in samples.inter.items():
        assert all(
            (type_of[i], type_of[j]) == name[::2] and j not in slow[i][name] for i, j in pairs(neg)
        )


def test_resampling_gives_the_graphs_own_shares():
    data = planted_graph(300, 100, 20, seed=0)
    plain, biased = (
        TypeAwareBiasedSampler(data, resample=r, seed=0).sample() for r in (False, True)
    )
    for field, sizes in (
        ("intra", {name: data[name].num_nodes for name in data.node_types}),
        ("inter", {name: data[name[1].removeprefix("rev_")].num_edges for name in plain.inter}),
    ):
        before, after = getattr(plain, field), getattr(biased, field)
        total = sum(samples.pos.size(1) for samples in before.values())
        for name, (pos, neg) in after.items():
            assert pos.size(1) == pytest.approx(total * sizes[name] / sum(sizes.values()), abs=1)
            assert neg.size(1) == pytest.approx(3 * pos.size(1), rel=0.01)
            old, new = pairs(before[name].pos), pairs(pos)
            assert new <= old or (old <= new and set(new) == set(old)), (
                "only dropped, or only copied"
            )


def test_the_papers_negatives_are_other_relations_links():
    data = planted_graph(60, 30, 8, seed=0)
    samples = TypeAwareBiasedSampler(data, link_negatives="relation", seed=0).sample().inter
    pos, neg = samples[BUYS]
    assert neg.size(1) == 3 * pos.size(1)
    assert set(pairs(neg)) <= {
        p for name in samples if "has" in name[1] for p in pairs(samples[name].pos)
    }
    with pytest.raises(ValueError, match="needs two relations"):
        TypeAwareBiasedSampler(
            hetero({"user": 1, "item": 1}, {BUYS: [(0, 0)]}), link_negatives="relation"
        )


def test_no_starts_give_no_samples():
    samples = TypeAwareBiasedSampler(planted_graph(20, 10, 4)).sample("user", [])
    assert {
        part.shape for pair in [*samples.intra.values(), *samples.inter.values()] for part in pair
    } == {(2, 0)}
