from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from torch_geometric.data import Data

from pyg_hetero_walks.datasets import erdos_renyi_graph, planted_graph
from pyg_hetero_walks.sampler import AnonymousWalkSampler, WalkSampler, replay, type_code
from pyg_hetero_walks.sampler.counts import Counts
from tests.helpers import (
    BUYS,
    HAS,
    RETURNS,
    adjacency,
    assert_distributed_as,
    graphs,
    hetero,
    shop,
    step_distribution,
)


def slow_pattern(nodes, relations, type_of, kind, length):
    distinct = list(dict.fromkeys(nodes))
    channels = [[distinct.index(node) for node in nodes]]
    if kind == "haw":
        channels.append([type_code(type_of[node]) for node in nodes])
    if kind == "chaw":
        landed = list(dict.fromkeys(type_of[node] for node in nodes[1:]))
        channels.append([type_code(name) for name in (type_of[nodes[0]], *landed)])
        channels.append([-1, *(sum(type_of[n] == name for n in distinct[1:]) for name in landed)])
    if relations is not None:
        channels.append([-1, *map(type_code, relations)])
    return tuple(
        value for channel in channels for value in channel + [-1] * (length + 1 - len(channel))
    )


def types_of(data):
    return [name for name, store in data.node_items() for _ in range(store.num_nodes)]


def flat(patterns):
    return list(map(tuple, patterns.flatten(-2).flatten(0, -2).tolist()))


def patterns_of_walks(data, length, count, kind, use_relations, **options):
    walks, type_of = WalkSampler(data, length, count, seed=3, **options).sample(), types_of(data)
    for nodes, taken in zip(walks.node.tolist(), walks.edge_type.tolist(), strict=True):
        relations = [walks.edge_types[r] for r in taken if r >= 0] if use_relations else None
        yield [node for node in nodes if node >= 0], relations, type_of, kind, length


@given(
    graphs(),
    st.sampled_from(["aw", "haw", "chaw"]),
    st.booleans(),
    st.booleans(),
    st.integers(1, 9),
)
def test_all_three_forms_match_the_definition(data, kind, use_relations, directed, length):
    def sampler():
        return AnonymousWalkSampler(
            data, length, 8, kind=kind, use_relations=use_relations, directed=directed, seed=3
        )

    expected = [
        slow_pattern(*w)
        for w in patterns_of_walks(data, length, 8, kind, use_relations, directed=directed)
    ]
    assert flat(sampler().sample_patterns()) == expected
    tokens = (own := sampler()).sample_tokens()
    assert flat(own.lexicon.patterns[tokens]) == expected
    assert (
        len(own.lexicon)
        == len(set(expected))
        == len({own.lexicon.decode(t) for t in tokens.unique()})
    )
    assert torch.equal(
        sampler().sample_counts().to_dense(), torch.nn.functional.one_hot(tokens).sum(1)
    )


@given(graphs(), st.sampled_from(["haw", "chaw"]), st.booleans())
def test_shorter_lengths_count_the_prefixes(data, kind, directed):
    sampler = AnonymousWalkSampler(
        data, 5, 8, kind=kind, min_walk_length=2, directed=directed, seed=3
    )
    counts = sampler.sample_counts().to_dense()
    expected = Counter()
    for nodes, _, *rest in patterns_of_walks(data, 5, 8, kind, False, directed=directed):
        expected.update(
            {(nodes[0], slow_pattern(nodes[: n + 1], None, *rest)) for n in range(2, 6)}
        )
    patterns = flat(sampler.lexicon.patterns)
    assert {(i, patterns[t]): counts[i, t] for i, t in counts.nonzero().tolist()} == expected


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["aw", "haw", "chaw"])
def test_frequencies_match_exact_enumeration(kind, weighted, stratified):
    slow, exact, walks = adjacency(shop(), weighted), Counter(), [([0], 1.0)]
    for _ in range(4):
        walks = [
            ([*w, j], p * q)
            for w, p in walks
            for (_, j), q in step_distribution(slow[w[-1]]).items()
        ]
    for walk, probability in walks:
        exact[slow_pattern(walk, None, types_of(shop()), kind, 4)] += probability
    options = {"kind": kind, "weight_attr": "w" if weighted else None, "stratified": stratified}
    patterns = AnonymousWalkSampler(shop(), 4, 100_000, seed=0, **options).sample_patterns(
        "user", 0
    )
    assert_distributed_as(Counter(flat(patterns)), exact)


def test_stratified_counts_are_less_noisy():
    def noise(stratified):
        sampler = AnonymousWalkSampler(shop(), 3, 256, stratified=stratified, seed=0)
        return sampler.sample_counts("user", [0] * 50).to_dense().float().var(0).sum()

    assert noise(True) < noise(False) / 4


@pytest.mark.parametrize(("length", "bell"), [(1, 1), (2, 2), (3, 5), (4, 15), (5, 52), (6, 203)])
def test_there_are_bell_many_anonymous_walks(length, bell):
    complete = Data(edge_index=torch.combinations(torch.arange(7)).t(), num_nodes=7)
    assert (
        AnonymousWalkSampler(complete, length, 5000, kind="aw", seed=0).sample_counts().size(1)
        == bell
    )


@pytest.mark.parametrize("kind", ["haw", "chaw"])
def test_long_walks_over_hundreds_of_types_never_share_a_token(kind):
    data = erdos_renyi_graph(400, 2, 300, seed=0)
    sampler = AnonymousWalkSampler(data, 32, 20, kind=kind, use_relations=True, seed=3)
    tokens = sampler.sample_tokens()
    expected = [slow_pattern(*walk) for walk in patterns_of_walks(data, 32, 20, kind, True)]
    assert flat(sampler.lexicon.patterns[tokens]) == expected


@pytest.mark.parametrize(
    ("name", "length", "kind", "expected", "slack"),
    [
        ("stackexchange-beer", 4, "haw", 129, 0),
        ("stackexchange-beer", 4, "chaw", 123, 0),
        ("airports", 6, "haw", 1230, 30),
        ("airports", 6, "chaw", 910, 30),
    ],
)
def test_pattern_counts_of_the_published_graphs(real_dataset, name, length, kind, expected, slack):
    counts = AnonymousWalkSampler(real_dataset(name)[0], length, kind=kind, seed=0).sample_counts()
    assert abs(counts.size(1) - expected) <= slack


def test_tokens_do_not_depend_on_the_thread_count():
    data, results = erdos_renyi_graph(400, seed=0), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(AnonymousWalkSampler(data, seed=0).sample_tokens())
    assert torch.equal(*results)


def test_relations_tell_buys_from_returns():
    data = hetero({"user": 2, "item": 2}, {BUYS: [(0, 0)], RETURNS: [(1, 1)]})
    assert AnonymousWalkSampler(data, 2, 1).sample_tokens("user").flatten().tolist() == [0, 0]
    sampler = AnonymousWalkSampler(data, 2, 1, use_relations=True)
    assert [sampler.lexicon.decode(token) for token in sampler.sample_tokens("user")] == [
        "user#0 -buys-> item#1 -rev_buys-> user#0",
        "user#0 -returns-> item#1 -rev_returns-> user#0",
    ]
    coarse = AnonymousWalkSampler(data, 2, 1, kind="chaw")
    assert (
        coarse.lexicon.decode(coarse.sample_tokens("user", 0))
        == "0 - 1 - 0 from user: 1 item, 0 user"
    )


def test_a_frozen_lexicon_reads_another_graph_by_type_name():
    first = AnonymousWalkSampler(hetero({"user": 1, "item": 1}, {BUYS: [(0, 0)]}), 1, 1)
    assert first.sample_tokens().flatten().tolist() == [0, 1]
    other = hetero({"tag": 1, "item": 2, "user": 1}, {BUYS: [(0, 0)], HAS: [(1, 0)]})
    second = AnonymousWalkSampler(other, 1, 1, lexicon=first.lexicon)
    assert second.sample_tokens().flatten().tolist() == [-1, 1, -1, 0]
    assert second.sample_counts().to_dense().tolist() == [[0, 0], [0, 1], [0, 0], [1, 0]]
    assert len(first.lexicon) == 2
    with pytest.raises(ValueError, match="walk_length=1"):
        AnonymousWalkSampler(other, 2, lexicon=first.lexicon)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_cannot_hand_out_tokens_of_its_private_lexicon():
    sampler = AnonymousWalkSampler(shop())
    with pytest.raises(ValueError, match="frozen lexicon"):
        next(iter(DataLoader([0], num_workers=1, collate_fn=lambda _: sampler.sample_tokens())))


def test_no_starts_give_empty_results():
    sampler = AnonymousWalkSampler(shop(), 3, 4)
    assert sampler.sample_patterns("user", []).shape == (0, 4, 2, 4)
    assert sampler.sample_counts("user", []).shape == (0, 0)


@pytest.mark.parametrize(
    "options", [{"kind": "x"}, {"walk_length": 65}, {"lexicon": {}}, {"min_walk_length": 0}]
)
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        AnonymousWalkSampler(shop(), **options)


def counts_by_pattern(sampler, nodes, **arguments):
    counts = Counts.stack(list(sampler.stream_counts(nodes, **arguments)))
    table = np.zeros((len(nodes), len(sampler.lexicon)))
    table[counts.entry_nodes(), counts.token] = counts.value
    return table


@pytest.mark.parametrize(
    "options",
    [
        {"walk_length": 5, "use_relations": True, "weight_attr": "w"},
        {"directed": True},
        {"walk_length": 4},
    ],
    ids=str,
)
def test_shared_tails_keep_every_expected_count_and_its_precision(options, monkeypatch):
    monkeypatch.setattr(replay, "MIN_EDGES_FOR_TAILS", 0)
    options = {"walk_length": 6, "walks_per_node": 96, "min_walk_length": 2} | options
    sampler, nodes = AnonymousWalkSampler(shop(), stratified=True, **options), np.arange(11)
    draws = {True: [], False: []}
    for key in range(200):
        for shared, own in draws.items():
            walks = replay.Replay(sampler, key, shared)
            assert (walks.tails is not None) == shared
            own.append(counts_by_pattern(sampler, nodes, **walks.of(nodes)))
    size = len(sampler.lexicon)
    shared, fresh = (
        np.stack([np.pad(x, [(0, 0), (0, size - x.shape[1])]) for x in own])
        for own in draws.values()
    )
    error = np.sqrt((shared.var(0) + fresh.var(0) + 0.02) / 200)
    assert (abs(shared.mean(0) - fresh.mean(0)) < 5.5 * error).all()
    # Independent walks vary by at most their mean, and a tail that was used twice would add to it.
    assert shared.var(0).sum() < fresh.mean(0).sum()


def test_shared_tails_do_not_depend_on_chunks(monkeypatch):
    monkeypatch.setattr(replay, "MIN_EDGES_FOR_TAILS", 0)
    sampler = AnonymousWalkSampler(planted_graph(60, 30, 5, seed=0), 6, 700, stratified=True)
    walks, nodes = replay.Replay(sampler, 0, True), np.arange(95)
    together = counts_by_pattern(sampler, nodes, **walks.of(nodes))
    alone = counts_by_pattern(
        sampler, nodes[::-1].copy(), max_chunk_nodes=1, **walks.of(nodes[::-1])
    )
    assert np.array_equal(together, alone[::-1])


def test_many_node_types():
    names = [f"t{i}" for i in range(-30, 40)]
    data = hetero(dict.fromkeys(names, 1), {(a, "to", b): [(0, 0)] for a, b in pairwise(names)})
    sampler = AnonymousWalkSampler(data, 12, 20, directed=True, use_relations=True)
    patterns = sampler.sample_patterns("t30")[0]
    assert (patterns == patterns[0]).all()
    assert patterns[0, 1].tolist() == [*map(type_code, names[60:]), -1, -1, -1]
    assert patterns[0, 2, 1] == type_code(("t30", "to", "t31"))
