"""What is read off a table that comes without an edge type."""

import pandas as pd
import pytest

from pyg_hetero_walks import EdgeTable, from_tables
from tests.helpers import BUYS


def edges(*tables, **options):
    data, ids = from_tables(list(tables), **options)
    return [
        f"{s}:{ids[s][i]} {relation} {t}:{ids[t][j]}"
        for (s, relation, t), store in data.edge_items()
        for i, j in store.edge_index.T.tolist()
    ]


@pytest.mark.parametrize(
    ("header", "node_type"),
    [
        *[(h, "node") for h in ("Source,Target", "src,dst", "from,to", "id_1,id_2", "node1,node2")],
        ("# Directed graph\n# FromNodeId,ToNodeId", "node"),
        (":START_ID(City),:END_ID(City)", "city"),
        ("user_a,user_b", "user"),
        ("from_user_id,to_user_id", "user"),
    ],
)
def test_one_type_lists(header, node_type, write):
    t = node_type
    assert edges(write(f"{header}\n1,2\n2,3\n", "e.csv")) == [f"{t}:1 e {t}:2", f"{t}:2 e {t}:3"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("head,relation,tail\na,r,b\nb,s,c", ["node:a r node:b", "node:b s node:c"]),
        ("subject,verb,object\na,r,b", ["node:a r node:b"]),
        ("from_user,to_shop\na,b", ["user:a e shop:b"]),
        ("target,source\na,b", ["node:b e node:a"]),
        (":START_ID,role,:END_ID,:TYPE\na,x,b,IN", ["node:a IN node:b"]),
        ("Id,Source,Target,Type\n0,a,b,Directed", ["node:a e node:b"]),
        (
            "index,x_id,x_type,relation,y_id,y_type\n0,1,Cat,eats,1,Fish\n1,1,Fish,eats,2,Fish",
            ["Cat:1 eats Fish:1", "Fish:1 eats Fish:2"],
        ),
        ("index,user,item\n0,a,b", ["user:a e item:b"]),
        ("userId,movieId,rating,timestamp\n1,1,5,9", ["user:1 e movie:1"]),
        ("date,user,shop,paid\n2020-01-01,a,b,1.5", ["user:a e shop:b"]),
        ("user,shop,start_date,end_date\na,b,x,y", ["user:a e shop:b"]),
        ("lipid,grid\na,b", ["lipid:a e grid:b"]),
    ],
)
def test_ends_types_and_relations(text, expected, write):
    assert edges(write(text, "e.csv")) == expected


@pytest.mark.parametrize(
    ("text", "option", "answer", "first"),
    [
        ("boss,worker\na,b\nb,c", "--types", {"types": ("p", "p")}, "p:a e p:b"),
        ("user,friend\n1,2\n2,3", "--types", {"types": ("p", "p")}, "p:1 e p:2"),
        ("paper,ref\n31,907\n907,5003", "--types", {"types": ("p", "p")}, "p:31 e p:907"),
        (
            "shop,user,item\ns,a,b\ns,c,d",
            "--columns",
            {"source": 1, "target": 2, "header": True},
            "user:a e item:b",
        ),
        (
            "order_id,user_id,sku\n1,a,b\n2,a,c",
            "--columns",
            {"source": "user_id", "target": "sku"},
            "user:a e sku:b",
        ),
        ("oak,on,hill\neel,in,sea", "--no-header", {"header": False}, "node:oak on node:hill"),
        (
            "/m/a,/r/x,/m/b\n/m/b,/r/x,/m/c",
            "--no-header",
            {"header": False},
            "node:/m/a /r/x node:/m/b",
        ),
        ("1\t7\t5\n2\t7\t3", "--no-header", {"header": False}, "source:1 e target:7"),
        ("1 2\n2 3", "--no-header", {"header": False, "types": ("n", "n")}, "n:1 e n:2"),
    ],
)
def test_in_doubt_it_asks_and_the_answer_reads_every_row(text, option, answer, first, write):
    file = write(text, "e.csv")
    with pytest.raises(ValueError, match=option):
        edges(file)
    found = edges(EdgeTable(file, **answer))
    assert found[0] == first and len(found) == 2


def test_half_an_answer_loses_no_row_and_merges_no_types(write):
    with pytest.raises(ValueError, match="--no-header"):
        edges(EdgeTable(write("oak,on,hill\neel,in,sea"), 0, 2, relation=1))
    with pytest.raises(ValueError, match="--types"):
        edges(EdgeTable(write("1,2\n2,1\n"), header=False))
    with pytest.raises(ValueError, match="starts with column names"):
        edges(EdgeTable(write("source,target\na,b\n"), header=False))


def test_spellings_of_one_type(write):
    headers = ("item", "item_id", "itemId", "Item ID", "itemid")
    files = [write(f"{h},tag\nx,y\n", f"{i}.csv") for i, h in enumerate(headers)]
    assert from_tables(files)[1] == {"item": ["x"], "tag": ["y"]}
    assert from_tables({BUYS: {"itemId": ["x"], "userId": ["a"]}})[1]["item"] == ["x"]
    with pytest.raises(ValueError, match="one node type"):
        from_tables({BUYS: files[0], ("item_id", "has", "tag"): files[1]})


def test_files_of_one_relation_are_joined_and_unnamed_frames_are_not(write):
    files = [write(f"head,relation,tail\n{row}\n", row) for row in ("a,r,b", "c,r,a")]
    assert edges(*files) == ["node:a r node:b", "node:c r node:a"]
    with pytest.raises(ValueError, match="name="):
        edges(*[{"user": ["a"], "item": ["b"]}] * 2)


def test_the_second_end_is_not_guessed_from_a_wide_table():
    with pytest.raises(ValueError, match="not clear"):
        from_tables({BUYS: {"order_id": [1], "user_id": ["a"], "product_id": ["b"]}})


def test_an_index_holds_the_ends():
    frame = pd.DataFrame({"who": ["a", "a"], "what": ["x", "x"], "size": [1, 2]})
    groups = frame.groupby(["who", "what"])
    assert edges(groups.max()) == edges(groups.size()) == ["who:a to what:x"]
