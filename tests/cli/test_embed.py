import subprocess
import sys
from pathlib import Path

import pyarrow.parquet
import pytest
import torch

from pyg_hetero_walks.nn import WalkModel
from pyg_hetero_walks.tables import from_tables, read_embeddings, read_graph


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
        "graph.pt",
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
        "embed buys.csv --model nope --out r",
        "embed buys.csv --time nope --out r",
        "embed buys.csv --nodes usr=follows.tsv --out r",
        "embed buys.csv --nodes follows.tsv --out r",
        "embed buys.csv --features age --out r",
        f"embed buys.csv --types {'u' * 300},item --out r",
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


def test_options_reach_their_files(run):
    Path("u.data").write_text("1::1::4::30\n2::1::3::10\n2::2::5::20\n")
    Path("facts.txt").write_text("1 kind tea\n2 kind jam\n2 in \\N\n")
    Path("people.csv").write_text("no|who|age|zip\n1|Ada|30|10\n2|Bo||20\n")
    code, out, err = run(
        "embed rates=u.data facts.txt --no-header --header user --types rates=user,item "
        "--weight rates=2 --time 3 --columns facts=0,2 --relation facts=1 --types facts=item,tag "
        "--separator facts=space --skip-missing --nodes user=people.csv --name who "
        "--features age,zip:category --dim 8 --epochs 1 --out result"
    )
    assert code == 0 and "facts.txt: skipped 1 row" in err
    assert "user: 2 nodes, with age (number), zip (category)" in out
    data, ids, _ = read_graph("result")
    assert data.edge_types == [("user", "rates", "item"), ("item", "kind", "tag")]
    assert data["rates"].edge_weight.tolist() == [4, 3, 5]
    assert data["rates"].time.tolist() == [30, 10, 20]
    assert ids.names == {"user": ["Ada", "Bo"]}
    assert WalkModel.load("result/model.pt", data).options.use_features
    assert run("similar result user_id 1")[1].split()[::2] == ["2", "Bo"]


def test_one_file_makes_several_relations(run):
    Path("laps.csv").write_text("lapId,raceId,driverId,teamId\n1,r1,d1,t1\n2,r1,d2,t1\n")
    assert "--columns" in run("embed laps.csv --out r")[2]
    columns = "--columns driverId,raceId --columns driverId,teamId"
    out = run(f"embed laps.csv {columns} --dim 4 --epochs 1 --out r")[1]
    assert "driver -laps-> race: 2" in out and "driver -laps-> team: 2" in out


@pytest.mark.parametrize("name", ["item.parquet", "model.pt", "graph.pt"])
def test_a_file_in_the_way_is_found_before_training_and_stays(run, name):
    Path("r").mkdir()
    torch.save({"mine": 1}, f"r/{name}")
    code, _, err = run("embed buys.csv --out r --overwrite")
    assert code == 1 and "not part of an earlier result" in err and "%" not in err
    assert torch.load(f"r/{name}") == {"mine": 1} and len(list(Path("r").iterdir())) == 1


def test_a_checkpoint_may_lie_in_the_result_but_not_take_its_place(run):
    command = "embed buys.csv --dim 4 --epochs 1 --out r --checkpoint"
    assert "both read and changed" in run(f"{command} r/model.pt")[2]
    assert run(f"{command} r/run.pt")[0] == 0 and Path("r/run.pt").exists()


def test_the_model_opens_with_the_graph_rebuilt_from_its_ids(run):
    run("embed buys.csv --dim 4 --epochs 1 --out r")
    vectors, ids = read_embeddings("r")
    data, _ = from_tables({("user", "buys", "item"): "buys.csv"}, ids=ids)
    assert torch.equal(WalkModel.load("r/model.pt", data)("user"), vectors["user"])
