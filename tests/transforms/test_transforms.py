"""What every transform promises."""

import inspect
import subprocess
import sys
from functools import partial

import pytest
import torch
from torch.utils.data.datapipes.iter import IterableWrapper
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader, NodeLoader
from torch_geometric.transforms import Compose, ToUndirected

from pyg_hetero_walks.datasets import erdos_renyi_graph
from pyg_hetero_walks.graph import GraphOptions, made_from_links
from pyg_hetero_walks.nn import CHAWE, HAWE, RFRL
from pyg_hetero_walks.sampler import AnonymousWalkSampler, WalkNeighborSampler, type_code
from pyg_hetero_walks.transforms import (
    AddAnonymousWalkPE,
    AddAnonymousWalks,
    AddEmbeddings,
    AddTypeAwareWalks,
    PerturbEdges,
)
from tests.helpers import BUYS, HAS, assert_same_graph, default_float64, hetero, shop, shuffled
from tests.nn.models import fitted

TRANSFORMS = {
    "add_type_aware_walks": partial(AddTypeAwareWalks, walk_length=3, walks_per_node=2, seed=0),
    "add_anonymous_walks": partial(AddAnonymousWalks, walk_length=3, walks_per_node=2, seed=0),
    "add_anonymous_walk_pe": partial(AddAnonymousWalkPE, dim=8, walks_per_node=16, seed=0),
    "add_embeddings": partial(
        AddEmbeddings, model="hawe", embedding_dim=8, walks_per_node=16, seed=0
    ),
    "perturb_edges": partial(PerturbEdges, remove=0.3, add=0.3, seed=0),
}
WALK_TRANSFORMS = list(TRANSFORMS.values())[:3]


@pytest.mark.parametrize("name", TRANSFORMS)
def test_contract(name, tmp_path):
    make, data = TRANSFORMS[name], shop()
    out = make()(data)
    assert_same_graph(data, shop())
    with pytest.raises(AssertionError):
        assert_same_graph(out, data)
    assert_same_graph(next(iter(getattr(IterableWrapper([data]), name)(**make.keywords))), out)
    assert_same_graph(
        Compose([make(), ToUndirected(merge=False)])(data), ToUndirected(merge=False)(out)
    )
    torch.save(out.to_dict(), tmp_path / "data.pt")
    torch.testing.assert_close(torch.load(tmp_path / "data.pt", weights_only=True), out.to_dict())
    assert make()(Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=4)).num_nodes == 4

    transform = make()
    shown = repr(transform)
    arguments = {*inspect.signature(make.func).parameters, *make.keywords}
    if "reading" in arguments:
        arguments |= GraphOptions().as_dict().keys()
    for argument in arguments - {"options", "reading"}:
        assert f"{argument}=" in shown
    transform(data)
    assert repr(transform) == shown


@pytest.mark.parametrize("make", WALK_TRANSFORMS)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_thousand_small_graphs_through_workers(make):
    graphs = [erdos_renyi_graph(12, 8, seed=i) for i in range(1000)]
    graphs = [graph for graph in graphs if len(graph.edge_types) == 3]
    graphs[0] = graphs[0].edge_subgraph(
        {edge_type: torch.empty(0, dtype=torch.long) for edge_type in graphs[0].edge_types}
    )
    transform = make()

    class Transformed(list):
        def __getitem__(self, i):
            return transform(super().__getitem__(i))

    batches = DataLoader(Transformed(graphs), batch_size=100, num_workers=2)
    assert sum(len(batch["n0"][transform.attr_name]) for batch in batches) == 6 * 1000


@pytest.mark.parametrize("transform", [AddTypeAwareWalks, AddAnonymousWalks])
def test_a_result_that_cannot_fit_is_refused_before_the_graph_is_read(transform):
    data = hetero({"user": 10**9, "item": 1}, {BUYS: [(0, -1)]})
    with pytest.raises(ValueError, match="GiB.*use a sampler"):
        transform(walks_per_node=1024)(data)


def test_imdb_through_everything_and_back_from_its_cache(real_dataset, tmp_path, recwarn):
    def pipeline():
        return Compose([make() for make in reversed(TRANSFORMS.values())])

    first = real_dataset("imdb", tmp_path, pre_transform=pipeline())[0]
    second = real_dataset(
        "imdb",
        tmp_path,
        pre_transform=pipeline(),
        transform=AddAnonymousWalkPE(4, 2, 8, attr_name=None),
    )[0]
    assert not [
        w for w in recwarn if "pre_transform" in str(w.message) or "weights_only" in str(w.message)
    ]
    assert second["actor"].x.size(1) == first["actor"].x.size(1) + 4
    for name in ("walk", "anonymous_walk", "anonymous_walk_pe", "embedding"):
        assert torch.equal(first["movie"][name], second["movie"][name])
    for model_class in (RFRL, HAWE, CHAWE):
        model = fitted(model_class(second, 8, walks_per_node=1), 1)
        assert model("director").isfinite().all() and len(model.schema.edge_types) == 4


def test_a_twin_in_a_relabelled_graph_gets_the_same_encoding():
    data = erdos_renyi_graph(30, 3, 3, seed=0)
    order = {name: torch.randperm(10) for name in data.node_types}
    shuffled = data.subgraph(order)
    twin = hetero({"extra": 2, "n2": 10, "n0": 10, "n1": 10}, {("extra", "to", "extra"): [(0, 1)]})
    for edge_type in reversed(data.edge_types):
        twin[edge_type].edge_index = shuffled[edge_type].edge_index
    a, b = (
        AddAnonymousWalkPE(walks_per_node=2**16, seed=i)(graph)
        for i, graph in enumerate((data, twin))
    )
    ours = torch.cat([a[name].anonymous_walk_pe[order[name]] for name in order])
    theirs = torch.cat([b[name].anonymous_walk_pe for name in order])
    assert (ours - theirs).norm(dim=1).max() < 0.1 * torch.cdist(ours, ours).median()


def test_the_encodings_columns_mean_what_they_did_in_stored_datasets():
    """On one edge every walk is the same, so each of its 5 prefixes adds or takes 1 / sqrt(5)."""
    data = hetero({"user": 1, "item": 1}, {BUYS: [(0, 0)]})
    encoding = AddAnonymousWalkPE(70, use_relations=True)(data)["user"].anonymous_walk_pe
    stored = torch.tensor([1, -3, 3, -3, -3, -1, 3, -1, 1, 1, -1, 1])
    torch.testing.assert_close(encoding[0, 58:], stored / 5**0.5)


def test_the_encoding_projects_root_frequencies_the_same_way_in_every_process():
    fork = hetero({"user": 1, "item": 2, "tag": 1}, {BUYS: [(0, 0)], HAS: [(0, 0)]})
    encode = AddAnonymousWalkPE(70, 1, 1000)
    only_user = encode(fork.edge_type_subgraph([BUYS]))["item"].anonymous_walk_pe[0]
    only_tag = encode(fork.edge_type_subgraph([HAS]))["item"].anonymous_walk_pe[0]
    assert set(only_user.tolist()) == {-1, 1}
    both, isolated = encode(fork)["item"].anonymous_walk_pe
    torch.testing.assert_close(both, 0.5**0.5 * (only_user + only_tag))
    assert not isolated.any()
    code = (
        "from tests.helpers import *; from pyg_hetero_walks.transforms import *;"
        "data = AddAnonymousWalkPE(70, 1, 1)(hetero({'item': 1, 'user': 1}, {BUYS: [(0, 0)]}));"
        "print(data['item'].anonymous_walk_pe[0].tolist())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(
        only_user.tolist()
    )


@pytest.mark.parametrize("x", [torch.arange(5), torch.arange(5.0).view(5, 1).to_sparse()])
def test_none_appends_to_x_or_creates_it(x):
    data = shop()
    data["user"].x = x
    named, appended = (AddAnonymousWalkPE(4, attr_name=name)(data) for name in ("pe", None))
    assert torch.equal(
        appended["user"].x.to_dense(),
        torch.cat([torch.arange(5.0).view(5, 1), named["user"].pe], 1),
    )
    assert torch.equal(appended["tag"].x, named["tag"].pe)


def test_anonymous_walks_compare_across_graphs_as_patterns_or_frozen_tokens():
    a = hetero({"user": 1, "item": 1}, {BUYS: [(0, 0)]})
    b = hetero({"tag": 1, "item": 2, "user": 1}, {HAS: [(0, 0)], BUYS: [(0, 1)]})
    sampler = AnonymousWalkSampler(a, 2)
    sampler.sample_counts()
    for transform in (AddAnonymousWalks(2, 3), AddAnonymousWalks(2, 3, lexicon=sampler.lexicon)):
        assert torch.equal(transform(a)["user"].anonymous_walk, transform(b)["user"].anonymous_walk)
        assert not torch.equal(
            transform(a)["user"].anonymous_walk, transform(b)["tag"].anonymous_walk
        )


def test_add_embeddings_fits_or_applies_a_model():
    model = fitted(RFRL(shop(), 8, seed=0), None)
    for transform in (AddEmbeddings(embedding_dim=8, seed=0), AddEmbeddings(model)):
        assert torch.equal(transform(shop())["item"].embedding, model("item"))
    assert repr(AddEmbeddings(model)) != repr(AddEmbeddings(RFRL(shop(), 8, seed=0)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: AddTypeAwareWalks(bias="even"), "bias"),
        (lambda: AddTypeAwareWalks(attr_name="walk_index"), "offsets"),
        (lambda: AddAnonymousWalks(kind="x"), "kind"),
        (lambda: AddAnonymousWalkPE(dim=0), "dim"),
        (lambda: AddEmbeddings("deepwalk"), "model"),
        (lambda: AddEmbeddings(dim=3), "no option 'dim'"),
        (lambda: PerturbEdges(remove=1.5), "at most 1"),
        (lambda: PerturbEdges(edge_types=BUYS), "must be a list"),
    ],
)
def test_bad_arguments_raise_at_construction(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("make", WALK_TRANSFORMS)
@pytest.mark.parametrize("typed", [False, True])
def test_the_mark_of_made_from_links_survives(make, typed, tmp_path):
    data = shop().to_homogeneous() if typed else shop()
    out = make(attr_name="z")(data)
    torch.save(out.to_dict(), tmp_path / "data.pt")
    loaded = type(out).from_dict(torch.load(tmp_path / "data.pt", weights_only=True))
    batch = Batch.from_data_list([out, out])
    seeds = None if typed else "user"
    sampled = next(iter(NodeLoader(batch, WalkNeighborSampler(batch), seeds, batch_size=2)))
    converted = out.to_heterogeneous() if typed else out.to_homogeneous()
    for graph in (out.clone(), loaded, batch, batch[1], sampled, converted):
        assert "z" in made_from_links(graph)
    for store in out.node_stores:
        del store.z
    assert "z" not in made_from_links(out) and not made_from_links(data)


def test_appending_to_x_is_marked():
    assert list(made_from_links(AddAnonymousWalkPE(attr_name=None)(shop()))) == ["x"]


def test_rows_of_a_data_with_types_stay_in_input_order():
    typed, row = shuffled(shop().to_homogeneous(), 0)
    patterns = AddAnonymousWalks(2, 1)(typed).anonymous_walk
    codes = torch.tensor([type_code(name) for name in shop().node_types])
    assert torch.equal(patterns[:, 0, 1, 0], codes[typed.node_type].int())
    encode = AddAnonymousWalkPE(walk_length=2, walks_per_node=4096)
    expected = encode(shop()).to_homogeneous().anonymous_walk_pe
    torch.testing.assert_close(encode(typed).anonymous_walk_pe[row], expected, atol=0.05, rtol=0)


@pytest.mark.parametrize("make", [*WALK_TRANSFORMS, TRANSFORMS["perturb_edges"]])
@pytest.mark.parametrize(
    "mode", [default_float64, torch.inference_mode, partial(torch.autocast, "cpu")]
)
def test_torch_modes_change_nothing(make, mode):
    data = shop()
    with mode():
        out = make(seed=0)(data)
    assert_same_graph(out, make(seed=0)(data))
