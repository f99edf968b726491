import csv
import gzip
from contextlib import suppress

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
        CLEAN.replace(",", "::"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "   ").replace("\n", " \n "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("007,", '"007" , ').replace("NA", '"NA"').replace("ë", "e\u0308"),
        '# Made by "me\n#\n' + CLEAN.replace("Zoë", "# a, b, c\n#done\nZoë"),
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


@given(st.lists(st.text('a"# ', max_size=4), min_size=1), st.sampled_from(",\t"), st.integers(0, 2))
def test_no_stray_text_in_another_column_drops_a_row(tmp_path_factory, notes, separator, place):
    pairs = [(f"u{i}", f"i{i}") for i in range(len(notes))]
    lines = [
        separator.join([*pair[:place], note, *pair[place:]])
        for pair, note in zip([("user", "item"), *pairs], ["note", *notes], strict=True)
    ]
    path = tmp_path_factory.mktemp("csv") / "buys.csv"
    path.write_text("\n".join(lines))
    with suppress(ValueError):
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
        ("#made here, today\nwho,what\na,b\n", "both line 1 and line 2"),
        ("user\na\n", "two columns"),
        ('user,item\n"Big" Hall,x\nBig Hall,y\n', "line 2 has a quote.*--no-quotes"),
        ('user,item,note\na,b,ok\nc,d,"Odd\ne,f,ok\n', "line 3 has a quote"),
        ('user,item,note\na,b,"Odd\nc,d,ok\ne,f,5"\n', "line 2 opens a quote that takes in"),
        ('user,item,note\na,b,"two\nlines"\nc,,x\n', "line 4: the id in 'item' is missing"),
        ("user,item,stars\na,b,1\nc,2\nd,e,3\n", "line 3 has 2 cell"),
        ("user,item\na,b\nuser,item\nc,d\n", "line 3: the header comes again"),
        ("user,item\na,b\n# c,d\n", "line 3 could be a comment"),
        ("user,item\nu1,i1\nTotal,1\n", "line 3.*looks like a sum"),
        ("user,item\na,1.23457E+11\n", "line 2.*ids may have merged"),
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


def test_quotes_can_be_plain_characters_or_trusted(write):
    file = write('user\titem\n"Big" Hall\tx\nBig Hall\t"y\n')
    assert rows(EdgeTable(file, quotes=False)) == [('"Big" Hall', "x"), ("Big Hall", '"y')]
    file = write('user,item,note\na,b,"Sum\n1,200,300"\nc,d,"Good\nfast, cheap, small"\n')
    assert rows(EdgeTable(file, quotes=True)) == [("a", "b"), ("c", "d")]
    assert len(rows(write('user,item,note\nc,d,"Good\nfast, cheap, small"\n'))) == 1


def test_rows_that_look_like_comments_or_stop_early_are_kept(write):
    assert rows(write("user,item\n#a,c#\n#b,x\n")) == [("#a", "c#"), ("#b", "x")]
    assert rows(write("user,item,note\na,b,\nc,d\ne,f,ok\n")) == [*zip("ace", "bdf", strict=True)]
    assert rows(write("Sales, 2026\n" + CLEAN)) == ROWS


def test_gzip_and_folders_of_parts(write, tmp_path):
    packed = gzip.compress(CLEAN.encode())
    assert rows(write(packed, "buys.csv.gz")) == ROWS
    with pytest.raises(ValueError, match="cannot be read"):
        rows(write(packed[:-12], "cut.csv.gz"))
    frame = pd.DataFrame(ROWS, columns=["user", "item", "weight"])
    frame.to_parquet(tmp_path / "by_user", partition_cols=["user"])
    assert sorted(rows(tmp_path / "by_user")) == sorted(ROWS)
    (parts := tmp_path / "parts").mkdir()
    (parts / "_SUCCESS").touch()
    frame[:2].to_parquet(parts / "part-0.parquet")
    frame[2:].to_parquet(parts / "part-1.parquet")
    assert rows(parts) == ROWS


@pytest.mark.parametrize("marker", ["", "NULL", r"\N", "nan", "NA"])
def test_a_missing_end_stops_the_run_or_is_skipped_and_counted(marker, write):
    file = write(f"user,item,weight\na,1,2\nb,{marker},\nc,3,4\n")
    with pytest.raises(ValueError, match="line 3.*skip_missing"):
        from_tables({BUYS: file})
    with pytest.warns(UserWarning, match="skipped 1 row"):
        data, ids = from_tables({BUYS: file}, skip_missing=True)
    assert ids == {"user": ["a", "c"], "item": ["1", "3"]} and ids.skipped == {str(file): 1}
    assert data[BUYS].edge_weight.tolist() == [2, 4]


def test_null_can_be_an_id():
    table = {"user": ["NULL", "b"], "item": [1, 2]}
    assert from_tables({BUYS: table}, missing=[])[1]["user"] == ["NULL", "b"]


def test_ids_that_pandas_made_floats_stay_one_node(write):
    tables = {BUYS: write("user,item\na,1\nb,2\n"), HAS: write("item,tag\n2.0,x\n1.0,y\n", "t.csv")}
    data, ids = from_tables(tables)
    assert ids["item"] == ["1", "2"] and data[HAS].edge_index[0].tolist() == [1, 0]
    assert ids.rows("item", [2.0, "1.0"]).tolist() == [1, 0]
    assert from_tables(tables, ids={"item": ["2.0"]})[1]["item"] == ["2.0", "1"]
    assert rows(write("user,item\na,1.0\nb,1.10\nc,1.1\n"))[:2] == [("a", "1.0"), ("b", "1.10")]


@pytest.mark.parametrize(
    "times",
    [
        ["1970-01-14", "1970-01-02T00:00:00"],
        ["1970-01-14T01:00:00+01:00", "1970-01-02T00:00:00Z"],
        ["14/01/1970", "02/01/1970"],
        ["1/14/1970 00:00", "1/2/1970"],
        pd.to_datetime(["1970-01-14", "1970-01-02"]),
        [13 * 86400, 86400],
    ],
)
def test_times_become_seconds(times):
    data, _ = from_tables(
        {BUYS: EdgeTable({"user": ["a", "b"], "item": [1, 2], "t": times}, time="t")}
    )
    assert data[BUYS].time.tolist() == [13 * 86400, 86400]


@pytest.mark.parametrize(
    ("time", "message"),
    [("01/02/2024", "day or the month"), ("", "a number or a date"), ("1/13/24", "a date")],
)
def test_doubtful_times_are_refused(time, message):
    with pytest.raises(ValueError, match=message):
        from_tables({BUYS: EdgeTable({"user": ["a"], "item": [1], "t": [time]}, time="t")})
