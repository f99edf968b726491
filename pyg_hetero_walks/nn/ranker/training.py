"""Fits the mixture and the network to hidden links."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...graph.edge_set import edge_ends, edge_keys
from ...graph.edit import contains, distinct
from ...kernels.threads import stream_map
from .discovery import propose_paths
from .evidence import Evidence, Features
from .hiding import Round, sample_links
from .network import RankNetwork, Whitening
from .paths import Mixture, PathSearch

MAX_PATHS = 16
_PROPOSALS = 40
_SOURCES_FOR_MIXTURE = 768
_SOURCES_PER_BLOCK = 64

# A source's example has a few hidden links and, as their rivals, the head of its shortlist, a
# sample of the rest, and a sample of all other targets.
_LINKS, _HEAD, _REST, _OTHERS = 8, 48, 24, 8
_SHORTLIST = 384
# Users see the top of a ranking, so what lies beyond the shortlist counts for less.
_FAR_WEIGHT = 0.1
_NONE = np.float32(1e-30)
_WIDTH = _LINKS + _HEAD + _REST + _OTHERS

_BATCH_SIZE = 32
_EPOCHS = 6
_MIN_STEPS = 120
_CHECKS = 8
_LEARNING_RATE = 0.015
_WEIGHT_DECAY = 0.1
_HELD_OUT_SHARE = 0.1


class Examples(NamedTuple):
    """A row of `_WIDTH` pairs for each source.

    Attributes:
        values: In half precision, which halves the largest part of a fit's memory.
        log_count: The logarithm of how many targets a pair stands for.
        label: The weight in the loss of each of the first `_LINKS` pairs: 0 unless it is a link.
    """

    values: Tensor
    log_count: Tensor
    label: Tensor


def first_mixture(round_: Round, count: int, rng: np.random.Generator) -> Mixture:
    paths = propose_paths(round_.view, np.stack(edge_ends(round_.hidden)), count, rng)
    return Mixture.even(paths, round_.view.num_measures)


def fit_mixture(rounds: Sequence[Round], rng: np.random.Generator) -> Mixture:
    mixture, shares, popularity = first_mixture(rounds[0], _PROPOSALS, rng), [], []
    for view, hidden in rounds:
        search = PathSearch(view, mixture)
        links = sample_links(hidden, _SOURCES_FOR_MIXTURE // len(rounds), _LINKS, rng)
        for pairs in stream_map(lambda block: search.measure(*block), in_blocks(links)):  # noqa: B023
            shares.append(pairs.shares)
            popularity.append(view.popularity[:, pairs.targets].T)
    return mixture.fitted(np.concatenate(shares), np.concatenate(popularity), MAX_PATHS)


def in_blocks(links: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """A few sources at a time, and their links as keys of a position among them and a target."""
    source, target = edge_ends(links)
    sources, query = np.unique(source, return_inverse=True)
    tops = range(0, len(sources), _SOURCES_PER_BLOCK)
    keys = np.split(edge_keys(query % _SOURCES_PER_BLOCK, target), np.searchsorted(query, tops[1:]))
    return [(sources[top : top + _SOURCES_PER_BLOCK], keys[i]) for i, top in enumerate(tops)]


def collect_examples(
    evidence: Evidence, hidden: np.ndarray, max_sources: int, rng: np.random.Generator
) -> list[Examples]:
    usable = hidden[evidence.view.degree[hidden >> 32] > 0]
    blocks = in_blocks(sample_links(usable, max_sources, _LINKS, rng))
    jobs = list(zip(blocks, rng.spawn(len(blocks)), strict=True))
    return list(stream_map(lambda job: _examples(evidence, hidden, *job[0], job[1]), jobs))


def _examples(
    evidence: Evidence,
    hidden: np.ndarray,
    sources: np.ndarray,
    links: np.ndarray,
    rng: np.random.Generator,
) -> Examples:
    view, size, queries = evidence.view, len(sources), np.arange(len(sources))
    begin, end = (np.searchsorted(hidden, ids << 32) for ids in (sources, sources + 1))
    own_hidden = [hidden[begin[i] : end[i]] + ((i - sources[i]) << 32) for i in queries]
    known = edge_keys(*view.graph.neighbours(sources, view.relation))
    barred = distinct(np.concatenate([known, edge_keys(queries, sources), *own_hidden]))

    query, target = edge_ends(links)
    given = rng.integers(view.targets.start, view.targets.stop, (size, _LINKS + _OTHERS))
    label = np.zeros((size, _LINKS), np.float32)
    slot = np.arange(len(links)) - np.searchsorted(query, query)
    # A source with many links counts for more, but not in proportion.
    given[query, slot], label[query, slot] = target, np.bincount(query)[query] ** -0.5
    given = edge_keys(np.indices(given.shape)[0], given)
    pairs = evidence.search.measure(sources, given.ravel(), _SHORTLIST, barred)

    targets = pairs.targets.reshape(size, -1)
    listed = targets[:, given.shape[1] :]
    mass = np.where(targets >= 0, evidence.search.mass(pairs).reshape(size, -1), 0)
    by_mass = np.argsort(-mass[:, given.shape[1] :], axis=1) + given.shape[1]
    stride = (_SHORTLIST - _HEAD) // _REST
    ranks = np.r_[:_HEAD, _HEAD + rng.integers(stride) : _SHORTLIST : stride]
    columns = np.hstack([np.indices(given.shape)[1], by_mass[:, ranks]])

    taken = np.sort(np.append(barred, edge_keys(np.indices(listed.shape)[0], listed)))
    count = np.ones((size, _WIDTH), np.float32)
    far_count = max(_FAR_WEIGHT * view.num_targets / _OTHERS, 1)
    # A link stands for as many as the samples around it. Counted once, it would teach the network
    # to trust a kind of pair that no sample happens to show among the rivals.
    head_end, list_end = np.take_along_axis(mass, by_mass[:, [_HEAD - 1, -1]], 1).T[..., None]
    # Many targets that no path reaches may tie at the end of the list, and most are left out.
    is_far = mass[:, :_LINKS] <= list_end
    count[:, :_LINKS] = np.select([is_far, mass[:, :_LINKS] < head_end], [far_count, stride], 1)
    label[is_far] *= _FAR_WEIGHT
    count[:, _LINKS : _LINKS + _OTHERS] = far_count
    count[:, _LINKS : _LINKS + _OTHERS] *= ~contains(taken, given[:, _LINKS:])
    count[:, -_REST:] = stride
    is_missing = np.take_along_axis(targets, columns, 1) < 0
    count[is_missing], columns[is_missing] = 0, 0
    chosen = pairs.select((columns + queries[:, None] * targets.shape[1]).ravel())
    values = evidence.features(chosen).values.view(size, _WIDTH, -1).half()
    return Examples(values, torch.from_numpy(count + _NONE).log(), torch.from_numpy(label))


def _loss(network: RankNetwork, whitening: Whitening, examples: Examples, rows: Tensor) -> Tensor:
    """A sampled softmax over each link and all targets that are not linked."""
    values, log_count, label = (x.index_select(0, rows).to(network.weight) for x in examples)
    logits = network(Features(values, values.new_ones(())), whitening)
    links, rivals = (logits + log_count).tensor_split([_LINKS], dim=1)
    return (F.softplus(rivals.logsumexp(1, keepdim=True) - links) * label).sum() / len(rows)


def fit_network(network: RankNetwork, parts: list[Examples], generator: torch.Generator) -> None:
    """Keeps the weights that do best on held-out sources, which may be those that add nothing."""
    if not parts:
        return network.initialize(generator)
    examples = Examples(*map(torch.cat, zip(*parts, strict=True)))
    parts.clear()
    order = torch.randperm(len(examples.label), generator=generator)
    sample = order[:512]
    typical = examples.values[sample][examples.log_count[sample] >= 0]
    whitening = Whitening.of(typical.to(network.weight))
    network.initialize(generator, typical.size(1))
    held_out, rows = order.tensor_split([max(round(_HELD_OUT_SHARE * len(order)), 8)])
    if len(rows) < len(held_out):
        return None

    steps = max(_EPOCHS * len(rows) // _BATCH_SIZE, _MIN_STEPS)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    batches: list[Tensor] = []
    best, best_loss = {}, torch.inf
    for step in range(steps + 1):
        if (steps - step) % (steps // _CHECKS) == 0 or step == 0:
            with torch.no_grad():
                if (loss := float(_loss(network, whitening, examples, held_out))) < best_loss:
                    best, best_loss = copy.deepcopy(network.state_dict()), loss
        if not batches:
            batches = list(rows[torch.randperm(len(rows), generator=generator)].split(_BATCH_SIZE))
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / steps)
        with torch.enable_grad():
            _loss(network, whitening, examples, batches.pop(0)).backward()
        optimizer.step()
        optimizer.zero_grad()
    network.load_state_dict(best)
    return network.absorb(whitening)
