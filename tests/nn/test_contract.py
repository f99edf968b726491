"""What every walk model promises."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor, wait
from inspect import signature

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.nn import HAWE, RFRL
from pyg_hetero_walks.nn.ops import stored_gradient
from tests.helpers import BUYS, assert_same_graph, default_float64, graphs, hetero, shop
from tests.nn.models import assert_same_vectors, every_model, every_trained_model, fitted


@pytest.fixture(scope="module")
def data():
    return planted_graph(120, 60, 12, seed=0)


@every_model
def test_forward(make, capsys):
    data = shop()
    model = make(data).fit()
    assert "100%" in capsys.readouterr().err
    assert_same_graph(data, shop())
    assert model("item").shape == (4, 16)
    assert torch.equal(model("item", torch.tensor([3, 0])), model("item")[[3, 0]])
    assert torch.equal(model(), torch.cat([model(name) for name in data.node_types]))
    assert model.isolated("user").tolist() == [False] * 4 + [True]
    assert torch.equal(model().any(1), ~model.isolated())
    with pytest.raises(ValueError, match="Unknown node type"):
        model("usr")
    with pytest.raises(ValueError, match="holds 4"):
        model("item", [4])


@every_model
@settings(max_examples=10)
@given(data=graphs(), directed=st.booleans(), dim=st.sampled_from([1, 3, 40]))
def test_any_graph_gives_finite_vectors(make, data, directed, dim):
    model = fitted(make(data, embedding_dim=dim, directed=directed, weight_attr="w"), 2)
    assert model().isfinite().all() and not model()[model.isolated()].any()


@every_model
def test_one_edge_awkward_names_and_plain_data(make):
    names = {"a.b": 1, "type": 1, "training": 0, "items": 2}
    data = hetero(names, {("a.b", "x__y", "type"): [(0, 0)], ("items", "", "training"): []})
    assert fitted(make(data))().isfinite().all()
    assert fitted(make(Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=3)))().shape == (
        3,
        16,
    )


@every_trained_model
@pytest.mark.parametrize("stock", [None, torch.optim.Adam, torch.optim.SGD])
def test_a_users_own_loop_lowers_the_loss(make, stock, data):
    model = fitted(make(data), 1)
    model.reset_parameters()
    optimizer = model.optimizer() if stock is None else stock(model.parameters(), lr=0.01)
    held_out, before = list(model.loader(64)), model("user").detach()
    first = sum(model.loss(batch).item() for batch in held_out)
    for _ in range(4):
        for batch in model.loader(batch_size=64, shuffle=True):
            optimizer.zero_grad()
            model.loss(batch).backward()
            optimizer.step()
    assert stored_gradient(model.embedding).is_sparse == (stock is None)
    assert sum(model.loss(batch).item() for batch in held_out) < first
    assert not torch.equal(model("user"), before)


@pytest.mark.parametrize(
    "make", [RFRL, lambda data, **k: HAWE(data, solver="sgd", walks_per_node=32, **k)]
)
def test_fit_is_that_same_loop(make, data):
    model = make(data, seed=0)
    optimizer = model.optimizer()
    for _ in range(2):
        for batch in model.loader():
            optimizer.zero_grad()
            model.loss(batch).backward()
            optimizer.step()
    assert_same_vectors(model, fitted(make(data, seed=0), 2))


@every_trained_model
@pytest.mark.filterwarnings("ignore:.*fork")
def test_batches_are_fresh_each_epoch_and_the_same_with_workers(make, data):
    def losses(num_workers):
        model = fitted(make(data))
        loader = model.loader(100, shuffle=False, num_workers=num_workers)
        return [[model.loss(batch).item() for batch in loader] for _ in range(2)]

    first, second = losses(0)
    assert first != second and [first, second] == losses(2)


@every_model
@pytest.mark.parametrize("threads", [1, 2])
def test_a_seed_fixes_the_result_and_leaves_torch_alone(make, threads):
    torch.set_num_threads(threads)
    data, state = planted_graph(1500, 600, 30, seed=0), torch.get_rng_state()
    model = fitted(make(data), 1)
    assert torch.equal(state, torch.get_rng_state())
    assert_same_vectors(model, fitted(make(data), 1))
    assert not torch.equal(model(), fitted(make(data, seed=1), 1)())


@every_model
def test_without_a_seed_torch_decides(make, data):
    models = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        models.append(fitted(make(data, seed=None), 1))
    assert_same_vectors(*models[:2])
    assert not torch.equal(models[0](), models[2]())


@every_model
def test_reset_parameters_starts_over(make, data):
    model = fitted(make(data))
    trained = copy.deepcopy(model)
    model.reset_parameters()
    assert_same_vectors(model, make(data))
    assert_same_vectors(fitted(model), trained)
    assert_same_vectors(pickle.loads(pickle.dumps(model)), trained)


@every_model
def test_state_dict_moves_a_model(make, data):
    model, file = fitted(make(data)), io.BytesIO()
    torch.save(model.state_dict(), file)
    other = make(data, seed=9)
    parameters = list(other.parameters())
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert_same_vectors(model, other)
    assert all(a is b for a, b in zip(parameters, other.parameters(), strict=True))
    assert_same_vectors(fitted(model), fitted(other))


@every_model
def test_weights_of_another_graph_or_model_are_refused_untouched(make):
    state = make(hetero({"user": 3, "item": 2}, {BUYS: [(0, 0)]})).state_dict()
    other_graph = hetero({"user": 2, "item": 3}, {BUYS: [(0, 0)]})
    model = make(other_graph)
    with pytest.raises(ValueError, match="node counts"):
        model.load_state_dict(state)
    with pytest.raises(ValueError, match="embedding_dim"):
        model.load_state_dict(make(other_graph, embedding_dim=8).state_dict())
    assert_same_vectors(model, make(other_graph))


@every_model
def test_forward_follows_the_parameters_and_passes_gradients(make, data):
    model = fitted(make(data))
    before = model("user").detach()
    model.embedding.data.mul_(2)
    torch.testing.assert_close(model("user"), 2 * before)
    model("user").zero_()
    with torch.inference_mode():
        torch.testing.assert_close(model("user"), 2 * before)

    own = hasattr(model, "optimizer")
    optimizer = model.optimizer(lr=0.01) if own else torch.optim.SGD(model.parameters(), lr=1)
    losses = []
    for _ in range(5):
        optimizer.zero_grad()
        for name in ("user", "item"):
            (loss := model(name).square().mean()).backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses == sorted(losses, reverse=True) and losses[-1] < losses[0]


@every_model
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_dtypes_train(make, dtype, data):
    single, other = fitted(make(data), 1), fitted(make(data).to(dtype), 1)
    assert other().dtype == dtype
    assert torch.cosine_similarity(other().float(), single()).mean() > 0.95


@every_model
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_runs_the_same_objective(make, data):
    on_cpu, on_gpu = make(data), make(data.clone().cuda())
    if hasattr(on_cpu, "loss"):
        batch = next(iter(on_cpu.loader()))
        losses = on_gpu.loss(batch).cpu(), on_cpu.loss(batch)
        torch.testing.assert_close(*losses, rtol=1e-3, atol=1e-4)
    assert fitted(on_gpu)().is_cuda and on_gpu.embed(data)["user"].is_cuda
    assert torch.cosine_similarity(on_gpu().cpu(), fitted(on_cpu)()).mean() > 0.95


@every_trained_model
@pytest.mark.parametrize(
    "options", [{"embedding_dim": 0}, {"walk_length": -1}, {"window": 0}, {"seed": 1.5}]
)
def test_bad_arguments(make, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make(shop(), **options)


@every_trained_model
@pytest.mark.parametrize("options", [{"epochs": 0}, {"batch_size": 0}, {"distributed": True}])
def test_bad_fit_arguments(make, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make(shop()).fit(**options)


@every_model
def test_options_are_frozen_and_show_in_the_signature(make):
    parameters = signature(make.func).parameters
    assert list(parameters)[:2] == ["data", "embedding_dim"]
    assert parameters["embedding_dim"].default == 128 and parameters["directed"].default is False
    with pytest.raises(TypeError, match="sead"):
        make(shop(), sead=0)
    with pytest.raises(AttributeError):
        make(shop()).options.seed = 1


@every_model
def test_one_row_follows_an_edit_of_any_other(make):
    model = fitted(make(planted_graph(400, 200, 12, seed=0)), 1)
    for edit in (lambda table: table.data, lambda table: table.detach()):
        model("user", [3])
        edit(model.embedding)[401, 1] += 5
        fresh = copy.deepcopy(model)
        assert torch.equal(model("user", [3]), fresh("user", [3])) and torch.equal(model(), fresh())


@every_trained_model
def test_an_optimizer_leaves_nothing_armed(make, data):
    model = make(data)
    first, second, *_ = model.loader(40)
    model.optimizer().zero_grad()
    for batch in (first, second):
        model.loss(batch).backward()
    assert stored_gradient(model.embedding).is_sparse
    (expected,) = torch.autograd.grad(model.loss(first) + model.loss(second), model.embedding)
    before = model.embedding.detach().clone()
    torch.optim.Adam(model.parameters()).step()
    torch.testing.assert_close(model.embedding.grad, expected.to_dense())
    assert not torch.equal(model.embedding, before)


@every_model
@pytest.mark.parametrize(
    "mode", [default_float64, torch.inference_mode, torch.no_grad, lambda: torch.autocast("cpu")]
)
def test_torchs_modes_change_nothing(make, mode, data):
    data = data.clone()
    data["user"].x = torch.randn(120, 5)
    options = {"use_features": True} if "use_features" in signature(make.func).parameters else {}
    with mode():
        model = fitted(make(data, **options), 1)
        vectors, placed = model("user"), model.embed(data)["user"]
    expected = fitted(make(data, **options), 1)
    assert torch.cosine_similarity(vectors.float(), expected("user")).mean() > 0.99
    assert torch.cosine_similarity(placed.float(), expected.embed(data)["user"]).mean() > 0.99


@every_model
def test_fits_in_two_threads_leave_each_other_alone(make):
    torch.set_num_threads(2)
    data, seen = planted_graph(1500, 600, 30, seed=0), set()
    alone = fitted(make(data), 1)
    with ThreadPoolExecutor(2) as pool:
        fits = [pool.submit(lambda: fitted(make(data), 1)) for _ in range(2)]
        while wait(fits, 0.01).not_done:
            with ThreadPoolExecutor(1) as newcomer:
                seen.add(newcomer.submit(torch.get_num_threads).result())
    assert seen <= {2}
    for fit in fits:
        assert_same_vectors(fit.result(), alone)


@every_model
def test_directed_graphs_tell_the_nodes_that_edges_only_enter_apart(make):
    data = planted_graph(120, 60, 12, seed=0).edge_type_subgraph([BUYS])
    items = fitted(make(data, directed=True))("item").detach()
    assert len(items.round(decimals=3).unique(dim=0)) > 50
