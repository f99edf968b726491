"""The metapaths that a user would write for a task's graph."""

import numpy as np

from pyg_hetero_walks.graph import EdgeType, TypedGraph

from .task import Task


def round_trips(task: Task, every_relation: bool = False) -> list[EdgeType]:
    """From the labelled type along the hidden relation and back, or along each relation in turn
    that nearly all of its nodes have."""
    graph = TypedGraph(task.data)
    schema, path = graph.schema, []
    for i in np.flatnonzero(graph.relation_size):
        is_hidden = schema.forward[i] == schema.forward[schema.edge_type_id(task.hidden)]
        is_common = np.mean(graph.in_degree(schema.reverse[i]) > 0) > 0.9
        if schema.edge_types[i][0] == task.labelled and (
            is_hidden or (every_relation and is_common)
        ):
            path += [schema.edge_types[i], schema.edge_types[schema.reverse[i]]]
    return path
