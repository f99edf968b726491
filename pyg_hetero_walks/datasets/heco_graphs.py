"""The citation graphs that Wang et al. published with HeCo."""

from pathlib import Path

import numpy as np
import torch
from scipy.sparse import load_npz
from torch_geometric.data import HeteroData
from torch_geometric.utils import index_to_mask

from ..graph import EdgeType
from .published import PublishedGraph, graph_of


class _HeCoGraph(PublishedGraph):
    repository = "liun-online/HeCo"
    commit = "20e8ca2042838877b2c815279920218b6bbea1db"

    def _read(self, edge_files: dict[EdgeType, str]) -> HeteroData:
        data = graph_of({edge_type: self.table(name) for edge_type, name in edge_files.items()})
        paper = data["paper"]
        paper.y = self._array("labels.npy")
        for part in ("train", "val", "test"):
            for labels_per_class, suffix in ((20, ""), (40, "_40"), (60, "_60")):
                ids = self._array(f"{part}_{labels_per_class}.npy")
                paper[f"{part}_mask{suffix}"] = index_to_mask(ids, paper.num_nodes)
        return data

    def _array(self, name: str) -> torch.Tensor:
        return torch.from_numpy(np.load(Path(self.raw_dir, name))).long()


class HeCoACM(_HeCoGraph):
    """4,019 papers with word features and 3 classes, 7,167 authors and 60 subjects.

    `train_mask`, `val_mask` and `test_mask` are the split with 20 labels per class; the suffixes
    `_40` and `_60` give the other two.
    """

    folder = "data/acm"

    def read(self) -> HeteroData:
        data = self._read(
            {("paper", "by", "author"): "pa.txt", ("paper", "about", "subject"): "ps.txt"}
        )
        features = load_npz(Path(self.raw_dir, "p_feat.npz"))
        data["paper"].x = torch.from_numpy(features.toarray()).float()
        return data


class HeCoAMiner(_HeCoGraph):
    """6,564 papers in 4 classes, 13,329 authors and 35,890 references. Masks as in `HeCoACM`."""

    folder = "data/aminer"

    def read(self) -> HeteroData:
        return self._read(
            {("paper", "by", "author"): "pa.txt", ("paper", "cites", "reference"): "pr.txt"}
        )
