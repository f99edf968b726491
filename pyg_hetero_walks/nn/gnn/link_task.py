"""Training without labels, by link prediction."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData

from ...graph import TypedGraph
from ..ops import gather_dot


class DistMult(NamedTuple):
    scale: Tensor

    def as_source(self, vectors: Tensor) -> Tensor:
        return vectors * self.scale

    def as_target(self, vectors: Tensor) -> Tensor:
        return vectors

    def logit(self, dot: Tensor, targets: Tensor | slice) -> Tensor:
        return dot


class LinkTask:
    lr = 0.01
    validate = None

    def __init__(self, graph: TypedGraph) -> None:
        self.links = graph.edge_index_dict()
        self.link_ptr = np.cumsum([0, *(pairs.size(1) for pairs in self.links.values())])
        self.num_examples = int(self.link_ptr[-1])

    def add_head(self, model: Any) -> None:
        shape = (len(model.schema.edge_types), model.embedding_dim)
        model.relation_scale = torch.nn.Parameter(torch.empty(shape))

    def reset_head(self, model: Any) -> None:
        torch.nn.init.ones_(model.relation_scale)

    def weight_decay(self, model: Any) -> float:
        return 0

    def whole(self, graph: HeteroData) -> HeteroData:
        batch = copy.copy(graph)
        for edge_type, pairs in self.links.items():
            batch[edge_type].edge_label_index = pairs
        return batch

    def part(self, examples: Sequence[int], around: Callable[[Any], HeteroData]) -> HeteroData:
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
        batch = around(seeds)
        for edge_type, pairs in links.items():
            batch[edge_type].edge_label_index = torch.stack(
                [
                    torch.searchsorted(seeds[t], ids.contiguous())
                    for t, ids in zip(edge_type[::2], pairs, strict=True)
                ]
            )
        return batch

    def loss(self, model: Any, z: dict[str, Tensor], batch: HeteroData) -> Tensor:
        stores = {name: s for name, s in batch.edge_items() if name in model.schema.edge_types}
        key = (
            "edge_label_index"
            if any("edge_label_index" in s for s in stores.values())
            else "edge_index"
        )
        logits = []
        for name, store in stores.items():
            if key in store and store[key].numel():
                pairs = (
                    store[key] if "edge_label" not in store else store[key][:, store.edge_label > 0]
                )
                source, target = pairs.to(model.device)
                targets = torch.stack([target, torch.randint_like(target, len(z[name[2]]))], dim=1)
                logits.append(_logits(model, name, z, source, targets))
        if not logits:
            raise ValueError(
                "The batch holds no links to predict. Use model.loader or a LinkLoader"
            )
        positive, negative = torch.cat(logits).t()
        return (F.softplus(-positive) + F.softplus(negative)).mean()

    def link_score(self, model: Any, relation: int) -> DistMult:
        return DistMult(model.relation_scale[int(model.schema.forward[relation])])

    def predict(self, model: Any, index: Any) -> NoReturn:
        raise ValueError("This model has no classes to predict. Build one with 'target'")


def _logits(model: Any, edge_type: Any, z: dict[str, Tensor], i: Tensor, j: Tensor) -> Tensor:
    left, right = z[edge_type[0]], z[edge_type[2]]
    if i.numel() and not (
        0 <= i.min() <= i.max() < len(left) and 0 <= j.min() <= j.max() < len(right)
    ):
        raise ValueError(f"The links of {edge_type} name nodes that the batch does not hold")
    link = model.link_score(model.schema.edge_type_id(edge_type))
    return gather_dot(link.as_source(left), right, i, j)
