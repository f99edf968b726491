"""The ranking tasks: a graph and its hidden links, for the test or for validation."""

import tarfile
from pathlib import Path

import numpy as np
import torch
from scipy.sparse import load_npz
from torch_geometric.data import HeteroData

from pyg_hetero_walks.datasets.published import graph_of
from pyg_hetero_walks.evaluation import LinkSplit, split_links
from pyg_hetero_walks.graph import EdgeType

from .graphs import RAW_COPIES, load_graph

VISITS = ("user", "visits", "place")
# The relation that is ranked, and the share of it that is hidden.
TASKS = {
    "yelp": (("user", "reviews", "business"), 0.2),
    "amazon": (("user", "rates", "item"), 0.2),
    "amazon-time": (("user", "rates", "item"), 0.1),
    "acm": (("paper", "by", "author"), 0.1),
    "epinions": (("user", "rates", "item"), 0.1),
    "imdb": (("director", "to", "movie"), 0.1),
    "stackexchange-cse": (("user", "writes", "answer"), 0.1),
}


def time_attr(name: str) -> str | None:
    return "time" if name.endswith("-time") else None


def load_split(name: str) -> LinkSplit:
    """For a graph of your own, a tenth of its largest relation is hidden."""
    if name == "gowalla":
        return _gowalla()
    data = load_graph(name.removesuffix("-time"))
    largest = max(data.edge_types, key=lambda edge_type: data[edge_type].num_edges)
    edge_type, share = TASKS.get(name, (largest, 0.1))
    if edge_type not in data.edge_types:
        # These datasets store the reviews from the item's side.
        data[edge_type].update(data[largest].to_dict())
        data[edge_type].edge_index = data[largest].edge_index.flip(0)
        del data[largest]
    return split_links(data, edge_type, share, time_attr=time_attr(name))


def validation_split(name: str, split: LinkSplit, seed: int = 0) -> LinkSplit:
    """A tenth of the training links. Settings are chosen on these, never on the test links."""
    return split_links(split.train, split.edge_type, time_attr=time_attr(name), seed=seed)


def _folder(name: str, source: str) -> Path:
    if not (folder := RAW_COPIES / name).is_dir():
        raise SystemExit(f"Put the {name} files of github.com/{source} in {folder}")
    return folder


def _gowalla() -> LinkSplit:
    """The split of He et al. (LightGCN), from SNAP's check-ins."""
    folder = _folder("gowalla", "gusye1234/LightGCN-PyTorch")
    lines = [
        list(map(int, line.split())) for line in (folder / "test.txt").read_text().splitlines()
    ]
    test = torch.tensor([(user, place) for user, *places in lines for place in places]).t()
    links = load_npz(folder / "s_adj_mat.npz").tocsr()[: len(lines), len(lines) :].tocoo()
    data = graph_of({VISITS: torch.from_numpy(np.stack([links.row, links.col])).long()})
    return LinkSplit(data, VISITS, test)


def wn18rr_splits(part: str = "test") -> list[LinkSplit]:
    """The split of Dettmers et al., for each relation and each direction."""
    with tarfile.open(_folder("wn18rr", "TimDettmers/ConvE") / "WN18RR.tar.gz") as archive:
        rows = {
            name: np.loadtxt(archive.extractfile(f"{name}.txt"), str)
            for name in ("train", "valid", "test")
        }
    words = np.unique(np.concatenate(list(rows.values()))[:, ::2])
    relations: list[EdgeType] = [
        ("word", name, "word") for name in np.unique(rows["train"][:, 1]).tolist()
    ]

    def graph(triples: np.ndarray, backwards: bool) -> HeteroData:
        data, pairs = HeteroData(), torch.from_numpy(np.searchsorted(words, triples[:, ::2]).T)
        data["word"].num_nodes = len(words)
        for relation in relations:
            own = pairs[:, triples[:, 1] == relation[1]]
            data[relation].edge_index = own.flip(0) if backwards else own
        return data

    splits = []
    for backwards in (False, True):
        train, hidden = graph(rows["train"], backwards), graph(rows[part], backwards)
        known = graph(np.concatenate(list(rows.values())), backwards)
        splits += [
            LinkSplit(train, relation, hidden[relation].edge_index, known, directed=True)
            for relation in relations
        ]
    return splits
