"""Stores walks on the nodes that they start from, in a form that survives batching and sampling."""

from typing import NamedTuple, Unpack

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.data.datapipes import functional_transform

from ..checks import check_int
from ..graph import EdgeType, Reading
from ..graph.data_types import has_types, without_type_names
from ..graph.read import edge_stores, read_edges, read_node_attr, read_node_schema
from ..graph.reverse import reversed_name
from ..graph.times import read_contacts
from ..kernels.patterns import look_up
from ..kernels.threads import own_threads, run_split
from ..sampler.keys import KeySequence, derive_key
from ..sampler.lexicon import type_code, type_codes
from ..sampler.timeline import TimedEdges
from ..sampler.transitions import Bias, check_bias, check_walk_kind, free_steps
from ..sampler.walk_sampler import MAX_WALK_LENGTH
from .base import Graph, WalkTransform, check_attr_name, store_by_type

# Keys lie far above any id, so using one as an index fails instead of picking a wrong node.
_NO_NODE = 2**61
_LOOKUPS_PER_THREAD = 2**20


@functional_transform("add_type_aware_walks")
class AddTypeAwareWalks(WalkTransform):
    """Adds type-aware biased walks from each node. Read them with `resolve_walks`.

    Each type gets three attributes shaped [nodes, walks_per_node, walk_length + 1]: `walk` holds
    an opaque key for each node visited, `walk_type` its `type_code`, and `walk_relation` the code
    of the relation that led to it. Types and relations are -1 where there is none.

    Args:
        attr_name: The name of the first attribute and the prefix of the others.
        Others: As in `WalkSampler`. Every call gives fresh walks.
    """

    def __init__(
        self,
        walk_length: int = 10,
        walks_per_node: int = 10,
        *,
        bias: Bias = "global",
        p: float = 1.0,
        q: float = 1.0,
        restart: float = 0.0,
        time_attr: str | None = None,
        attr_name: str = "walk",
        seed: int | None = None,
        **reading: Unpack[Reading],
    ) -> None:
        super().__init__(reading)
        self.walk_length = check_int("walk_length", walk_length, maximum=MAX_WALK_LENGTH)
        self.walks_per_node = check_int("walks_per_node", walks_per_node)
        self.bias = check_bias(bias)
        self.p, self.q, self.restart = check_walk_kind(p, q, restart)
        self.time_attr = time_attr
        self.attr_name = check_attr_name(attr_name)
        self.seed, self._keys = seed, KeySequence(seed)

    def forward(self, data: Graph) -> Graph:
        # A Batch drops a `Data`'s type names, so they go by number unless an argument uses one.
        names_types = isinstance(self.bias, dict) or self.reading["rev_edge_types"]
        source = data if names_types else without_type_names(data)
        graph = self.read(source, 20 * self.walks_per_node * (self.walk_length + 1))
        schema, key = graph.schema, self._keys.next()
        timed = None
        if self.time_attr is not None and graph.num_edges:
            timed = TimedEdges.of(graph, read_contacts(source, graph, self.time_attr))
        steps = free_steps(graph, self.bias, timed=timed)
        transitions = steps.transitions(np.zeros(self.walk_length, np.int64))
        transitions = transitions.of_kind(graph, self.p, self.q, self.restart)
        first_key = _NO_NODE + 1 + (derive_key(key, graph.checksum()) >> 2)
        # Each table starts with the entry for the padding.
        node_keys = np.append(_NO_NODE, first_key + np.arange(schema.total_nodes))
        node_codes = np.roll(type_codes(schema.node_types), 1).repeat([1, *schema.num_nodes])
        edge_codes = np.roll(type_codes(schema.edge_types), 1)

        starts = np.arange(schema.total_nodes)
        node, relation = transitions.walk(starts, self.walks_per_node, key, relations=True)
        shape = (len(starts), self.walks_per_node, self.walk_length + 1)
        types = _looked_up(node_codes, node, np.empty(shape, np.int32))
        relations = _looked_up(edge_codes, relation, np.empty(shape, np.int32))
        keys = _looked_up(node_keys, node, node.reshape(shape))
        for suffix, values in (("", keys), ("_type", types), ("_relation", relations)):
            store_by_type(data, graph, self.attr_name + suffix, values)
        return data


def _looked_up(table: np.ndarray, ids: np.ndarray, out: np.ndarray) -> np.ndarray:
    def fill(begin: int, end: int) -> None:
        look_up(table, ids.ravel()[begin:end], out.ravel()[begin:end])

    run_split(fill, out.size, _LOOKUPS_PER_THREAD)
    return out


class ResolvedWalks(NamedTuple):
    """Tensors shaped [nodes, walks, positions], about the graph that was passed.

    Attributes:
        node: Ids as in its `to_homogeneous()`. -1 after a dead end, and for a node that it lacks.
        local_node: The same within each node's type.
        node_type: Positions in `node_types`, known for lacking nodes too.
        edge_type: The relation that led to each position, as positions in `edge_types`.
    """

    node: Tensor
    local_node: Tensor
    node_type: Tensor
    edge_type: Tensor
    node_types: list[str]
    edge_types: list[EdgeType]


@own_threads()
def resolve_walks(
    data: Graph, node_type: str | None = None, attr_name: str = "walk"
) -> ResolvedWalks:
    """The walks of `AddTypeAwareWalks` in the ids of `data`, which may since have been batched,
    cut with `subgraph()`, or sampled by a loader."""
    schema = read_node_schema(data)
    if len(read_node_attr(data, attr_name)) < len(schema.node_types):
        raise ValueError(f"Not every node type has {attr_name!r}. Apply AddTypeAwareWalks first")
    if isinstance(data, Data) and not _has_own_type_codes(data, attr_name):
        data = without_type_names(data)
        if not _has_own_type_codes(data, attr_name):
            raise ValueError(
                "This `Data` has lost the types, or their names, that its walks were added with. "
                "Call to_homogeneous() before AddTypeAwareWalks, or after batching"
            )
        schema = read_node_schema(data)
    is_whole_data = isinstance(data, Data) and schema.means_all_nodes(node_type)
    own_type = None if is_whole_data else schema.node_types[schema.node_type_id(node_type)]

    def own(suffix: str) -> Tensor:
        name = attr_name + suffix
        return data[name] if own_type is None else read_node_attr(data, name)[own_type]

    def joined(name: str, default: Tensor) -> Tensor:
        parts = read_node_attr(data, name)
        return torch.cat(list(parts.values())) if len(parts) == len(schema.node_types) else default

    # A walk's first key is its own node's. `batch` tells copies of one graph apart.
    keys = torch.cat([walks[:, 0, 0] for walks in read_node_attr(data, attr_name).values()])
    graph_of = joined("batch", torch.zeros_like(keys))
    distinct, rank = keys.unique(return_inverse=True)
    identity = graph_of * len(distinct) + rank
    first = _positions(identity, identity)
    origin = joined("n_id", torch.arange(len(keys), device=keys.device))
    if not torch.equal(origin[first], origin):
        raise ValueError("The data holds copies of one graph but no `batch` to tell them apart")

    visited = _positions(distinct, own(""))
    starts = torch.from_numpy(schema.global_ids(own_type, None)).to(keys.device)
    start_graph = graph_of[starts].view(-1, 1, 1)
    node = _positions(identity, (start_graph * len(distinct) + visited).where(visited >= 0, -1))

    stored = read_edges(data, dict(schema.named_counts)) if has_types(data) else edge_stores(data)
    edge_types = list(dict.fromkeys([*stored, *map(reversed_name, stored)]))
    node_codes, edge_codes = (
        torch.from_numpy(type_codes(names)[:-1]).to(keys.device)
        for names in (schema.node_types, edge_types)
    )
    return ResolvedWalks(
        schema.input_ids(node),
        schema.split_ids(node)[1],
        _positions(node_codes, own("_type")),
        _positions(edge_codes, own("_relation")),
        list(schema.node_types),
        edge_types,
    )


def _has_own_type_codes(data: Data, attr_name: str) -> bool:
    by_type = read_node_attr(data, f"{attr_name}_type")
    return all((types[:, 0, 0] == type_code(name)).all() for name, types in by_type.items())


def _positions(values: Tensor, wanted: Tensor) -> Tensor:
    """Where each of `wanted` first stands in `values`, or -1."""
    if len(values) == 0:
        return torch.full_like(wanted, -1, dtype=torch.long)
    ordered, order = values.sort(stable=True)
    place = torch.searchsorted(ordered, wanted.contiguous()).clamp_(max=len(values) - 1)
    return order[place].where(ordered[place] == wanted, -1)
