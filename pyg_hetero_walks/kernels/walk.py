"""The walk kernel behind every sampler.

Numba drops a branch on an argument that is None when it compiles, so a kind of walk costs the
others nothing. It does not notice changes to a helper in another file, so all of them are here.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from .jit import Array, below, kernel, prefetch, random_bits

BLOCK = 128
NO_TIME = 2**31 - 1
# After this many more rejections than a row has edges, weighing them all is cheaper.
SPARE_TRIES = 8
TAIL_LENGTH = 4
ID_BITS = 21
DROPPED_BITS = 31 - (63 - 2 * ID_BITS)


class SecondOrder(NamedTuple):
    """node2vec's factors, and each node's neighbours sorted by id.

    Attributes:
        back, near, far: At most 1, except that `back` may be more if there is a `place`.
        sieve: A Bloom filter over each row, which spares most searches in it.
        place: Each sorted neighbour's place in the row that uniform steps draw from, or empty.
        max_repeats: The most edges from one node to another.
    """

    back: float
    near: float
    far: float
    rowptr: Array
    col: Array
    sieve: Array
    place: Array
    max_repeats: int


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


class Tails(NamedTuple):
    """Independent walks from every node, without that node.

    Attributes:
        node, label: Flat [nodes, per_node, TAIL_LENGTH].
        enough_paths: A path is thin once the degrees along it multiply to this.
        used: [nodes] One thread's zeroed scratch.
    """

    node: Array
    label: Array
    per_node: int
    enough_paths: float
    used: Array


@kernel
def walk(
    rowptr: Array,
    col: Array,
    relation: Array,
    alias: Array | None,
    row_shift: Array,
    packed: Array | None,
    second_order: SecondOrder | None,
    timeline: Timeline | None,
    restart: float | None,
    tails: Tails | None,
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

    Step `s` from `node` picks an edge of row `node + row_shift[s]`: uniformly if `alias` is None.
    Its random bits depend only on the key, the start's stream, which of that start's walks this
    is, and `s`. Position `p` of walk `w` goes to `w * walk_stride + p * step_stride` in the flat
    outputs, with -1 after a dead end. `relation_out` holds the label of the edge that led to each
    position after the first, and is skipped if empty.

    If `stratified`, a start's walks each get their own slice of [0, 1), and every step reads the
    next digit of a number from that slice. Together they then cover the possible first steps
    evenly, with the same expected frequencies as independent walks.

    `packed`, from `pack_alias`, gives the same nodes with one read, but not the edges to them.

    With `tails`, a walk on a thin path ends with a tail that its start has not used yet, which
    costs one cache miss for all those steps.

    With the chance `restart`, a step leads along no edge to the start, where the walk begins anew.

    A block of walks advances together, and each pass prefetches what the next one reads, so
    their cache misses overlap.
    """
    # Tails are read from far away, and the longer the block, the more of those reads overlap.
    block = 4 * BLOCK if tails is not None else BLOCK
    walk_key = np.empty(block, np.uint64)
    bits = np.empty(block, np.uint64)
    fraction = np.empty(block, np.uint64)
    slice_width = uint64(0xFFFFFFFFFFFFFFFF) // uint64(walks_per_start)
    row = np.empty(block, np.int64)
    chosen = np.empty(block, np.int64)
    origin, nth = np.empty(block, np.int64), np.empty(block, np.int64)
    depth = np.empty(block, np.int64)
    previous = np.empty(block, np.int64)
    clock = np.empty(block, np.int64)
    lists = np.empty((4, block), np.int64)
    last_step = len(row_shift) - 1
    start, repeat = divmod(first_walk, walks_per_start)
    place, num_paths = np.empty(block, np.int64), np.empty(block, np.float32)
    claimed, num_claimed = np.empty(walks_per_start + 1 if tails is not None else 0, np.int32), 0
    block_end = first_walk
    while block_end < last_walk:
        block_begin, size = block_end, min(block, last_walk - block_end)
        if tails is not None:
            size = min(size, walks_per_start - repeat)
            for w in range(size):
                place[w], num_paths[w] = w, 1
        block_end += size
        if repeat + size <= walks_per_start:
            for w in range(size):
                origin[w], nth[w] = start, repeat + w
            start, repeat = divmod(block_end, walks_per_start)
        else:
            for w in range(size):
                origin[w], nth[w] = start, repeat
                repeat += 1
                if repeat == walks_per_start:
                    start, repeat = start + 1, 0
        for w in range(size):
            node = starts[uint64(origin[w])]
            row[w] = node + row_shift[0]
            walk_key[w] = (streams[uint64(origin[w])] << 32) + nth[w]
            node_out[uint64((block_begin + w) * walk_stride)] = node
            if second_order is not None:
                previous[w] = -1
            if timeline is not None:
                clock[w] = start_clock[origin[w]]
            if restart is not None:
                depth[w] = 0
        for w in range(size):
            walk_key[w] = random_bits(key, walk_key[w])
        for w in range(size if stratified else 0):
            fraction[w] = uint64(nth[w]) * slice_width + uint64(below(walk_key[w], slice_width))

        for step in range(len(row_shift)):
            next_shift = row_shift[min(step + 1, last_step)]
            position = block_begin * walk_stride + (step + 1) * step_stride
            if tails is not None:  # noqa: SIM102
                if step > 0 and len(row_shift) - step <= TAIL_LENGTH:
                    state = (row[:size], place, num_paths, walk_key, fraction)
                    out = (position, walk_stride, step_stride, len(row_shift) - step)
                    size, num_claimed = end_with_tails(
                        tails,
                        claimed,
                        num_claimed,
                        state,
                        lists,
                        out,
                        node_out,
                        relation_out,
                    )
            for w in range(size):
                bits[w] = random_bits(walk_key[w], step)

            if timeline is not None:
                digits = fraction[: size * stratified]
                draw_open_edges(timeline, np.arange(size), row, clock, bits, digits, chosen)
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
                            if tails is not None:
                                num_paths[w] *= np.float32(degree)
                            if packed is not None:
                                prefetch(packed, edge)
                            else:
                                prefetch(col, edge)
                                if alias is not None:
                                    prefetch(alias, 2 * edge)
                    chosen[w] = edge

                if alias is not None and packed is None:
                    for w in range(size):
                        edge = chosen[w]
                        if edge >= 0:
                            chosen[w] = edge = resolve_alias(alias, edge, bits[w])
                            prefetch(col, edge)

            if second_order is not None:
                near_ptr, sieve = second_order.rowptr, second_order.sieve
                walks = (row[:size], previous, clock, bits, chosen)
                redraw_rejected(rowptr, col, alias, second_order, timeline, walks, lists)
                for w in range(size):
                    previous[w] = node_out[uint64(position - step_stride + w * walk_stride)]
                    prefetch(sieve, near_ptr[max(previous[w], 0)] >> 2)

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
                    edge, node, next_row = chosen[w], -1, -1
                    if edge >= 0:
                        if packed is not None:
                            entry = packed[uint64(edge)]
                            margin = (entry >> 2 * ID_BITS) - (coin_of(bits[w]) >> DROPPED_BITS)
                            node = (entry >> ID_BITS if margin < 0 else entry) & 2**ID_BITS - 1
                            if margin == 0:
                                node = col[resolve_alias(alias, edge, bits[w])]
                        else:
                            node = col[uint64(edge)]
                        next_row = node + next_shift
                        prefetch(rowptr, next_row)
                        if tails is not None:
                            prefetch(tails.used, node)
                    row[w] = next_row
                    own = place[w] if tails is not None else w
                    node_out[uint64(position + own * walk_stride)] = node

            if len(relation_out):
                for w in range(size):
                    taken = relation[uint64(chosen[w])] if chosen[w] >= 0 else -1
                    own = place[w] if tails is not None else w
                    relation_out[uint64(position + own * walk_stride)] = taken

        if tails is not None:  # noqa: SIM102
            if repeat == 0:
                for i in range(num_claimed):
                    tails.used[uint64(claimed[i])] = 0
                num_claimed = 0


@kernel
def end_with_tails(
    tails: Tails,
    claimed: Array,
    num_claimed: int,
    state: tuple[Array, ...],
    lists: Array,
    out: tuple[int, int, int, int],
    node_out: Array,
    relation_out: Array,
) -> tuple[int, int]:
    """Ends the walks that find a tail, and moves the others to the front of `state`.

    Returns their number, and that of the nodes in `claimed`.
    """
    node, place, num_paths, walk_key, fraction = state
    position, walk_stride, step_stride, num_steps = out
    tail_node, tail_label, per_node, enough_paths, used = tails
    source, left = lists[0], lists[1]
    for w in range(len(node)):
        source[w] = node[w] if num_paths[w] >= enough_paths else -1
    num_left = 0
    for w in range(len(node)):
        own, tail = source[w], 0
        if own >= 0 and used[uint64(own)] < per_node:
            tail = (own * per_node + used[uint64(own)]) * TAIL_LENGTH
            prefetch(tail_node, tail)
            used[uint64(own)] += 1
            claimed[uint64(num_claimed)] = own
            num_claimed += 1
        else:
            left[uint64(num_left)] = w
            num_left += 1
        source[w] = tail
    if num_left == len(node):
        num_steps = 0
    # The walks that go on get a tail too, which their own steps overwrite.
    for w in range(len(node)):
        first = position + place[w] * walk_stride
        for step in range(TAIL_LENGTH):
            if step < num_steps:
                node_out[uint64(first + step * step_stride)] = tail_node[uint64(source[w] + step)]
    for w in range(len(node) if len(relation_out) else 0):
        for step in range(num_steps):
            target = position + place[w] * walk_stride + step * step_stride
            relation_out[target] = tail_label[source[w] + step]

    for i in range(num_left):
        w = left[i]
        # The first walks on a path get its tails, so the digits of the others are no longer fair.
        is_thin = num_paths[w] >= enough_paths
        fraction[i] = random_bits(walk_key[w], ~out[3]) if is_thin else fraction[w]
        node[i], place[i], num_paths[i], walk_key[i] = node[w], place[w], num_paths[w], walk_key[w]
    return num_left, num_claimed


@kernel
def coin_of(bits: int) -> int:
    return int64(bits & uint64(0x7FFFFFFF))


@kernel
def resolve_alias(alias: Array, edge: int, bits: int) -> int:
    return edge + alias[uint64(edge), 1] * (coin_of(bits) > alias[uint64(edge), 0])


@kernel
def pack_alias(col: Array, alias: Array, packed: Array) -> None:
    """The leading bits of each threshold and both of its nodes, in a third less than the tables."""
    for edge in range(len(col)):
        threshold, other = np.int64(alias[edge, 0]), np.int64(col[edge + alias[edge, 1]])
        packed[edge] = (threshold >> DROPPED_BITS << ID_BITS | other) << ID_BITS | col[edge]


@kernel
def as_share(bits: int) -> float:
    """Maps 64 random bits to [0, 1)."""
    return np.int64(bits >> uint64(11)) * 2.0**-53


@kernel
def redraw_rejected(
    rowptr: Array,
    col: Array,
    alias: Array | None,
    rule: SecondOrder,
    timeline: Timeline | None,
    walks: tuple[Array, ...],
    lists: Array,
) -> None:
    """Keeps each chosen edge with the chance of its factor, and draws again until one is kept.

    What `back` has above 1 lengthens the coin's range, and a coin there steps back at once. Scaling
    all factors down instead would reject nearly every other edge.
    """
    row, previous, clock, bits, chosen = walks
    pending, unsure, returning, nth_edge = lists[0], lists[1], lists[2], lists[3]
    back, near, far, near_ptr, near_col, sieve, near_place, max_repeats = rule
    num_pending = 0
    for w in range(len(row)):
        pending[uint64(num_pending)] = w
        num_pending += (chosen[w] >= 0) & (previous[w] >= 0)

    tries = 0
    while num_pending:
        num_unsure = num_rejected = num_returning = 0
        for i in range(num_pending):
            w = uint64(pending[i])
            node, coin = col[uint64(chosen[w])], as_share(random_bits(bits[w], 0))
            is_back = node == previous[w]
            is_unsure = returns = False
            if back > 1:
                degree = rowptr[uint64(row[w] + 1)] - rowptr[uint64(row[w])]
                repeats = min(max_repeats, degree)
                coin *= 1 + (back - 1) * repeats / degree
                returns = coin >= 1
                returning[uint64(num_returning)] = w
                prefetch(near_col, rowptr[uint64(row[w])])
                nth_edge[w] = int(max(coin - 1, 0) * degree / (back - 1)) if max_repeats > 1 else 0
                num_returning += returns
            if near != far:
                word, mask = sieve_place(near_ptr, previous[w], node)
                matters = (coin < near) != (coin < far)
                is_unsure = matters & (sieve[word] & mask == mask) & (not is_back)
            unsure[uint64(num_unsure)] = pending[uint64(num_rejected)] = w
            num_unsure += is_unsure
            num_rejected += (coin >= (back if is_back else far)) & (not (is_unsure | returns))
        for i in range(num_unsure):
            w = pending[uint64(num_rejected)] = uint64(unsure[i])
            found = is_near(near_ptr, near_col, previous[w], col[uint64(chosen[w])])
            num_rejected += found != (near > far)
        for i in range(num_returning):
            w = pending[uint64(num_rejected)] = uint64(returning[i])
            begin = near_ptr[uint64(row[w])]
            entry = last_up_to(near_ptr, near_col, row[w], previous[w]) - nth_edge[w]
            found = entry >= begin and near_col[uint64(entry)] == previous[w]
            chosen[w] = begin + near_place[uint64(max(entry, begin))]
            num_rejected += not found

        tries, num_pending = tries + 1, num_rejected
        for i in range(num_pending):
            w = uint64(pending[i])
            draw = bits[w] = random_bits(bits[w], 1)
            if timeline is not None:
                continue
            begin = rowptr[uint64(row[w])]
            edge = begin + below(draw, rowptr[uint64(row[w] + 1)] - begin)
            if alias is not None:
                edge = resolve_alias(alias, edge, draw)
            prefetch(col, edge)
            chosen[w] = edge
        if timeline is not None:
            draw_open_edges(timeline, pending[:num_pending], row, clock, bits, bits[:0], chosen)

        if tries % SPARE_TRIES == 0:
            num_pending = 0
            for j in pending[:num_rejected]:
                begin, degree = rowptr[row[j]], rowptr[row[j] + 1] - rowptr[row[j]]
                if tries > SPARE_TRIES + degree:
                    chances = edge_chances(alias, timeline, row[j], clock[j], begin, degree)
                    pick = pick_by_factor(chances, col[begin:], rule, previous[j], bits[j])
                    chosen[j] = begin + pick
                else:
                    pending[num_pending] = j
                    num_pending += 1


@kernel
def sieve_place(rowptr: Array, node: int, other: int) -> tuple[int, int]:
    """The word and its three bits that stand for an edge. Four edges share a word."""
    mixed = uint64(other + 1) * uint64(0x9E3779B97F4A7C15)
    begin = rowptr[uint64(node)]
    word = (begin + below(mixed, rowptr[uint64(node + 1)] - begin)) >> 2
    mask = uint64(0)
    for shift in (22, 28, 34):
        mask |= uint64(1) << (mixed >> uint64(shift) & uint64(63))
    return uint64(word), mask


@kernel
def fill_sieve(rowptr: Array, col: Array, sieve: Array) -> int:
    """Returns the most edges from one node to another, which are next to each other in `col`."""
    most = repeats = 1
    for node in range(len(rowptr) - 1):
        for edge in range(rowptr[node], rowptr[node + 1]):
            word, mask = sieve_place(rowptr, node, col[edge])
            sieve[word] |= mask
            repeats = repeats + 1 if edge > rowptr[node] and col[edge] == col[edge - 1] else 1
            most = max(most, repeats)
    return most


@kernel
def is_near(rowptr: Array, col: Array, node: int, other: int) -> bool:
    return col[uint64(last_up_to(rowptr, col, node, other))] == other


@kernel
def last_up_to(rowptr: Array, col: Array, node: int, other: int) -> int:
    """Binary search among the sorted neighbours of `node`, which has at least one."""
    low, size = rowptr[uint64(node)], rowptr[uint64(node + 1)] - rowptr[uint64(node)]
    while size > 1:
        half = size >> 1
        low += half * (col[uint64(low + half)] <= other)
        size -= half
    return low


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
    alias: Array | None, timeline: Timeline | None, row: int, clock: int, begin: int, degree: int
) -> Array:
    """Proportional to the first-order chance of each edge of a row."""
    chances = np.zeros(degree)
    if timeline is not None:
        first, run_chance = np.empty(timeline.max_runs, np.int64), np.empty(timeline.max_runs)
        row_runs, run_edges, run_weight, time, left, strength = timeline[:6]
        runs = (row_runs[row], row_runs[row + 1])
        num_runs = find_open_runs(
            run_edges, run_weight, time, left, strength, runs, clock, first, run_chance
        )
        for i in range(num_runs):
            end = run_edges[runs[0] + i + 1]
            for edge in range(first[i], end):
                share = 1 / (end - first[i])
                if len(left):
                    share = (left[edge] - (left[edge + 1] if edge + 1 < end else 0)) / left[
                        first[i]
                    ]
                chances[edge - begin] = run_chance[i] * share
    else:
        for i in range(degree):
            stays = 1.0
            if alias is not None:
                stays = (alias[begin + i, 0] + 1) * 2.0**-31
                chances[i + alias[begin + i, 1]] += 1 - stays
            chances[i] += stays
    return chances


@kernel
def find_open_runs(
    run_edges: Array,
    run_weight: Array,
    time: Array,
    weight_left: Array,
    strength: float,
    runs: tuple[int, int],
    clock: int,
    first: Array,
    chance: Array,
) -> int:
    """The first open edge and the chance of a row's runs, as if the closed edges did not exist.

    Returns the number of runs, or 0 if none has an open edge.
    """
    num_runs = runs[1] - runs[0]
    total = present = 0.0
    for i in range(num_runs):
        low, end = run_edges[runs[0] + i], run_edges[runs[0] + i + 1]
        size = end - low
        while size > 1:
            half = size >> 1
            low += half * (time[uint64(low + half - 1)] < clock)
            size -= half
        first[i] = low = low + (time[low] < clock)
        chance[i] = 0.0
        if low < end:
            chance[i] = weight_left[low] if len(weight_left) else end - low
            total += chance[i]
            present += run_weight[runs[0] + i]
    for i in range(num_runs):
        if chance[i] > 0:
            biased = run_weight[runs[0] + i] / present
            chance[i] = strength * biased + (1 - strength) * chance[i] / total
    return num_runs if total > 0 else 0


@kernel
def draw_open_edges(
    timeline: Timeline,
    walks: Array,
    row: Array,
    clock: Array,
    bits: Array,
    fraction: Array,
    chosen: Array,
) -> None:
    """Each walk's next edge among those that its clock leaves open, or -1.

    `fraction` is empty unless the walks are stratified.
    """
    first, chance = np.empty(timeline.max_runs, np.int64), np.empty(timeline.max_runs)
    row_runs, run_edges, run_weight, time, left, strength = timeline[:6]
    stratified = len(fraction) > 0
    for w in walks:
        chosen[w] = -1
        if row[w] < 0:
            continue
        runs = (row_runs[row[w]], row_runs[row[w] + 1])
        num_runs = find_open_runs(
            run_edges, run_weight, time, left, strength, runs, clock[w], first, chance
        )
        if num_runs == 0:
            continue
        # `place` goes from a share of the row to one of the run, and then to one of the edge.
        rest, run, place = as_share(fraction[w] if stratified else bits[w]), 0, 0.0
        for i in range(num_runs):
            if chance[i] > 0 and rest >= 0:
                run, place = i, min(rest / chance[i], 1 - 2.0**-40)
                rest -= chance[i]
        edge, end = first[run], run_edges[runs[0] + run + 1]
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
