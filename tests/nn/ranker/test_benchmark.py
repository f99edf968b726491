import os

import pytest

from benchmarks import harness, ranking


@pytest.mark.filterwarnings("ignore")
def test_quick_mode_runs_every_experiment(tmp_path, monkeypatch):
    pytest.importorskip("implicit")
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr("pyg_hetero_walks.nn.ranker.hiding._ENOUGH_SOURCES", 200)
    monkeypatch.setattr("pyg_hetero_walks.nn.ranker.training._MIN_STEPS", 16)
    harness.main("ranking", ranking.EXPERIMENTS, ["--quick", "--out", str(tmp_path / "r")])
    rows = harness.read_results(tmp_path / "r")
    assert {run.experiment for run in rows} == set(ranking.EXPERIMENTS)
    compared = {run.method: row for run, row in rows.items() if run.experiment == "compare"}
    for method in ("three steps", "LinkRanker"):
        assert compared[method]["recall"] > compared[method]["popularity_recall"]
