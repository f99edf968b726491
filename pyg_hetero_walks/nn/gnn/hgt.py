"""The HGT baseline."""

from dataclasses import dataclass

import torch
from torch.nn import Module
from torch_geometric.data import HeteroData
from torch_geometric.utils import scatter

from ...checks import check_float
from ...graph import EdgeType
from ..options import option
from .baseline import GNNBaseline, GNNOptions
from .layers import HGTLayer


@dataclass(frozen=True, kw_only=True)
class HGTOptions(GNNOptions):
    dropout: float = option(None, check_float, 0.99)

    def __post_init__(self) -> None:
        if self.dropout is None:
            # With less, training on a few labels swings from epoch to epoch.
            object.__setattr__(self, "dropout", 0.2 if self.target is None else 0.5)
        super().__post_init__()


class HGT(GNNBaseline):
    """Hu et al.'s Heterogeneous Graph Transformer, on PyG's `HGTConv`. See `GNNBaseline` for the
    arguments; by default it has 2 layers, 2 heads and dropout 0.2, or 0.5 with a `target`."""

    Options = HGTOptions
    # On few labels, decay outweighs the small gradients of attention, and one class is predicted.
    weight_decay = 0.0

    def _add_message_edges(self, graph: HeteroData) -> None:
        for edge_type, pairs in self.graph.edge_index_dict().items():
            graph[edge_type].edge_index = pairs
            if len(self.graph.weight):
                edges = self.graph.edges_of(self.schema.edge_type_id(edge_type))
                weight = torch.from_numpy(self.graph.weight[edges]).double()
                # Attention spans all of a node's relations, whose weights may differ in unit.
                weight /= scatter(weight, pairs[1], reduce="mean")[pairs[1]]
                graph[edge_type].edge_weight = weight.float().clamp_(min=1e-30)

    def _convolution(self, metadata: tuple[list[str], list[EdgeType]]) -> Module:
        return HGTLayer(self.embedding_dim, self.embedding_dim, metadata, self.options.heads)
