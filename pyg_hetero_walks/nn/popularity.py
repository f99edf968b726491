"""How many more links a target can expect, from the links that it has."""

import numpy as np

# "As many again, and a half" counts for as much as this many targets of a degree.
_PRIOR_TARGETS = 50


def expected_links(degree: np.ndarray) -> np.ndarray:
    """Robbins' estimate, up to a factor: targets of degree k gain links as often as there are
    links at targets of degree k + 1.

    It mostly grows with the degree. But if no post has two authors, one that has an author can
    expect no other.
    """
    count = np.append(np.bincount(degree), 0)
    k = np.arange(len(count) - 1)
    by_degree = ((k + 1) * count[1:] + _PRIOR_TARGETS * (k + 0.5)) / (count[:-1] + _PRIOR_TARGETS)
    return by_degree.astype(np.float32)[degree]
