"""Second-order, restarting and temporal walks, against the exact chance of every whole walk."""

from collections import Counter, defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.transforms import ToUndirected

from pyg_hetero_walks.graph import TypedGraph
from pyg_hetero_walks.graph.times import step_times
from pyg_hetero_walks.sampler import WalkSampler
from pyg_hetero_walks.transforms import AddTypeAwareWalks, resolve_walks
from tests.helpers import (
    BUYS,
    FOLLOWS,
    HAS,
    RETURNS,
    adjacency,
    assert_distributed_as,
    first_ids,
    graphs,
    hetero,
    shop,
    step_distribution,
)

REV_BUYS = ("item", "rev_buys", "user")
END = (None, -1)


def timed_shop():
    """User 0 buys item 1 twice, users 0 and 1 follow each other at two times, tags have none."""
    data = shop()
    data[BUYS].time = torch.tensor([3, 1, 5, 2, 2, 4, 3, 4])
    data[RETURNS].time = torch.tensor([6, 2])
    data[FOLLOWS].time = torch.tensor([1, 4, 3, 0])
    return data


def contacts(data, weighted, directed, timed):
    """{node: {edge type: {(neighbour, time): weight}}}, from one graph for each time."""
    out = defaultdict(lambda: defaultdict(dict))
    times = {t for store in data.edge_stores for t in store.get("time", torch.ones(0)).tolist()}
    for time in [None, *times] if timed else [None]:
        rows = {
            name: store.time == time if time is not None else torch.zeros(store.num_edges) > 0
            for name, store in data.edge_items()
            if timed and "time" in store
        }
        part = data.clone()
        for name, store in part.edge_items():
            kept = rows.get(name, torch.full((store.num_edges,), time is None))
            store.edge_index = store.edge_index[:, kept]
            if "w" in store:
                store.w = store.w[kept]
        for node, relations in adjacency(part, weighted, directed).items():
            for name, neighbours in relations.items():
                out[node][name] |= {(j, time): w for j, w in neighbours.items()}
    return out


def exact_walks(data, start, length, options):
    p, q, restart = options.get("p", 1), options.get("q", 1), options.get("restart", 0)
    path, directed = options.get("metapath"), options.get("directed", False)
    steps = contacts(data, "weight_attr" in options, directed, "time_attr" in options)
    relation_weight = (lambda name: 1) if options.get("bias") else None
    chances = Counter()

    def extend(walk, chance, node, before, clock, depth):
        if len(walk) == length or chance == 0:
            chances[walk] += chance
            return
        is_open = {
            name: own
            for name, all_steps in steps[node].items()
            if (own := {s: w for s, w in all_steps.items() if s[1] is None or s[1] >= clock})
            and (path is None or name == path[depth % len(path)])
        }
        near = {j for own in steps[before].values() for j, _ in own}
        mass = {
            (name, j, time): w
            / (1 if before is None else p if j == before else 1 if j in near else q)
            for (name, (j, time)), w in step_distribution(is_open, relation_weight).items()
        }
        returns = restart if mass or depth else 0
        extend((*walk, (None, start)), chance * returns, start, None, -np.inf, 0)
        chance *= 1 - returns
        if not mass:
            chances[walk + (END,) * (length - len(walk))] += chance
        for (name, j, time), w in mass.items():
            share, now = w / sum(mass.values()), clock if time is None else time
            extend((*walk, (name, j)), chance * share, j, node, now, depth + 1)

    extend((), 1.0, start, None, -np.inf, 0)
    return +chances


def assert_exact(data, start, options, num_walks=60_000):
    walks = WalkSampler(data, 3, num_walks, seed=0, **options).sample("user", [start])
    codes, names = (walks.edge_type + 1) * 100 + walks.node[:, 1:] + 1, [None, *walks.edge_types]
    rows, counts = np.unique(codes.numpy() @ [10**8, 10**4, 1], return_counts=True)
    observed = Counter()
    for row, count in zip(rows.tolist(), counts, strict=True):
        steps = (divmod(row // 10**digit % 10**4, 100) for digit in (8, 4, 0))
        observed[tuple((names[r], j - 1) for r, j in steps)] = count
    expected = exact_walks(data, start, 3, options)
    assert set(observed) <= set(expected)
    # A chi-squared test needs a few of each outcome, so rare walks join the likeliest one.
    likeliest = max(expected, key=expected.get)
    for walk in [w for w in expected if expected[w] * num_walks < 10]:
        expected[likeliest] += expected.pop(walk)
        observed[likeliest] += observed.pop(walk, 0)
    assert_distributed_as(observed, expected)


KINDS = [
    {"p": 0.25, "q": 4},
    {"p": 3, "q": 0.5},
    {"p": 0.1},
    {"p": 1e9, "q": 1e6},
    {"restart": 0.3},
    {"time_attr": "time"},
    {"p": 50, "q": 20, "time_attr": "time"},
    {"p": 2, "q": 0.3, "restart": 0.2, "time_attr": "time"},
]
MODES = [
    {},
    {"directed": True},
    {"weight_attr": "w"},
    {"bias": "balanced", "directed": True},
    {"weight_attr": "w", "bias": "balanced"},
    {"weight_attr": "w", "metapath": [BUYS, REV_BUYS]},
]


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("mode", MODES, ids=str)
def test_every_kind_combines_with_weights_and_bias(kind, mode):
    assert_exact(timed_shop(), 0, kind | mode)


@settings(max_examples=25)
@given(graphs(), st.sampled_from([KINDS[0], KINDS[-1]]), st.sampled_from(MODES[:5]), st.randoms())
def test_any_graph(data, kind, mode, random):
    for name in (BUYS, FOLLOWS):
        data[name].time = torch.tensor(
            [random.randrange(3) for _ in data[name].w], dtype=torch.long
        )
    assert_exact(data, int(data[BUYS].edge_index[0, 0]), kind | mode, 10_000)


@pytest.mark.parametrize(
    "convert",
    [
        ToUndirected(merge=False),
        lambda data: data.to_homogeneous(),
        lambda data: data.apply(lambda t: t + 2**62, "time"),
        lambda data: data.apply(lambda t: t / 7 - 1, "time"),
    ],
)
def test_forms_of_times(convert):
    options = {"time_attr": "time", "weight_attr": "w", "seed": 0}
    data = timed_shop()
    data[HAS].w = torch.ones(4)
    del data[FOLLOWS]
    expected = WalkSampler(data, 5, 20, **options).sample().node
    assert torch.equal(WalkSampler(convert(data), 5, 20, **options).sample().node, expected)


def test_an_isolated_start_does_not_restart():
    assert WalkSampler(shop(), 2, restart=1).sample("user", [0, 4]).node.tolist() == [
        [0, 0, 0],
        [4, -1, -1],
    ]


def test_the_transform_takes_every_kind():
    options = KINDS[-1] | {"bias": "balanced", "seed": 0}
    stored = resolve_walks(AddTypeAwareWalks(4, 3, **options)(timed_shop()), "user")
    expected = WalkSampler(timed_shop(), 4, 3, **options).sample().node[:15]
    assert torch.equal(stored.node.view(-1, 5), expected)
    assert AddTypeAwareWalks(**options)(hetero({"user": 2}, {}))["user"].walk.shape == (2, 10, 11)


def test_step_times():
    data = timed_shop()
    graph, first = TypedGraph(data, directed=True).both_ways(), first_ids(data)
    times = np.stack(step_times(data, graph, "time"), 1)
    bought = times[graph.edges_of(graph.schema.edge_type_id(REV_BUYS))]
    assert bought.tolist() == [[3, 3], [3, 3], [1, 4], [2, 2], [5, 5], [2, 2], [4, 4]]
    assert np.isnan(times[graph.col >= first["tag"]]).all()


def with_time(values):
    data = shop()
    data[RETURNS].time = values
    return data


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (shop(), {"p": 0}, "'p' must be above 0"),
        (shop(), {"q": float("inf")}, "'q' must be a finite"),
        (shop(), {"restart": 1.5}, "'restart' must be at most 1"),
        (shop(), {"time_attr": "typo"}, "No edge type has the attribute 'typo'"),
        (with_time(torch.ones(3)), {"time_attr": "time"}, "one time per edge"),
        (with_time(torch.tensor([0, torch.nan])), {"time_attr": "time"}, "NaN at row 1"),
        (TypedGraph(shop()), {"time_attr": "time"}, "pass the data itself"),
    ],
)
def test_bad_input_names_its_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        WalkSampler(data, **options)
