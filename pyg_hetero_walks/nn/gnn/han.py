"""The HAN baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import Module
from torch_geometric.data import HeteroData

from ...checks import check_float, check_int
from ...graph import EdgeType
from ...graph.edge_set import edge_ends, edge_keys
from ...sampler import WalkSampler
from ...sampler.keys import derive_key
from ..options import option
from .baseline import GNNBaseline, GNNOptions
from .layers import HANLayer


def _check_metapaths(name: str, value: Any) -> Any:
    if value is not None and (not isinstance(value, list | tuple) or not value):
        raise ValueError(f"'{name}' must be a list of lists of edge types, but got {value!r}")
    return value


@dataclass(frozen=True, kw_only=True)
class HANOptions(GNNOptions):
    num_layers: int = option(1, check_int, 1, 100)
    heads: int = option(8, check_int)
    dropout: float = option(0.6, check_float, 0.99)
    metapaths: Sequence[Sequence[EdgeType]] | None = option(None, _check_metapaths)
    max_neighbors: int = option(32, check_int)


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

    Options = HANOptions
    weight_decay = 1e-3

    def _add_message_edges(self, graph: HeteroData) -> None:
        self.metapaths = self.options.metapaths or self._find_metapaths()
        for i, path in enumerate(self.metapaths):
            seed = derive_key(self._wiring.key, "metapath", i)
            walks = WalkSampler(
                self.graph, len(path), self.options.max_neighbors, metapath=path, seed=seed
            ).sample()
            first, last = (
                self.schema.edge_types[self.schema.edge_type_id(path[k])] for k in (0, -1)
            )
            start, end = walks.local_node[:, [0, -1]].t().cpu().numpy()
            # The layer links a node to itself.
            is_edge = (end >= 0) & ((end != start) | (first[0] != last[2]))
            keys = np.unique(edge_keys(end[is_edge], start[is_edge]))
            graph[last[2], f"metapath_{i}", first[0]].edge_index = torch.from_numpy(
                np.stack(edge_ends(keys))
            )

    def _find_metapaths(self) -> list[list[EdgeType]]:
        names, paths = self.schema.edge_types, []
        for i in np.flatnonzero(self.graph.relation_size):
            back = self.schema.reverse[i]
            is_one_way = self.graph.options["directed"] and names[i][0] == names[i][2]
            paths.append([names[i]] if back in (i, -1) or is_one_way else [names[i], names[back]])
        start = self.options.target if self.options.num_layers == 1 else None
        return [path for path in paths if path[0][0] == start] or paths

    def _convolution(self, metadata: tuple[list[str], list[EdgeType]]) -> Module:
        dim = self.embedding_dim
        return HANLayer(dim, dim, metadata, self.options.heads)
