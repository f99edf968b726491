"""recommend, evaluate and refit, on a shop whose users each have one of three tastes."""

import csv
import random
import re
import shutil
from pathlib import Path

import pyarrow.parquet
import pytest
import torch
import torch.nn.functional as F

from pyg_hetero_walks.cli import main
from pyg_hetero_walks.nn import LinkRanker
from pyg_hetero_walks.tables import read_embeddings, read_graph, recommend

TASTES = ("tea", "=book", "saw")
_rng = random.Random(0)
BUYS = [(f"U{u}", f"{TASTES[u % 3]}{i}") for u in range(60) for i in _rng.sample(range(12), 5)]


def write_buys(path, pairs):
    # U0's first link has the weight 0.
    rows = [f"{u},{i},{min(n, 1)},{n % 5 * 1000 + n}" for n, (u, i) in enumerate(pairs)]
    Path(path).write_text("\n".join(["who,what,n,when", *rows]))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    home = tmp_path_factory.mktemp("shop")
    items = [(f"{taste}{i}", taste) for taste in TASTES for i in range(12)]
    write_buys(home / "buys.csv", BUYS)
    (home / "tags.csv").write_text("\n".join(["item,tag", *map(",".join, items)]))
    rows = [f"{item},The \x1b{item},{len(taste)}" for item, taste in items]
    (home / "items.csv").write_text("\n".join(["id,name,price", *rows]))
    options = "--types buys=user,item --weight buys=n --time when --features price --dim 16"
    files = [home / "buys.csv", home / "tags.csv", f"--nodes=item={home / 'items.csv'}"]
    command = ["embed", *files, *options.split(), "--model=spectral", "--out", home / "result"]
    assert main(list(map(str, command))) == 0
    assert main(["recommend", str(home / "result"), "user", "U0"]) == 0
    return home / "result"


@pytest.fixture(autouse=True)
def result(run, shop):
    shutil.copytree(shop, "result")


def test_recommend_lists_new_links_with_names_and_reasons(run):
    code, out, err = run("recommend result user U0 -k 7 --why")
    rows = [line.split("\t") for line in out.splitlines()]
    unbought = {f"tea{i}" for i in range(12)} - {item for user, item in BUYS if user == "U0"}
    assert code == 0 and "learning" not in err and {row[0] for row in rows} == unbought
    assert all(
        row[2] == f"The \\x1b{row[0]}" and row[3].startswith("user U0 -buys->") for row in rows
    )
    assert len(run("recommend result user U0 -k 99")[1].splitlines()) == 36 - 5


def test_recommend_finds_sources_for_a_target(run):
    users = run("recommend result item tea3 --among user -k 3")[1].split()[::2]
    assert len(users) == 3
    assert all(int(user[1:]) % 3 == 0 and (user, "tea3") not in BUYS for user in users)


def test_recommend_writes_all_and_keeps_formulas_out_of_spreadsheets(run):
    for file in ("all.csv", "all.parquet"):
        assert run(f"recommend result user -k 2 --out {file}")[0] == 0
    exact = pyarrow.parquet.read_table("all.parquet")
    with open("all.csv", newline="") as file:
        targets = [row["target"] for row in csv.DictReader(file)]
    assert targets == [t.replace("=", "'=") for t in exact["target"].to_pylist()]
    assert len(targets) == 120 and targets[2].startswith("'=book")
    assert [run(f"recommend result user --out all.csv {o}")[0] for o in ("", "--overwrite")] == [
        1,
        0,
    ]
    assert "not an earlier ranking" in run("recommend result user --out buys.csv --overwrite")[2]

    data, ids, _ = read_graph("result")
    ranker = LinkRanker.load("result/ranker-0.pt", data)
    assert recommend(ranker, ids, "buys", k=2).equals(exact)
    found = recommend(ranker, ids, "buys", ["U1"], among=["saw1", "tea1"])
    assert set(found["target"].to_pylist()) == {"saw1", "tea1"}


@pytest.mark.parametrize("how", ["", "--by-time"])
def test_evaluate_beats_popularity(run, how):
    code, out, _ = run(f"evaluate result -k 8 {how}")
    recall = dict(re.findall(r"^(recommend|popularity) +([\d.]+)", out, re.MULTILINE))
    assert code == 0 and "hid 30 links" in out and ("latest" in out) == bool(how)
    assert float(recall["recommend"]) > 0.8 and float(recall["popularity"]) < 0.4


def test_refit_keeps_ids_the_space_and_what_got_no_new_file(run):
    write_buys("buys-tuesday.csv", [("Ada", "saw1"), ("Ada", "saw2"), ("U1", "new"), *BUYS[1:]])
    assert run("refit result buys-tuesday.csv --out next")[0] == 0
    (old, old_ids), (new, ids) = read_embeddings("result"), read_embeddings("next")
    assert ids["user"] == [*old_ids["user"], "Ada"] and ids["item"] == [*old_ids["item"], "new"]
    assert F.cosine_similarity(old["user"], new["user"][:-1]).mean() > 0.9
    assert run("similar next user Ada --among tag -k 1")[1].startswith("saw")
    before, after = read_graph("result")[0], read_graph("next")[0]
    assert torch.equal(after["tags"].edge_index, before["tags"].edge_index)
    assert torch.equal(after["item"].x[:-1], before["item"].x)
    assert after["buys"].num_edges == len(after["buys"].time) == 302


def test_refit_asks_before_it_drops_most_edges(run):
    write_buys("buys.csv", [("Ada", "saw1"), ("Ada", "new")])
    Path("items.csv").write_text("id,name,price\nnew,Novelty,9\n")
    assert "--append" in run("refit result buys.csv --overwrite")[2]
    assert run("refit result buys.csv --nodes item=items.csv --append --overwrite")[0] == 0
    data, ids, _ = read_graph("result")
    assert data["buys"].num_edges == 302 and data["item"].x[[0, -1], 0].tolist() == [3, 9]
    assert ids.names["item"][-1] == "Novelty" and not list(Path("result").glob("ranker*"))


@pytest.mark.parametrize("model", ["rfrl", "hawe"])
def test_other_models_refit_day_after_day(run, model):
    run(f"embed buys.csv --model {model} --dim 8 --epochs 1 --out r")
    for day in (1, 2):
        Path("more.csv").write_text(f"User,Item\nN{day},000\n")
        assert run("refit r more.csv --append --overwrite")[0] == 0
    vectors, ids = read_embeddings("r")
    assert ids["user"][-2:] == ["N1", "N2"] and vectors["user"][-2:].any(1).all()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("recommend result user", "--out"),
        ("recommend result user U99", "no user with the id"),
        ("recommend result usr U0", "user -buys-> item"),
        ("recommend result user --out all.xlsx", ".csv or .parquet"),
        ("evaluate result --relation tags --by-time", "--time"),
        ("refit result buys.csv", "--overwrite"),
        ("refit result follows.tsv --overwrite", "buys=follows.tsv"),
    ],
)
def test_a_mistake_names_its_fix(run, command, message):
    code, _, err = run(command)
    assert code == 1 and message in err and err.count("\n") == 1
