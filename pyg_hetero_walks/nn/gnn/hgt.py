"""The HGT baseline."""

import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module
from torch_geometric.nn import HGTConv

from ...graph import EdgeType
from .baseline import GNNBaseline


class HGT(GNNBaseline):
    """Hu et al.'s Heterogeneous Graph Transformer, on PyG's `HGTConv`. See `GNNBaseline` for the
    arguments; by default it has 2 layers, 2 heads and dropout 0.2."""

    def _message_edges(self) -> dict[EdgeType, Tensor]:
        return self.graph.edge_index_dict()

    def _convolution(self, metadata: tuple[list[str], list[EdgeType]]) -> Module:
        return HGTConv(self.embedding_dim, self.embedding_dim, metadata, self.options.heads)

    def _between_layers(self, hidden: Tensor) -> Tensor:
        return F.dropout(hidden, self.options.dropout, self.training)
