"""Builds the typed CSR and its sampling tables."""

import numpy as np

from .jit import Array, kernel

ALWAYS = 2**31 - 1


@kernel
def count_sources(keys: Array, degree: Array) -> None:
    """Adds each edge, given as `source << 32 | target`, to its source's degree."""
    for key in keys:
        degree[key >> 32] += 1


@kernel
def append_edges(
    keys: Array,
    key_weight: Array,
    relation_id: int,
    target_offset: int,
    cursor: Array,
    col: Array,
    relation: Array,
    weight: Array,
) -> None:
    """Writes one relation's sorted edges at their sources' cursors. Weights may be empty."""
    for i in range(len(keys)):
        source = keys[i] >> 32
        edge = cursor[source]
        cursor[source] = edge + 1
        col[edge] = target_offset + (keys[i] & 0xFFFFFFFF)
        relation[edge] = relation_id
        if len(weight):
            weight[edge] = key_weight[i]


@kernel
def step_probabilities(
    rowptr: Array,
    relation: Array,
    weight: Array,
    relation_weight: Array,
    bias_strength: float,
    out: Array,
) -> None:
    """Each edge's chance of being the next step from its row. Empty weights are all 1.

    With chance `bias_strength` a step picks a relation by `relation_weight` and then one of its
    edges by weight. Otherwise it picks among all edges by weight.
    """
    relation_total = np.zeros(len(relation_weight))
    for row in range(len(rowptr) - 1):
        begin, end = rowptr[row], rowptr[row + 1]
        total = present = 0.0
        for edge in range(begin, end):
            if edge == begin or relation[edge] != relation[edge - 1]:
                present += relation_weight[relation[edge]]
                relation_total[relation[edge]] = 0.0
            edge_weight = np.float64(weight[edge]) if len(weight) else 1.0
            relation_total[relation[edge]] += edge_weight
            total += edge_weight
        for edge in range(begin, end):
            edge_weight = np.float64(weight[edge]) if len(weight) else 1.0
            biased = relation_weight[relation[edge]] / present / relation_total[relation[edge]]
            out[edge] = edge_weight * (bias_strength * biased + (1 - bias_strength) / total)


@kernel
def build_alias_table(rowptr: Array, probability: Array, scaled: Array, out: Array) -> None:
    """Walker's alias method for each row; `scaled` is scratch as long as the longest row.

    A draw that lands on `edge` stays if its 31-bit coin is at most `out[edge, 0]`, and otherwise
    moves `out[edge, 1]` places along the row.
    """
    for row in range(len(rowptr) - 1):
        begin = rowptr[row]
        size = rowptr[row + 1] - begin
        for i in range(size):
            scaled[i] = probability[begin + i] * size
            out[begin + i, 0] = ALWAYS
            out[begin + i, 1] = 0
        donor = 0
        for scanned in range(size):
            needy = scanned
            # A donor that runs short behind the scan is topped up at once, so no stack is needed.
            while needy <= scanned and scaled[needy] < 1:
                while donor < size and scaled[donor] < 1:
                    donor += 1
                if donor == size:
                    break
                out[begin + needy, 0] = np.int32(scaled[needy] * 2.0**31 - 1)
                out[begin + needy, 1] = donor - needy
                scaled[donor] -= 1 - scaled[needy]
                needy = donor


@kernel
def sum_to_run_ends(run_edges: Array, weight: Array) -> None:
    """Adds to each weight those that follow it in its run."""
    for run in range(len(run_edges) - 1):
        for edge in range(run_edges[run + 1] - 2, run_edges[run] - 1, -1):
            weight[edge] += weight[edge + 1]
