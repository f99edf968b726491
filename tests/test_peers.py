"""A peer near chance, or a search that stops too soon, would flatter our models."""

import pytest

from benchmarks import tuning
from benchmarks.peers import PEERS
from benchmarks.task import Fitted, Task
from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.evaluation import node_classification
from tests.helpers import BUYS

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def task():
    return Task(planted_graph(200, 60, 8, mixing=0.1, seed=0), "user", BUYS, 16, 0, {}, {})


def test_the_search_keeps_the_best_round_of_the_best_setting(task, monkeypatch):
    curves, seen = {1: [0.5, 0.6], 2: [0.4, 0.3, 0.7, 0.7, 0.6, 0.6, 0.99], 3: [0.6], 4: [1.0]}, []

    def train(own, size):
        seen.append((size, own.data is task.data))
        yield from map(Fitted, curves[size])

    monkeypatch.setattr(tuning, "validation_score", lambda fitted, *_: fitted.embeddings)
    assert tuning.Tuned(train, {"size": (1, 2, 3, 4)})(task).embeddings == 0.7
    assert seen == [(1, False), (2, False), (3, False), (2, True)]
    assert task.row["chosen"] == "size=2, rounds=3" and task.row["cpu_seconds"] >= 0


@pytest.mark.parametrize(
    ("name", "rounds"),
    [("PyG MetaPath2Vec", 10), ("TransE", 3), ("R-GCN", 2), ("HDGI", 2), ("HeGAN", 2)],
)
def test_peers_find_planted_communities(name, rounds, task):
    peer = PEERS[name]
    fitted = peer._fit(task, {key: values[0] for key, values in peer.options.items()}, rounds)
    scores = node_classification(fitted.embeddings, "user", task.data["user"].y, repeats=1)
    assert scores["micro_f1"].mean > 0.8
