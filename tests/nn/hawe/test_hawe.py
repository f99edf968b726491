import numpy as np
import pytest
import torch

from pyg_hetero_walks.datasets import erdos_renyi_graph, pinwheel_graph, planted_graph
from pyg_hetero_walks.evaluation import node_classification, node_clustering
from pyg_hetero_walks.nn import CHAWE, HAWE
from pyg_hetero_walks.nn.hawe import vocabulary
from pyg_hetero_walks.nn.hawe.sgd import HuffmanTree
from pyg_hetero_walks.nn.train.schedule import Job
from pyg_hetero_walks.sampler import replay
from pyg_hetero_walks.sampler.counts import Counts
from tests.helpers import FOLLOWS, hetero, shop
from tests.nn.models import fitted


def dense(rows, num_columns):
    out = torch.zeros(len(rows[0]) - 1, num_columns)
    row = torch.as_tensor(np.arange(len(out)).repeat(np.diff(rows[0])))
    return out.index_put_(
        (row, torch.as_tensor(rows[1]).long()), torch.as_tensor(rows[2]).float(), accumulate=True
    )


def own_patterns(model, nodes):
    """[nodes, patterns] Whether a pattern starts at the node's type."""
    start_type = torch.from_numpy(model.lexicon.inner_patterns[1, 0])
    return torch.as_tensor(model.schema.type_of(np.asarray(nodes)))[:, None] == start_type


def test_counts_loss_is_the_reconstruction_error():
    model = HAWE(shop(), 3, walk_length=3, walks_per_node=200, seed=0)
    model.embedding.data.normal_()
    batch = next(iter(model.loader()))
    rebuilt = (
        model.embedding[batch.node]
        @ model.solver.pattern_vectors.t()
        * own_patterns(model, batch.node)
    )
    expected = (torch.tensor(batch.target.toarray()) - rebuilt).square().sum(1).mean()
    torch.testing.assert_close(model.loss(batch), expected)


def test_fit_reaches_the_error_of_the_exact_svd():
    model = fitted(HAWE(planted_graph(100, 60, 30, seed=0), 6, walks_per_node=256, seed=0))
    nodes = np.flatnonzero(~model.isolated())
    x = (
        dense(Counts.stack(list(model.stream_counts(model.sampler, nodes))), len(model.lexicon))
        / (5 * 256)
    ).sqrt()
    torch.testing.assert_close(x.norm(dim=1), torch.ones(len(x)))
    error = (
        (x - model(None, nodes) @ model.solver.pattern_vectors.t() * own_patterns(model, nodes))
        .square()
        .sum()
    )
    types = model.schema.type_of(nodes)
    best = sum(torch.linalg.svdvals(x[types == t])[6:].square().sum() for t in range(3))
    assert best * 0.999 < error < best * 1.02


@pytest.mark.parametrize("solver", ["counts", "sgd"])
def test_a_batch_of_another_lexicon_never_reaches_a_kernel(solver):
    small, large = (HAWE(shop(), 3, walk_length=length, solver=solver) for length in (2, 6))
    with pytest.raises(ValueError, match="another lexicon"):
        small.loss(next(iter(large.loader())))


def test_huffman_codes_by_hand():
    tree = HuffmanTree.build(np.array([45, 13, 12, 16, 9, 5]))
    assert np.diff(tree.ptr).tolist() == [1, 3, 3, 3, 4, 4]


def test_sgd_loss_is_pv_dm_with_a_hierarchical_softmax():
    model = HAWE(
        shop(), 3, walk_length=2, walks_per_node=12, window=2, solver="sgd", seed=0
    ).double()
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.5)
    solver, tree, nodes = model.solver, model.solver.tree, np.array([0, 1, 6])

    def probability(token, z, context):
        turns = slice(tree.ptr[token], tree.ptr[token + 1])
        u = torch.cat([solver.node_output, solver.context_output], dim=1)[tree.fork[turns]]
        y = u @ torch.cat([z, context]) + solver.output_bias[tree.fork[turns]]
        return torch.sigmoid(torch.from_numpy(tree.sign[turns]) * y).prod()

    losses = []
    for node, words in zip(
        nodes, np.concatenate(list(model.sampler.stream_tokens(nodes, 7))).tolist(), strict=True
    ):
        for t, word in enumerate(words):
            around = [w for w in words[max(t - 2, 0) : t] + words[t + 1 : t + 3] if w >= 0]
            given = (model.embedding[node], solver.pattern_vectors[around].sum(0))
            losses += [-probability(word, *given).log()] if word >= 0 else []
    assert sum(
        probability(token, *given) for token in range(len(model.lexicon))
    ).item() == pytest.approx(1)
    torch.testing.assert_close(
        model.loss(model.batches()[Job(nodes, 7)]), torch.stack(losses).mean()
    )


@pytest.mark.parametrize("model_class", [HAWE, CHAWE])
@pytest.mark.parametrize(
    "options", [{}, {"embedding_dim": 2}, {"min_walk_length": None}, {"solver": "sgd"}]
)
def test_all_six_pinwheel_roles_separate(model_class, options):
    data = pinwheel_graph()
    z, y = fitted(model_class(data, seed=0, **options), None)().detach(), data.to_homogeneous().y
    assert node_clustering({"all": z}, "all", y, normalize=False)["nmi"].mean == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "node_type", "walk_length", "floor"),
    [
        ("airports", "airport", 6, 0.90),
        ("stackexchange-beer", "user", 4, 0.59),
        ("stackexchange-beer", "answer", 6, 0.37),
    ],
)
def test_quality_on_the_published_graphs(real_dataset, name, node_type, walk_length, floor):
    data = real_dataset(name)[0]
    z = fitted(HAWE(data, walk_length=walk_length, seed=0)).embeddings()
    scores = node_classification(
        z, node_type, data[node_type].y, train_share=0.7, normalize=False, C=1
    )
    assert scores["accuracy"].mean >= floor


def test_memory_bounds_hold_when_patterns_explode_and_unsurveyed_nodes_get_vectors(monkeypatch):
    for name, value in (
        ("MAX_ENTRIES", 0),
        ("MAX_PATTERNS", 0),
        ("MIN_PATTERNS_PER_TYPE", 100),
    ):
        monkeypatch.setattr(vocabulary, name, value)
    data = erdos_renyi_graph(1600, 8, 4, seed=0)
    model = HAWE(data, 8, walk_length=12, walks_per_node=256, seed=0)
    assert len(model.lexicon) == 400 and sum(len(nodes) for nodes, _ in model.solver.survey) < 500
    assert torch.equal(fitted(model)().any(1), ~model.isolated())
    torch.testing.assert_close(model.embed(data), model.embeddings())


@pytest.mark.parametrize("model_class", [HAWE, CHAWE])
def test_direction_within_one_type_tells_roles_apart(model_class, tmp_path):
    """Node 0 is followed by three others, and node 4 follows three."""
    data = hetero({"user": 8}, {FOLLOWS: [(1, 0), (2, 0), (3, 0), (4, 5), (4, 6), (4, 7)]})
    gaps = []
    for directed in (False, True):
        model = model_class(data, 8, directed=directed, seed=0).fit(progress=False)
        gaps.append(float((model()[0] - model()[4]).detach().norm() / model()[0].detach().norm()))
    assert gaps[0] < 0.1 and gaps[1] > 1
    assert "-in->" in "".join(map(model.lexicon.decode, range(len(model.lexicon))))
    model.save(tmp_path / "model.pt")
    embedded = model_class.load(tmp_path / "model.pt").embed(data)
    torch.testing.assert_close(embedded, model.embeddings())


def test_shared_tails_give_embed_the_fitted_vectors(monkeypatch):
    monkeypatch.setattr(replay, "MIN_EDGES_FOR_TAILS", 0)
    data = planted_graph(60, 30, 5, seed=0)
    model, fresh = (HAWE(data, 8, share_tails=s, seed=0).fit(progress=False) for s in (True, False))
    torch.testing.assert_close(model.embed(data), model.embeddings())
    assert not torch.allclose(model(), fresh())


def test_more_dimensions_than_nodes_reconstruct_the_counts():
    model = HAWE(pinwheel_graph(4), 2048, seed=0).fit(progress=False)
    nodes = np.arange(model.schema.total_nodes)
    counts = Counts.stack(list(model.stream_counts(model.sampler, nodes)))
    rebuilt = (model() @ model.solver.pattern_vectors.t()).detach().numpy()
    expected = np.sqrt(counts.value / model.sampler.counts_per_node)
    np.testing.assert_allclose(rebuilt[counts.entry_nodes(), counts.token], expected, atol=1e-4)
