"""What the HAN and HGT baselines share: the network around their layers, and its training."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, ModuleList
from torch.utils.data import DataLoader
from torch_geometric.data import HeteroData

from ...checks import check_fits_in_memory, check_flag, check_float, check_int, optional_int
from ...graph import EdgeType, TypedGraph
from ...graph.read import read_features
from ...kernels.threads import own_threads, own_torch
from ...sampler import WalkNeighborSampler
from ...sampler.keys import derive_key
from ..base import LinkModel, LinkScorer
from ..ops import ReadoutCache
from ..options import MAX_EMBEDDING_DIM, Options, option
from ..train.checkpoint import progress_bar
from .batches import Batches
from .inputs import FeatureInput, LearnedInput
from .layers import check_rows
from .link_task import LinkTask
from .node_task import NodeTask
from .randomness import InitialisersFrom, dropout

# From this many values in a layer, torch's operations outlast its threads' waits for a busy core.
_VALUES_FOR_TORCH_THREADS = 2**24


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


class Wiring(NamedTuple):
    """What decides the edges that messages pass along, besides the graph and the options.

    Attributes:
        key: Of the walks that sample them.
        is_plain: The weights were trained without edge weights, and one way if directed.
    """

    key: int
    is_plain: bool = False


class GNNBaseline(LinkModel):
    """A PyG convolution made to work like the walk models.

    Args:
        data: A `HeteroData` or `Data`. Edges carry messages both ways.
        embedding_dim: The width of every layer; a multiple of `heads`.
        target: Train on this node type's `y`, `train_mask` and `val_mask`. None trains without
            labels, by link prediction.
        num_layers, heads, dropout: The network. Their defaults depend on the class.
        use_features: Feed in `x` where a type has it. Other types get a learned vector per node.
        weight_attr, directed, rev_edge_types: How the graph is read; see `GraphOptions`.
        seed: Fixes the result at a given thread count. None draws from torch's generator.

    Attributes:
        message_graph: The edges that messages pass along. `loss` takes any PyG loader's batches
            of this graph.
        generator: Draws dropout and negatives during `fit`. At other times torch's own does.
    """

    Options = GNNOptions

    generator: torch.Generator | None = None
    is_isolated: Tensor
    weight_decay: ClassVar[float]

    def _start(self, data: Any) -> None:
        options, graph, dim = self.options, self.graph, self.embedding_dim
        is_plain = not (graph.options["directed"] or len(graph.weight))
        if not is_plain and not isinstance(data, TypedGraph):
            graph = TypedGraph(data, **graph.options | {"weight_attr": None})  # type: ignore[arg-type]
        self._graphs = {False: self.graph, True: graph}
        self.task: Any = (
            None if options.target is None else NodeTask(data, self.schema, options.target)
        )
        self._wire(Wiring(self.clock.key))
        # The least that training holds in a layer: for each node, and for each edge and head.
        size = 4 * self.schema.total_nodes * dim + 4 * self.message_graph.num_edges * options.heads
        check_fits_in_memory(
            4 * size * options.num_layers,
            f"{type(self).__name__} on this graph",
            "Lower 'embedding_dim', 'heads' or 'num_layers'",
        )
        features = read_features(data) if options.use_features else {}
        with InitialisersFrom(0):
            self.inputs = ModuleList(
                FeatureInput(features[name], dim) if name in features else LearnedInput(count, dim)
                for name, count in self.schema.named_counts
            )
        self._add_layers()
        self.register_buffer(
            "is_isolated", torch.from_numpy(np.diff(self.graph.rowptr) == 0), False
        )

    def _wire(self, wiring: Wiring) -> None:
        self._wiring, self.graph = wiring, self._graphs[wiring.is_plain]
        self.schema, self._readout_cache = self.graph.schema, ReadoutCache()
        if self.options.target is None:
            self.task = LinkTask(self.graph)
        self.message_graph = HeteroData()
        for name, count in self.schema.named_counts:
            self.message_graph[name].num_nodes = count
        self._add_message_edges(self.message_graph)
        # The layers build module keys from type names, so they only ever see positions.
        self._node_alias = {name: f"n{i}" for i, name in enumerate(self.schema.node_types)}
        self._edge_alias = {
            name: (self._node_alias[name[0]], f"e{i}", self._node_alias[name[2]])
            for i, name in enumerate(self.message_graph.edge_types)
        }
        if self.options.target is None:
            # A `LinkLoader` takes seed links only of an edge type that its graph has.
            for name in (name for name in self.task.links if name not in self._edge_alias):
                self.message_graph[name].edge_index = torch.empty(2, 0, dtype=torch.long)

    def _add_layers(self) -> None:
        metadata = (list(self._node_alias.values()), list(self._edge_alias.values()))
        with InitialisersFrom(0):
            layers = (self._convolution(metadata) for _ in range(self.options.num_layers))
            self.convs = ModuleList(layers)
            self.task.add_head(self)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self._wiring)

    @own_torch()
    def set_extra_state(self, state: Tensor) -> None:
        if (wiring := Wiring(int(state[0]), bool(state[1]))) != self._wiring:
            schema, weight = self.schema, next(self.parameters())
            self._wire(wiring)
            if self.schema != schema:
                self._add_layers()
                self.to(weight).train(self.training)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        key = f"{prefix}_extra_state"
        if key not in state_dict and f"{prefix}inputs.0.weight" in state_dict:
            state_dict[key] = torch.tensor(Wiring(self._wiring.key, is_plain=True))
        if key in state_dict:
            # torch would do this after it has filled parameters that the wiring may replace.
            self.set_extra_state(state_dict[key])
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _add_message_edges(self, graph: HeteroData) -> None:
        raise NotImplementedError

    def _convolution(self, metadata: tuple[list[str], list[EdgeType]]) -> Module:
        raise NotImplementedError

    def _initialize(self, generator: torch.Generator) -> None:
        self.clock.key = generator.initial_seed()
        device = self.device
        self.cpu()  # A seed gives the same start on every device.
        with InitialisersFrom(derive_key(self.clock.key, "parameters")):
            for module in (*self.inputs, *self.convs):
                module.reset_parameters()  # type: ignore[operator]
            self.task.reset_head(self)
        self.to(device)

    def isolated(self, node_type: str | None = None) -> Tensor:
        """A mask of the nodes without edges, whose vectors are zero unless they have features."""
        return self.is_isolated[self.schema.global_ids(node_type, None)]

    def encode(self, batch: HeteroData) -> dict[str, Tensor]:
        """The vectors of a batch's nodes, found by `n_id`; without it, of the whole graph's."""
        stores, hidden, blank = dict(batch.node_items()), {}, {}
        for (name, alias), layer in zip(self._node_alias.items(), self.inputs, strict=True):
            rows = stores[name].get("n_id") if name in stores else torch.empty(0, dtype=torch.long)
            rows = None if rows is None else rows.to(self.device)
            hidden[alias] = layer(rows)
            is_isolated = self.is_isolated[self.schema.node_range(name)]
            if isinstance(layer, LearnedInput) and is_isolated.any():
                blank[alias] = is_isolated if rows is None else is_isolated[rows]
        edges, weight = self._read_edges(batch, hidden)
        share = self.options.dropout * self.training
        drop = partial(dropout, share=share, generator=self.generator)
        for conv in self.convs:
            hidden = conv(hidden, edges, weight, drop)
        hidden |= {
            alias: hidden[alias].masked_fill(mask[:, None], 0) for alias, mask in blank.items()
        }
        return {name: hidden[alias] for name, alias in self._node_alias.items()}

    def _read_edges(
        self, batch: HeteroData, hidden: dict[str, Tensor]
    ) -> tuple[dict[EdgeType, Tensor], Tensor | None]:
        """Each relation's checked edges, and the weights of them all if the graph has any."""
        stores = {name: store for name, store in batch.edge_items() if store.num_edges}
        for name, store in stores.items():
            if name not in self._edge_alias:
                raise ValueError(f"No messages pass along {name}. Load model.message_graph instead")
            if "edge_index" not in store:
                raise ValueError(f"The batch needs an `edge_index` for {name}, not a matrix")
        edges, weights = {}, []
        for name, alias in self._edge_alias.items():
            store = stores.get(name, {"edge_index": torch.empty(2, 0, dtype=torch.long)})
            edges[alias] = pairs = store["edge_index"].to(self.device, torch.long)
            check_rows(name, pairs, [len(hidden[end]) for end in alias[::2]])
            if "edge_weight" in self.message_graph[name]:
                weights.append(store.get("edge_weight", torch.ones(pairs.size(1))).to(self.device))
        return edges, torch.cat(weights) if weights else None

    def loader(
        self, batch_size: int | None = None, shuffle: bool = True, **kwargs: Any
    ) -> DataLoader[Any]:
        """Batches of training nodes, or of links if there is no target, in their neighbourhoods.

        Without a `batch_size`, an epoch is one batch on the whole graph.
        """
        return self._loader(batch_size, shuffle, None, **kwargs)

    @own_threads()
    def _loader(
        self, batch_size: int | None, shuffle: bool, key: int | None, **kwargs: Any
    ) -> DataLoader[Any]:
        graph, size, sampler = self.message_graph, optional_int("batch_size", batch_size), None
        if size is not None:
            sampler = WalkNeighborSampler(graph, len(self.convs), 64, weight_attr=None, seed=key)
        examples: Any = range(self.task.num_examples if size else 1)
        batches: Any = Batches(self.task, graph, sampler)
        return DataLoader(examples, size or 1, shuffle, collate_fn=batches, **kwargs)

    def loss(self, batch: HeteroData) -> Tensor:
        """Cross-entropy on the training nodes among a batch's seeds, or without a target, logistic
        loss on its seed links (else its edges) against a triplet's or random targets."""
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
        self.clock.epoch += 1
        key = derive_key(self.clock.key, "fit", self.clock.epoch)
        order = torch.Generator().manual_seed(derive_key(key, "order"))
        optimizer, loader = self.optimizer(), self._loader(batch_size, True, key, generator=order)
        is_large = self.schema.total_nodes * self.embedding_dim >= _VALUES_FOR_TORCH_THREADS
        best_accuracy, best_epoch, best_state = -1.0, 0, None
        with (
            nullcontext() if is_large and batch_size is None else own_threads(),
            torch.inference_mode(False),
            torch.autocast(self.device.type, enabled=False),
            self._own_generator(key),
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
    def _own_generator(self, key: int) -> Iterator[None]:
        self.generator = torch.Generator(self.device).manual_seed(key)
        try:
            yield
        finally:
            self.generator = None
