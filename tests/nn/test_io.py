import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.nn import HAWE, RFRL, WalkModel, io
from tests.helpers import BUYS, shop
from tests.nn.models import MODELS, assert_same_vectors, every_model, fitted

SAVED = Path(__file__).parent / "saved"


@every_model
def test_a_saved_model_answers_without_its_graph_and_trains_with_it(make, tmp_path):
    model, path = fitted(make(shop(), weight_attr="w", walk_length=np.int64(5))), tmp_path / "m.pt"
    model.save(path)
    assert torch.load(path, weights_only=True)["version"] == io.FORMAT_VERSION
    alone = type(model).load(path)
    assert_same_vectors(alone, model)
    assert torch.equal(alone.isolated(), model.isolated())
    with pytest.raises(ValueError, match=r"load\(path, data\)"):
        alone.fit()
    alone.save(path)
    assert_same_vectors(WalkModel.load(path), model)
    assert_same_vectors(fitted(WalkModel.load(path, shop())), fitted(model))
    with pytest.raises(ValueError, match="node counts"):
        WalkModel.load(path, shop().subgraph({"user": torch.arange(4)}))


def test_scores_features_and_new_graphs_survive_saving(tmp_path):
    data, pairs, path = shop(), torch.tensor([[0, 1, 2], [3, 2, 0]]), tmp_path / "m.pt"
    data["item"].x = torch.randn(4, 3)
    model = fitted(RFRL(data, 8, use_features=True, bias={BUYS: 2}))
    model.save(path)
    assert torch.equal(RFRL.load(path).score(BUYS, pairs), model.score(BUYS, pairs))
    torch.testing.assert_close(RFRL.load(path, data).embed(data), model.embeddings())
    (model := fitted(HAWE(data, 8, use_relations=True))).save(path)
    torch.testing.assert_close(HAWE.load(path).embed(data), model.embeddings())


@pytest.mark.parametrize("name", [*MODELS, "rfrl-features"])
def test_files_of_format_1_still_open(name):
    expected = torch.load(SAVED / "format_1_vectors.pt", weights_only=True)[name]
    for data in (None, shop()):
        torch.testing.assert_close(WalkModel.load(SAVED / f"format_1_{name}.pt", data)(), expected)


def test_a_checkpoint_of_format_1_still_resumes(tmp_path):
    path = shutil.copy(SAVED / "format_1_checkpoint.pt", tmp_path)
    stopped = WalkModel.load(path, shop())
    assert torch.load(path)["progress"]["step"] == 3
    resumed = fitted(RFRL(shop(), 4, seed=0), checkpoint=path)
    assert torch.load(path)["progress"]["step"] == 6
    # Three Adagrad steps at a rate of 0.1 move a row of 4 entries by at most 0.6.
    assert 0 < (resumed.embedding - stopped.embedding).norm(dim=1).max() <= 0.6


def test_bad_files_are_refused_with_the_reason(tmp_path):
    path, model = tmp_path / "m.pt", RFRL(shop(), 8)
    model.save(path)
    whole, content = path.read_bytes(), torch.load(path, weights_only=True)
    with pytest.raises(ValueError, match="holds a RFRL, not a HAWE"):
        HAWE.load(path)
    weights = model.embedding.detach().numpy().tobytes()
    for damaged in (b"", whole[: len(whole) // 2], whole.replace(weights, weights[::-1])):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="truncated, damaged"):
            RFRL.load(path)
    for other, message in (
        (content | {"version": 99}, "newer"),
        (model.state_dict(), "state_dict"),
        (model, "not written"),
    ):
        torch.save(other, path)
        with pytest.raises(ValueError, match=message):
            RFRL.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "m.pt"
    path.write_bytes(b"old")

    def fail(content, file):
        file.write(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(torch, "save", fail)
    with pytest.raises(OSError, match="disk full"):
        RFRL(shop(), 8).save(path)
    assert [(p, p.read_bytes()) for p in tmp_path.iterdir()] == [(path, b"old")]


def stopped_at(model, step, stop):
    losses, loss = [], model.loss

    def counting(batch):
        losses.append(loss(batch))
        if len(losses) == step:
            stop()
        return losses[-1]

    model.loss = counting
    return losses


@pytest.mark.parametrize("name", ["rfrl", "hawe-sgd"])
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
    for _ in range(2):
        assert_same_vectors(fitted(make(data), **options), whole)


@every_model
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
