"""Finds the sequences of relations that join linked pairs, by walking from both of their ends."""

from collections.abc import Iterator
from itertools import chain, islice, zip_longest

import numpy as np
from scipy.sparse import csr_array

from ...graph import Schema
from ...graph.edge_set import edge_keys
from ...sampler import WalkSampler
from .view import View

Path = tuple[int, ...]

_MAX_PAIRS = 1024
_WALKS_PER_END = 48
# How many steps from the source and from the target meet in a path of each length.
_HALVES = ((1, 0), (1, 1), (2, 1), (2, 2))
_MAX_PREFIXES = 4096


def propose_paths(
    view: View, pairs: np.ndarray, count: int, rng: np.random.Generator
) -> list[Path]:
    """Up to `count` paths, the likeliest first. `pairs` is [2, n]: links that `view` lacks."""
    by_length: list[list[Path]] = []
    if pairs.size and view.graph.num_edges:
        pairs = rng.permutation(pairs, axis=1)[:, :_MAX_PAIRS]
        seed = int(rng.integers(2**62))
        sampler = WalkSampler(
            view.graph, 2, _WALKS_PER_END, bias="balanced", bias_strength=0.5, seed=seed
        )
        forth, back = (_arrivals(sampler, ends) for ends in pairs)
        by_length = [_meetings(view.schema, forth[i], back[j], pairs.shape[1]) for i, j in _HALVES]
    found = chain(filter(None, chain(*zip_longest(*by_length))), _short_paths(view))
    # The relation itself leads to known links only.
    return [path for path in dict.fromkeys(found) if path != (view.relation,)][:count]


def _arrivals(sampler: WalkSampler, starts: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """After 0, 1 and 2 steps: the `edge_keys` of a start's position and a node, and the way."""
    walks = sampler.sample(None, sampler.graph.schema.input_ids(starts))
    node, relation = walks.node.cpu().numpy(), walks.edge_type.cpu().numpy()
    node = sampler.graph.schema.global_ids(None, node.clip(min=0).ravel()).reshape(node.shape)
    owner = np.arange(len(starts)).repeat(_WALKS_PER_END)
    arrivals = []
    for steps in range(3):
        alive = (relation[:, :steps] >= 0).all(1) & ((node[:, steps] != node[:, 0]) | (steps == 0))
        arrivals.append((edge_keys(owner, node[:, steps])[alive], relation[alive, :steps]))
    return arrivals


def _meetings(
    schema: Schema,
    forth: tuple[np.ndarray, np.ndarray],
    back: tuple[np.ndarray, np.ndarray],
    num_pairs: int,
) -> list[Path]:
    """Paths by how much more often their halves meet for a link than for a mismatched pair."""
    mismatched = (back[0] + (1 << 32)) % (num_pairs << 32)
    places, row = np.unique(np.concatenate([forth[0], back[0], mismatched]), return_inverse=True)
    rows = np.split(row, np.cumsum([len(forth[0]), len(back[0])]))

    def table(row: np.ndarray, ways: np.ndarray) -> tuple[csr_array, np.ndarray]:
        codes = ways @ len(schema.edge_types) ** np.arange(ways.shape[1])
        _, first, column = np.unique(codes, return_index=True, return_inverse=True)
        counts = csr_array((np.ones(len(row)), (row, column)), shape=(len(places), len(first)))
        return counts.sign(), ways[first]

    starts, prefixes = table(rows[0], forth[1])
    ends, suffixes = table(rows[1], back[1])
    met = (starts.T @ ends).tocoo()
    if met.nnz == 0:
        return []
    by_chance = (starts.T @ table(rows[2], back[1])[0]).tocsr()[met.row, met.col]
    merit = met.data * (np.log((met.data + 1) / (by_chance + 1)).clip(min=0) + 0.01)
    best = np.argsort(-merit, kind="stable")[:_MAX_PREFIXES]
    reverse = np.array(schema.reverse)
    paths = np.hstack([prefixes[met.row[best]], reverse[suffixes[met.col[best], ::-1]]])
    return list(map(tuple, paths.tolist()))


def _short_paths(view: View) -> Iterator[Path]:
    """What the types allow, for graphs too small for walks to tell."""
    ends, used = view.schema.endpoint_types.tolist(), np.flatnonzero(view.graph.relation_size)
    leaving: dict[int, list[int]] = {}
    for relation in sorted({*used.tolist(), view.relation, view.schema.reverse[view.relation]}):
        leaving.setdefault(ends[relation][0], []).append(relation)
    source_type, target_type = ends[view.relation]
    paths: list[Path] = [(relation,) for relation in leaving[source_type]]
    for _ in range(3):
        yield from (path for path in paths if ends[path[-1]][1] == target_type)
        longer = ((*path, step) for path in paths for step in leaving.get(ends[path[-1]][1], ()))
        paths = list(islice(longer, _MAX_PREFIXES))
