"""The graphs by name, with the labelled type and the relation that link tasks hide."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from scipy.io import loadmat
from torch.nn.functional import one_hot
from torch_geometric.data import HeteroData
from torch_geometric.datasets import DBLP, IMDB, HGBDataset
from torch_geometric.transforms import RandomNodeSplit

from pyg_hetero_walks.datasets import (
    AirTraffic,
    AmazonHIN,
    HeCoACM,
    HeCoAMiner,
    StackExchange,
    YelpHIN,
    barabasi_albert_graph,
    erdos_renyi_graph,
    planted_graph,
)
from pyg_hetero_walks.datasets.published import graph_of
from pyg_hetero_walks.graph import EdgeType

CHECKOUT = Path(__file__).resolve().parents[1]
# Raw files found here, one folder per graph, are used in place of a download.
RAW_COPIES = Path(os.environ.get("HETERO_WALKS_RAW", CHECKOUT.parent / "shared" / "data"))


class Graph(NamedTuple):
    dataset: Callable[..., Any]
    labelled: str
    hidden: EdgeType | None = None


GRAPHS = {
    "yelp": Graph(YelpHIN, "business", ("business", "reviewed_by", "user")),
    "amazon": Graph(AmazonHIN, "item", ("item", "rated_by", "user")),
    "acm": Graph(HeCoACM, "paper", ("paper", "by", "author")),
    "aminer": Graph(HeCoAMiner, "paper", ("paper", "cites", "reference")),
    "imdb": Graph(IMDB, "movie", ("movie", "to", "actor")),
    "dblp": Graph(DBLP, "author", ("paper", "to", "author")),
    "airports": Graph(AirTraffic, "airport"),
    **{
        f"stackexchange-{site}": Graph(partial(StackExchange, site=site), "user")
        for site in StackExchange.sites
    },
}


def load_dataset(name: str, root: Path = CHECKOUT / "data", **options: Any) -> Any:
    copies = RAW_COPIES / name
    if copies.is_dir():
        raw = root / name / name.partition("stackexchange-")[2] / "raw"
        raw.mkdir(parents=True, exist_ok=True)
        for file in copies.rglob("*.*"):
            if not (raw / file.name).exists():
                shutil.copyfile(file, raw / file.name)
    return GRAPHS[name].dataset(str(root / name), **options)


def hgb_graph(name: str, root: Path = CHECKOUT / "data") -> HeteroData:
    """ACM, IMDB or DBLP as Lv et al.'s Heterogeneous Graph Benchmark has them."""
    raw, archive = root / "hgb" / name / "raw", RAW_COPIES / "hgb" / f"{name.upper()}.zip"
    if archive.exists() and not raw.exists():
        shutil.unpack_archive(archive, raw)
    return HGBDataset(str(root / "hgb"), name)[0]


def hub_graph() -> HeteroData:
    """A power-law tree of a million nodes, and one more node that is linked to all of them."""
    data = barabasi_albert_graph(1_000_000, seed=0)
    data["hub"].num_nodes = 1
    for name in ("n0", "n1"):
        nodes = torch.arange(data[name].num_nodes)
        data[name, "to", "hub"].edge_index = torch.stack([nodes, torch.zeros_like(nodes)])
    return data


def many_types_graph() -> HeteroData:
    """50 types of 2,000 nodes, and 200 relations of 2,500 edges."""
    data, generator = HeteroData(), torch.Generator().manual_seed(0)
    for i in range(50):
        data[f"n{i}"].num_nodes = 2000
    for i, (source, target) in enumerate(torch.randint(50, (200, 2), generator=generator).tolist()):
        data[f"n{source}", f"r{i}", f"n{target}"].edge_index = torch.randint(
            2000, (2, 2500), generator=generator
        )
    return data


def epinions_graph() -> HeteroData:
    """From `rating.mat` and `trustnetwork.mat`, which Chen et al. published with HGCL."""
    folder = RAW_COPIES / "epinions"
    if not folder.is_dir():
        raise SystemExit(f"Put the Epinions files of github.com/HKUDS/HGCL in {folder}")
    ratings, trust = (
        torch.from_numpy(loadmat(folder / f"{name}.mat")[name][:, :2].astype("int64")).t() - 1
        for name in ("rating", "trustnetwork")
    )
    return graph_of({("user", "rates", "item"): ratings, ("user", "trusts", "user"): trust})


AWKWARD = {"hub": hub_graph, "many-types": many_types_graph, "epinions": epinions_graph}


def load_graph(name: str) -> HeteroData:
    """A real graph, a generated one, or a file of `torch.save(data.to_dict(), path)`."""
    family, _, size = name.partition("-")
    if family in ("er", "dense") and size.isdecimal():
        return erdos_renyi_graph(int(size), 10 if family == "er" else 20, seed=0)
    if name in AWKWARD:
        return AWKWARD[name]()
    if name == "planted":
        data = planted_graph(150, 90, 12, seed=0)
        data["user"].x = one_hot(data["user"].y).float() + torch.randn(150, 4)
        return RandomNodeSplit(num_val=0.2, num_test=0.4)(data)
    if name in GRAPHS:
        return load_dataset(name)[0]
    if not Path(name).is_file():
        raise SystemExit(f"{name!r} is neither a file nor one of {['planted', *GRAPHS]}")
    return HeteroData.from_dict(torch.load(name, weights_only=True))


def load_task(name: str) -> tuple[HeteroData, str, EdgeType]:
    """The graph, its labelled type and the relation to hide. "graph:type" chooses the type.

    For a graph of your own they default to the first type with `y`, and its largest relation.
    """
    graph, _, labelled = name.rpartition(":") if ":" in name else (name, "", "")
    data, known = load_graph(graph), GRAPHS.get(graph)
    with_labels = [node_type for node_type, store in data.node_items() if "y" in store]
    labelled = labelled or (known.labelled if known else next(iter(with_labels), ""))
    if labelled not in with_labels:
        raise SystemExit(f"{name!r} needs labels in `y`. These types have some: {with_labels}")
    touching = [edge_type for edge_type in data.edge_types if labelled in edge_type[::2]]
    largest = max(touching, key=lambda edge_type: data[edge_type].num_edges)
    return data, labelled, (known and known.hidden) or largest
