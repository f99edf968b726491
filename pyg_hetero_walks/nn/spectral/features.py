"""Node features: reduced without labels, then averaged over the graph."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array, vstack
from torch import Tensor

from ...graph import Schema
from ...graph.fingerprint import Fingerprint, feature_fingerprint, other_graph, require_same_content
from ...sampler.transitions import Steps
from ..ops import sparse_matmul, sparse_rows
from ..ops.svd import top_right_singular_vectors
from .walk_operator import WalkOperator

_HOPS = 6
# Reducing to more columns than are kept lets the graph decide which directions matter.
_WIDTH = 128
_POWER_ITERATIONS = 4
_SPARSE_SHARE = 0.1
_FORMAT_1_WEIGHTS = (0.4, 1.0)
_TOLERANCE = 0.1
_SOFTNESS = 0.25
_VALUES_PER_CHUNK = 2**24
_MIN_SAMPLE_ROWS = 8192

Scaling = dict[str, Any]


def _as_rows(x: Tensor) -> csr_array:
    """Several times faster than SciPy's own conversion of a dense matrix."""
    if x.is_sparse:
        (row, col), value = x.indices().numpy(), x.values().numpy()
    else:
        flat = x.contiguous().numpy().ravel()
        position = np.flatnonzero(flat != 0)
        (row, col), value = np.divmod(position, x.size(1)), flat[position]
    return sparse_rows(np.searchsorted(row, np.arange(len(x) + 1)), col, value, x.size(1))


def _sample(x: Tensor, generator: torch.Generator) -> Tensor:
    size = max(_VALUES_PER_CHUNK // x.size(1), _MIN_SAMPLE_ROWS)
    if len(x) <= size:
        return x
    rows = x.index_select(0, torch.randperm(len(x), generator=generator)[:size])
    return rows.coalesce() if rows.is_sparse else rows


def _fit_scaling(rows: csr_array) -> Scaling:
    """Makes columns comparable: TF-IDF for mostly empty ones, standard scores for the others."""
    # scikit-learn takes long to import, and only features need it.
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.preprocessing import StandardScaler

    rows = rows.astype(np.float64)
    rows.eliminate_zeros()
    if is_sparse := bool(rows.nnz < _SPARSE_SHARE * rows.shape[0] * rows.shape[1]):
        size = np.sqrt(rows.power(2).sum(0) / (rows != 0).sum(0).clip(min=1))
        shift, factor = 0 * size, TfidfTransformer().fit(rows).idf_ / np.where(size, size, np.inf)
    else:
        scaler = StandardScaler(with_mean=False).fit(rows)
        shift, factor = scaler.mean_, 1 / (scaler.scale_ * rows.shape[1] ** 0.5)
    return {"is_sparse": is_sparse, "shift": torch.tensor(shift), "factor": torch.tensor(factor)}


def _scaled(x: Tensor, scaling: Scaling) -> csr_array:
    from sklearn.preprocessing import normalize

    if not scaling["is_sparse"]:
        return _as_rows(((x.to_dense() - scaling["shift"]) * scaling["factor"]).float())
    rows = _as_rows(x)
    rows.data = rows.data * scaling["factor"].numpy()[rows.indices]
    return normalize(rows).astype(np.float32)


def _reduced(x: Tensor, scaling: Scaling, basis: Tensor) -> Tensor:
    chunks = [x] if x.is_sparse else x.split(max(_VALUES_PER_CHUNK // x.size(1), 1))
    return torch.cat([sparse_matmul(_scaled(chunk, scaling), basis) for chunk in chunks])


def _smoothed(x: Tensor, schema: Schema, steps: Steps) -> Tensor:
    """Unbiased, since a bias towards small relations would wash features out through their hubs."""
    return WalkOperator(steps._replace(bias_strength=0.0), schema, x).average(x, 0, _HOPS)


def _on_cpu(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _on_cpu(value) for name, value in state.items()}
    return state.cpu() if isinstance(state, Tensor) else state


class FeatureEncoder(torch.nn.Module):
    """Types whose `x` has the same width share one reduction, as they often share a vocabulary.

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
        reduced = torch.zeros(schema.total_nodes, width, dtype=torch.float32)
        self._state = {"types": {}, "fingerprint": feature_fingerprint(features)}
        widths = list(dict.fromkeys(x.size(1) for x in features.values()))
        for group, num_columns in enumerate(widths):
            members = {name: x for name, x in features.items() if x.size(1) == num_columns}
            samples = [_sample(x, generator) for x in members.values()]
            scaling = _fit_scaling(vstack([*map(_as_rows, samples)]))
            sample = vstack([_scaled(x, scaling) for x in samples])
            basis = top_right_singular_vectors(sample, width, generator, _POWER_ITERATIONS)
            # Unrelated features start in different columns, so that averaging does not mix them.
            basis = F.pad(basis, (0, width - basis.size(1))).roll(group * width // len(widths), 1)
            for name, x in members.items():
                own = _reduced(x, scaling, basis)
                mean = own.mean(0)
                self._state["types"][name] = {"scaling": scaling, "basis": basis, "mean": mean}
                reduced[schema.node_range(name)] = own - mean

        smooth = _smoothed(reduced, schema, steps)
        rotation = torch.linalg.eigh((smooth.t() @ smooth).double()).eigenvectors
        self._state["rotation"] = rotation[:, -dim:].flip(1).float()
        vectors = smooth @ self._state["rotation"]
        self._state["typical_square"] = max(float(vectors.square().sum(1).mean()), 1e-20)
        self.vectors.copy_(self._bounded(vectors))

    def encode(self, features: dict[str, Tensor], schema: Schema, steps: Steps) -> Tensor:
        """Another graph's rows, on the CPU."""
        rotation = self._state["rotation"]
        reduced = rotation.new_zeros(schema.total_nodes, rotation.size(1))
        for name, fitted in self._state["types"].items():
            num_columns = len(fitted["basis"])
            if name not in features or features[name].size(1) != num_columns:
                raise ValueError(f"{name!r} needs an `x` with the fitted {num_columns} columns")
            own = _reduced(features[name], fitted["scaling"], fitted["basis"])
            reduced[schema.node_range(name)] = (own - fitted["mean"]) @ rotation
        return self._bounded(_smoothed(reduced, schema, steps))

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
