"""Attaches a model's vectors to the nodes."""

import inspect
import zlib
from typing import Any

import torch
from torch_geometric.data.datapipes import functional_transform

from ..checks import check_choice, optional_int
from ..nn import MODELS, WalkModel
from .base import Graph, Transform, check_attr_name, store


@functional_transform("add_embeddings")
class AddEmbeddings(Transform):
    """Adds node embeddings. Split links off first: the vectors reveal every edge that they saw.

    Args:
        model: "rfrl", "hawe", "chawe" or one of their classes, to fit on each graph. Or a fitted
            model, whose `embed` puts every graph in one space.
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

    def forward(self, data: Graph) -> Graph:
        if isinstance(self.model, WalkModel):
            vectors = self.model.embed(data)
        else:
            model = self.model(data, **self.options)
            vectors = model.fit(self.epochs, progress=self.progress).embeddings()
        store(data, self.attr_name, {name: z.clone() for name, z in vectors.items()})
        return data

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
