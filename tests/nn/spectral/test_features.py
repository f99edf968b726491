import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.evaluation import node_classification, node_clustering
from pyg_hetero_walks.nn import RFRL, HeteroSpectral
from pyg_hetero_walks.nn.spectral import reduction
from tests.helpers import shop
from tests.nn.models import fitted


def with_features(convert):
    """The edges say nothing about the classes, and one of the features everything."""
    data, rng = planted_graph(300, 200, 8, mixing=1, seed=0), np.random.default_rng(0)
    x = torch.tensor(rng.random((300, 60)) < 0.02).float()
    x[:, :4] = F.one_hot(data["user"].y)
    data["user"].x = convert(x)
    return data


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("offset", [0, 100])
def test_features_help_whatever_their_form_and_scale(offset):
    def vectors(convert):
        return fitted(
            RFRL(with_features(lambda x: convert(x + offset)), 16, use_features=True, seed=0)
        ).embeddings()

    plain = vectors(lambda x: x)
    assert (
        node_classification(plain, "user", with_features(lambda x: x)["user"].y)["accuracy"].mean
        > 0.8
    )
    for convert in (
        lambda x: x.to_sparse_csr(),
        lambda x: x.long(),
        lambda x: x * 2.0 ** torch.arange(-30, 30),
    ):
        torch.testing.assert_close(vectors(convert), plain, atol=1e-3, rtol=0)


@pytest.mark.parametrize("x", [torch.ones(5, 3), torch.zeros(5, 3), torch.arange(5)])
def test_constant_and_single_features(x):
    data = shop()
    data["user"].x = x
    assert fitted(RFRL(data, 301, use_features=True))().isfinite().all()


@pytest.mark.parametrize("convert", [lambda x: x, lambda x: x.to_sparse(), lambda x: x + 1])
def test_large_features_are_fitted_on_a_sample_and_reduced_in_chunks(convert, monkeypatch):
    monkeypatch.setattr(reduction, "_VALUES_PER_CHUNK", 600)
    monkeypatch.setattr(reduction, "_MIN_SAMPLE_ROWS", 200)
    data = with_features(convert)
    z = RFRL(data, 32, use_features=True, seed=0).embeddings()
    assert node_classification(z, "user", data["user"].y)["accuracy"].mean > 0.8


def test_bad_features():
    with pytest.raises(ValueError, match="no node type has `x`"):
        RFRL(shop(), use_features=True)
    with pytest.raises(ValueError, match="'user' holds NaN"):
        RFRL(with_features(lambda x: x / x), use_features=True)


def accuracy(vectors, y):
    return node_classification({"user": vectors.detach()}, "user", y, repeats=3)["accuracy"].mean


@pytest.mark.parametrize(("mixing", "signal"), [(0.5, 0), (0.5, 0.5), (0.5, 4), (1, 4)])
def test_both_halves_are_as_good_as_the_better_one(mixing, signal):
    data = planted_graph(1000, 500, 20, mixing=mixing, seed=0)
    y = data["user"].y
    data["user"].x = signal * F.one_hot(y, 32) + torch.randn(1000, 32)
    z = fitted(HeteroSpectral(data, 64, use_features=True, seed=0))("user")
    assert accuracy(z, y) > max(accuracy(half, y) for half in z.chunk(2, dim=1)) - 0.02


def test_types_share_a_reduction_only_if_they_share_a_vocabulary():
    frequency = 0.3 * torch.rand(200) ** 4
    features = {
        name: (torch.rand(300, 200) < own).float()
        for name, own in (("a", frequency), ("b", frequency), ("c", frequency.flip(0)))
    }
    features |= {"d": torch.randn(300, 200), "e": 100 * torch.randn(300, 200)}
    found = reduction.fit_reductions(features, 8, torch.Generator())
    assert found["a"]["basis"] is found["b"]["basis"]
    assert len({id(own["basis"]) for own in found.values()}) == 4


def test_timestamps_keep_their_last_digits():
    data = planted_graph(300, 200, 8, mixing=1, seed=0)
    y = data["user"].y % 2
    data["user"].x = 1.7e9 + 10 * y.double() + torch.rand(300, dtype=torch.float64)
    assert accuracy(fitted(HeteroSpectral(data, 8, use_features=True, seed=0))("user"), y) > 0.97


def test_acm_with_features(real_dataset):
    data = real_dataset("acm")[0]
    scored = (
        fitted(HeteroSpectral(data, use_features=True, seed=0)).embeddings(),
        "paper",
        data["paper"].y,
    )
    assert node_classification(*scored, repeats=3)["micro_f1"].mean > 0.92
    assert node_clustering(*scored, repeats=1)["nmi"].mean > 0.66


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_state_that_was_loaded_to_the_gpu_still_encodes(tmp_path):
    data = with_features(lambda x: x).cuda()
    model = fitted(HeteroSpectral(data, 16, use_features=True, seed=0))
    torch.save(model.state_dict(), tmp_path / "state.pt")
    model.load_state_dict(torch.load(tmp_path / "state.pt", map_location="cuda"))
    torch.testing.assert_close(model.embed(data), model.embeddings())
    assert model.refit(data, progress=False)().is_cuda
