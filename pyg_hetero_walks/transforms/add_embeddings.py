"""Attaches a model's vectors to the nodes."""

import inspect
import zlib
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data.datapipes import functional_transform

from ..checks import check_choice, optional_int
from ..nn import MODELS, WalkModel
from .base import Graph, Transform, check_attr_name, store
from .split_memory import SplitMemory, is_link_split


def _device_of(data: Graph) -> torch.device:
    values = (value for edges in data.edge_stores for value in edges.values())
    return next((x.device for x in values if isinstance(x, Tensor)), torch.device("cpu"))


@functional_transform("add_embeddings")
class AddEmbeddings(Transform):
    """Adds node embeddings. Split links off first: the vectors reveal every edge that they saw.

    After `RandomLinkSplit` it fits once, on the training graph, and gives all three those vectors.

    Args:
        model: A name from `nn.MODELS`, such as "spectral", or its class, to fit on each graph. Or a
            fitted model, whose `embed` puts every graph in one space.
        attr_name: The attribute to set on each node type. None appends to `x`, or creates it.
        epochs, progress: Passed to `fit`.
        options: Passed to the model's constructor.
    """

    def __init__(
        self,
        model: str | type[WalkModel] | WalkModel = "rfrl",
        *,
        attr_name: str | None = "embedding",
        epochs: int | None = None,
        progress: bool = False,
        **options: Any,
    ) -> None:
        if isinstance(model, WalkModel):
            if options or epochs is not None:
                raise ValueError(f"A fitted model has no use for {list(options) or ['epochs']}")
        else:
            if not (isinstance(model, type) and issubclass(model, WalkModel)):
                model = MODELS[check_choice("model", str(model).lower(), MODELS)]
            known = list(inspect.signature(model).parameters)[1:]
            if unknown := [name for name in options if name not in known]:
                raise ValueError(
                    f"{model.__name__} has no option {unknown[0]!r}. Use one of {known}"
                )
        self.model, self.options, self.progress = model, options, progress
        self.attr_name = check_attr_name(attr_name, allow_none=True)
        self.epochs = optional_int("epochs", epochs)
        if epochs is not None and "epochs" not in inspect.signature(model.fit).parameters:
            raise ValueError("This model takes no steps, so it has no use for 'epochs'")
        self._split: SplitMemory | None = None

    def forward(self, data: Graph) -> Graph:
        vectors, device = self._vectors(data), _device_of(data)
        store(data, self.attr_name, {name: z.to(device, copy=True) for name, z in vectors.items()})
        return data

    def _vectors(self, data: Graph) -> dict[str, Tensor]:
        if isinstance(self.model, WalkModel):
            return self.model.embed(data)
        if (split := self._split) is not None and split.is_continued_by(data):
            return split.vectors
        epochs = {} if self.epochs is None else {"epochs": self.epochs}
        vectors = (
            self.model(data, **self.options).fit(progress=self.progress, **epochs).embeddings()
        )
        reads_features = self.options.get("use_features", False)
        self._split = SplitMemory(data, vectors, reads_features) if is_link_split(data) else None
        return vectors

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        arguments |= arguments.pop("options")
        if not isinstance(self.model, WalkModel):
            return arguments | {"model": self.model.__name__}
        checksum = 0
        for parameter in self.model.parameters():
            values = parameter.detach().cpu().flatten().view(torch.uint8)
            checksum = zlib.crc32(values.numpy().data, checksum)
        return arguments | {"model": f"{type(self.model).__name__} with weights {checksum:08x}"}
