"""Steps that are open only up to a time."""

from typing import NamedTuple

import numpy as np

from ..graph import TypedGraph
from ..graph.times import Contacts
from ..kernels.csr import sum_to_run_ends
from ..kernels.walk import NO_TIME, Timeline


class TimedEdges(NamedTuple):
    """A graph's CSR with a step once for each of its times, sorted by relation, then time.

    It stands in for the `TypedGraph` when steps are selected.
    """

    rowptr: np.ndarray
    col: np.ndarray
    relation: np.ndarray
    weight: np.ndarray
    time: np.ndarray

    @classmethod
    def of(cls, graph: TypedGraph, contacts: Contacts) -> "TimedEdges":
        timeless = np.flatnonzero(np.bincount(contacts.step, minlength=graph.num_edges) == 0)
        step = np.concatenate([contacts.step, timeless])
        rank = np.unique(contacts.time, return_inverse=True)[1]
        time = np.concatenate([rank, np.full(len(timeless), NO_TIME)])
        weight = graph.weight
        if len(weight):
            weight = np.concatenate([contacts.weight, weight[timeless]])
        source = np.arange(graph.schema.total_nodes).repeat(np.diff(graph.rowptr))[step]
        order = np.lexsort((time, source << 16 | graph.relation[step]))
        return cls(
            np.append(0, np.bincount(source, minlength=graph.schema.total_nodes).cumsum()),
            graph.col[step[order]],
            graph.relation[step[order]],
            weight[order] if len(weight) else weight,
            time[order].astype(np.int32),
        )


def build_timeline(
    edges: TimedEdges, relation_weight: np.ndarray, bias_strength: float
) -> Timeline:
    num_edges = len(edges.col)
    starts_run = np.ones(num_edges + 1, np.bool_)
    starts_run[1:-1] = edges.relation[1:] != edges.relation[:-1]
    starts_run[edges.rowptr] = True
    run_edges = np.flatnonzero(starts_run)
    row_runs = np.searchsorted(run_edges, edges.rowptr)
    weight_left = edges.weight.astype(np.float64)
    if len(weight_left):
        sum_to_run_ends(run_edges, weight_left)
    return Timeline(
        row_runs,
        run_edges,
        relation_weight[edges.relation[run_edges[:-1]]],
        edges.time,
        weight_left,
        float(bias_strength),
        int(np.diff(row_runs).max(initial=0)),
        advances=True,
    )
