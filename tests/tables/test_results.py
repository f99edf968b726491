import os
import shutil
from itertools import count
from pathlib import Path

import pytest
import torch

from pyg_hetero_walks import from_tables
from pyg_hetero_walks.nn import RFRL, WalkModel
from pyg_hetero_walks.tables import read_embeddings, read_graph, similar, write_embeddings
from tests.helpers import BUYS

FIRST_RELEASE = Path(__file__).parent / "saved/first_release"


def save(folder, value, types=("a", "b"), **options):
    vectors = {t: torch.full((1, 2), value) for t in types}
    write_embeddings(folder, vectors, {t: ["x"] for t in types}, **options)


def values(folder):
    return {t: z[0, 0].item() for t, z in read_embeddings(folder)[0].items()}


def break_at(step, action, monkeypatch):
    replace, calls = os.replace, count()
    monkeypatch.setattr(os, "replace", lambda *a: action() if next(calls) == step else replace(*a))


@pytest.mark.parametrize("step", range(5))
@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_failed_overwrite_leaves_the_earlier_result(step, error, tmp_path, monkeypatch):
    def fail():
        raise error

    save(tmp_path, 1.0)
    break_at(step, fail, monkeypatch)
    with pytest.raises(error):
        save(tmp_path, 2.0, ("b", "c"), overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["a.parquet", "b.parquet"]
    assert values(tmp_path) == {"a": 1, "b": 1}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("had_result", "step"), [(False, 0), (False, 2), (True, 2), (True, 4)])
def test_a_killed_run_is_undone_and_blocks_nothing(had_result, step, tmp_path, monkeypatch):
    if had_result:
        save(tmp_path, 1.0)
    if (child := os.fork()) == 0:
        try:
            break_at(step, lambda: os._exit(9), monkeypatch)
            save(tmp_path, 2.0, overwrite=True)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    if had_result:
        assert values(tmp_path) == {"a": 1, "b": 1}
    save(tmp_path, 3.0, overwrite=had_result)
    assert values(tmp_path) == {"a": 3, "b": 3} and len(os.listdir(tmp_path)) == 2


def test_overwrite_takes_the_whole_result_and_no_model_saved_beside_it(tmp_path):
    data, ids = from_tables({BUYS: {"user": ["a", "b"], "item": ["x", "x"]}})
    model = RFRL(data, 4)
    write_embeddings(tmp_path, model.embeddings(), ids, model, data=data)
    save(tmp_path, 1.0, overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["a.parquet", "b.parquet"]
    model.save(tmp_path / "model.pt")
    save(tmp_path, 2.0, overwrite=True)
    assert (tmp_path / "model.pt").exists()
    with pytest.raises(ValueError, match="both read and changed"):
        save(tmp_path, 3.0, overwrite=True, keep=[tmp_path / "a.parquet"])
    with pytest.raises(ValueError, match="both read and changed"):
        save(tmp_path / "inside a folder of parts", 3.0, keep=[tmp_path])


def test_a_folder_of_the_first_release_opens_and_can_be_replaced(tmp_path):
    folder = shutil.copytree(FIRST_RELEASE, tmp_path / "result")
    vectors, ids = read_embeddings(folder)
    assert ids == {"user_id": ["ann", "bob", "cy"], "item": ["tea", "jam", "saw"]}
    assert torch.allclose(WalkModel.load(folder / "model.pt")("item"), vectors["item"], atol=1e-6)
    found = similar(vectors, ids, "user_id", "ann").to_pydict()
    assert found["target"] == ["bob", "cy"]
    assert found["score"] == pytest.approx([0.685, -0.916], abs=1e-3)
    with pytest.raises(ValueError, match="Run `embed` again"):
        read_graph(folder)
    save(folder, 1.0, overwrite=True)
    assert sorted(os.listdir(folder)) == ["a.parquet", "b.parquet"]
