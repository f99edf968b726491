import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import networkx
import pytest
import torch
from torch_geometric.utils import degree, to_networkx

from pyg_hetero_walks import datasets
from pyg_hetero_walks.datasets import published
from tests.helpers import BUYS, assert_same_graph, edge_set


@pytest.mark.parametrize(
    ("name", "nodes", "num_edges", "classes"),
    [
        ("airports", {"airport": 3373, "country": 226}, 22523, {"airport": 2}),
        (
            "stackexchange-beer",
            {"answer": 2373, "question": 1051, "user": 1150},
            5790,
            {"answer": 4, "user": 3},
        ),
        (
            "yelp",
            {"business": 2614, "user": 1286, "service": 2, "reservation": 2, "stars": 9},
            38680,
            {"business": 3},
        ),
        ("amazon", {"item": 2753, "user": 6170, "view": 3857, "brand": 334}, 204238, {"item": 2}),
        ("acm", {"paper": 4019, "author": 7167, "subject": 60}, 17426, {"paper": 3}),
        ("aminer", {"paper": 6564, "author": 13329, "reference": 35890}, 76838, {"paper": 4}),
    ],
)
def test_published_graphs(real_dataset, name, nodes, num_edges, classes):
    data = real_dataset(name)[0]
    assert data.validate() and data.collect("num_nodes") == nodes and data.num_edges == num_edges
    assert {t: y.unique().tolist() for t, y in data.collect("y").items()} == {
        t: [*range(n)] for t, n in classes.items()
    }
    assert_same_graph(real_dataset(name)[0], data)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A tiny air-traffic graph on a server of our own."""
    dataset = datasets.AirTraffic
    folder = tmp_path / "www" / dataset.repository / dataset.commit / dataset.folder
    folder.mkdir(parents=True)
    files = {
        "alltypes.txt": b"0\t0\t1\n1\t2\t2\n",
        "alledges.txt": b"1\t0\n2\t0\n1\t2\n",
        "airportsLabel.txt": b"1\t0\n0\t1\n",
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    checksums = {
        f"{dataset.folder}/{name}": hashlib.sha256(content).hexdigest()
        for name, content in files.items()
    }
    monkeypatch.setattr(published, "_checksums", lambda: checksums)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")
    ) as server:
        monkeypatch.setattr(dataset, "url", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder
        server.shutdown()


def test_download(served, tmp_path):
    data = datasets.AirTraffic(tmp_path / "root")[0]
    assert edge_set(data, "route") == {(1, 0)} and edge_set(data, "in") == {(0, 0), (1, 0)}
    assert data["airport"].y.tolist() == [1, 0]


def test_a_wrong_download_or_raw_file_is_refused(served, tmp_path):
    (served / "alledges.txt").write_text("0\t1\n")
    with pytest.raises(ValueError, match="sha256.*alledges.txt"):
        datasets.AirTraffic(tmp_path / "root")
    assert not list((tmp_path / "root").rglob("alledges*"))
    (tmp_path / "root" / "raw" / "alledges.txt").write_text("0\t1\n")
    with pytest.raises(ValueError, match="Delete it"):
        datasets.AirTraffic(tmp_path / "root")


def test_every_site_has_its_checksums_and_no_other_is_accepted(tmp_path):
    for site in datasets.StackExchange.sites:
        assert sum(f"stackexchange-{site}/" in path for path in published._checksums()) == 4
    with pytest.raises(ValueError, match="beer"):
        datasets.StackExchange(tmp_path, "wine")


def test_pinwheel_roles_are_its_typed_symmetry_classes():
    flat = datasets.pinwheel_graph().to_homogeneous()
    graph = to_networkx(flat, ["node_type"]).to_undirected()
    hashes = networkx.weisfeiler_lehman_subgraph_hashes(graph, node_attr="node_type", iterations=6)
    assert (
        len({h[-1] for h in hashes.values()})
        == len({(hashes[i][-1], y) for i, y in enumerate(flat.y.tolist())})
        == 6
    )


def test_planted_edges_stay_in_their_community():
    data = datasets.planted_graph(2000, 2001, mixing=0.4, seed=0)
    user, item = data[BUYS].edge_index
    assert data.validate()
    assert (data["user"].y[user] == data["item"].y[item]).float().mean() == pytest.approx(
        0.7, abs=0.02
    )


@pytest.mark.parametrize("num_nodes", [6, 7])
def test_erdos_renyi_can_reach_every_pair(num_nodes):
    graph = to_networkx(
        datasets.erdos_renyi_graph(num_nodes, num_nodes - 1, 3).to_homogeneous()
    ).to_undirected()
    assert networkx.is_isomorphic(graph, networkx.complete_graph(num_nodes))


def test_barabasi_albert_is_a_tree_with_the_known_degree_law():
    flat = datasets.barabasi_albert_graph(20000, seed=0).to_homogeneous()
    assert networkx.is_tree(to_networkx(flat).to_undirected())
    k = torch.arange(1.0, 6)
    observed = degree(flat.edge_index.flatten()).long().bincount()[1:6] / 20000
    torch.testing.assert_close(observed, 4 / (k * (k + 1) * (k + 2)), atol=0.01, rtol=0)
