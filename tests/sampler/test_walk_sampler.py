import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from torch_geometric.transforms import ToUndirected

from pyg_hetero_walks.datasets import erdos_renyi_graph, planted_graph
from pyg_hetero_walks.sampler import WalkSampler
from tests.helpers import (
    BUYS,
    HAS,
    adjacency,
    assert_distributed_as,
    graphs,
    hetero,
    shop,
    step_distribution,
)

REV_BUYS = ("item", "rev_buys", "user")
LINKS = {"buys": 7, "returns": 2, "follows": 2, "has": 4}
BY_RELATION = {"buys": 3, "rev_buys": 3, "has": 0.5, "rev_has": 2, "returns": 0, "rev_returns": 0}


def taken_steps(walks):
    columns = (walks.node[:, :-1], walks.edge_type, walks.node[:, 1:])
    counts = Counter(zip(*(column.flatten().tolist() for column in columns), strict=True))
    return {(i, walks.edge_types[r], j): n for (i, r, j), n in counts.items() if j >= 0}


def steps_from(node, taken):
    return Counter({(r, j): n for (i, r, j), n in taken.items() if i == node})


@given(graphs(), st.sampled_from([None, "balanced", "global"]), st.booleans(), st.booleans())
def test_every_step_is_an_edge_and_only_dead_ends_stop(data, bias, weighted, directed):
    options = {"bias": bias, "weight_attr": "w" if weighted else None, "directed": directed}
    walks, slow = (
        WalkSampler(data, 7, 3, seed=0, **options).sample(),
        adjacency(data, directed=directed),
    )
    assert walks.node[:, 0].tolist() == torch.arange(data.num_nodes).repeat_interleave(3).tolist()
    assert all(j in slow[i].get(r, ()) for i, r, j in taken_steps(walks))
    for row in walks.node.tolist():
        end = row.index(-1) if -1 in row else len(row)
        assert set(row[end:]) <= {-1}
        assert end == len(row) or not slow[row[end - 1]]
    assert torch.equal(walks.edge_type < 0, walks.node[:, 1:] < 0)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("bias", "relation_weight"),
    [
        (None, None),
        ("balanced", lambda r: 1),
        ("global", lambda r: LINKS[r[1].removeprefix("rev_")]),
        ({"tag": 5, "user": 0.5}, lambda r: {"tag": 5, "user": 0.5, "item": 1}[r[2]]),
        (
            {BUYS: 3, HAS: 0.5, ("tag", "rev_has", "item"): 2, "returns": 0},
            lambda r: BY_RELATION.get(r[1], 1),
        ),
    ],
)
def test_step_frequencies_are_the_exact_probabilities(bias, relation_weight, weighted):
    sampler = WalkSampler(shop(), 5, 3000, bias=bias, weight_attr="w" if weighted else None, seed=0)
    taken = taken_steps(sampler.sample())
    for node, relations in adjacency(shop(), weighted).items():
        assert_distributed_as(
            steps_from(node, taken), step_distribution(relations, relation_weight)
        )


def test_bias_strength_mixes_the_two_rules():
    taken = taken_steps(
        WalkSampler(shop(), 5, 3000, bias="balanced", bias_strength=0.25, seed=0).sample()
    )
    relations = adjacency(shop())[0]
    plain, biased = step_distribution(relations), step_distribution(relations, lambda r: 1)
    assert_distributed_as(
        steps_from(0, taken), {k: 0.75 * plain[k] + 0.25 * biased[k] for k in plain}
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_metapath_frequencies(weighted):
    path = [BUYS, HAS, ("tag", "rev_has", "item"), REV_BUYS]
    walks = WalkSampler(
        shop(), 9, 4000, metapath=path, weight_attr="w" if weighted else None, seed=0
    ).sample()
    for step in range(9):
        assert {walks.edge_types[r] for r in walks.edge_type[:, step].unique() if r >= 0} == {
            path[step % 4]
        }
    taken, slow = taken_steps(walks), adjacency(shop(), weighted)
    for node, edge_type in {(i, r) for i, r, _ in taken}:
        observed = Counter({k: n for k, n in steps_from(node, taken).items() if k[0] == edge_type})
        assert_distributed_as(observed, step_distribution({edge_type: slow[node][edge_type]}))
    assert (walks.node[walks.node[:, 1] == 5 + 2, 2:] == -1).all(), "item 2 has no tag"


def test_ids_and_types_agree_with_to_homogeneous():
    data = ToUndirected()(planted_graph(20, 10, 4, seed=0))
    flat, walks = data.to_homogeneous(), WalkSampler(data, 6, seed=0).sample("item", [3, 0])
    assert walks.local_node[:, 0].tolist() == [3, 0]
    assert torch.equal(walks.node_type, flat.node_type[walks.node])
    edges = set(zip(*flat.edge_index.tolist(), flat.edge_type.tolist(), strict=True))
    assert all((i, j, walks.edge_types.index(r)) in edges for i, r, j in taken_steps(walks))


def test_same_walks_at_any_thread_count_and_fresh_ones_on_each_call():
    data, results = erdos_renyi_graph(5000, seed=0), []
    for threads in (1, 2, 5):
        torch.set_num_threads(threads)
        sampler = WalkSampler(data, 40, 3, bias="balanced", seed=1)
        results.append(torch.stack([sampler.sample().node, sampler.sample().node]))
    assert torch.equal(results[0], results[1]) and torch.equal(results[0], results[2])
    assert not torch.equal(*results[0])


def test_without_a_seed_torch_decides():
    sampler, results = WalkSampler(shop()), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        results.append(sampler.sample().node)
    assert torch.equal(results[0], results[1]) and not torch.equal(results[0], results[2])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_and_epochs_get_fresh_walks():
    torch.set_num_threads(2)
    sampler = WalkSampler(erdos_renyi_graph(5000, seed=0), 40, 4, seed=0)
    sampler.sample()
    loader = DataLoader(
        range(4), num_workers=2, collate_fn=lambda _: sampler.sample().node[0].tolist()
    )
    assert len({tuple(walk) for _ in range(2) for walk in loader}) == 8


def test_python_threads_and_pickling():
    torch.set_num_threads(2)
    sampler = WalkSampler(erdos_renyi_graph(5000, seed=0), 40, 4, seed=0)
    copies = [pickle.loads(pickle.dumps(sampler)) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda copy: copy.sample().node, copies))
    assert all(torch.equal(result, results[0]) for result in [*results, sampler.sample().node])


def test_forms_of_index():
    sampler = WalkSampler(shop(), 2)
    for index in (
        torch.tensor([0, 1, 0, 1]).bool(),
        [1, 3],
        torch.tensor([1, 3]).int(),
        range(1, 4, 2),
    ):
        assert sampler.sample("item", index).node[:, 0].tolist() == [6, 8]
    assert sampler.sample("item", []).node.shape == (0, 3)


def test_a_node_with_only_forbidden_relations_is_a_dead_end():
    data = hetero({"user": 1, "item": 1}, {BUYS: [(0, 0)]})
    assert WalkSampler(data, 3, bias={"user": 0}).sample("user").node.tolist() == [[0, 1, -1, -1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"walk_length": 0}, "'walk_length' must be at least 1"),
        ({"walk_length": 2.5}, "must be an integer"),
        ({"walks_per_node": True}, "must be an integer"),
        ({"seed": "a"}, "'seed'"),
        ({"bias": "even"}, "balanced"),
        ({"bias": {"usr": 1}}, "Unknown node type 'usr'"),
        ({"bias": {"user": -1}}, "at least 0"),
        ({"bias": dict.fromkeys(("user", "item", "tag"), 0)}, "every relation the weight 0"),
        ({"metapath": []}, "list of edge types"),
        ({"metapath": [BUYS, BUYS]}, "broken"),
        ({"metapath": [BUYS, HAS]}, "Make it a cycle"),
        ({"metapath": [("user", "item")], "walk_length": 1}, "ambiguous"),
        ({"metapath": [("user", "sells", "item")]}, "Unknown edge type"),
        ({"metapath": [BUYS, REV_BUYS], "bias": "global"}, "leave 'bias' out"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        WalkSampler(shop(), **options)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, ("usr",), "Unknown node type"),
        ({}, ("user", [5]), "holds 5.*5 nodes"),
        ({}, ("user", [-1]), "holds -1"),
        ({}, ("user", [0.5]), "integers"),
        ({}, ("user", [True]), "mask has 1 entries"),
        ({"metapath": [BUYS, REV_BUYS]}, ("item",), "starts at 'user'"),
        ({"walk_length": 10**5, "walks_per_node": 10**9}, (), "GiB.*fewer nodes"),
    ],
)
def test_bad_requests(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        WalkSampler(shop(), **options).sample(*arguments)
