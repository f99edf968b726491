"""Weighs a vector's two halves, structure and features, by what the graph says of each."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...graph import Schema
from ...sampler.transitions import Steps
from ..ops import fill_uniform
from .solve import Modes
from .walk_operator import WalkOperator

# The features' weight over the structure's: where the links are random, where the features do not
# follow the links, and where they do.
_RANDOM_LINKS, _UNRELATED_FEATURES, _RELATED_FEATURES = 2.5, 0.5, 1.4
# From where to where each of the two measures raises the trust from 0 to 1.
_AGREEMENT = (1.1, 1.7)
_AUC = (0.52, 0.58)
_LEADING = 4
_PROBE_WIDTH = 16
_HIDDEN_SHARE = 0.1
_MAX_PROBED_LINKS = 2**14
_MIN_PROBED_LINKS = 50


def weights_of_halves(agreement: float, auc: float | None) -> tuple[float, float]:
    """The structure's weight and the features', whose squares add up to 1."""
    ratios = np.log([_UNRELATED_FEATURES, _RELATED_FEATURES])
    by_features = np.interp(agreement, _AGREEMENT, ratios)
    if auc is None:
        ratio = max(np.exp(by_features), 1)
    else:
        ratio = np.exp(np.interp(auc, _AUC, (np.log(_RANDOM_LINKS), by_features)))
    return float(1 / np.hypot(1, ratio)), float(ratio / np.hypot(1, ratio))


def agreement(gram: Tensor, shuffled_gram: Tensor) -> float:
    """What smoothing leaves of the leading directions of features, over that of shuffled ones."""
    own, shuffled = (torch.linalg.eigvalsh(g)[-_LEADING:].sum() for g in (gram, shuffled_gram))
    return float(own / shuffled.clamp(min=1e-30))


def hidden_link_auc(steps: Steps, schema: Schema, generator: torch.Generator) -> float | None:
    """How well a small solve finds links that it has not seen, if enough can be hidden."""
    rng = np.random.default_rng(generator.initial_seed())
    # Both directions of a link get the same sum, and so are hidden together.
    ticket = rng.integers(256, size=schema.total_nodes, dtype=np.uint8)
    is_kept = ticket.repeat(np.diff(steps.rowptr)) + ticket[steps.col] >= 256 * _HIDDEN_SHARE
    kept, hidden = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
    rest = steps._replace(
        rowptr=np.searchsorted(kept, steps.rowptr),
        col=steps.col[kept],
        relation=steps.relation[kept],
        weight=steps.weight[kept] if len(steps.weight) else steps.weight,
    )
    x = torch.empty(schema.total_nodes, _PROBE_WIDTH, dtype=torch.float32)
    walk = WalkOperator(rest, schema, x)
    hidden = rng.choice(hidden, min(len(hidden), _MAX_PROBED_LINKS), replace=False)
    hidden = hidden[steps.relation[hidden].argsort(kind="stable")]
    source, target = np.searchsorted(steps.rowptr, hidden, side="right") - 1, steps.col[hidden]
    usable = walk.linked[source] & walk.linked[target]
    if usable.sum() < _MIN_PROBED_LINKS:
        return None
    fill_uniform(x, 1, generator)
    z = Modes(x, walk).solve().read_out().x
    sources, targets = (F.normalize(z[nodes[usable]]) for nodes in (source, target))
    # The next link of the same relation lends its target as the rival.
    own, rival = ((sources * other).sum(1) for other in (targets, targets.roll(1, 0)))
    return float(((own - rival).sign().mean() + 1) / 2)
