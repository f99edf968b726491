"""Follows a tree of typed paths from a source, and weighs the targets that they reach.

Each step of the tree makes a list of the nodes that it reached, with a row of `MEASURES` for
each. A query's lists lie one after another, and `place[node]` is the node's latest position in
them plus an offset that grows from query to query, so nothing is ever cleared.

A measure sums a value over all ways to a node. With `d` the degree of a node that is left:
    0. The chance of a walk, by edge weight.
    1. The product of `1 / sqrt(d)`.
    2. The number of ways.
    3-5. Powers of 1, 0 and 2 before the last step, which favour a few close neighbours over many
        distant ones.
    6. As 1, but the source's latest edges count most.
    7. As 6, and the last edge counts by how recent it is.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import float32, types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import Array, kernel, prefetch, row_address, splat

MEASURES = 8
TIMELESS_MEASURES = 6
NUM_SUMMARIES = 3
# Positive floats sort as their bits do. Dropping the low ones leaves 8 levels to a factor of 2.
_LEVEL_SHIFT = 20
_LEVELS = 2 ** (31 - _LEVEL_SHIFT)
_LOOKAHEAD = 4


class Runs(NamedTuple):
    """A typed CSR, cut into runs of one node's edges of one relation.

    Attributes:
        first: [nodes + 1] Each node's first run.
        relation, strength: [runs] Strength is the sum of the weights.
        start: [runs + 1] Positions in `col`.
        weight, lateness, recency: [edges] or empty. Lateness ranks an edge within its run, and
            recency within the graph.
    """

    first: Array
    relation: Array
    strength: Array
    start: Array
    col: Array
    weight: Array
    lateness: Array
    recency: Array


class Tree(NamedTuple):
    """Step 0 stands for the source, and every other step comes after its parent.

    Attributes:
        parent, relation: [steps]
        budget: [steps] The most edges that a step follows.
        ends: [paths] Each path's last step.
    """

    parent: Array
    relation: Array
    budget: Array
    ends: Array


class Lists(NamedTuple):
    """Working memory. Step `i` has the entries `bounds[i]` to `bounds[i + 1]`."""

    place: Array
    bounds: Array
    node: Array
    value: Array
    priority: Array
    cost: Array
    run: Array
    histogram: Array

    @classmethod
    def empty(cls, tree: Tree, num_nodes: int, extra: int) -> "Lists":
        """`extra` is the most targets that one source gets or has barred, plus the shortlist."""
        size = int(np.minimum(tree.budget, num_nodes).sum()) + extra + 2
        return cls(
            np.zeros(num_nodes, np.int32),
            np.zeros(len(tree.parent) + 1, np.int64),
            np.empty(2 * size, np.int32),
            np.empty((size, MEASURES), np.float32),
            np.empty(size, np.float32),
            np.empty(size, np.int64),
            np.empty(size, np.int64),
            np.empty(_LEVELS, np.int64),
        )


@intrinsic
def _add_row(typing_context: Any, matrix: Any, row: Any, is_new: Any, terms: Any) -> Any:
    """Adds `terms` to a row, or sets it if `is_new`, in one SIMD operation without a branch."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), MEASURES)
        address = row_address(context, builder, matrix, args[0], args[1])[0]
        address, added = builder.bitcast(address, vector.as_pointer()), vector(None)
        for lane, term in enumerate(cgutils.unpack_tuple(builder, args[3])):
            added = builder.insert_element(added, term, ir.IntType(32)(lane))
        # What a new row holds may be NaN, so it is masked and not multiplied away.
        words = ir.VectorType(ir.IntType(32), MEASURES)
        keep = splat(builder, builder.sext(builder.not_(args[2]), ir.IntType(32)), MEASURES)
        old = builder.and_(builder.bitcast(builder.load(address, align=4), words), keep)
        builder.store(builder.fadd(builder.bitcast(old, vector), added), address, align=4)

    terms = types.UniTuple(types.float32, MEASURES)
    return types.void(matrix, types.int64, types.boolean, terms), generate


@kernel
def _drop_least(lists: Lists, count: int, budget: int) -> None:
    """Zeroes the costs of the entries of lowest priority, until the rest fit the budget."""
    bits, cost, histogram = lists.priority.view(np.int32), lists.cost, lists.histogram
    total = 0
    for i in range(count):
        total += cost[i]
    if total <= budget:
        return
    for level in range(_LEVELS):
        histogram[level] = 0
    for i in range(count):
        histogram[uint64(bits[i] >> _LEVEL_SHIFT & _LEVELS - 1)] += cost[i]
    last = _LEVELS - 1
    while histogram[last] <= budget:
        budget -= histogram[last]
        last -= 1
    for i in range(count):
        level = bits[i] >> _LEVEL_SHIFT & _LEVELS - 1
        if level == last and cost[i] <= budget:
            budget -= cost[i]
        else:
            cost[i] *= level > last


@kernel
def spread(runs: Runs, tree: Tree, source: int, lists: Lists, offset: int) -> None:
    """Fills the lists; `offset` is at least 1. No path passes through the source again.

    Over its budget, a step leaves out the nodes that give each edge the least, hubs first. The
    source itself then takes evenly spaced edges.
    """
    place, bounds, node, value, priority, cost, run_of, _ = lists
    col, weight, lateness, recency = runs.col, runs.weight, runs.lateness, runs.recency
    bounds[0], bounds[1], node[0] = 0, 1, source
    for measure in range(MEASURES):
        value[0, measure] = 1
    for step in range(1, len(tree.parent)):
        parent, relation, budget = tree.parent[step], tree.relation[step], tree.budget[step]
        first, count = bounds[parent], bounds[parent + 1] - bounds[parent]
        for i in range(count):
            current, degree = node[first + i], 0
            for run in range(runs.first[current], runs.first[current + 1]):
                if runs.relation[run] == relation and (parent == 0 or current != source):
                    run_of[i], degree = run, runs.start[run + 1] - runs.start[run]
            priority[i] = value[first + i, 0] / float32(max(degree, 1))
            cost[i] = min(degree, budget) if parent == 0 else degree * (degree <= budget)
        _drop_least(lists, count, budget)

        begin = end = bounds[step]
        for i in range(count):
            if i + _LOOKAHEAD < count and cost[i + _LOOKAHEAD]:
                prefetch(col, runs.start[run_of[i + _LOOKAHEAD]])
            if cost[i] == 0:
                continue
            edge, last = runs.start[run_of[i]], runs.start[run_of[i] + 1]
            stride = (last - edge - 1) // budget + 1 if parent == 0 else 1
            root = float32(1) / np.sqrt(float32(last - edge))
            chance = value[first + i, 0] / runs.strength[run_of[i]]
            damped, ways = value[first + i, 1] * root, value[first + i, 2]
            likely, common = value[first + i, 0] * root, ways * root
            powers = (
                (damped * damped) * (damped * damped),
                likely * likely,
                common * common * common,
            )
            late = value[first + i, 6] * root
            while edge < last:
                at = uint64(edge)
                reached = uint64(col[at])
                slot = place[reached] - offset
                is_new = slot < begin
                slot = end if is_new else slot
                end += is_new
                place[reached], node[uint64(slot)] = slot + offset, reached
                own_chance = chance * weight[at] if len(weight) else chance
                own_late = recent = late
                if len(recency):
                    own_late = late * lateness[at] if parent == 0 else late
                    recent = own_late * recency[at]
                terms = (own_chance, damped, ways, powers[0], powers[1], powers[2])
                _add_row(value, slot, is_new, terms + (own_late, recent))  # noqa: RUF005
                edge += stride
        bounds[step + 1] = end


@kernel
def _shortlist(
    tree: Tree,
    lists: Lists,
    offset: int,
    factor: Array,
    prior: Array,
    room: Array,
    popular: Array,
    allowed: Array,
    barred: Array,
    out: Array,
) -> int:
    """Fills `out` with the targets of most weight, in no order. Returns the end of the lists."""
    place, bounds, node, value, mass, cost, _, _ = lists
    begin = end = bounds[-1]
    for target in barred:
        place[target], node[end], mass[end - begin], cost[end - begin] = end + offset, target, 0, 0
        end += 1
    free = end
    for target in popular:
        if end - free == len(out):
            break
        if place[target] - offset < begin:
            place[target], node[end], mass[end - begin] = end + offset, target, 0
            end += 1
    for path in range(len(tree.ends)):
        for i in range(bounds[tree.ends[path]], bounds[tree.ends[path] + 1]):
            target, added = uint64(node[uint64(i)]), float32(0)
            for measure in range(MEASURES):
                added += value[uint64(i), measure] * factor[path, measure]
            slot = place[target] - offset
            is_new = slot < begin
            slot = end if is_new else slot
            mass[uint64(end - begin)] = 0
            end += is_new
            place[target], node[uint64(slot)] = slot + offset, target
            mass[uint64(slot - begin)] += added
    for i in range(free, end):
        mass[i - begin] = (mass[i - begin] + prior[uint64(node[i])]) * room[uint64(node[i])]
        cost[i - begin] = allowed[uint64(node[i])] if len(allowed) else 1
    _drop_least(lists, end - begin, len(out))
    found = 0
    for i in range(free, end):
        if cost[i - begin]:
            out[found] = node[i]
            found += 1
    return end


@kernel
def measure_targets(
    runs: Runs,
    tree: Tree,
    lists: Lists,
    sources: Array,
    ptr: Array,
    num_listed: int,
    mixture: Array,
    prior: Array,
    room: Array,
    popular: Array,
    allowed: Array,
    barred_ptr: Array,
    barred: Array,
    targets: Array,
    shares: Array,
    totals: Array,
) -> None:
    """Each path's measures of each source's `targets`, which `ptr` delimits.

    The last `num_listed` of a source's targets arrive as -1, and become its shortlist: the best by
    `prior` plus the `mixture` of measures, times `room`, among those that paths reach and the first
    of `popular`.

    Args:
        shares: [targets, paths, measures] Zeros that receive each measure over its total.
        totals: [sources, paths, MEASURES]
    """
    place, bounds, node, value = lists.place, lists.bounds, lists.node, lists.value
    factor, offset = np.empty_like(mixture), 1
    for query in range(len(sources)):
        spread(runs, tree, sources[query], lists, offset)
        total = totals[query]
        for path in range(len(tree.ends)):
            for i in range(bounds[tree.ends[path]], bounds[tree.ends[path] + 1]):
                row = value[uint64(i)]
                terms = (row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7])
                _add_row(total, path, False, terms)
            for measure in range(MEASURES):
                total[path, measure] += float32(1e-30)
                factor[path, measure] = mixture[path, measure] / total[path, measure]
        first, last, end = ptr[query], ptr[query + 1], bounds[-1]
        if num_listed:
            own, out = (
                barred[barred_ptr[query] : barred_ptr[query + 1]],
                targets[last - num_listed : last],
            )
            end = _shortlist(tree, lists, offset, factor, prior, room, popular, allowed, own, out)

        offset += end
        for i in range(first, last):
            if targets[i] >= 0:
                place[targets[i]] = offset + i - first
        for path in range(len(tree.ends)):
            for i in range(bounds[tree.ends[path]], bounds[tree.ends[path] + 1]):
                slot = place[uint64(node[uint64(i)])] - offset
                if slot >= 0:
                    for measure in range(shares.shape[2]):
                        shares[first + slot, path, measure] = (
                            value[i, measure] / total[path, measure]
                        )
        for i in range(first, last):
            twin = first + place[targets[i]] - offset if targets[i] >= 0 else i
            if twin != i:
                for path in range(len(tree.ends)):
                    for measure in range(shares.shape[2]):
                        shares[i, path, measure] = shares[twin, path, measure]
        offset += last - first


@kernel
def gather_anchors(
    runs: Runs, relation: int, sources: Array, vectors: Array, out: Array, counts: Array
) -> None:
    """What a source's targets are compared with, as the columns of `out[source]`, which are 0.

    They are its own vector, the mean direction of its known targets, that of its latest ones, and
    then `counts` of those targets: the latest, or evenly spaced ones.
    """
    dim, room = out.shape[1], out.shape[2] - NUM_SUMMARIES
    means = np.empty((2, dim), np.float32)
    for query in range(len(sources)):
        source, begin, end, count = sources[query], 0, 0, 0
        for run in range(runs.first[source], runs.first[source + 1]):
            if runs.relation[run] == relation:
                begin, end = runs.start[run], runs.start[run + 1]
        for k in range(dim):
            out[query, k, 0], means[0, k], means[1, k] = vectors[source, k], 0, 0
        for edge in range(begin, end):
            known = vectors[runs.col[edge]]
            lateness = runs.lateness[edge] if len(runs.lateness) else float32(0)
            for k in range(dim):
                means[0, k] += known[k]
                means[1, k] += known[k] * lateness
            is_due = (edge - begin) * room >= count * (end - begin)
            if count < room and (lateness * room >= 1 if len(runs.lateness) else is_due):
                for k in range(dim):
                    out[query, k, NUM_SUMMARIES + count] = known[k]
                count += 1
        for which in range(2):
            square = float32(1e-20)
            for k in range(dim):
                square += means[which, k] * means[which, k]
            for k in range(dim):
                out[query, k, 1 + which] = means[which, k] / np.sqrt(square)
        counts[query] = count
