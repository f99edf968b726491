"""The contract that every walk model keeps."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from ..checks import check_fits_in_memory, check_flag, check_float, check_int, check_seed
from ..graph import GraphInput, Schema, TypedGraph
from ..sampler import WalkSampler
from ..sampler.keys import derive_key, key_from_torch
from .distributed import Ranks
from .node_model import NodeModel
from .ops import new_rows, recycle_freed_memory, take_rows
from .optimizer import GradientRequest, RowAdagradAdam
from .storage import FORMAT_VERSION, FilePath, plain, read_model_file, write_model_file
from .training import FitOptions, train

MAX_EMBEDDING_DIM = 8192


class Job(NamedTuple):
    """All that is needed to sample one batch, in any process."""

    starts: np.ndarray
    key: int
    phase: str = ""

    def share(self, rank: int, num_ranks: int) -> "Job":
        if num_ranks == 1:
            return self
        starts = self.starts[rank % len(self.starts) :: num_ranks]
        return Job(starts, derive_key(self.key, "rank", rank), self.phase)


class WalkModel(NodeModel):
    """One vector per node, trained on batches of walks.

    Attributes:
        embedding: The trained table, with a row per node in `to_homogeneous()` order.
        options: The constructor's arguments, other than the graph and how it is read.
    """

    is_isolated: Tensor
    table_lr: float
    matrix_lr: float
    # The lanes of a round see the same parameters, so too few rounds would cost quality.
    min_rounds_per_epoch: int
    # Set before `__init__` by `load`, whose weights make the initial ones a waste of time.
    _loading = False

    def __init__(
        self, walker: WalkSampler, options: dict[str, Any], untrained_columns: int = 0
    ) -> None:
        super().__init__()
        self.graph, self.schema, self.steps = walker.graph, walker.graph.schema, walker.steps
        self.embedding_dim = check_int(
            "embedding_dim", options["embedding_dim"], 1, MAX_EMBEDDING_DIM
        )
        self.seed = check_seed(options["seed"])
        self.options = plain(options)
        self._key = 0
        self._epochs_drawn = 0
        self._gradient_request = GradientRequest()
        check_fits_in_memory(
            8 * self.schema.total_nodes * self.embedding_dim,
            f"Training {self.schema.total_nodes:,} vectors of {self.embedding_dim} dimensions",
            "Lower 'embedding_dim'",
        )
        recycle_freed_memory()
        table = new_rows(
            torch.empty(0), self.schema.total_nodes, self.embedding_dim - untrained_columns
        )
        self.embedding = torch.nn.Parameter(table)
        isolated = torch.from_numpy(self.steps.isolated())
        self.register_buffer("is_isolated", isolated, persistent=False)

    def _start(self, data: GraphInput) -> None:
        if not self._loading:
            self.require_graph("train")
            self._key = key_from_torch() if self.seed is None else derive_key(self.seed)
            self._prepare(data)
            self.reset_parameters()
            self.to(self.graph.device)

    def reset_parameters(self) -> None:
        """Starts over: from the same values if the model has a seed, otherwise from new ones."""
        self.require_graph("train")
        self._epochs_drawn = 0
        key = key_from_torch() if self.seed is None else self._key
        with torch.no_grad():
            self._initialize(torch.Generator().manual_seed(key))

    def embed(self, data: GraphInput) -> dict[str, Tensor]:
        """Vectors for another graph's nodes, in this model's space. The model stays as it is."""
        raise NotImplementedError

    def isolated(self, node_type: str | None = None) -> Tensor:
        """A mask of the nodes without edges, whose vectors are zero and not learned."""
        rows = slice(None) if node_type is None else self.schema.node_range(node_type)
        return self.is_isolated[rows].clone()

    def loader(
        self, batch_size: int | None = None, shuffle: bool = True, **kwargs: Any
    ) -> DataLoader[Any]:
        """Batches for `loss`, with fresh walks in every epoch, the same at any `num_workers`.

        Args:
            batch_size: At most this many start nodes per batch; by default as in `fit`. An
                epoch's batches are equal in size, so `drop_last` has nothing to drop.
            shuffle: Visit the start nodes in a new order in every epoch.
            kwargs: Passed to `torch.utils.data.DataLoader`.
        """
        kwargs.pop("drop_last", None)
        kwargs.setdefault("generator", torch.Generator())
        jobs = EpochJobs(self, batch_size, check_flag("shuffle", shuffle))
        return DataLoader(self._batches(), None, sampler=jobs, collate_fn=_unchanged, **kwargs)

    def loss(self, batch: Any) -> Tensor:
        """The scalar objective on one batch of `loader`."""
        raise NotImplementedError

    def optimizer(self, lr: float | None = None, matrix_lr: float | None = None) -> RowAdagradAdam:
        """The optimiser of `fit`: row-wise Adagrad at `lr` on `embedding`, Adam on the rest."""
        return RowAdagradAdam(
            self.embedding,
            [p for p in self.parameters() if p is not self.embedding],
            self.table_lr if lr is None else check_float("lr", lr),
            self.matrix_lr if matrix_lr is None else check_float("matrix_lr", matrix_lr),
            self._gradient_request,
        )

    def fit(
        self,
        epochs: int | None = None,
        batch_size: int | None = None,
        *,
        progress: bool = True,
        checkpoint: FilePath | None = None,
        checkpoint_seconds: float = 300,
        distributed: bool = False,
    ) -> Self:
        """Trains from the current parameters and returns the model.

        Ctrl-C lets the steps under way finish, so the model stays usable.

        Args:
            epochs: Passes over the nodes; the default depends on the model.
            batch_size: Start nodes per batch; the default depends on the graph's size.
            progress: Show a progress bar.
            checkpoint: A file to write every `checkpoint_seconds`, on Ctrl-C and at the end. If
                it exists, the same call resumes from it, to the same result.
            distributed: Share the work with the other ranks of `torch.distributed`, which must all
                make this call. Each ends with the whole model.
        """
        jobs = EpochJobs(self, batch_size, shuffle=True)
        epochs = self._default_epochs(jobs) if epochs is None else check_int("epochs", epochs)
        seconds = check_float("checkpoint_seconds", checkpoint_seconds)
        self._fit(
            jobs,
            epochs,
            FitOptions(
                progress, checkpoint, seconds, Ranks(check_flag("distributed", distributed))
            ),
        )
        return self

    def save(self, path: FilePath) -> None:
        """Writes one file, atomically, from which `load` gives the vectors back without a graph."""
        write_model_file(path, self.file_content())

    @classmethod
    def load(cls, path: FilePath, data: GraphInput | None = None) -> Self:
        """Reads a saved model onto the CPU. `data` is needed only to train or extend it."""
        content = read_model_file(path)
        model_class = _classes_by_name(cls).get(content["model"])
        if model_class is None:
            name = content["model"]
            raise ValueError(f"{path} holds a {name}, not a {cls.__name__}. Use {name}.load")
        schema = Schema(**content["state"]["_extra_state"]["schema"])
        if data is None:
            graph = TypedGraph.without_edges(schema, content["graph_options"])
        else:
            graph = read_graph(data, content["graph_options"])
            graph.schema.require_same(schema)
        model = model_class.__new__(model_class)
        model._loading = True
        model.__init__(graph, **content["options"])
        model.to(content["state"]["embedding"].dtype).load_state_dict(content["state"])
        if data is None:
            model._use_graph_summary(content["graph_summary"])
        return model

    def file_content(self) -> dict[str, Any]:
        return {
            "model": type(self).__name__,
            "options": self.options,
            "graph_options": self.graph.options,
            "state": self.state_dict(),
            "graph_summary": self._graph_summary(),
        }

    def _graph_summary(self) -> dict[str, Any]:
        """What the model needs of its graph in order to answer without it."""
        return {"isolated": self.is_isolated}

    def _use_graph_summary(self, summary: dict[str, Any]) -> None:
        self.is_isolated = summary["isolated"]

    def require_graph(self, purpose: str) -> None:
        if self.graph.num_edges == 0:
            raise ValueError(
                f"To {purpose}, the model needs a graph with edges. Give a saved model its own "
                "with load(path, data)"
            )

    def _fit(self, jobs: "EpochJobs", epochs: int, options: FitOptions) -> None:
        train(self, jobs, epochs, options)

    def _rows(self, node: Tensor) -> Tensor:
        """The table's rows for a batch's sorted, distinct nodes."""
        device = self.embedding.device
        return take_rows(self.embedding, node.to(device), self._gradient_request.take())

    @torch.enable_grad()
    def _gradients(self, batch: Any) -> dict[Tensor, Tensor | None]:
        """Leaves `.grad` alone, so that several threads may call it at once."""
        trained = [p for p in self.parameters() if p.requires_grad]
        self._gradient_request.sparse = True
        gradients = torch.autograd.grad(self.loss(batch), trained, allow_unused=True)
        return dict(zip(trained, gradients, strict=True))

    def _prepare(self, data: GraphInput) -> None:
        """Work on the graph that must precede the first parameters."""

    def _initialize(self, generator: torch.Generator) -> None:
        raise NotImplementedError

    def _batches(self) -> Any:
        """Maps a `Job` to its batch. It holds no parameters, since workers get a copy."""
        raise NotImplementedError

    def _default_batch_size(self, num_starts: int) -> int:
        raise NotImplementedError

    def _default_epochs(self, jobs: "EpochJobs") -> int:
        raise NotImplementedError

    def _schedule(self, epoch: int) -> tuple[int, tuple[str, ...]]:
        """Which draw of walks an epoch uses, and the phases that each batch of them serves."""
        return epoch, ("",)

    def get_extra_state(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "schema": asdict(self.schema),
            "key": self._key,
            "epochs": self._epochs_drawn,
            "form": self._form(),
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._key, self._epochs_drawn = state["key"], state["epochs"]

    def _load_from_state_dict(self, state_dict: Mapping[str, Any], prefix: str, *args: Any) -> None:
        if (state := state_dict.get(f"{prefix}_extra_state")) is not None:
            self._accept(state)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _form(self) -> dict[str, Any]:
        """The options that decide what the weights mean."""
        names = ("embedding_dim", "solver", "use_features")
        return {"model": type(self).__name__} | {
            n: self.options[n] for n in names if n in self.options
        }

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

    def extra_repr(self) -> str:
        return f"num_nodes={self.schema.total_nodes}, embedding_dim={self.embedding_dim}"


class EpochJobs:
    """Each pass over it is the model's next epoch."""

    def __init__(self, model: WalkModel, batch_size: int | None, shuffle: bool) -> None:
        model.require_graph("train")
        self.model, self.shuffle = model, shuffle
        self.starts = np.flatnonzero(~model.is_isolated.cpu().numpy())
        if batch_size is None:
            batch_size = model._default_batch_size(len(self.starts))
        self.num_batches = -(-len(self.starts) // check_int("batch_size", batch_size))
        self.num_phases = len(model._schedule(0)[1])

    def __len__(self) -> int:
        return self.num_batches * self.num_phases

    def __iter__(self) -> Iterator[Job]:
        draw, phases = self.model._schedule(self.model._epochs_drawn)
        self.model._epochs_drawn += 1
        key = derive_key(self.model._key, "epoch", draw)
        order = np.random.default_rng(key).permutation(self.starts) if self.shuffle else self.starts
        for i, starts in enumerate(np.array_split(order, self.num_batches)):
            for phase in phases:
                yield Job(starts, derive_key(key, i), phase)


def read_graph(data: GraphInput, options: dict[str, Any]) -> TypedGraph:
    return data if isinstance(data, TypedGraph) else TypedGraph(data, **options)


def split_by_type(vectors: Tensor, schema: Schema) -> dict[str, Tensor]:
    return dict(zip(schema.node_types, vectors.split(list(schema.num_nodes)), strict=True))


def _classes_by_name(cls: type[WalkModel]) -> dict[str, Any]:
    classes: dict[str, Any] = {cls.__name__: cls}
    for subclass in cls.__subclasses__():
        classes |= _classes_by_name(subclass)
    return classes


def _unchanged(batch: Any) -> Any:
    return batch
