"""What the HAN and HGT baselines share: inputs, both objectives, and training."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Embedding, Linear, Module, ModuleList, Parameter
from torch.utils.data import DataLoader
from torch_geometric.data import Data, HeteroData

from ..checks import check_flag, check_float, check_int, check_seed
from ..graph import EdgeType, ReverseEdgeTypes, as_typed_graph
from ..graph.read import read_features
from ..sampler.keys import derive_key, key_from_torch
from .gnn_batches import GNNBatches, Labels, read_labels
from .node_model import NodeModel
from .ops import gather_dot
from .readout_cache import ReadoutCache
from .training import progress_bar


class GNNBaseline(NodeModel):
    """A PyG convolution made to work like the walk models.

    Args:
        data: A `HeteroData` or `Data`. Edges carry messages both ways unless `directed`.
        embedding_dim: The width of every layer; a multiple of `heads`.
        target: Train on this node type's `y`, `train_mask` and `val_mask`. None trains without
            labels, by link prediction.
        num_layers, heads, dropout: The network. Their defaults depend on the class.
        use_features: Feed in `x` where a type has it. Other types get a learned vector per node.
        directed, rev_edge_types: How the graph is read; see `TypedGraph`.
        seed: Fixes the result at a given thread count. None draws from torch's generator.

    Attributes:
        message_graph: The edges that messages pass along. `loss` takes any PyG loader's batches
            of this graph.
    """

    defaults: ClassVar[dict[str, Any]]

    def __init__(
        self,
        data: Data | HeteroData,
        embedding_dim: int = 64,
        *,
        target: str | None = None,
        num_layers: int | None = None,
        heads: int | None = None,
        dropout: float | None = None,
        use_features: bool = True,
        directed: bool = False,
        rev_edge_types: ReverseEdgeTypes = None,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        given = {"num_layers": num_layers, "heads": heads, "dropout": dropout}
        network = self.defaults | {
            name: value for name, value in given.items() if value is not None
        }
        self.embedding_dim = check_int("embedding_dim", embedding_dim, maximum=8192)
        self.heads = check_int("heads", network["heads"])
        self.dropout = check_float("dropout", network["dropout"], 0.99)
        if embedding_dim % self.heads:
            raise ValueError(
                f"embedding_dim={embedding_dim} must be a multiple of heads={self.heads}"
            )
        self.seed = check_seed(seed)
        self._key = key_from_torch() if seed is None else derive_key(seed)
        self.graph = as_typed_graph(data, directed=directed, rev_edge_types=rev_edge_types)
        schema = self.schema = self.graph.schema
        self.labels: Labels | None = None if target is None else read_labels(data, schema, target)

        self.message_graph = HeteroData()
        for name, count in schema.named_counts:
            self.message_graph[name].num_nodes = count
        for edge_type, edge_index in self._message_edges().items():
            self.message_graph[edge_type].edge_index = edge_index
        # The layers build module keys from type names, so they only ever see positions.
        self._node_alias = {name: f"n{i}" for i, name in enumerate(schema.node_types)}
        self._edge_alias = {
            name: (self._node_alias[name[0]], f"e{i}", self._node_alias[name[2]])
            for i, name in enumerate(self.message_graph.edge_types)
        }

        features = read_features(data) if check_flag("use_features", use_features) else {}
        metadata = (list(self._node_alias.values()), list(self._edge_alias.values()))
        with self._own_random_state("construction"):
            self.inputs = ModuleList(
                _FeatureInput(features[name], embedding_dim)
                if name in features
                else _LearnedInput(count, embedding_dim)
                for name, count in schema.named_counts
            )
            num_layers = check_int("num_layers", network["num_layers"], maximum=100)
            self.convs = ModuleList(self._convolution(metadata) for _ in range(num_layers))
            if self.labels is not None:
                self.classifier = Linear(embedding_dim, int(self.labels.y.max()) + 1)
            else:
                self.relation_scale = Parameter(torch.empty(len(schema.edge_types), embedding_dim))
        self._readout_cache = ReadoutCache()
        self.reset_parameters()
        self.to(self.graph.device)

    def _message_edges(self) -> dict[EdgeType, Tensor]:
        raise NotImplementedError

    def _convolution(self, metadata: tuple[list[str], list[EdgeType]]) -> Module:
        raise NotImplementedError

    def reset_parameters(self) -> None:
        if self.seed is None:
            self._key = key_from_torch()
        self._num_fits = 0
        with self._own_random_state("parameters"):
            heads = [] if self.labels is None else [self.classifier]
            for module in (*self.inputs, *self.convs, *heads):
                module.reset_parameters()  # type: ignore[operator]
            if self.labels is None:
                torch.nn.init.ones_(self.relation_scale)

    def encode(self, batch: HeteroData) -> dict[str, Tensor]:
        """The vectors of a batch's nodes, found by `n_id`; without it, of the whole graph's."""
        stores, hidden = dict(batch.node_items()), {}
        for (name, alias), layer in zip(self._node_alias.items(), self.inputs, strict=True):
            rows = stores[name].get("n_id") if name in stores else torch.empty(0, dtype=torch.long)
            hidden[alias] = layer(None if rows is None else rows.to(self.device))
        edges = {
            name: store["edge_index"] for name, store in batch.edge_items() if "edge_index" in store
        }
        if unknown := [
            name for name, e in edges.items() if e.numel() and name not in self._edge_alias
        ]:
            raise ValueError(
                f"No messages pass along {unknown[0]}. Load model.message_graph instead"
            )
        nothing = torch.empty(2, 0, dtype=torch.long)
        edges = {
            alias: edges.get(name, nothing).to(self.device)
            for name, alias in self._edge_alias.items()
        }
        for conv in self.convs:
            out = conv(hidden, edges)
            # A type that no edge enters gets no output, and keeps its input.
            hidden = {
                alias: h if out.get(alias) is None else out[alias] for alias, h in hidden.items()
            }
            hidden = {alias: self._between_layers(h) for alias, h in hidden.items()}
        return {name: hidden[alias] for name, alias in self._node_alias.items()}

    def _between_layers(self, hidden: Tensor) -> Tensor:
        return hidden

    def loader(
        self, batch_size: int | None = None, shuffle: bool = True, **kwargs: Any
    ) -> DataLoader[Any]:
        """Batches of training nodes, or of links if there is no target, in their neighbourhoods.

        Without a `batch_size`, an epoch is one batch on the whole graph.
        """
        batches = GNNBatches(self, whole_graph=batch_size is None)
        size = batches.num_examples if batch_size is None else check_int("batch_size", batch_size)
        examples: Any = range(batches.num_examples)
        if batch_size is None:
            return DataLoader([examples], None, collate_fn=batches, **kwargs)  # type: ignore[arg-type]
        return DataLoader(examples, size, shuffle, collate_fn=batches, **kwargs)

    def loss(self, batch: HeteroData) -> Tensor:
        """Cross-entropy on the training nodes among a batch's seeds, or without a target, logistic
        loss on its `edge_label_index` (else its edges) against random targets."""
        z = self.encode(batch)
        if self.labels is None:
            return self._link_loss(z, batch)
        store = batch[self.labels.node_type]
        nodes = store.get("n_id", torch.arange(len(self.labels.y)))[: store.get("batch_size")].cpu()
        is_train = self.labels.train[nodes]
        logits = self.classifier(z[self.labels.node_type][: len(nodes)][is_train])
        y = self.labels.y[nodes[is_train]].to(self.device)
        return F.cross_entropy(logits, y, reduction="sum") / max(len(y), 1)

    def _link_loss(self, z: dict[str, Tensor], batch: HeteroData) -> Tensor:
        stores = {name: s for name, s in batch.edge_items() if name in self.schema.edge_types}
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
                source, target = pairs.to(self.device)
                targets = torch.stack([target, torch.randint_like(target, len(z[name[2]]))], dim=1)
                logits.append(self._link_logits(name, z[name[0]], z[name[2]], source, targets))
        if not logits:
            raise ValueError(
                "The batch holds no links to predict. Use model.loader or a LinkLoader"
            )
        positive, negative = torch.cat(logits).t()
        return (F.softplus(-positive) + F.softplus(negative)).mean()

    def _link_logits(
        self, edge_type: Any, left: Tensor, right: Tensor, i: Tensor, j: Tensor
    ) -> Tensor:
        if i.numel() and not (
            0 <= i.min() <= i.max() < len(left) and 0 <= j.min() <= j.max() < len(right)
        ):
            raise ValueError(f"The links of {edge_type} name nodes that the batch does not hold")
        scale = self.relation_scale[int(self.schema.forward[self.schema.edge_type_id(edge_type)])]
        return gather_dot(left * scale, right, i, j)

    def score(self, edge_type: EdgeType | str, edge_label_index: Tensor) -> Tensor:
        """Link logits, from a model that was trained without a target."""
        if self.labels is not None:
            raise ValueError(
                "This model was trained on labels, not links. Build one without 'target'"
            )
        _, pairs = self.schema.global_pairs(edge_type, edge_label_index, "edge_label_index")
        nodes, place = torch.from_numpy(pairs).to(self.device).unique(return_inverse=True)
        z = self._vectors(nodes)
        return self._link_logits(edge_type, z, z, place[0], place[1].unsqueeze(1)).squeeze(1)

    def predict(self, index: Any = None) -> Tensor:
        """Class logits of the target type's nodes."""
        if self.labels is None:
            raise ValueError("This model has no classes to predict. Build one with 'target'")
        return self.classifier(self(self.labels.node_type, index))

    def optimizer(self, lr: float | None = None) -> torch.optim.Optimizer:
        """Adam. A target with features gets the weight decay of PyG's examples, which would shrink
        a learned input to nothing."""
        rate = (0.01 if self.labels is None else 0.005) if lr is None else check_float("lr", lr)
        decays = self.labels is not None and isinstance(
            self.inputs[self.schema.node_type_id(self.labels.node_type)], _FeatureInput
        )
        return torch.optim.Adam(self.parameters(), rate, weight_decay=1e-3 * decays)

    def fit(
        self,
        epochs: int | None = None,
        batch_size: int | None = None,
        *,
        patience: int = 30,
        progress: bool = True,
    ) -> Self:
        """Trains for `epochs` (default 100), on the whole graph unless given a `batch_size`.

        With a target it stops after `patience` epochs without a better validation accuracy, and
        keeps the best epoch's weights.
        """
        epochs = 100 if epochs is None else check_int("epochs", epochs)
        check_int("patience", patience)
        optimizer, loader = self.optimizer(), self.loader(batch_size)
        best_accuracy, best_epoch, best_state = -1.0, 0, None
        self._num_fits += 1
        with (
            self._own_random_state("fit", self._num_fits),
            self._mode(training=True),
            torch.enable_grad(),
            progress_bar(self, epochs, "epoch", progress) as bar,
        ):
            for epoch in range(epochs):
                for batch in loader:
                    optimizer.zero_grad()
                    self.loss(batch).backward()
                    optimizer.step()
                bar.update()
                if self.labels is None:
                    continue
                with torch.no_grad():
                    correct = (
                        self.predict(self.labels.val).argmax(1).cpu()
                        == self.labels.y[self.labels.val]
                    )
                if (accuracy := float(correct.float().mean())) > best_accuracy:
                    best_accuracy, best_epoch, best_state = (
                        accuracy,
                        epoch,
                        copy.deepcopy(self.state_dict()),
                    )
                elif epoch - best_epoch >= patience:
                    break
        if best_state is not None:
            self.load_state_dict(best_state)
        self.zero_grad()
        return self

    def _readout(self) -> Tensor:
        with self._mode(training=False):
            return torch.cat(list(self.encode(self.message_graph).values()))

    def _vectors(self, rows: Tensor) -> Tensor:
        parameters = [*self.inputs.parameters(), *self.convs.parameters()]
        return self._readout_cache.rows(self._readout, parameters, rows)

    @contextmanager
    def _mode(self, training: bool) -> Iterator[None]:
        before = self.training
        self.train(training)
        try:
            yield
        finally:
            self.train(before)

    @contextmanager
    def _own_random_state(self, *purpose: str | int) -> Iterator[None]:
        """PyG's layers draw from torch's global generator, which a model must not disturb."""
        with torch.random.fork_rng():
            torch.manual_seed(derive_key(self._key, *purpose))
            yield


class _FeatureInput(Linear):
    x: Tensor

    def __init__(self, x: Tensor, dim: int) -> None:
        super().__init__(x.size(1), dim)
        is_sparse = x.layout != torch.strided or np.count_nonzero(x.numpy()) < 0.05 * x.numel()
        self.register_buffer("x", x.to_sparse_coo() if is_sparse else x, persistent=False)

    def forward(self, rows: Tensor | None) -> Tensor:  # type: ignore[override]
        x = self.x if rows is None else self.x.index_select(0, rows)
        return torch.addmm(self.bias, x, self.weight.t())


class _LearnedInput(Embedding):
    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.weight, std=0.1)

    def forward(self, rows: Tensor | None) -> Tensor:  # type: ignore[override]
        return self.weight if rows is None else super().forward(rows)
