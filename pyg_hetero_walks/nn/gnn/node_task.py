"""Training on one node type's labels."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from ...graph import Schema
from ...graph.data_types import without_types
from ...graph.read import read_node_attr
from .inputs import FeatureInput


class NodeTask:
    """Only the classes of training and validation nodes are kept."""

    lr = 0.005

    def __init__(self, data: Data | HeteroData, schema: Schema, target: str) -> None:
        # In a `Data` with types, "node" stands for all of them.
        all_types = schema.means_all_nodes(target) and len(schema.node_types) > 1
        size, found = len(schema.global_ids(target, None)), []
        self.node_type = target if all_types else schema.node_types[schema.node_type_id(target)]
        for name in ("y", "train_mask", "val_mask"):
            values = read_node_attr(without_types(data) if all_types else data, name)
            value = values.get(self.node_type)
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
        self.schema, self.val, self.num_classes = schema, val, int(y[train | val].max()) + 1
        self.val_y = y[val].long()
        nodes = torch.from_numpy(schema.global_ids(target, train))
        train_y = torch.full((schema.total_nodes,), -1).index_put_((nodes,), y[train].long())
        self.train_y = {t: y for t, y in schema.split_by_type(train_y).items() if (y >= 0).any()}
        self.nodes, self.num_examples = nodes, len(nodes)

    def add_head(self, model: Any) -> None:
        model.classifier = torch.nn.Linear(model.embedding_dim, self.num_classes)

    def reset_head(self, model: Any) -> None:
        model.classifier.reset_parameters()

    def weight_decay(self, model: Any) -> float:
        """None where it would shrink a learned input to nothing."""
        own = (model.inputs[self.schema.node_type_id(name)] for name in self.train_y)
        return model.weight_decay * all(isinstance(layer, FeatureInput) for layer in own)

    def whole(self, graph: HeteroData) -> HeteroData:
        return graph

    def part(self, examples: Sequence[int], around: Callable[[Any], HeteroData]) -> HeteroData:
        type_ids, nodes = self.schema.split_ids(self.nodes[list(examples)])
        seeds = {
            self.schema.node_types[i]: nodes[type_ids == i] for i in type_ids.unique().tolist()
        }
        batch = around(seeds)
        for node_type, own in seeds.items():
            batch[node_type].batch_size = len(own)
        return batch

    def loss(self, model: Any, z: dict[str, Tensor], batch: HeteroData) -> Tensor:
        stores, vectors, classes = dict(batch.node_items()), [], []
        has_seeds = any("batch_size" in store for store in stores.values())
        for node_type, y in self.train_y.items():
            store = stores.get(node_type, {})
            y = y[store["n_id"].cpu()] if "n_id" in store else y
            y = y[: store.get("batch_size", 0 if has_seeds else len(z[node_type]))].to(model.device)
            vectors.append(z[node_type][: len(y)][y >= 0])
            classes.append(y[y >= 0])
        logits = model.classifier(torch.cat(vectors))
        return F.cross_entropy(logits, torch.cat(classes), reduction="sum") / max(len(logits), 1)

    @torch.no_grad()
    def validate(self, model: Any) -> float:
        return float((model.predict(self.val).argmax(1).cpu() == self.val_y).float().mean())

    def predict(self, model: Any, index: Any) -> Tensor:
        return model.classifier(model(self.node_type, index))

    def link_score(self, model: Any, relation: int) -> NoReturn:
        raise ValueError("This model was trained on labels, not links. Build one without 'target'")
