import enum
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import HeteroData

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.nn import HAWE, RFRL, LinkRanker, WalkModel, io
from tests.helpers import BUYS, hetero, shop
from tests.nn.models import assert_same_vectors, every_model, fitted

SAVED = Path(__file__).parent / "saved"


@every_model
def test_a_saved_model_answers_without_its_graph_and_trains_with_it(make, tmp_path):
    model, path = fitted(make(shop(), weight_attr="w", seed=np.int64(5))), tmp_path / "m.pt"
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


@pytest.mark.parametrize(
    "name", ["rfrl", "rfrl-features", "hawe", "hawe-sgd", "chawe", "chawe-sgd"]
)
def test_files_of_format_1_still_open(name):
    expected = torch.load(SAVED / "format_1_vectors.pt", weights_only=True)[name]
    for data in (None, shop()):
        torch.testing.assert_close(WalkModel.load(SAVED / f"format_1_{name}.pt", data)(), expected)


@pytest.mark.parametrize("name", ["spectral", "rfrl", "hawe", "chawe", "ranker"])
def test_files_of_format_2_still_open(name):
    """Version 0.2.0 wrote them, with their graph and what they answered."""
    stored = torch.load(SAVED / "format_2_answers.pt", weights_only=True)
    data, path = HeteroData.from_dict(stored["graph"]), SAVED / f"format_2_{name}.pt"
    if name == "ranker":
        answer = LinkRanker.load(path, data).score(BUYS, stored["pairs"])
    else:
        answer = WalkModel.load(path)()
        assert WalkModel.load(path, data)().equal(answer)
    torch.testing.assert_close(answer, stored[name], rtol=1e-3, atol=1e-3)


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


def test_a_full_disk_is_an_os_error(tmp_path):
    resource = pytest.importorskip("resource")
    model = RFRL(planted_graph(100, 50, 8, seed=0))
    model.save(tmp_path / "m.pt")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**4, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            model.save(tmp_path / "m.pt")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_same_vectors(RFRL.load(tmp_path / "m.pt"), model)


@every_model
def test_names_and_options_of_any_type_load(make, tmp_path):
    class Name(enum.StrEnum):
        USER = "user"
        WEIGHT = "w"

    buys = (Name.USER, np.str_("buys"), np.str_("item"))
    data = hetero({Name.USER: 2, buys[2]: np.int32(2)}, {buys: [(0, 0), (1, 0)]}, {buys: [1, 2]})
    options = {"weight_attr": Name.WEIGHT, "rev_edge_types": {buys: None}, "directed": np.False_}
    model = fitted(make(data, embedding_dim=np.int16(4), **options))
    model.save(tmp_path / "m.pt")
    assert_same_vectors(WalkModel.load(tmp_path / "m.pt", data), model)
