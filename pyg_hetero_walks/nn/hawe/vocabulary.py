"""HAWE's bounded look at a graph: some nodes' pattern counts, and the lexicon chosen from them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...sampler import AnonymousWalkSampler, Lexicon
from ...sampler.counts import Counts
from ...sampler.keys import derive_key
from ...sampler.replay import Replay

# The bounds on memory, shared evenly by the node types. docs/models.md explains them.
MAX_ENTRIES = 2**22
MAX_PATTERNS = 2**16
MIN_ENTRIES_PER_TYPE = 2**16
MIN_PATTERNS_PER_TYPE = 2**9


class Sample(NamedTuple):
    """All of a type's linked nodes, or as many random ones as fit, and their counts."""

    nodes: np.ndarray
    counts: Counts


class Vocabulary(NamedTuple):
    """A pattern names its start's type, and type `t` has tokens `ptr[t]` to `ptr[t + 1]`."""

    lexicon: Lexicon
    ptr: list[int]
    frequency: np.ndarray


def replay_of(sampler: AnonymousWalkSampler, key: int, options: Any) -> Replay:
    """The walks behind a model's vectors."""
    return Replay(sampler, derive_key(key, "counts"), options.share_tails)


def take_samples(sampler: AnonymousWalkSampler, key: int, replay: Replay) -> list[Sample]:
    """Each type's sample, under the sampler's own lexicon."""
    return [_sample(sampler, nodes, replay) for nodes in _shuffled_nodes(sampler, key)]


def choose_vocabulary(
    sampler: AnonymousWalkSampler, key: int, replay: Replay
) -> tuple[Vocabulary, list[Sample]]:
    """The most frequent patterns of each type's sample, and the samples in their tokens."""
    limit = max(MAX_PATTERNS // len(sampler.graph.schema.node_types), MIN_PATTERNS_PER_TYPE)
    lexicon, ptr, frequencies, samples = sampler.lexicon.emptied(), [0], [], []
    for nodes in _shuffled_nodes(sampler, key):
        seen = lexicon.emptied()
        nodes, counts = _sample(sampler, nodes, replay, growing=seen)
        frequency = np.bincount(counts.token, counts.value, len(seen)).astype(np.int64)
        kept = np.argsort(-frequency, kind="stable")[:limit]
        token = np.full(len(seen), -1, np.int32)
        token[kept] = lexicon.tokens_of_keys(seen.keys.take(kept, axis=1), grow=True)
        ptr.append(len(lexicon))
        frequencies.append(frequency[kept])
        samples.append(Sample(nodes, counts.renumbered(token, len(lexicon))))
    return Vocabulary(lexicon, ptr, np.concatenate(frequencies)), samples


def _shuffled_nodes(sampler: AnonymousWalkSampler, key: int) -> Iterator[np.ndarray]:
    schema, rng = sampler.graph.schema, np.random.default_rng(key)
    linked = ~sampler.walker.steps.isolated()
    for name in schema.node_types:
        yield rng.permutation(schema.global_ids(name, linked[schema.node_range(name)]))


def _sample(
    sampler: AnonymousWalkSampler, nodes: np.ndarray, replay: Replay, **options: Any
) -> Sample:
    budget = max(MAX_ENTRIES // len(sampler.graph.schema.node_types), MIN_ENTRIES_PER_TYPE)
    # One chunk must not overshoot a small budget, or memory would grow with the types.
    chunk_nodes = budget // sampler.counts_per_node
    chunks = sampler.stream_counts(
        nodes, max_chunk_nodes=chunk_nodes, **replay.of(nodes), **options
    )
    parts, size = [], 0
    for chunk in chunks:
        parts.append(chunk)
        size += len(chunk.token) + len(chunk.rowptr)
        if size >= budget:
            break
    counts = Counts.stack(parts)
    return Sample(nodes[: counts.num_nodes], counts)
