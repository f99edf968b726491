import shutil
import signal

import pytest
import torch

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.nn import RFRL, WalkModel
from tests.helpers import shop
from tests.nn.models import MODELS, assert_same_vectors, every_trained_model, fitted

trained_by_steps = pytest.mark.parametrize("name", ["rfrl", "hawe-sgd"])


def stopped_at(model, step, stop):
    losses, loss = [], model.loss

    def counting(batch):
        losses.append(loss(batch))
        if len(losses) == step:
            stop()
        return losses[-1]

    model.loss = counting
    return losses


@trained_by_steps
@pytest.mark.parametrize("by_ctrl_c", [True, False])
def test_an_interrupted_fit_resumes_to_the_same_result(name, by_ctrl_c, tmp_path):
    data, make = planted_graph(60, 30, 8, seed=0), MODELS[name]
    options = {
        "batch_size": 40,
        "checkpoint": tmp_path / "c.pt",
        "checkpoint_seconds": 1e6 * by_ctrl_c,
    }
    model = make(data)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    losses = stopped_at(
        model, 5, lambda: signal.raise_signal(signal.SIGINT) if by_ctrl_c else 1 / 0
    )
    with pytest.raises(KeyboardInterrupt if by_ctrl_c else ZeroDivisionError):
        fitted(model, **options)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert len(losses) == 5
    assert_same_vectors(WalkModel.load(tmp_path / "c.pt"), model)

    whole = fitted(make(data), batch_size=40)
    if by_ctrl_c:
        copy = shutil.copy(options["checkpoint"], tmp_path / "copy.pt")
        assert_same_vectors(fitted(model, **options | {"checkpoint": copy}), whole)
    for _ in range(2):
        assert_same_vectors(fitted(make(data), **options), whole)


@every_trained_model
def test_a_checkpoint_of_another_run_is_refused_and_kept(make, tmp_path):
    path = tmp_path / "c.pt"
    model = fitted(make(shop()), checkpoint=path)
    assert_same_vectors(fitted(make(shop()), checkpoint=path), model)
    for other, message in (
        (make(shop(), walk_length=3), "walk_length"),
        (make(shop(), weight_attr="w"), "graph"),
    ):
        with pytest.raises(ValueError, match=message):
            fitted(other, checkpoint=path)
    model.save(path)
    with pytest.raises(ValueError, match="not a checkpoint"):
        fitted(model, checkpoint=path)


@trained_by_steps
def test_a_checkpoint_neither_stands_in_for_training_nor_rolls_it_back(name, tmp_path):
    path, model, plain = tmp_path / "c.pt", MODELS[name](shop()), MODELS[name](shop())
    for epochs in (1, 1, 2):
        assert_same_vectors(fitted(model, epochs, checkpoint=path), fitted(plain, epochs))
    edited = MODELS[name](shop())
    fitted(MODELS[name](shop()), 2, checkpoint=tmp_path / "new.pt")
    edited.embedding.data.mul_(2)
    for other, file in ((fitted(model), path), (edited, tmp_path / "new.pt")):
        before = other().detach()
        with pytest.raises(ValueError, match="other weights"):
            fitted(other, 2, checkpoint=file)
        assert torch.equal(other(), before)


def test_a_run_without_a_seed_resumes_but_not_on_other_features(tmp_path):
    def run(x):
        data = shop()
        data["user"].x = x
        return fitted(RFRL(data, 8, use_features=True), checkpoint=tmp_path / "c.pt")

    x = torch.randn(5, 3)
    assert_same_vectors(run(x), run(x))
    with pytest.raises(ValueError, match="features of 'user'"):
        run(x.flip(0))


def test_a_checkpoint_that_cannot_be_written_stops_the_run_at_once(tmp_path):
    model = RFRL(shop(), 8)
    with pytest.raises(OSError, match="folder that exists"):
        fitted(model, checkpoint=tmp_path / "nowhere" / "c.pt")
    assert model.clock.epoch == 0


@trained_by_steps
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_run_on_the_gpu_resumes(name, tmp_path):
    data = planted_graph(60, 30, 8, seed=0).cuda()
    options = {"batch_size": 40, "checkpoint": tmp_path / "c.pt", "checkpoint_seconds": 0}
    stopped_at(model := MODELS[name](data), 5, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fitted(model, **options)
    resumed, whole = (
        fitted(MODELS[name](data), **options),
        fitted(MODELS[name](data), batch_size=40),
    )
    torch.testing.assert_close(resumed(), whole(), atol=1e-3, rtol=1e-2)
