"""Scales each type's features and reduces them to a few columns, without labels or the graph."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array, vstack
from torch import Tensor

from ..ops import sparse_matmul, sparse_rows
from ..ops.svd import top_right_singular_vectors

_POWER_ITERATIONS = 4
_SPARSE_SHARE = 0.1
_VALUES_PER_CHUNK = 2**24
_MIN_SAMPLE_ROWS = 8192
_MIN_VOCABULARY = 16
_MIN_CORRELATION = 0.5
_MAX_SCALE_RATIO = 4

Scaling = dict[str, Any]


def fit_reductions(
    features: dict[str, Tensor], width: int, generator: torch.Generator
) -> dict[str, dict[str, Any]]:
    """Each type's "scaling" and "basis". Types that share a vocabulary get the same."""
    samples = {name: _sample(x, generator) for name, x in features.items()}
    rows = {name: _as_rows(x) for name, x in samples.items()}
    groups: dict[str, list[str]] = {}
    for name in features:
        first = next((other for other in groups if _share_columns(rows[name], rows[other])), name)
        groups.setdefault(first, []).append(name)

    reductions: dict[str, dict[str, Any]] = {}
    for place, members in enumerate(groups.values()):
        scaling = _fit_scaling(vstack([rows[name] for name in members]))
        sample = vstack([_scaled(samples[name], scaling) for name in members])
        basis = top_right_singular_vectors(sample, width, generator, _POWER_ITERATIONS)
        # Unrelated features start in different columns, so that averaging does not mix them.
        basis = F.pad(basis, (0, width - basis.size(1))).roll(place * width // len(groups), 1)
        reductions |= {name: {"scaling": scaling, "basis": basis} for name in members}
    return reductions


def _share_columns(a: csr_array, b: csr_array) -> bool:
    """Words, or one encoder's outputs, are as common in one type as in another."""
    if a.shape[1] != b.shape[1] or a.shape[1] < _MIN_VOCABULARY or not (a.nnz and b.nnz):
        return False
    low, high = sorted(float(np.abs(x.data).mean(dtype=np.float64)) for x in (a, b))
    # Ranks, since one huge column would decide a plain correlation.
    means = [x.sum(0, dtype=np.float64) for x in (a, b)]
    if high > _MAX_SCALE_RATIO * low or not all(np.ptp(mean) for mean in means):
        return False
    from scipy.stats import spearmanr

    test = spearmanr(*means)
    return bool(test.statistic > _MIN_CORRELATION and test.pvalue < 1e-4)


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
        scaler = StandardScaler().fit(rows.toarray())
        shift, factor = scaler.mean_, 1 / (scaler.scale_ * rows.shape[1] ** 0.5)
    return {"is_sparse": is_sparse, "shift": torch.tensor(shift), "factor": torch.tensor(factor)}


def _scaled(x: Tensor, scaling: Scaling) -> csr_array:
    from sklearn.preprocessing import normalize

    if not scaling["is_sparse"]:
        return _as_rows(((x.to_dense() - scaling["shift"]) * scaling["factor"]).float())
    rows = _as_rows(x)
    rows.data = rows.data * scaling["factor"].numpy()[rows.indices]
    return normalize(rows).astype(np.float32)


def reduced(x: Tensor, reduction: dict[str, Any]) -> Tensor:
    scaling, basis = reduction["scaling"], reduction["basis"]
    chunks = [x] if x.is_sparse else x.split(max(_VALUES_PER_CHUNK // x.size(1), 1))
    return torch.cat([sparse_matmul(_scaled(chunk, scaling), basis) for chunk in chunks])
