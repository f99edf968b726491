import shlex
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet
import pytest
import torch

from pyg_hetero_walks.cli import main
from pyg_hetero_walks.nn import WalkModel
from pyg_hetero_walks.tables import read_embeddings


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


@pytest.mark.parametrize("model", ["rfrl", "hawe", "chawe"])
def test_embed(run, model):
    options = "--columns follows=follower,followee --types follows=user,user --weight follows.tsv=n"
    code, out, err = run(
        f"embed buys.csv follows.tsv {options} --model {model} --dim 8 --out result"
    )
    assert code == 0 and "100%" in err
    assert "user: 8 nodes" in out and "user -follows-> user: 1 edges, weighted" in out
    table = pyarrow.parquet.read_table("result/item.parquet").to_pydict()
    assert list(table) == ["id", "embedding"] and table["id"][:2] == ["000", "001"]
    assert torch.equal(torch.tensor(table["embedding"]), WalkModel.load("result/model.pt")("item"))


def test_similar(run):
    run("embed buys.csv --out result")
    assert {line.split()[0] for line in run("similar result User U1 -k 3")[1].splitlines()} == {
        "U3",
        "U5",
        "U7",
    }
    assert run("similar result user U1 -k 1 --among item")[1].startswith("10")
    assert run("similar result user U9") == (
        1,
        "",
        "hetero-walks: There is no user with the id 'U9'\n",
    )


def test_results_are_replaced_only_when_asked_and_other_files_stay(run):
    run("embed buys.csv --out result")
    before = Path("result/user.parquet").read_bytes()
    Path("result/mine.parquet").write_bytes(before)
    assert run("embed buys.csv --seed 1 --out result")[0] == 1
    assert run("embed buys.csv --dim 0 --out result --overwrite")[0] == 1
    assert Path("result/user.parquet").read_bytes() == before
    assert run("embed buys.csv --types buyer,item --out result --overwrite")[0] == 0
    assert {p.name for p in Path("result").iterdir()} == {
        "buyer.parquet",
        "item.parquet",
        "mine.parquet",
        "model.pt",
    }


def test_names_cannot_leave_the_folder_or_steer_the_terminal(run):
    Path("odd.csv").write_text("../../up,/tmp/\x1b[2j\na,b\n")
    code, out, _ = run("embed odd.csv --out deep/result")
    assert code == 0 and "\x1b" not in out
    assert {p.parent for p in Path().rglob("*.parquet")} == {Path("deep/result")}
    assert set(read_embeddings("deep/result")[1]) == {"../../up", "/tmp/\x1b[2j"}


@pytest.mark.parametrize(
    "command",
    [
        "embed missing.csv --out r",
        "embed buys.csv buys.csv --out r",
        "embed buys.csv --types user --out r",
        "embed buys.csv --weight sells=n --out r",
        "embed buys.csv --columns a,b --out r",
        "embed buys.csv --out follows.tsv",
        "similar nowhere user U1",
    ],
)
def test_a_mistake_is_one_line(run, command):
    code, _, err = run(command)
    assert code == 1 and err.count("\n") == 1 and not Path("r").exists()


def test_help_does_not_wait_for_torch():
    command = [sys.executable, "-X", "importtime", "-m", "pyg_hetero_walks", "embed", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--model" in result.stdout and "torch" not in result.stderr


@pytest.mark.parametrize("has_matplotlib", [True, False])
def test_demo(run, monkeypatch, has_matplotlib):
    if not has_matplotlib:
        monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    code, out, _ = run("demo")
    assert code == 0 and out.count("NMI 1.000") == 2 and "F1 0.9" in out
    assert Path("demo.png").exists() == has_matplotlib == ("`plot` extra" not in out)
