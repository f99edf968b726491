"""When a graph's edges and nodes came to be."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from ..kernels.pairs import find_edges
from .data_types import has_types
from .read import StoredEdges, edge_stores, edge_values, is_filler, read_edges
from .schema import DATA_EDGE_TYPE, EdgeType
from .typed_graph import TypedGraph


class Contacts(NamedTuple):
    """The distinct pairs of a step and a time at which it is stored, sorted by step, then time.

    Attributes:
        step: Positions in the graph's `col`. Steps of relations without times are not among them.
        time: int64 or float64, as stored.
        weight: Empty if the graph has no weights.
    """

    step: np.ndarray
    time: np.ndarray
    weight: np.ndarray


def checked_times(name: str, times: Tensor) -> np.ndarray:
    """int64 or float64, since neither holds all values of the other."""
    times = times.detach().cpu()
    if not times.is_floating_point():
        return times.long().numpy()
    if times.isnan().any():
        raise ValueError(f"{name} is NaN at row {int(times.isnan().nonzero()[0, 0])}. Fill it in")
    return times.double().numpy()


def read_edge_times(
    data: Data | HeteroData, edges: dict[EdgeType, StoredEdges], time_attr: str
) -> dict[EdgeType, np.ndarray]:
    """The times of the rows of `edges`, for each edge type that has any."""
    if not isinstance(time_attr, str):
        raise ValueError(f"'time_attr' must be the name of an attribute, but got {time_attr!r}")
    stores, times = edge_stores(data), {}
    num_edges = sum(len(own.source) for own in edges.values())
    for edge_type, own in edges.items():
        store = stores[DATA_EDGE_TYPE if has_types(data) else edge_type]
        if time_attr not in store:
            continue
        name = f"{time_attr!r} of {edge_type}"
        size = len(own.source) if own.rows is None else num_edges
        values = edge_values(name, store[time_attr], size, "time")
        if own.rows is not None and len(own.rows) < size:
            values = values[torch.from_numpy(own.rows)]
            if is_filler(values):
                continue
        times[edge_type] = checked_times(name, values)
    if not times:
        raise ValueError(
            f"No edge type has the attribute {time_attr!r}. Correct 'time_attr' or leave it out"
        )
    return times


def read_contacts(data: Data | HeteroData, graph: TypedGraph, time_attr: str) -> Contacts:
    """`graph` was read from `data`. A link has the same times in both directions."""
    if isinstance(data, TypedGraph):
        raise ValueError("A TypedGraph holds no times. With 'time_attr', pass the data itself")
    schema = graph.schema
    stored = read_edges(data, dict(schema.named_counts), graph.options["weight_attr"])
    position = {name: i for i, name in enumerate(schema.edge_types)}
    parts = []
    for edge_type, times in read_edge_times(data, stored, time_attr).items():
        i, edges = position[edge_type], stored[edge_type]
        first_source, first_target = schema.offsets[schema.endpoint_types[i]]
        ends = (edges.source + first_source, edges.target + first_target)
        weight = np.full(len(times), np.nan) if edges.weight is None else edges.weight
        for backwards, relation in enumerate((schema.same_as[i], schema.reverse[i])):
            if relation < 0:
                continue
            step = np.empty(len(times), np.int64)
            source, target = ends[::-1] if backwards else ends
            find_edges(graph.rowptr, graph.col, graph.relation, source, relation, target, step)
            # As without times, a step's own rows give its weight, and its reverse's only fill in.
            origin = np.full(len(step), 2 * (0 if schema.same_as[i] == i else i + 1) + backwards)
            kept = (step >= 0) & (weight != 0)
            parts.append((step[kept], times[kept], origin[kept], weight[kept]))

    step, time, origin, weight = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((np.where(np.isnan(weight), origin + 2**20, origin), time, step))
    step, time, origin, weight = step[order], time[order], origin[order], weight[order]
    is_first = np.ones(len(step), np.bool_)
    is_first[1:] = (step[1:] != step[:-1]) | (time[1:] != time[:-1])
    total: np.ndarray = np.empty(0)
    if len(graph.weight):
        contact = is_first.cumsum() - 1
        total = np.bincount(contact, np.where(origin == origin[is_first][contact], weight, 0))
        total[np.isnan(total)] = 1
    return Contacts(step[is_first], time[is_first], total)


def step_times(
    data: Data | HeteroData, graph: TypedGraph, time_attr: str
) -> tuple[np.ndarray, np.ndarray]:
    """The earliest and the latest time of each entry of `graph.col`, or NaN if it has none."""
    step, time, _ = read_contacts(data, graph, time_attr)
    earliest, latest = np.full((2, graph.num_edges), np.nan)
    is_first, is_last = np.diff(step, prepend=-1) > 0, np.diff(step, append=graph.num_edges) > 0
    earliest[step[is_first]], latest[step[is_last]] = time[is_first], time[is_last]
    return earliest, latest
