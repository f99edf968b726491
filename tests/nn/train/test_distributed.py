import os
import socket
import subprocess
import sys

import pytest
import torch

from pyg_hetero_walks.evaluation import node_classification
from pyg_hetero_walks.nn import HAWE, RFRL
from pyg_hetero_walks.nn.hawe import vocabulary
from tests.nn.train import rank_script


def torchrun(folder, die_at):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        *launch,
        rank_script.__file__,
        folder,
        str(die_at),
    ]
    loopback = {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
    }
    return subprocess.run(
        command, env=os.environ | loopback, capture_output=True, text=True, timeout=300
    )


def test_two_ranks_match_one_and_resume_after_a_rank_dies(tmp_path, monkeypatch):
    assert torchrun(tmp_path, die_at=40).returncode != 0
    assert not (tmp_path / "0.pt").exists()
    finished = torchrun(tmp_path, die_at=0)
    assert finished.returncode == 0, finished.stderr
    first, second = (torch.load(tmp_path / f"{rank}.pt", weights_only=True) for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert torch.equal(first["resumed"], first["whole"])

    data = rank_script.graph()
    single = RFRL(data, 16, seed=0).fit(progress=False)
    assert first["steps"] <= single.clock.epoch * len(single.loader()) - 38
    scores = [
        node_classification({"user": z[:900]}, "user", data["user"].y)["accuracy"].mean
        for z in (first["whole"], single())
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.01)

    monkeypatch.setattr(vocabulary, "MAX_ENTRIES", 0)
    monkeypatch.setattr(vocabulary, "MIN_ENTRIES_PER_TYPE", 1)
    torch.testing.assert_close(first["hawe"], HAWE(data, 16, seed=0).fit(progress=False)())
