"""How vectors are read from any model of one graph's nodes."""

import torch
from torch import Tensor

from ..graph import NodeIndex, Schema, TypedGraph


class NodeModel(torch.nn.Module):
    graph: TypedGraph
    schema: Schema

    def forward(self, node_type: str | None = None, index: NodeIndex = None) -> Tensor:
        """The vectors of `node_type`'s nodes `index` (default: all), under the current parameters.

        Without `node_type`, ids are those of `data.to_homogeneous()`.
        """
        return self._vectors(
            torch.from_numpy(self.schema.global_ids(node_type, index)).to(self.device)
        )

    def embeddings(self) -> dict[str, Tensor]:
        """Every type's vectors, detached."""
        with torch.no_grad():
            return {node_type: self(node_type) for node_type in self.schema.node_types}

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def _vectors(self, rows: Tensor) -> Tensor:
        raise NotImplementedError
