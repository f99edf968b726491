"""The baselines' training examples, each batch in its neighbourhood."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from ..graph import Schema
from ..graph.read import node_stores
from ..sampler import WalkNeighborSampler

if TYPE_CHECKING:
    from .gnn_baseline import GNNBaseline


class Labels(NamedTuple):
    """`train` and `val` are masks of labelled nodes. Other nodes' classes are not kept."""

    node_type: str
    y: Tensor
    train: Tensor
    val: Tensor


def read_labels(data: Data | HeteroData, schema: Schema, target: str) -> Labels:
    size = schema.num_nodes[schema.node_type_id(target)]
    store, found = node_stores(data)[target], []
    for name in ("y", "train_mask", "val_mask"):
        value = store.get(name)
        if not isinstance(value, Tensor) or value.shape not in ((size,), (size, 1)):
            raise ValueError(
                f"target={target!r} needs `{name}` with one entry per node. "
                "PyG's RandomNodeSplit adds the masks"
            )
        found.append(value.cpu().flatten())
    y = found[0]
    if y.is_floating_point() and not (y == y.round())[y >= 0].all():
        raise ValueError(f"`y` of {target!r} must hold integer classes")
    train, val = (mask.bool() & (y >= 0) for mask in found[1:])
    if not train.any() or not val.any():
        raise ValueError(
            f"`train_mask` and `val_mask` of {target!r} must each hold a labelled node"
        )
    return Labels(target, y.where(train | val, -1).long(), train, val)


class GNNBatches:
    """A `collate_fn` over the positions of training nodes or, without labels, of links."""

    def __init__(self, model: "GNNBaseline", whole_graph: bool) -> None:
        self.graph, self.labels = model.message_graph, model.labels
        self.sampler = (
            None if whole_graph else WalkNeighborSampler(self.graph, len(model.convs), 64)
        )
        if self.labels is not None:
            self.nodes = self.labels.train.nonzero().squeeze(1)
            self.num_examples = len(self.nodes)
        else:
            self.links = model.graph.edge_index_dict()
            self.link_ptr = np.cumsum([0, *(pairs.size(1) for pairs in self.links.values())])
            self.num_examples = int(self.link_ptr[-1])

    def __call__(self, examples: Sequence[int]) -> HeteroData:
        if self.sampler is None:
            batch = copy.copy(self.graph)
            for edge_type, pairs in (self.links if self.labels is None else {}).items():
                batch[edge_type].edge_label_index = pairs
            return batch
        if self.labels is not None:
            batch = self._neighbourhood(
                self.sampler, {self.labels.node_type: self.nodes[list(examples)]}
            )
            batch[self.labels.node_type].batch_size = len(examples)
            return batch

        chosen = np.sort(examples)
        parts = np.split(chosen, np.searchsorted(chosen, self.link_ptr[1:-1]))
        links = {
            edge_type: pairs[:, part - first]
            for (edge_type, pairs), part, first in zip(
                self.links.items(), parts, self.link_ptr, strict=False
            )
        }
        ends: dict[str, list[Tensor]] = {}
        for edge_type, pairs in links.items():
            for node_type, nodes in zip(edge_type[::2], pairs, strict=True):
                ends.setdefault(node_type, []).append(nodes)
        seeds = {node_type: torch.cat(nodes).unique() for node_type, nodes in ends.items()}
        batch = self._neighbourhood(self.sampler, seeds)
        for edge_type, pairs in links.items():
            batch[edge_type].edge_label_index = torch.stack(
                [
                    torch.searchsorted(seeds[t], ids.contiguous())
                    for t, ids in zip(edge_type[::2], pairs, strict=True)
                ]
            )
        return batch

    @staticmethod
    def _neighbourhood(sampler: WalkNeighborSampler, seeds: dict[str, Tensor]) -> HeteroData:
        out, batch = sampler.sample(seeds), HeteroData()
        for node_type, nodes in out.node.items():
            batch[node_type].n_id, batch[node_type].num_nodes = nodes, len(nodes)
        for edge_type, row in out.row.items():
            batch[edge_type].edge_index = torch.stack([row, out.col[edge_type]])
        return batch
