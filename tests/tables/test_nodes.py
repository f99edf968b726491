import numpy as np
import pandas as pd
import pytest
import torch

from pyg_hetero_walks import NodeTable, from_tables
from pyg_hetero_walks.tables import read_embeddings, write_embeddings
from tests.helpers import BUYS

USERS = r"""userId,ref,name,plan,age,joined,genres,cityId,url
1,a1,Ada,pro,10,2020-01-01,tea|jam,7,http://x/1
2,b2,Bo,free,\N,2020-01-03,tea,7,http://x/2
3,c3,Cy,Pro,30,,saw|axe,8,http://x/3
"""


def read(table, users=(1, 2, 3), **options):
    edges = {BUYS: {"user": list(users), "item": ["x"] * len(users)}}
    data, ids = from_tables(edges, {"user": table}, **options)
    return data["user"].get("x"), ids


def test_each_kind_of_column(write):
    x, ids = read(write(USERS))
    kinds = {name: state["kind"] for name, state in ids.encodings["user"].items()}
    assert kinds.pop("name") == "category" and ids.names["user"] == ["Ada", "Bo", "Cy"]
    assert kinds == {"plan": "category", "age": "number", "joined": "date", "genres": "text"}
    assert x[:, 3:9].tolist() == [[0, 1, -1, 0, -1, 0], [1, 0, 0, 1, 1, 0], [0, 1, 1, 0, 0, 1]]
    alike = x[:, 9:] @ x[:, 9:].T
    assert alike[0, 1] > 0.5 and alike[0, 2] == 0


def test_tomorrows_rows_get_the_same_columns_even_through_a_folder(write, tmp_path):
    x, ids = read(write(USERS))
    write_embeddings(tmp_path / "r", {"user": x, "item": x[:1]}, ids)
    header, *_, last = USERS.splitlines()
    new = "4,d4,Di,team,50,2020-01-02,new|tea,9,http://x/4"
    later, grown = read(write(f"{header}\n{new}\n{last}"), ids=read_embeddings(tmp_path / "r")[1])
    assert torch.equal(later[2], x[2]) and later[3, 3:9].tolist() == [0, 0, 3, 0, 0, 0]
    assert torch.equal(later[3, 9:], x[1, 9:]) and grown.names["user"] == ["Ada", "Bo", "Cy", "Di"]
    with pytest.raises(ValueError, match="no single column 'name'"):
        read({"user": [1], "plan": ["pro"]}, ids=ids)


def test_classes_keep_their_numbers():
    _, ids = read({"id": [1, 2], "label": ["b", "c"]})
    assert read({"id": [1, 2], "label": ["a", "c"]}, ids=ids)[1].classes["user"] == ["b", "c", "a"]


def test_long_vocabularies_are_reduced_and_topics_stay_apart():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"t{i % 2}w{w}" for w in rng.choice(60, 12)) for i in range(100)]
    x, _ = read({"id": range(100), "bio": texts, "code": [f"c{i}" for i in range(100)]})
    alike = x @ x.T
    assert x.size(1) == 64 and alike[::2, ::2].mean() > 0.1 > alike[::2, 1::2].abs().max()


def test_large_numbers_keep_their_differences_and_plain_ones_their_values():
    x, _ = read({"id": [1, 2, 3], "seen": 1.7e9 + np.arange(3), "age": [1.5, 2, 3]})
    assert torch.allclose(x, torch.tensor([[-(1.5**0.5), 1.5], [0, 2], [1.5**0.5, 3]]))


@pytest.mark.parametrize("odd", ["about 3", "1,200.5", "(3)", "inf"])
def test_a_damaged_number_does_not_turn_its_column_into_categories(odd):
    table = {"id": [1, 2, 3], "size": ["1.5", odd, "2"]}
    with pytest.raises(ValueError, match="row 2.*'size'.*--features"):
        read(table)
    assert read(NodeTable(table, features={"size": "category"}))[0].sum(0).tolist() == [1, 1, 1]


def test_a_pandas_index_holds_ids_or_is_left_out(tmp_path):
    frame = pd.DataFrame({"no": [1, 2, 3], "age": [30, 40, 50]})
    indexed, shuffled = frame.set_index("no"), frame.iloc[[2, 0, 1]]
    unnamed = indexed.rename_axis(None)
    ranged = unnamed.set_axis(pd.RangeIndex(1, 4, name="no"))
    for table in (indexed, shuffled, unnamed, ranged):
        table.to_parquet(tmp_path / "u.parquet", index=table is unnamed or None)
        table.to_csv(tmp_path / "u.csv")
        for form in (table, tmp_path / "u.parquet", tmp_path / "u.csv"):
            x, ids = read(form)
            assert x[ids.rows("user", [1, 2, 3])].tolist() == [[30], [40], [50]]


def test_a_table_of_other_ids_is_refused():
    with pytest.raises(ValueError, match="no value of 'name'.*--id"):
        read({"name": ["Ada", "Bo"], "no": [1, 2]})
