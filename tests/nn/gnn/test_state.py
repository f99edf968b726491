"""What a baseline stores, and what it leaves alone in its process."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch_geometric.transforms import RandomNodeSplit

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.nn import HAN, HGT
from tests.helpers import BUYS, default_float64
from tests.nn.gnn.stored import CASES, PATH, build
from tests.nn.models import assert_same_vectors, fitted

both = pytest.mark.parametrize("model_class", [HAN, HGT])


@pytest.fixture
def data():
    data = RandomNodeSplit(num_val=0.2, num_test=0.2)(planted_graph(100, 50, 8, seed=0))
    data["user"].x = 50 * torch.randn(100, 3)
    return data


@both
@pytest.mark.parametrize("target", [None, "user"])
def test_a_state_dict_restores_a_model_without_a_seed(model_class, target, data):
    model, file = fitted(model_class(data, 8, target=target)), io.BytesIO()
    torch.save({name: value.clone() for name, value in model.state_dict().items()}, file)
    restored = model_class(data, 8, target=target)
    restored.embeddings()
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert_same_vectors(model, restored)
    assert_same_vectors(model, copy.deepcopy(model))


@pytest.mark.parametrize("case", CASES)
def test_state_dicts_of_the_first_release_give_the_same_vectors(case):
    (state, vectors), model, again = (
        torch.load(PATH, weights_only=True)[case],
        *map(build, [case] * 2),
    )
    model.load_state_dict(state)
    torch.testing.assert_close(model(), vectors)
    again.load_state_dict(fitted(model, 1).state_dict())
    assert_same_vectors(model, again)


@both
@pytest.mark.parametrize("batch_size", [None, 512])
def test_fits_in_two_threads_do_not_meet(model_class, batch_size, data):
    def fit(seed):
        return fitted(model_class(data, 8, seed=seed), 2, batch_size=batch_size)

    state = torch.get_rng_state()
    alone = [fit(0), fit(1)]
    assert torch.equal(state, torch.get_rng_state())
    torch.set_num_threads(2)
    with ThreadPoolExecutor(2) as pool:
        running = [pool.submit(fit, seed) for seed in (0, 1)]
        torch.manual_seed(1)
        drawn = torch.cat([torch.rand(1) for _ in range(2000)])
    for model, future in zip(alone, running, strict=True):
        assert_same_vectors(model, future.result())
    torch.manual_seed(1)
    assert torch.equal(drawn, torch.cat([torch.rand(1) for _ in range(2000)]))
    assert torch.get_num_threads() == 2


@both
@pytest.mark.parametrize("target", [None, "user"])
@pytest.mark.parametrize(
    "mode", [torch.inference_mode, torch.no_grad, lambda: torch.autocast("cpu")]
)
def test_the_callers_mode_changes_nothing(model_class, target, mode, data):
    with mode():
        inside = fitted(model_class(data.clone(), 8, target=target, seed=0), 2)
        assert inside.loss(next(iter(inside.loader()))).isfinite()
    assert_same_vectors(inside, fitted(model_class(data, 8, target=target, seed=0), 2))


@both
def test_float64(model_class, data):
    data[BUYS].edge_weight = torch.rand(data[BUYS].num_edges)
    data["item"].x = torch.eye(50)
    with default_float64():
        assert fitted(model_class(data, 8), 1, batch_size=512)().dtype == torch.float64
    assert fitted(model_class(data, 8, target="user").double(), 1)().dtype == torch.float64


@both
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("target", "batch_size"), [(None, None), (None, 512), ("user", 32)])
def test_on_a_gpu_no_generator_is_touched(model_class, target, batch_size, data, monkeypatch):
    data[BUYS].edge_weight, data["item"].x = torch.rand(data[BUYS].num_edges), torch.eye(50)
    on_cpu, before = model_class(data, 8, target=target, seed=0), torch.cuda.get_rng_state_all()
    with monkeypatch.context() as patch:
        for name in ("get_rng_state", "set_rng_state", "manual_seed_all"):
            patch.setattr(torch.cuda, name, lambda *_: pytest.fail("A GPU's generator was used"))
        model = model_class(data.clone().cuda(), 8, target=target, seed=0)
        torch.testing.assert_close(model().cpu(), on_cpu(), atol=1e-4, rtol=1e-3)
        assert fitted(model, 2, batch_size=batch_size)().is_cuda
    assert all(map(torch.equal, before, torch.cuda.get_rng_state_all()))
    on_cpu.load_state_dict(model.state_dict())
    torch.testing.assert_close(model().cpu(), on_cpu(), atol=1e-4, rtol=1e-3)
