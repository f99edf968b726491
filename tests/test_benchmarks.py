import os
from importlib import import_module

import pytest
import torch

from benchmarks import harness, proximity
from benchmarks.shortfalls import explained_shortfalls
from pyg_hetero_walks.datasets import planted_graph

pytestmark = pytest.mark.filterwarnings("ignore")

# These start whole new interpreters or repeat another experiment's code.
LEFT_OUT = {"start_up", "huge", "hetero-walks embed"}


@pytest.fixture(autouse=True)
def restore_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())


@pytest.mark.parametrize(
    "script", ["proximity", "spectral", "roles", "pipelines", "walks", "scale"]
)
def test_quick_mode_runs_every_experiment(script, tmp_path):
    experiments = {
        k: e
        for k, e in import_module(f"benchmarks.{script}").EXPERIMENTS.items()
        if k not in LEFT_OUT
    }
    methods = {method for e in experiments.values() for method in e.methods} - LEFT_OUT
    harness.main(
        script, experiments, ["--quick", "--out", str(tmp_path / "r"), "--methods", *methods]
    )
    rows = harness.read_results(tmp_path / "r")
    assert {run.experiment for run in rows} == set(experiments)
    assert all("torch " in row["versions"] and row["hardware"] for row in rows.values())


def test_a_graph_of_your_own_and_resuming(tmp_path):
    torch.save(planted_graph(100, 50, 8, seed=0).to_dict(), tmp_path / "graph.pt")
    arguments = [
        "compare",
        "--datasets",
        f"{tmp_path / 'graph.pt'}:item",
        "--out",
        str(tmp_path / "r"),
        "--seeds",
        "0",
    ]
    harness.main("proximity", proximity.EXPERIMENTS, [*arguments, "--methods", "RFRL"])
    first = (tmp_path / "r").read_text()
    harness.main(
        "proximity", proximity.EXPERIMENTS, [*arguments, "--methods", "RFRL", "popularity"]
    )
    assert (tmp_path / "r").read_text().startswith(first)
    ours, trivial = harness.read_results(tmp_path / "r").values()
    assert ours["micro_f1@50"] > 0.8 and ours["auc"] > trivial["auc"] and ours["seconds"] > 0


def test_the_report_refuses_a_peer_below_a_trivial_baseline_without_a_reason():
    scores = {"popularity": (0.7, 0.1), "ProNE": (0.6, 0.2), "RFRL": (0.8, 0.2)}
    methods = {name: [{"auc": auc, "recall": recall}] for name, (auc, recall) in scores.items()}
    assert "ProNE. Most of imdb" in explained_shortfalls("imdb", methods)
    with pytest.raises(ValueError, match=r"\['ProNE'\] is below that of popularity"):
        explained_shortfalls("yelp", methods)
    with pytest.raises(ValueError, match=r"Recall@20 of \['RFRL'\]"):
        explained_shortfalls("imdb", methods | {"RFRL": [{"auc": 0.8, "recall": 0.05}]})
    roles = {"majority class": [{"accuracy": 0.6}], "HAWE": [{"accuracy": 0.5}]}
    with pytest.raises(ValueError, match=r"\['HAWE'\] is below that of majority class"):
        explained_shortfalls("airports", roles, for_roles=True)
