"""The walk kernel behind every sampler.

Numba drops a branch on an argument that is None when it compiles, so a kind of walk costs the
others nothing. It does not notice changes to a helper in another file, so all of them are here.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from .jit import Array, below, kernel, prefetch, random_bits

BLOCK = 128
NO_TIME = 2**31 - 1
# After this many more rejections than a row has edges, weighing them all is cheaper.
SPARE_TRIES = 8


class SecondOrder(NamedTuple):
    """node2vec's factors, scaled to at most 1, and each node's neighbours sorted by id."""

    back: float
    near: float
    far: float
    rowptr: Array
    col: Array


class Timeline(NamedTuple):
    """Rows in runs of one relation, each sorted by time, so that the open edges end the run.

    Attributes:
        row_runs: [rows + 1] Each row's first run.
        run_edges: [runs + 1] Each run's first edge.
        run_weight: [runs] The bias of its relation.
        time: [edges] Open if at least the walk's clock. `NO_TIME` leaves the clock as it is.
        weight_left: [edges] The weight of an edge and the rest of its run. Empty if all are 1.
        advances: Whether a step sets the clock to its time.
    """

    row_runs: Array
    run_edges: Array
    run_weight: Array
    time: Array
    weight_left: Array
    bias_strength: float
    max_runs: int
    advances: bool


@kernel
def walk(
    rowptr: Array,
    col: Array,
    relation: Array,
    alias: Array,
    row_shift: Array,
    second_order: SecondOrder | None,
    timeline: Timeline | None,
    restart: float | None,
    starts: Array,
    start_clock: Array,
    streams: Array,
    walks_per_start: int,
    key: int,
    stratified: bool,
    first_walk: int,
    last_walk: int,
    walk_stride: int,
    step_stride: int,
    node_out: Array,
    relation_out: Array,
) -> None:
    """Takes walks `first_walk` to `last_walk`, of `len(row_shift)` steps each.

    Step `s` from `node` picks an edge of row `node + row_shift[s]`: uniformly if `alias` is empty.
    Its random bits depend only on the key, the start's stream, which of that start's walks this
    is, and `s`. Position `p` of walk `w` goes to `w * walk_stride + p * step_stride` in the flat
    outputs, with -1 after a dead end. `relation_out` holds the label of the edge that led to each
    position after the first, and is skipped if empty.

    If `stratified`, a start's walks each get their own slice of [0, 1), and every step reads the
    next digit of a number from that slice. Together they then cover the possible first steps
    evenly, with the same expected frequencies as independent walks.

    With the chance `restart`, a step leads along no edge to the start, where the walk begins anew.

    A block of walks advances together, and each pass prefetches what the next one reads, so
    their cache misses overlap.
    """
    walk_key = np.empty(BLOCK, np.uint64)
    bits = np.empty(BLOCK, np.uint64)
    fraction = np.empty(BLOCK, np.uint64)
    slice_width = uint64(0xFFFFFFFFFFFFFFFF) // uint64(walks_per_start)
    row = np.empty(BLOCK, np.int64)
    chosen = np.empty(BLOCK, np.int64)
    origin = np.empty(BLOCK, np.int64)
    depth = np.empty(BLOCK, np.int64)
    previous = np.empty(BLOCK, np.int64)
    clock = np.empty(BLOCK, np.int64)
    lists = np.empty((3, BLOCK), np.int64)
    last_step = len(row_shift) - 1
    start, repeat = divmod(first_walk, walks_per_start)
    for block_begin in range(first_walk, last_walk, BLOCK):
        size = min(BLOCK, last_walk - block_begin)
        for w in range(size):
            row[w] = starts[start] + row_shift[0]
            walk_key[w] = random_bits(key, (streams[start] << 32) + repeat)
            if stratified:
                within = uint64(below(walk_key[w], slice_width))
                fraction[w] = uint64(repeat) * slice_width + within
            node_out[uint64((block_begin + w) * walk_stride)] = starts[start]
            if second_order is not None:
                previous[w] = -1
            if timeline is not None:
                clock[w] = start_clock[start]
            if restart is not None:
                origin[w], depth[w] = start, 0
            repeat += 1
            if repeat == walks_per_start:
                start, repeat = start + 1, 0

        for step in range(len(row_shift)):
            next_shift = row_shift[min(step + 1, last_step)]
            position = block_begin * walk_stride + (step + 1) * step_stride
            for w in range(size):
                bits[w] = random_bits(walk_key[w], step)

            if timeline is not None:
                draw_open_edges(timeline, row[:size], clock, bits, stratified, fraction, chosen)
            else:
                for w in range(size):
                    edge = -1
                    if row[w] >= 0:
                        begin = rowptr[uint64(row[w])]
                        degree = rowptr[uint64(row[w] + 1)] - begin
                        if degree:
                            edge = begin + below(bits[w], degree)
                            if stratified:
                                # The fresh draw refills the low bits that reading a digit uses up.
                                rest = fraction[w] * uint64(degree) + uint64(edge - begin)
                                edge, fraction[w] = begin + below(fraction[w], degree), rest
                            prefetch(col, edge)
                            if len(alias):
                                prefetch(alias, 2 * edge)
                    chosen[w] = edge

                if len(alias):
                    for w in range(size):
                        edge = chosen[w]
                        if edge >= 0:
                            coin = np.int64(bits[w] & uint64(0x7FFFFFFF))
                            edge += alias[uint64(edge), 1] * (coin > alias[uint64(edge), 0])
                            prefetch(col, edge)
                            chosen[w] = edge

            if second_order is not None:
                walks = (row[:size], previous, clock, bits, chosen)
                redraw_rejected(rowptr, col, alias, second_order, timeline, walks, lists)
                for w in range(size):
                    previous[w] = node_out[uint64(position - step_stride + w * walk_stride)]
                    prefetch(second_order.rowptr, previous[w])

            if timeline is not None:  # noqa: SIM102
                if timeline.advances:
                    for w in range(size):
                        if chosen[w] >= 0 and timeline.time[chosen[w]] != NO_TIME:
                            clock[w] = timeline.time[chosen[w]]

            if restart is not None:
                for w in range(size):
                    node = col[uint64(chosen[w])] if chosen[w] >= 0 else -1
                    # A start without any step is a dead end like before, not a walk on the spot.
                    can_return = row[w] >= 0 and (node >= 0 or depth[w] > 0)
                    depth[w] += 1
                    if can_return and as_share(random_bits(walk_key[w], ~step)) < restart:
                        node, depth[w], chosen[w], previous[w] = starts[origin[w]], 0, -1, -1
                        if timeline is not None:
                            clock[w] = start_clock[origin[w]]
                    row[w] = node + row_shift[min(depth[w], last_step)] if node >= 0 else -1
                    prefetch(rowptr, row[w])
                    node_out[uint64(position + w * walk_stride)] = node
            else:
                for w in range(size):
                    node, next_row = -1, -1
                    if chosen[w] >= 0:
                        node = col[uint64(chosen[w])]
                        next_row = node + next_shift
                    prefetch(rowptr, next_row)
                    row[w] = next_row
                    node_out[uint64(position + w * walk_stride)] = node

            if len(relation_out):
                for w in range(size):
                    taken = relation[uint64(chosen[w])] if chosen[w] >= 0 else -1
                    relation_out[uint64(position + w * walk_stride)] = taken


@kernel
def as_share(bits: int) -> float:
    """Maps 64 random bits to [0, 1)."""
    return np.int64(bits >> uint64(11)) * 2.0**-53


@kernel
def redraw_rejected(
    rowptr: Array,
    col: Array,
    alias: Array,
    rule: SecondOrder,
    timeline: Timeline | None,
    walks: tuple[Array, ...],
    lists: Array,
) -> None:
    """Keeps each chosen edge with the chance of its factor, and draws again until one is kept."""
    row, previous, clock, bits, chosen = walks
    pending, unsure, rejected = lists[0], lists[1], lists[2]
    near_ptr, near_col = rule.rowptr, rule.col
    low, high = min(rule.near, rule.far), max(rule.near, rule.far)
    num_pending = 0
    for w in range(len(row)):
        pending[num_pending] = w
        num_pending += (chosen[w] >= 0) & (previous[w] >= 0)

    tries = 0
    while num_pending:
        # Only a coin between the two factors needs to know whether the candidate is near.
        num_unsure = num_rejected = 0
        for w in pending[:num_pending]:
            coin = as_share(random_bits(bits[uint64(w)], 0))
            is_back = col[uint64(chosen[uint64(w)])] == previous[uint64(w)]
            unsure[uint64(num_unsure)] = rejected[uint64(num_rejected)] = w
            num_unsure += (not is_back) & (coin >= low) & (coin < high)
            num_rejected += coin >= (rule.back if is_back else high)
        for w in unsure[:num_unsure]:
            before = uint64(previous[uint64(w)])
            prefetch(near_col, (near_ptr[before] + near_ptr[before + uint64(1)]) >> 1)
        for w in unsure[:num_unsure]:
            near = is_near(near_ptr, near_col, previous[uint64(w)], col[uint64(chosen[uint64(w)])])
            rejected[uint64(num_rejected)] = w
            num_rejected += near != (rule.near > rule.far)

        tries += 1
        num_pending = 0
        for w in rejected[:num_rejected]:
            draw = bits[uint64(w)] = random_bits(bits[uint64(w)], 1)
            begin = rowptr[uint64(row[uint64(w)])]
            degree = rowptr[uint64(row[uint64(w)] + 1)] - begin
            if tries > SPARE_TRIES + degree:
                chances = edge_chances(alias, timeline, row[w], clock[w], begin, degree)
                chosen[w] = begin + pick_by_factor(chances, col[begin:], rule, previous[w], draw)
                continue
            if timeline is not None:
                draw_open_edges(
                    timeline, row[w : w + 1], clock[w:], bits[w:], False, bits[w:], chosen[w:]
                )
            else:
                edge = begin + below(draw, degree)
                if len(alias):
                    toss = np.int64(draw & uint64(0x7FFFFFFF))
                    edge += alias[uint64(edge), 1] * (toss > alias[uint64(edge), 0])
                prefetch(col, edge)
                chosen[uint64(w)] = edge
            pending[uint64(num_pending)] = w
            num_pending += 1


@kernel
def is_near(rowptr: Array, col: Array, node: int, other: int) -> bool:
    """Binary search among the sorted neighbours of `node`, which has at least one."""
    low, size = rowptr[uint64(node)], rowptr[uint64(node + 1)] - rowptr[uint64(node)]
    while size > 1:
        half = size >> 1
        low += half * (col[uint64(low + half)] <= other)
        size -= half
    return col[uint64(low)] == other


@kernel
def pick_by_factor(
    chances: Array, candidates: Array, rule: SecondOrder, previous: int, bits: int
) -> int:
    """An exact second-order draw. `chances` turns into running totals."""
    total = 0.0
    for i in range(len(chances)):
        near = is_near(rule.rowptr, rule.col, previous, candidates[i])
        factor = rule.back if candidates[i] == previous else rule.near if near else rule.far
        total += chances[i] * factor
        chances[i] = total
    wanted, i = as_share(bits) * total, 0
    while chances[i] <= wanted and chances[i] < total:
        i += 1
    return i


@kernel
def edge_chances(
    alias: Array, timeline: Timeline | None, row: int, clock: int, begin: int, degree: int
) -> Array:
    """Proportional to the first-order chance of each edge of a row."""
    chances = np.zeros(degree)
    if timeline is not None:
        first, run_chance = np.empty(timeline.max_runs, np.int64), np.empty(timeline.max_runs)
        left = timeline.weight_left
        for i in range(find_open_runs(timeline, row, clock, first, run_chance)):
            end = timeline.run_edges[timeline.row_runs[row] + i + 1]
            for edge in range(first[i], end):
                share = 1 / (end - first[i])
                if len(left):
                    share = (left[edge] - (left[edge + 1] if edge + 1 < end else 0)) / left[
                        first[i]
                    ]
                chances[edge - begin] = run_chance[i] * share
    else:
        for i in range(degree):
            stays = (alias[begin + i, 0] + 1) * 2.0**-31 if len(alias) else 1.0
            chances[i] += stays
            if stays < 1:
                chances[i + alias[begin + i, 1]] += 1 - stays
    return chances


@kernel
def find_open_runs(timeline: Timeline, row: int, clock: int, first: Array, chance: Array) -> int:
    """Each run's first open edge and its chance, as if the closed edges did not exist.

    Returns the number of the row's runs, or 0 if none has an open edge.
    """
    first_run = timeline.row_runs[row]
    num_runs = timeline.row_runs[row + 1] - first_run
    total = present = 0.0
    for i in range(num_runs):
        low, end = timeline.run_edges[first_run + i], timeline.run_edges[first_run + i + 1]
        size = end - low
        while size > 1:
            half = size >> 1
            low += half * (timeline.time[uint64(low + half - 1)] < clock)
            size -= half
        first[i] = low = low + (timeline.time[low] < clock)
        chance[i] = 0.0
        if low < end:
            chance[i] = timeline.weight_left[low] if len(timeline.weight_left) else end - low
            total += chance[i]
            present += timeline.run_weight[first_run + i]
    strength = timeline.bias_strength
    for i in range(num_runs):
        if chance[i] > 0:
            biased = timeline.run_weight[first_run + i] / present
            chance[i] = strength * biased + (1 - strength) * chance[i] / total
    return num_runs if total > 0 else 0


@kernel
def draw_open_edges(
    timeline: Timeline,
    row: Array,
    clock: Array,
    bits: Array,
    stratified: bool,
    fraction: Array,
    chosen: Array,
) -> None:
    """Each walk's next edge among those that its clock leaves open, or -1."""
    first, chance = np.empty(timeline.max_runs, np.int64), np.empty(timeline.max_runs)
    left = timeline.weight_left
    for w in range(len(row)):
        chosen[w] = -1
        num_runs = find_open_runs(timeline, row[w], clock[w], first, chance) if row[w] >= 0 else 0
        if num_runs == 0:
            continue
        # `place` goes from a share of the row to one of the run, and then to one of the edge.
        rest, run, place = as_share(fraction[w] if stratified else bits[w]), 0, 0.0
        for i in range(num_runs):
            if chance[i] > 0 and rest >= 0:
                run, place = i, min(rest / chance[i], 1 - 2.0**-40)
                rest -= chance[i]
        edge, end = first[run], timeline.run_edges[timeline.row_runs[row[w]] + run + 1]
        if len(left):
            wanted, size = (1 - place) * left[edge], end - edge
            while size > 1:
                half = size >> 1
                edge += half * (left[uint64(edge + half)] >= wanted)
                size -= half
            place = (left[edge] - wanted) / (left[edge] - (left[edge + 1] if edge + 1 < end else 0))
        else:
            place *= end - edge
            edge, place = edge + int(place), place - int(place)
        chosen[w] = edge
        if stratified:
            fraction[w] = (uint64(place * 2.0**53) << uint64(11)) + (bits[w] >> uint64(24))
