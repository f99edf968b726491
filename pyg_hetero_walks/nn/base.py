"""What every model answers, and the registry that names the models."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import torch
from torch import Tensor

from ..checks import FilePath, check_fits_in_memory
from ..graph import (
    EdgeType,
    GraphInput,
    GraphOptions,
    NodeIndex,
    Schema,
    TypedGraph,
    as_typed_graph,
)
from ..graph.extension import link_hashes
from ..graph.fingerprint import Fingerprint, edge_fingerprint, other_graph, require_same_content
from ..kernels.threads import own_torch
from ..sampler.keys import derive_key, key_from_torch
from .io import FORMAT_VERSION, Saved, open_model, read_graph, write_model_file
from .ops import Table, gather_dot, new_rows
from .options import Options, OptionsAsSignature
from .train.checkpoint import weights_digest
from .train.schedule import Clock

MODELS: dict[str, type["WalkModel"]] = {}
Registered = TypeVar("Registered", bound=type["WalkModel"])


def register(model_class: Registered) -> Registered:
    """Names a model, in lower case, for files, `AddEmbeddings` and the command."""
    MODELS[model_class.__name__.lower().removeprefix("hetero")] = model_class
    return model_class


class Successor(NamedTuple):
    """Stands in for the graph of a model that gets its first values from an earlier one."""

    graph: TypedGraph
    fill: Callable[[Any], None]


class Model(torch.nn.Module):
    """A module of one graph. It makes its parts in `_build`, and fills them in `_start`.

    Attributes:
        options: The constructor's arguments, other than the graph and how it is read.
    """

    Options: ClassVar[type[Options]]
    __signature__ = OptionsAsSignature()

    @own_torch()
    def __init__(self, data: GraphInput | Saved | Successor, **keywords: Any) -> None:
        super().__init__()
        reading = {f.name: keywords.pop(f.name) for f in fields(GraphOptions) if f.name in keywords}
        self.options: Any = self.Options(**keywords)
        if isinstance(data, Saved | Successor):
            self.graph = data.graph
        else:
            self.graph = as_typed_graph(data, **reading).both_ways()
        self._edges_seen: Fingerprint | None = None
        # Links that a model saw before a refit removed them still show in its vectors.
        self.former_links: dict[EdgeType, Tensor] = {}
        self.schema, self.clock = self.graph.schema, Clock()
        self._build()
        if isinstance(data, Saved):
            self._restore(data)
        elif isinstance(data, Successor):
            data.fill(self)
        else:
            self.require_graph("train")
            seed = self.options.seed
            self.clock.key = key_from_torch() if seed is None else derive_key(seed)
            self._start(data)
            self.reset_parameters()
            self.to(self.graph.device)

    @own_torch()
    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Starts over: from the same values if the model has a seed, otherwise from new ones."""
        self.require_graph("train")
        self.clock.epoch, self.former_links = 0, {}
        key = key_from_torch() if self.options.seed is None else self.clock.key
        self._initialize(torch.Generator().manual_seed(key))
        self.clock.start = weights_digest(self)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def require_graph(self, purpose: str) -> None:
        if self.graph.num_edges == 0:
            raise ValueError(
                f"To {purpose}, the model needs a graph with edges. Give a saved model its own "
                "with load(path, data)"
            )

    def refuse_seen_links(self, train: GraphInput, edge_type: EdgeType, pairs: Tensor) -> None:
        """Raises unless the model never saw `pairs`, which were hidden from `train`."""
        name = self.schema.edge_types[self.schema.edge_type_id(edge_type)]
        for former in (getattr(part, "former_links", {}).get(name) for part in self.modules()):
            if former is not None and torch.isin(link_hashes(pairs.cpu().numpy()), former).any():
                raise ValueError(
                    f"This model was refitted from one that saw test links of {edge_type}. Fit a "
                    "new one on split.train"
                )
        if self.graph.num_edges:
            if num_seen := self.graph.has_edges(edge_type, pairs).sum():
                raise ValueError(
                    f"{num_seen} test links of {edge_type} are in the graph that this model was "
                    "trained on. Fit it on split.train"
                )
        elif not self._has_links_of(read_graph(train, self.graph), edge_type):
            raise ValueError(
                f"This model was trained on other links of {edge_type} than split.train has, and "
                "may have seen the test links. Fit it on split.train, or give it its own graph "
                "with load(path, data)"
            )

    def _has_links_of(self, train: TypedGraph, edge_type: EdgeType) -> bool:
        seen = self._fingerprint().get("links", {}).get(edge_type)
        return seen == edge_fingerprint(train)["links"][edge_type]

    def _fingerprint(self) -> Fingerprint:
        if self._edges_seen is None:
            self._edges_seen = edge_fingerprint(self.graph)
        return self._edges_seen

    def _build(self) -> None:
        """Makes the parts that follow from the options and the schema."""

    def _start(self, data: Any) -> None:
        """Works out what a new model needs of `data`, and a file would hold."""

    def _initialize(self, generator: torch.Generator) -> None:
        raise NotImplementedError

    def _restore(self, saved: Saved) -> None:
        if saved.data is None:
            seen = saved.state["_extra_state"].get("fingerprint", {})
            self._edges_seen = {part: seen[part] for part in ("links", "weights") if part in seen}
        self.to(saved.dtype).load_state_dict(saved.state)


class StoredModel(Model):
    """A model with a file."""

    def save(self, path: FilePath) -> None:
        """Writes one file, atomically, from which `load` gives the vectors back without a graph."""
        write_model_file(path, self.file_content())

    @classmethod
    def load(cls, path: FilePath, data: GraphInput | None = None) -> Self:
        """Reads a saved model onto the CPU. `data` is needed only to train or extend it, and
        must be the graph that it was fitted on."""
        classes: list[Any] = [*(known for known in MODELS.values() if issubclass(known, cls)), cls]
        saved = open_model(path, data, by_name := {known.__name__: known for known in classes})
        return by_name[saved.model](saved, **saved.options)

    def file_content(self) -> dict[str, Any]:
        return {
            "model": type(self).__name__,
            "options": asdict(self.options),
            "graph_options": self.graph.options,
            "state": self.state_dict(),
            "graph_summary": self._graph_summary(),
        }

    def _graph_summary(self) -> dict[str, Any]:
        """What `_restore` needs of the graph, so that the model can answer without it."""
        return {}

    def get_extra_state(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "schema": asdict(self.schema),
            "key": self.clock.key,
            "epochs": self.clock.epoch,
            "form": self._form(),
            "fingerprint": self._fingerprint(),
            "former_links": self.former_links,
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.clock.key, self.clock.epoch = state["key"], state["epochs"]
        self.former_links = {k: v.cpu() for k, v in state.get("former_links", {}).items()}

    def _load_from_state_dict(self, state_dict: Mapping[str, Any], prefix: str, *args: Any) -> None:
        if (state := state_dict.get(f"{prefix}_extra_state")) is not None:
            self._accept(state)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _form(self) -> dict[str, Any]:
        """The options that decide what the weights mean."""
        names = [n for n in ("embedding_dim", "solver", "use_features") if hasattr(self.options, n)]
        return {"model": type(self).__name__} | self.options.named(*names)

    def _accept(self, state: dict[str, Any]) -> None:
        """Refuses a stored state before any of it is copied, or makes room for it."""
        if state["version"] > FORMAT_VERSION:
            raise ValueError("The weights are in a newer format. Upgrade pyg_hetero_walks")
        # All types share one table, so its shape alone would let the wrong graph's weights in.
        self.schema.require_same(Schema(**state["schema"]))
        if state["form"] != self._form():
            raise ValueError(
                f"The weights are those of {state['form']}, but this is {self._form()}"
            )
        require_same_content(state.get("fingerprint", {}), self._fingerprint())


class NodeModel(Model):
    """One vector per node."""

    def __init__(
        self, data: GraphInput | Saved | Successor, embedding_dim: int | None = None, **options: Any
    ) -> None:
        size = {} if embedding_dim is None else {"embedding_dim": embedding_dim}
        super().__init__(data, **size, **options)

    @property
    def embedding_dim(self) -> int:
        return self.options.embedding_dim

    def forward(self, node_type: str | None = None, index: NodeIndex = None) -> Tensor:
        """The vectors of `node_type`'s nodes `index` (default: all), under the current parameters.

        Without `node_type`, ids are those of `data.to_homogeneous()`.
        """
        return self._vectors(
            torch.from_numpy(self.schema.global_ids(node_type, index)).to(self.device)
        )

    @own_torch()
    @torch.no_grad()
    def embeddings(self) -> dict[str, Tensor]:
        """Every type's vectors, detached."""
        return {node_type: self(node_type) for node_type in self.schema.node_types}

    def _vectors(self, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def extra_repr(self) -> str:
        return f"num_nodes={self.schema.total_nodes}, embedding_dim={self.embedding_dim}"


class LinkScorer(Protocol):
    """The dot product of `as_source` and `as_target` rows goes into `logit`, which it raises."""

    def as_source(self, vectors: Tensor) -> Tensor: ...

    def as_target(self, vectors: Tensor) -> Tensor: ...

    def logit(self, dot: Tensor, targets: Tensor | slice) -> Tensor: ...


class LinkModel(NodeModel):
    """A model whose vectors score links."""

    def link_score(self, relation: int) -> LinkScorer:
        raise NotImplementedError

    def all_vectors(self) -> Tensor:
        """Every node's vector, by graph-wide id: no copy, no gradient, and not to be changed."""
        raise NotImplementedError

    def score(self, edge_type: EdgeType | str, edge_label_index: Tensor) -> Tensor:
        """The logit that each pair is a link, rather than its source with a random target."""
        relation, pairs = self.schema.global_pairs(edge_type, edge_label_index, "edge_label_index")
        link = self.link_score(relation)
        nodes, place = torch.from_numpy(pairs).to(self.device).unique(return_inverse=True)
        z = self._vectors(nodes)
        dot = gather_dot(link.as_source(z), link.as_target(z), place[0], place[1, :, None])
        first_target = self.schema.node_range(self.schema.edge_types[relation][2]).start
        return link.logit(dot.squeeze(1), nodes[place[1]] - first_target)

    @torch.no_grad()
    def link_vectors(self, edge_type: EdgeType | str) -> tuple[Tensor, Tensor]:
        """Tables of the relation's sources and targets, whose dot product ranks its links."""
        relation = self.schema.edge_type_id(edge_type)
        ends = map(self.schema.node_range, self.schema.edge_types[relation][::2])
        return self._link_tables(relation, *(self.all_vectors()[span] for span in ends))

    def _link_tables(
        self, relation: int, sources: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        link = self.link_score(relation)
        return link.as_source(sources), link.as_target(targets).clone()


class WalkModel(NodeModel, StoredModel):
    """A table of vectors that come from walks.

    Attributes:
        embedding: The table, with a row per node in `to_homogeneous()` order.
    """

    is_isolated: Tensor
    fit: Callable[..., Self]

    def _build_table(self, width: int, isolated: Any) -> None:
        check_fits_in_memory(
            8 * self.schema.total_nodes * self.embedding_dim,
            f"Training {self.schema.total_nodes:,} vectors of {self.embedding_dim} dimensions",
            "Lower 'embedding_dim'",
        )
        self.embedding = Table(new_rows(torch.empty(0), self.schema.total_nodes, width))
        self.register_buffer("is_isolated", torch.as_tensor(isolated), persistent=False)

    def embed(self, data: GraphInput) -> dict[str, Tensor]:
        """Vectors for another graph's nodes, in this model's space. The model stays as it is."""
        raise NotImplementedError

    def isolated(self, node_type: str | None = None) -> Tensor:
        """A mask of the nodes without edges, whose vectors are zero and not learned."""
        return self.is_isolated[self.schema.global_ids(node_type, None)]

    def _vectors(self, rows: Tensor) -> Tensor:
        return self.embedding.index_select(0, rows).masked_fill_(self.is_isolated[rows, None], 0)

    def _graph_summary(self) -> dict[str, Any]:
        return {"isolated": self.is_isolated}

    def _restore(self, saved: Saved) -> None:
        super()._restore(saved)
        if saved.data is not None and not torch.equal(self.is_isolated, saved.summary["isolated"]):
            raise other_graph("isolated nodes")
        self.is_isolated = saved.summary["isolated"]
