"""The HAN baseline."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import HANConv

from ..checks import check_int
from ..graph import EdgeType
from ..graph.edge_set import edge_ends, edge_keys
from ..sampler import WalkSampler
from ..sampler.keys import derive_key
from .gnn_baseline import GNNBaseline


class HAN(GNNBaseline):
    """Wang et al.'s Heterogeneous Graph Attention Network, on PyG's `HANConv`. By default it has
    1 layer, 8 heads and attention dropout 0.6.

    Args:
        metapaths: Lists of edge types; a node hears from where each leads. By default, every
            relation within a type, and every relation to another type and back. With a `target`
            and one layer, only that type's are needed.
        max_neighbors: The cap on a node's neighbours per metapath. They are sampled by walks, so
            a hub never multiplies the edges.
        options: See `GNNBaseline`.
    """

    defaults: ClassVar[dict[str, Any]] = {"num_layers": 1, "heads": 8, "dropout": 0.6}

    def __init__(
        self,
        data: Data | HeteroData,
        embedding_dim: int = 64,
        *,
        metapaths: Sequence[Sequence[EdgeType]] | None = None,
        max_neighbors: int = 32,
        **options: Any,
    ) -> None:
        if metapaths is not None and (not isinstance(metapaths, list | tuple) or not metapaths):
            raise ValueError(
                f"'metapaths' must be a list of lists of edge types, but got {metapaths!r}"
            )
        self.metapaths = metapaths
        self.max_neighbors = check_int("max_neighbors", max_neighbors)
        self._only_from = options.get("target") if options.get("num_layers") in (None, 1) else None
        super().__init__(data, embedding_dim, **options)

    def _message_edges(self) -> dict[EdgeType, Tensor]:
        if self.metapaths is None:
            self.metapaths = self._find_metapaths()
        edges = {}
        for i, path in enumerate(self.metapaths):
            seed = derive_key(self._key, "metapath", i)
            walks = WalkSampler(
                self.graph, len(path), self.max_neighbors, metapath=path, seed=seed
            ).sample()
            first, last = (
                self.schema.edge_types[self.schema.edge_type_id(path[k])] for k in (0, -1)
            )
            start, end = walks.local_node[:, [0, -1]].t().cpu().numpy()
            keys = edge_keys(end, start)[end >= 0]
            if first[0] == last[2]:
                # HAN's neighbourhoods include the node itself.
                keys = np.concatenate([keys, edge_keys(start, start)[:: self.max_neighbors]])
            edges[last[2], f"metapath_{i}", first[0]] = torch.from_numpy(
                np.stack(edge_ends(np.unique(keys)))
            )
        return edges

    def _find_metapaths(self) -> list[list[EdgeType]]:
        names, paths = self.schema.edge_types, []
        for i in np.flatnonzero(self.graph.relation_size):
            back = self.schema.reverse[i]
            paths.append([names[i]] if back in (i, -1) else [names[i], names[back]])
        return [path for path in paths if path[0][0] == self._only_from] or paths

    def _convolution(self, metadata: tuple[list[str], list[EdgeType]]) -> Module:
        dim = self.embedding_dim
        return HANConv(dim, dim, metadata, self.heads, dropout=self.dropout)
