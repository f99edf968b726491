"""A mixture of typed paths and popularity: the first, rough ranking of a source's targets."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...graph.edge_set import edge_ends
from ...kernels.paths import MEASURES, Lists, Tree, measure_targets
from .discovery import Path
from .view import NUM_POPULARITIES, View

_EDGES_PER_QUERY = 2**18
_EDGES_PER_STEP = (2**10, 2**15)
_EM_ROUNDS = 30
# This much of the weight stays evenly spread, so that no path is ruled out by a small sample.
_EVEN_SHARE = 0.05


class Mixture(NamedTuple):
    """A distribution over targets.

    Attributes:
        weight: [paths, MEASURES]
        blind: [NUM_POPULARITIES] The weights of a view's `popularity`.
    """

    paths: list[Path]
    weight: np.ndarray
    blind: np.ndarray

    @classmethod
    def even(cls, paths: list[Path], num_measures: int) -> "Mixture":
        weight = np.zeros((len(paths), MEASURES), np.float32)
        weight[:, :num_measures] = 0.9 / max(len(paths) * num_measures, 1)
        return cls(paths, weight, np.full(NUM_POPULARITIES, 0.1 / NUM_POPULARITIES, np.float32))

    def fitted(self, shares: np.ndarray, popularity: np.ndarray, max_paths: int) -> "Mixture":
        """The likeliest weights for links with these `shares` and [links, 4] `popularity`, by EM.

        Only the heaviest paths are kept.
        """
        parts = np.hstack([popularity, shares.reshape(len(shares), -1)]).astype(np.float64)
        weight = even = np.full(parts.shape[1], 1 / parts.shape[1])
        for _ in range(_EM_ROUNDS):
            weight = weight * np.einsum("i,ij->j", 1 / np.einsum("ij,j->i", parts, weight), parts)
            weight = (weight + even) / (len(parts) + 1)
        weight = ((1 - _EVEN_SHARE) * weight + _EVEN_SHARE * even).astype(np.float32)
        blind, by_path = weight[:NUM_POPULARITIES], np.zeros_like(self.weight)
        by_path[:, : shares.shape[2]] = weight[NUM_POPULARITIES:].reshape(shares.shape[1:])
        kept = np.argsort(-by_path.sum(1), kind="stable")[:max_paths]
        return Mixture([self.paths[i] for i in kept], by_path[kept], blind)

    def tree(self) -> Tree:
        """Paths share their first steps, and a heavier one may follow more edges."""
        claims: dict[Path, float] = {(): 1e-30}
        for path, weight in zip(self.paths, self.weight.sum(1), strict=True):
            for length in range(1, len(path) + 1):
                claims[path[:length]] = max(claims.get(path[:length], 0), float(weight) ** 0.75)
        step = {prefix: i for i, prefix in enumerate(claims)}
        claim = np.array(list(claims.values()))
        scale = min(_EDGES_PER_QUERY / claim.sum(), _EDGES_PER_STEP[1] / claim.max())
        budget = (scale * claim).clip(*_EDGES_PER_STEP)
        return Tree(
            np.array([step[prefix[:-1]] for prefix in step]),
            np.array([prefix[-1] if prefix else -1 for prefix in step]),
            budget.astype(np.int64),
            np.array([step[path] for path in self.paths], np.int64),
        )


class Measured(NamedTuple):
    """Pairs, grouped by source. `targets` is -1 where a shortlist ran out.

    Attributes:
        query: [pairs] Positions in `sources`.
        shares: [pairs, paths, measures] Each measure over its sum for all targets.
        totals: [sources, paths, MEASURES] Those sums.
    """

    sources: np.ndarray
    query: np.ndarray
    targets: np.ndarray
    shares: np.ndarray
    totals: np.ndarray

    def ptr(self) -> list[int]:
        """Where each source's pairs begin, and the end."""
        return np.searchsorted(self.query, np.arange(len(self.sources) + 1)).tolist()

    def select(self, rows: np.ndarray) -> "Measured":
        return self._replace(
            query=self.query[rows], targets=self.targets[rows], shares=self.shares[rows]
        )


class Allowed(NamedTuple):
    """The targets that a shortlist may hold: a mask or empty for all, and the popular first."""

    mask: np.ndarray
    popular: np.ndarray


class PathSearch:
    """A mixture on one view."""

    def __init__(self, view: View, mixture: Mixture) -> None:
        self.view, self.mixture, self.tree = view, mixture, mixture.tree()
        self.prior = np.einsum("i,ij->j", mixture.blind, view.popularity)

    @cached_property
    def _all_targets(self) -> Allowed:
        return Allowed(np.empty(0, np.bool_), self._popular(np.r_[self.view.targets]))

    def _popular(self, targets: np.ndarray) -> np.ndarray:
        weight = self.prior[targets] * self.view.room[targets]
        return targets[np.argsort(-weight, kind="stable")]

    def allow(self, targets: np.ndarray | None) -> Allowed:
        if targets is None:
            return self._all_targets
        mask = np.zeros(self.view.num_nodes, np.bool_)
        mask[targets] = True
        return Allowed(mask, self._popular(targets))

    def measure(
        self,
        sources: np.ndarray,
        given: np.ndarray,
        num_listed: int = 0,
        barred: np.ndarray | None = None,
        allowed: Allowed | None = None,
    ) -> Measured:
        """Each source's `given` targets, followed by a shortlist that avoids the `barred`.

        Both hold `edge_keys` of a position in `sources` and a node, sorted by position.
        """
        view, queries = self.view, np.arange(len(sources) + 1)
        allowed = allowed or self._all_targets
        (given_query, given), (barred_query, barred) = map(
            edge_ends, (given, given[:0] if barred is None else barred)
        )
        ptr = np.searchsorted(given_query, queries) + num_listed * queries
        targets = np.full(ptr[-1], -1)
        targets[np.arange(len(given)) + num_listed * given_query] = given
        barred_ptr = np.searchsorted(barred_query, queries)
        extra = int(np.diff(barred_ptr).max()) + num_listed
        shares = np.zeros((len(targets), len(self.tree.ends), view.num_measures), np.float32)
        totals = np.zeros((len(sources), len(self.tree.ends), MEASURES), np.float32)
        measure_targets(
            view.runs,
            self.tree,
            Lists.empty(self.tree, view.num_nodes, extra),
            sources,
            ptr,
            num_listed,
            self.mixture.weight,
            self.prior,
            view.room,
            allowed.popular,
            allowed.mask,
            barred_ptr,
            barred,
            targets,
            shares,
            totals,
        )
        return Measured(sources, queries[:-1].repeat(np.diff(ptr)), targets, shares, totals)

    def mass(self, pairs: Measured) -> np.ndarray:
        """The mixture's chance of each pair's target."""
        weight = self.mixture.weight[:, : pairs.shares.shape[2]].ravel()
        shares = pairs.shares.reshape(len(pairs.targets), len(weight))
        mass = self.prior[pairs.targets] + np.einsum("ij,j->i", shares, weight)
        return mass * self.view.room[pairs.targets]
