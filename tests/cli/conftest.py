import shlex
from pathlib import Path

import pytest

from pyg_hetero_walks.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    buys = [f"U{user},{user % 2}0{item}" for user in range(8) for item in range(3)]
    Path("buys.csv").write_text("\n".join(["User;Item", *buys]).replace(",", ";"))
    Path("follows.tsv").write_text("when\tfollower\tfollowee\tn\nmon\tU0\tU2\t3\n")

    def run(command):
        capsys.readouterr()
        return main(shlex.split(command)), *capsys.readouterr()

    return run
