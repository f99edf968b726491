"""What all scores share."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from torch import Tensor

Embeddings = Mapping[str, Tensor]


class Score(NamedTuple):
    """The mean and the standard deviation over repeats."""

    mean: float
    std: float

    def __repr__(self) -> str:
        return f"{self.mean:.3f} ± {self.std:.3f}"


def summarize(repeats: Iterable[Mapping[str, float]]) -> dict[str, Score]:
    runs = list(repeats)
    columns = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    return {name: Score(float(x.mean()), float(x.std())) for name, x in columns.items()}


def checked_vectors(embeddings: Embeddings, node_type: str, num_nodes: int | None = None) -> Tensor:
    if not isinstance(embeddings, Mapping):
        raise ValueError(
            "'embeddings' must be a dict from node type to tensor, such as model.embeddings(), "
            f"but got {type(embeddings).__name__}"
        )
    if node_type not in embeddings:
        raise ValueError(f"No embeddings for {node_type!r}. Use one of {list(embeddings)}")
    vectors = embeddings[node_type]
    if not isinstance(vectors, Tensor) or vectors.dim() != 2:
        raise ValueError(f"The embeddings of {node_type!r} must be a tensor shaped [nodes, dim]")
    if num_nodes is not None and len(vectors) != num_nodes:
        raise ValueError(f"{node_type!r} has {num_nodes} nodes but {len(vectors)} embeddings")
    vectors = vectors.detach().float()
    if not vectors.sum(1).isfinite().all():
        raise ValueError(f"The embeddings of {node_type!r} hold NaN or infinity")
    return vectors
