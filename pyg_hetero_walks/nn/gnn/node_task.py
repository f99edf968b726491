"""Training on one node type's labels."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from ...graph import Schema
from ...graph.read import node_stores
from .inputs import FeatureInput


class NodeTask:
    """`train` and `val` are masks of labelled nodes. Other nodes' classes are not kept."""

    lr = 0.005

    def __init__(self, data: Data | HeteroData, schema: Schema, target: str) -> None:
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
        self.node_type, self.train, self.val = target, train, val
        self.y, self.nodes = y.where(train | val, -1).long(), train.nonzero().squeeze(1)
        self.num_examples = len(self.nodes)

    def add_head(self, model: Any) -> None:
        model.classifier = torch.nn.Linear(model.embedding_dim, int(self.y.max()) + 1)

    def reset_head(self, model: Any) -> None:
        model.classifier.reset_parameters()

    def weight_decay(self, model: Any) -> float:
        """That of PyG's examples, unless it would shrink a learned input to nothing."""
        own = model.inputs[model.schema.node_type_id(self.node_type)]
        return 1e-3 * isinstance(own, FeatureInput)

    def whole(self, graph: HeteroData) -> HeteroData:
        return graph

    def part(self, examples: Sequence[int], around: Callable[[Any], HeteroData]) -> HeteroData:
        batch = around({self.node_type: self.nodes[list(examples)]})
        batch[self.node_type].batch_size = len(examples)
        return batch

    def loss(self, model: Any, z: dict[str, Tensor], batch: HeteroData) -> Tensor:
        store = batch[self.node_type]
        nodes = store.get("n_id", torch.arange(len(self.y)))[: store.get("batch_size")].cpu()
        is_train = self.train[nodes]
        logits = model.classifier(z[self.node_type][: len(nodes)][is_train])
        y = self.y[nodes[is_train]].to(model.device)
        return F.cross_entropy(logits, y, reduction="sum") / max(len(y), 1)

    @torch.no_grad()
    def validate(self, model: Any) -> float:
        return float((model.predict(self.val).argmax(1).cpu() == self.y[self.val]).float().mean())

    def predict(self, model: Any, index: Any) -> Tensor:
        return model.classifier(model(self.node_type, index))

    def link_score(self, model: Any, relation: int) -> NoReturn:
        raise ValueError("This model was trained on labels, not links. Build one without 'target'")
