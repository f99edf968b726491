"""The role benchmarks of Guo et al., "Representation Learning on Heterostructures via
Heterogeneous Anonymous Walks"."""

from pathlib import Path

import torch
from torch_geometric.data import HeteroData

from ..checks import check_choice
from ..graph import EdgeType
from .published import PublishedGraph, Transform, labels_of


class _HAWEGraph(PublishedGraph):
    repository = "naihemeng/HAWE"
    commit = "34ea35af9ae92068238e54370d63bbeeaf067934"

    def _read(
        self, node_types: list[str], edge_types: list[EdgeType], label_files: dict[str, str]
    ) -> HeteroData:
        """The files number all nodes in one range, and list an edge in either direction."""
        data = HeteroData()
        _, first, last = self.table("alltypes.txt")
        for i, node_type in enumerate(node_types):
            size = data[node_type].num_nodes = int(last[i] - first[i]) + 1
            if node_type in label_files:
                ids, classes = self.table(label_files[node_type])
                data[node_type].y = labels_of(ids - first[i], classes, size)

        edges = self.table("alledges.txt")
        types = torch.bucketize(edges, last)
        edges -= first[types]
        for edge_type in edge_types:
            wanted = torch.tensor([[node_types.index(name)] for name in edge_type[::2]])
            along = (types == wanted).all(0)
            against = (types == wanted.flip(0)).all(0) & ~along
            data[edge_type].edge_index = torch.cat([edges[:, along], edges[:, against].flip(0)], 1)
        return data


class AirTraffic(_HAWEGraph):
    """3,373 airports in 226 countries, which Guo et al. built from OpenFlights.

    `data["airport"].y` says whether an airport has international flights.
    """

    folder = "dataset/airports"

    def read(self) -> HeteroData:
        return self._read(
            ["airport", "country"],
            [("airport", "route", "airport"), ("airport", "in", "country")],
            {"airport": "airportsLabel.txt"},
        )


class StackExchange(_HAWEGraph):
    """The answers, questions and users of one Stack Exchange site, as Guo et al. built them.

    `data["user"].y` is a reputation class and `data["answer"].y` a score class. Files go to
    `root/site`.
    """

    sites = (
        "anime",
        "beer",
        "cg",
        "chemistry",
        "cse",
        "engineering",
        "fit",
        "hwr",
        "iot",
        "latin",
        "movies",
    )

    def __init__(
        self,
        root: str,
        site: str,
        transform: Transform = None,
        pre_transform: Transform = None,
        force_reload: bool = False,
    ) -> None:
        self.site = check_choice("site", str(site).lower(), self.sites)
        self.folder = f"dataset/stackexchange-{self.site}"
        super().__init__(str(Path(root, self.site)), transform, pre_transform, force_reload)

    def read(self) -> HeteroData:
        return self._read(
            ["answer", "question", "user"],
            [
                ("answer", "answers", "question"),
                ("user", "writes", "answer"),
                ("user", "asks", "question"),
            ],
            {"answer": "answersLabelScore.txt", "user": "userReputation.txt"},
        )

    def __repr__(self) -> str:
        return f"StackExchange({self.site!r})"
