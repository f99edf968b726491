"""A task's training examples, each batch in its neighbourhood."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from ...sampler import WalkNeighborSampler


class Batches(NamedTuple):
    """A `collate_fn` over the positions of a task's examples. No `sampler` is the whole graph."""

    task: Any
    graph: HeteroData
    sampler: WalkNeighborSampler | None

    def __call__(self, examples: Sequence[int]) -> HeteroData:
        if self.sampler is None:
            return self.task.whole(self.graph)
        return self.task.part(examples, self._neighbourhood)

    def _neighbourhood(self, seeds: dict[str, Tensor]) -> HeteroData:
        assert self.sampler is not None
        out, batch = self.sampler.sample(seeds), HeteroData()
        for node_type, nodes in out.node.items():
            batch[node_type].n_id, batch[node_type].num_nodes = nodes, len(nodes)
        for edge_type, row in out.row.items():
            batch[edge_type].edge_index = torch.stack([row, out.col[edge_type]])
            if "edge_weight" in self.graph[edge_type]:
                batch[edge_type].edge_weight = self.graph[edge_type].edge_weight[
                    out.edge[edge_type]
                ]
        return batch
