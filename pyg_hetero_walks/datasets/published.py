"""What the downloaded datasets share: pinned sources, checksums and PyG's cache."""

import hashlib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import torch
from torch_geometric.data import HeteroData, InMemoryDataset

from ..graph import EdgeType

Transform = Callable[[HeteroData], HeteroData] | None


@cache
def _checksums() -> dict[str, str]:
    rows = files(__package__).joinpath("checksums.tsv").read_text().splitlines()
    return dict(row.split("\t") for row in rows)


class PublishedGraph(InMemoryDataset):
    """One graph whose raw files come from a fixed commit of its makers' repository."""

    url = "https://raw.githubusercontent.com"
    repository: str
    commit: str
    folder: str

    def __init__(
        self,
        root: str,
        transform: Transform = None,
        pre_transform: Transform = None,
        force_reload: bool = False,
    ) -> None:
        super().__init__(str(root), transform, pre_transform, force_reload=force_reload)
        self.load(self.processed_paths[0], data_cls=HeteroData)

    @property
    def raw_file_names(self) -> list[str]:
        return [Path(path).name for path in _checksums() if path.startswith(f"{self.folder}/")]

    @property
    def processed_file_names(self) -> str:
        return "data.pt"

    def download(self) -> None:
        for path in map(Path, self.raw_paths):
            if path.exists():
                continue
            url = f"{self.url}/{self.repository}/{self.commit}/{self.folder}/{path.name}"
            with urlopen(url, timeout=60) as response:
                content = response.read()
            self._verify(path.name, content, f"{url} is not the published file. Try again later")
            partial = path.with_suffix(".partial")
            partial.write_bytes(content)
            partial.replace(path)

    def _verify(self, name: str, content: bytes, problem: str) -> None:
        if hashlib.sha256(content).hexdigest() != _checksums()[f"{self.folder}/{name}"]:
            raise ValueError(f"Wrong sha256 checksum: {problem}")

    def process(self) -> None:
        for path in map(Path, self.raw_paths):
            problem = f"{path} is not the published file. Delete it to download it again"
            self._verify(path.name, path.read_bytes(), problem)
        data = self.read()
        if self.pre_transform is not None:
            data = self.pre_transform(data)
        partial = Path(self.processed_paths[0]).with_suffix(".partial")
        self.save([data], str(partial))
        partial.replace(self.processed_paths[0])

    def read(self) -> HeteroData:
        raise NotImplementedError

    def table(self, name: str, delimiter: str | None = None) -> torch.Tensor:
        """A raw file of integers, shaped [columns, rows]."""
        rows = np.loadtxt(Path(self.raw_dir, name), np.int64, delimiter=delimiter, ndmin=2)
        return torch.from_numpy(rows.T.copy())


def graph_of(edges: dict[EdgeType, torch.Tensor]) -> HeteroData:
    """A graph in which every type has as many nodes as its largest id implies."""
    data = HeteroData()
    for edge_type, edge_index in edges.items():
        for node_type, ids in zip(edge_type[::2], edge_index, strict=True):
            data[node_type].num_nodes = max(data[node_type].get("num_nodes", 0), int(ids.max()) + 1)
        data[edge_type].edge_index = edge_index.clone()
    return data


def labels_of(ids: torch.Tensor, classes: torch.Tensor, num_nodes: int) -> torch.Tensor:
    """One class per node, and -1 for a node that has none."""
    return torch.full((num_nodes,), -1).index_put_((ids,), classes)
