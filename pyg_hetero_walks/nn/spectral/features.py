"""Node features: reduced without labels, then averaged over the graph."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...graph import Schema
from ...graph.fingerprint import Fingerprint, feature_fingerprint, other_graph, require_same_content
from ...sampler.transitions import Steps
from ..ops import grouped_gram
from .balance import agreement, hidden_link_auc, weights_of_halves
from .reduction import fit_reductions, reduced
from .walk_operator import WalkOperator

_HOPS = 6
# Reducing to more columns than are kept lets the graph decide which directions matter.
_WIDTH = 128
_FORMAT_1_WEIGHTS = (0.4, 1.0)
_TOLERANCE = 0.1
_SOFTNESS = 0.25


def _smoothed(x: Tensor, schema: Schema, steps: Steps) -> Tensor:
    return WalkOperator(steps, schema, x).average(x, 0, _HOPS)


def _gram(x: Tensor) -> Tensor:
    return grouped_gram(x, [0, len(x)])[0].double()


def _on_cpu(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _on_cpu(value) for name, value in state.items()}
    return state.cpu() if isinstance(state, Tensor) else state


class FeatureEncoder(torch.nn.Module):
    """The features' half of each vector, and its weight.

    Attributes:
        vectors: [nodes, dim] The fitted graph's rows, about 1 long.
    """

    vectors: Tensor

    def __init__(self, num_nodes: int, dim: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(num_nodes, dim))
        self._state: dict[str, Any] = {}

    def fit(
        self, features: dict[str, Tensor], schema: Schema, steps: Steps, generator: torch.Generator
    ) -> None:
        if not features:
            raise ValueError("use_features=True, but no node type has `x`. Add it, or pass False")
        dim = self.vectors.size(1)
        width = max(_WIDTH, dim)
        table = torch.zeros(schema.total_nodes, width, dtype=torch.float32)
        shuffled, reductions = torch.zeros_like(table), fit_reductions(features, width, generator)
        for name, reduction in reductions.items():
            own, rows = reduced(features[name], reduction), schema.node_range(name)
            reduction["mean"] = own.mean(0)
            table[rows] = own.sub_(reduction["mean"])
            shuffled[rows] = own[torch.randperm(len(own), generator=generator)]
        shuffled_gram = _gram(_smoothed(shuffled, schema, steps))
        del shuffled

        gram = _gram(smooth := _smoothed(table, schema, steps))
        self._state = {
            "types": reductions,
            "fingerprint": feature_fingerprint(features),
            "rotation": torch.linalg.eigh(gram).eigenvectors[:, -dim:].flip(1).float(),
            "weights": weights_of_halves(
                agreement(gram, shuffled_gram), hidden_link_auc(steps, schema, generator)
            ),
        }
        vectors = smooth @ self._state["rotation"]
        self._state["typical_square"] = max(float(vectors.square().sum(1).mean()), 1e-20)
        self.vectors.copy_(self._bounded(vectors))

    def encode(self, features: dict[str, Tensor], schema: Schema, steps: Steps) -> Tensor:
        """Another graph's rows, on the CPU."""
        rotation = self._state["rotation"]
        if "weights" not in self._state:
            steps = steps._replace(bias_strength=0.0)  # As format 1 averaged them.
        table = rotation.new_zeros(schema.total_nodes, rotation.size(1))
        for name, fitted in self._state["types"].items():
            num_columns = len(fitted["basis"])
            if name not in features or features[name].size(1) != num_columns:
                raise ValueError(f"{name!r} needs an `x` with the fitted {num_columns} columns")
            own = reduced(features[name], fitted)
            table[schema.node_range(name)] = (own - fitted["mean"]) @ rotation
        return self._bounded(_smoothed(table, schema, steps))

    def inherit(
        self, old: "FeatureEncoder", features: dict[str, Tensor], schema: Schema, steps: Steps
    ) -> None:
        self._state = old._state | {"fingerprint": feature_fingerprint(features)}
        self.vectors.copy_(self.encode(features, schema, steps))

    def joined(self, structure: Tensor, features: Tensor) -> Tensor:
        structure_weight, feature_weight = self._state.get("weights", _FORMAT_1_WEIGHTS)
        return torch.cat([structure_weight * F.normalize(structure), feature_weight * features], 1)

    @property
    def fingerprint(self) -> Fingerprint:
        return self._state.get("fingerprint", {})

    def require_same(self, features: dict[str, Tensor], schema: Schema, steps: Steps) -> None:
        require_same_content(self.fingerprint, feature_fingerprint(features))
        # Format 1 has no fingerprint, but its vectors follow from the features.
        if features and not self.fingerprint:
            difference = self.encode(features, schema, steps) - self.vectors
            if difference.norm() > _TOLERANCE * self.vectors.norm():
                raise other_graph("features")

    def _bounded(self, vectors: Tensor) -> Tensor:
        """Close to unit length, yet a single feature keeps its order and not just its sign."""
        squares = vectors.square().sum(1, keepdim=True)
        return vectors / (squares + _SOFTNESS * self._state["typical_square"]).sqrt()

    def get_extra_state(self) -> dict[str, Any]:
        return self._state

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._state = _on_cpu(state)
