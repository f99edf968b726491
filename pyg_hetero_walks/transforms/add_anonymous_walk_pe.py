"""A structural encoding that needs no fitting."""

from typing import Unpack

import numpy as np
from torch_geometric.data.datapipes import functional_transform

from ..checks import check_flag, check_int, check_seed, optional_int
from ..graph import Reading
from ..kernels.patterns import project_patterns
from ..sampler import AnonymousWalkSampler, Lexicon
from ..sampler.anonymous_walk_sampler import WalkChunk, fill_rows
from ..sampler.keys import derive_key, key_from_torch
from ..sampler.replay import Replay
from .base import Graph, WalkTransform, check_attr_name, store_by_type


@functional_transform("add_anonymous_walk_pe")
class AddAnonymousWalkPE(WalkTransform):
    """Adds `dim` columns that describe the typed structure around each node.

    They are a random projection of the square roots of the node's pattern frequencies. A pattern's
    signs are a hash of its shape and its types' names, so a column means the same in every graph
    and process. Entries are about 1 in size, and 0 for isolated nodes.

    Args:
        dim: The number of columns.
        attr_name: The attribute to set on each node type. None appends to `x`, or creates it.
        seed: The same graph gets the same encoding on every call. None draws fresh walks from
            torch's generator. What the columns mean does not depend on it.
        Others: As in `AnonymousWalkSampler`.
    """

    def __init__(
        self,
        dim: int = 64,
        walk_length: int = 6,
        walks_per_node: int = 1024,
        *,
        attr_name: str | None = "anonymous_walk_pe",
        kind: str = "haw",
        min_walk_length: int | None = 2,
        use_relations: bool = False,
        seed: int | None = 0,
        **reading: Unpack[Reading],
    ) -> None:
        super().__init__(reading)
        self.dim = check_int("dim", dim, maximum=8192)
        form = Lexicon(kind, walk_length, ())
        self.kind, self.walk_length = form.kind, form.walk_length
        self.walks_per_node = check_int("walks_per_node", walks_per_node)
        self.attr_name = check_attr_name(attr_name, allow_none=True)
        self.min_walk_length = optional_int("min_walk_length", min_walk_length)
        self.use_relations = check_flag("use_relations", use_relations)
        self.seed = check_seed(seed)

    def forward(self, data: Graph) -> Graph:
        sampler = AnonymousWalkSampler(
            self.read(data, 8 * self.dim),
            self.walk_length,
            self.walks_per_node,
            kind=self.kind,
            use_relations=self.use_relations,
            min_walk_length=self.min_walk_length,
            stratified=True,
        )
        graph = sampler.graph
        shape = (graph.schema.total_nodes, self.dim)

        layout, codes = sampler.lexicon.layout, sampler.lexicon.codes()

        def project(chunk: WalkChunk) -> np.ndarray:
            rowptr, patterns, counts = sampler.count(chunk)
            rows = np.empty((len(rowptr) - 1, self.dim), np.float32)
            project_patterns(rowptr, patterns, counts, sampler.counts_per_node, layout, codes, rows)
            return rows

        key, nodes = (
            key_from_torch() if self.seed is None else derive_key(self.seed),
            np.arange(shape[0]),
        )
        replay = Replay(sampler, key, share_tails=True, streams=nodes)
        encoding = fill_rows(
            np.empty(shape, np.float32), sampler.stream(nodes, project, **replay.of(nodes))
        )
        encoding[sampler.walker.steps.isolated()] = 0
        store_by_type(data, graph, self.attr_name, encoding)
        return data
