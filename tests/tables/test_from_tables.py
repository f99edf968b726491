import csv

import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyg_hetero_walks import EdgeTable, NodeTable, from_tables
from tests.helpers import BUYS, FOLLOWS, HAS

CLEAN = "user,item,weight\n007,NA,1.5\nnull,1e5,2\n007,1e5,0.25\nZoë,7,3\n"
ROWS = [("007", "NA", 1.5), ("null", "1e5", 2), ("007", "1e5", 0.25), ("Zoë", "7", 3)]


def rows(table, edge_type=BUYS):
    data, ids = from_tables({edge_type: table})
    store = data[edge_type]
    columns = [
        [ids[t][i] for i in row]
        for t, row in zip(edge_type[::2], store.edge_index.tolist(), strict=True)
    ]
    return list(
        zip(
            *columns, *([store.edge_weight.tolist()] if "edge_weight" in store else []), strict=True
        )
    )


@pytest.fixture
def write(tmp_path):
    def write(text, name="buys [1].csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("edge_type", [BUYS, ("customer", "buys", "product")])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("user,item,weight", ' User ,"ITEM", Weight'),
        "Purchases\n\n" + CLEAN,
        '"Purchases,\n2026",,\n' + CLEAN,
        "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_files_as_people_save_them(text, edge_type, write):
    assert rows(write(text), edge_type) == ROWS


def test_names_find_the_header_and_the_columns(write):
    assert rows(write("Sales, 2026\nItem ID,user_id\nbook,ann\n")) == [("ann", "book")]
    table = EdgeTable(write("day,to,from,n\nmon,b,a,2\n"), "From", 1, weight="n")
    assert rows(table, FOLLOWS) == [("a", "b", 2)]
    assert rows(write("user,item\n")) == []


@given(
    st.lists(
        st.tuples(*[st.text('ab7,;"|\t é', min_size=1).map(str.strip).filter(bool)] * 2), min_size=1
    ),
    st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_comes_back(tmp_path_factory, pairs, separator):
    path = tmp_path_factory.mktemp("csv") / "buys.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("user", "item"), *pairs])
    assert rows(path) == pairs


def test_frames_and_parquet(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["user", "item", "weight"]).astype({"item": "category"})
    frame.to_parquet(tmp_path / "buys.parquet")
    for table in (frame, pa.table(frame), frame.to_dict("list"), tmp_path / "buys.parquet"):
        assert rows(table) == ROWS


@pytest.mark.parametrize("column", [[42, 7], [42.0, 7.0], [42, "7"]])
def test_a_number_is_the_same_node_as_its_text(column, write):
    data, ids = from_tables(
        {BUYS: pd.DataFrame({"user": ["a", "b"], "item": column}), HAS: write("item,tag\n42,x\n")}
    )
    assert ids["item"] == ["42", "7"] and data[HAS].edge_index.tolist() == [[0], [0]]


def test_labels_features_and_earlier_ids(write):
    edges = {BUYS: {"user": ["ann", "bob"], "item": ["x", "y"]}}
    users = write("age,User,label\n30,cy,10\n40,bob,9\n50,di,\n")
    data, ids = from_tables(edges, {"user": users})
    assert ids["user"] == ["cy", "bob", "di", "ann"] and ids.classes == {"user": ["9", "10"]}
    assert data["user"].y.tolist() == [1, 0, -1, -1] and data["user"].x.tolist() == [
        [30],
        [40],
        [50],
        [0],
    ]
    assert torch.equal(ids.rows("user", ["ann", "bob"]), data[BUYS].edge_index[0])
    data, grown = from_tables(
        edges, {"user": NodeTable(users, label="age")}, ids={"user": ["bob", "old"]}
    )
    assert grown["user"][:3] == ["bob", "old", "cy"] and data["user"].y.tolist() == [
        1,
        -1,
        0,
        2,
        -1,
    ]
    with pytest.raises(ValueError, match="line 4: the id 'a' is listed twice"):
        from_tables(edges, {"user": write("user\na\nb\na\n")})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\nuser,item\na,b\n\n,,\n,c\n", "line 6: the id in 'user' is missing"),
        ("user,item\na,b\nc\nd,e\n", "line 3 has 1 cell"),
        ("user,item\na,b\nc,d,e\nf,g\n", "line 3 has 3 cell"),
        ('user,item\na,"b\nc,d\n', "line 2.*quote"),
        ("user,item,weight\na,b,1\n\nc,d,-2\n", "line 4: 'weight' is '-2'"),
        ("user,item,weight\na,b,\n", "line 2: 'weight' is ''"),
        ('user,item,weight\na,b,"1,200"\n', "line 2: 'weight' is '1,200'"),
        ("u1,i1\nu2,i2\n", "line 1 does not look like a header"),
        ("a,b\nc,d\nuser,item\ne,f\n", "line 1 looks like data"),
        ("Sales, all\nwho,what\nu1,i1\nu2,i2\n", "both line 1 and line 2"),
        ("details,more,values\nwho,what,n\nann,NA,1\nbob,x,2\n", "both line 1 and line 2"),
        ("user item\na b\n", "two columns"),
        ("", "is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_reported_with_its_line(text, message, write):
    with pytest.raises(ValueError, match=rf"buys \[1\].csv.*{message}"):
        from_tables({BUYS: write(text)})


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ({BUYS: pd.DataFrame({"user": ["a", None], "item": [1, 2]})}, "row 2.*'user' is missing"),
        ({BUYS: pd.DataFrame({"user": [1, None], "item": [1, 2]})}, "row 2.*'user' is missing"),
        ({BUYS: {"user": [2.0**60], "item": [1]}}, "too large to be exact"),
        ({BUYS: {"user": [1], "item": [1], "weight": [float("nan")]}}, "row 1.*'weight'"),
        ({BUYS: EdgeTable({"a": [1], "b": [1]}, "c")}, "no single column 'c'"),
        ({BUYS: "nowhere.csv"}, "no file nowhere.csv"),
        ({"buys": {}}, "source type, relation, target type"),
    ],
)
def test_other_bad_input(edges, message):
    with pytest.raises(ValueError, match=message):
        from_tables(edges)
