"""How many more links a target can expect, from the links that it has."""

import numpy as np

# The plain estimate, the degree plus a half, counts for as much as this many targets of a degree.
_PRIOR_TARGETS = 50
_SHARE_AT_LIMIT = 0.05


def robbins_estimate(degree: np.ndarray) -> np.ndarray:
    """By degree, and up to a factor: the targets of degree k gain links as often as there are
    links at targets of degree k + 1."""
    count = np.append(np.bincount(degree), 0)
    k = np.arange(len(count) - 1)
    return ((k + 1) * count[1:] + _PRIOR_TARGETS * (k + 0.5)) / (count[:-1] + _PRIOR_TARGETS)


def _is_limited(degree: np.ndarray) -> bool:
    """Whether degrees vary less than by chance, or pile up at their highest value."""
    if len(degree) == 0:
        return False
    return bool(degree.var() < degree.mean() or np.mean(degree == degree.max()) > _SHARE_AT_LIMIT)


def expected_links(degree: np.ndarray, is_isolated: np.ndarray) -> np.ndarray:
    """By target. It grows with the degree, unless the relation limits that: if no post has two
    authors, one that has an author can expect no other."""
    others = degree[~is_isolated]
    if not _is_limited(others):
        # Robbins would overrate a few new items, in a table made from those that have sold.
        return (degree + 0.5).astype(np.float32)
    estimate = robbins_estimate(degree)
    occurs = np.bincount(others, minlength=len(estimate)) > 0
    # Only a fall shows the limit. Before it, the plain estimate ranks better than a lower one.
    rises = estimate >= np.maximum.accumulate(estimate * occurs)
    estimate[rises] = np.maximum(estimate, np.arange(len(estimate)) + 0.5)[rises]
    expected = estimate.astype(np.float32)[degree]
    # Nothing ties an isolated target to any one source.
    expected[is_isolated] = expected.min(initial=0.5)
    return expected
