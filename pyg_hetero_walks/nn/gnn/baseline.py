"""What the HAN and HGT baselines share: the network around their layers, and its training."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import Module, ModuleList
from torch.utils.data import DataLoader
from torch_geometric.data import HeteroData

from ...checks import check_flag, check_float, check_int, optional_int
from ...graph import EdgeType
from ...graph.read import read_features
from ...sampler import WalkNeighborSampler
from ...sampler.keys import derive_key
from ..base import LinkModel, LinkScorer
from ..ops import ReadoutCache
from ..options import MAX_EMBEDDING_DIM, Options, option
from ..train.checkpoint import progress_bar
from .batches import Batches
from .inputs import FeatureInput, LearnedInput
from .link_task import LinkTask
from .node_task import NodeTask


@dataclass(frozen=True, kw_only=True)
class GNNOptions(Options):
    embedding_dim: int = option(64, check_int, 1, MAX_EMBEDDING_DIM)
    target: str | None = None
    num_layers: int = option(2, check_int, 1, 100)
    heads: int = option(2, check_int)
    dropout: float = option(0.2, check_float, 0.99)
    use_features: bool = option(True, check_flag)

    def __post_init__(self) -> None:
        for name in ("num_layers", "heads", "dropout"):
            if getattr(self, name) is None:
                object.__setattr__(self, name, getattr(type(self), name))
        super().__post_init__()
        if self.embedding_dim % self.heads:
            raise ValueError(
                f"embedding_dim={self.embedding_dim} must be a multiple of heads={self.heads}"
            )


class GNNBaseline(LinkModel):
    """A PyG convolution made to work like the walk models.

    Args:
        data: A `HeteroData` or `Data`. Edges carry messages both ways unless `directed`.
        embedding_dim: The width of every layer; a multiple of `heads`.
        target: Train on this node type's `y`, `train_mask` and `val_mask`. None trains without
            labels, by link prediction.
        num_layers, heads, dropout: The network. Their defaults depend on the class.
        use_features: Feed in `x` where a type has it. Other types get a learned vector per node.
        directed, rev_edge_types: How the graph is read; see `GraphOptions`.
        seed: Fixes the result at a given thread count. None draws from torch's generator.

    Attributes:
        message_graph: The edges that messages pass along. `loss` takes any PyG loader's batches
            of this graph.
    """

    Options = GNNOptions

    def _start(self, data: Any) -> None:
        options, schema, dim = self.options, self.schema, self.embedding_dim
        self.task = (
            LinkTask(self.graph)
            if options.target is None
            else NodeTask(data, schema, options.target)
        )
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

        features = read_features(data) if options.use_features else {}
        metadata = (list(self._node_alias.values()), list(self._edge_alias.values()))
        with self._own_random_state(self.clock.key):
            self.inputs = ModuleList(
                FeatureInput(features[name], dim) if name in features else LearnedInput(count, dim)
                for name, count in schema.named_counts
            )
            self.convs = ModuleList(self._convolution(metadata) for _ in range(options.num_layers))
            self.task.add_head(self)
        self._readout_cache = ReadoutCache()

    def _message_edges(self) -> dict[EdgeType, Tensor]:
        raise NotImplementedError

    def _convolution(self, metadata: tuple[list[str], list[EdgeType]]) -> Module:
        raise NotImplementedError

    def _initialize(self, generator: torch.Generator) -> None:
        self.clock.key = generator.initial_seed()
        with self._own_random_state(derive_key(self.clock.key, "parameters")):
            for module in (*self.inputs, *self.convs):
                module.reset_parameters()  # type: ignore[operator]
            self.task.reset_head(self)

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
        graph, size = self.message_graph, optional_int("batch_size", batch_size)
        sampler = None if size is None else WalkNeighborSampler(graph, len(self.convs), 64)
        examples: Any = range(self.task.num_examples if size else 1)
        batches: Any = Batches(self.task, graph, sampler)
        return DataLoader(examples, size or 1, shuffle, collate_fn=batches, **kwargs)

    def loss(self, batch: HeteroData) -> Tensor:
        """Cross-entropy on the training nodes among a batch's seeds, or without a target, logistic
        loss on its `edge_label_index` (else its edges) against random targets."""
        return self.task.loss(self, self.encode(batch), batch)

    def link_score(self, relation: int) -> LinkScorer:
        return self.task.link_score(self, relation)

    def predict(self, index: Any = None) -> Tensor:
        """Class logits of the target type's nodes."""
        return self.task.predict(self, index)

    def optimizer(self, lr: float | None = None) -> torch.optim.Optimizer:
        rate = self.task.lr if lr is None else check_float("lr", lr)
        return torch.optim.Adam(self.parameters(), rate, weight_decay=self.task.weight_decay(self))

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
        self.clock.epoch += 1
        with (
            self._own_random_state(derive_key(self.clock.key, "fit", self.clock.epoch)),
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
                if self.task.validate is None:
                    continue
                if (accuracy := self.task.validate(self)) > best_accuracy:
                    best_accuracy, best_epoch = accuracy, epoch
                    best_state = copy.deepcopy(self.state_dict())
                elif epoch - best_epoch >= patience:
                    break
        if best_state is not None:
            self.load_state_dict(best_state)
        self.zero_grad()
        return self

    def _readout(self) -> Tensor:
        with self._mode(training=False):
            return torch.cat(list(self.encode(self.message_graph).values()))

    def _readout_parameters(self) -> list[Tensor]:
        return [*self.inputs.parameters(), *self.convs.parameters()]

    def all_vectors(self) -> Tensor:
        return self._readout_cache.value(self._readout, self._readout_parameters())

    def _vectors(self, rows: Tensor) -> Tensor:
        return self._readout_cache.rows(self._readout, self._readout_parameters(), rows)

    @contextmanager
    def _mode(self, training: bool) -> Iterator[None]:
        before = self.training
        self.train(training)
        try:
            yield
        finally:
            self.train(before)

    @contextmanager
    def _own_random_state(self, key: int) -> Iterator[None]:
        """PyG's layers draw from torch's global generator, which a model must not disturb."""
        with torch.random.fork_rng():
            torch.manual_seed(key)
            yield
