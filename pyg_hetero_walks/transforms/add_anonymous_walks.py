"""Stores each node's anonymous walks."""

from typing import Unpack

from torch_geometric.data.datapipes import functional_transform

from ..checks import check_flag, check_int
from ..graph import Reading
from ..sampler import AnonymousWalkSampler, Lexicon
from ..sampler.keys import KeySequence
from .base import Graph, WalkTransform, check_attr_name, store_by_type


@functional_transform("add_anonymous_walks")
class AddAnonymousWalks(WalkTransform):
    """Adds each node's HAWs, CHAWs or AWs, which mean the same in every graph.

    They are int32 patterns shaped [nodes, walks_per_node, channels, walk_length + 1], laid out as
    `Lexicon` says. With a `lexicon` they are its tokens, shaped [nodes, walks_per_node].

    Args:
        attr_name: The attribute to set on each node type.
        Others: As in `AnonymousWalkSampler`. Every call gives fresh walks.
    """

    def __init__(
        self,
        walk_length: int = 6,
        walks_per_node: int = 32,
        *,
        kind: str = "haw",
        use_relations: bool = False,
        lexicon: Lexicon | None = None,
        attr_name: str = "anonymous_walk",
        seed: int | None = None,
        **reading: Unpack[Reading],
    ) -> None:
        super().__init__(reading)
        self.use_relations = check_flag("use_relations", use_relations)
        form = Lexicon(kind, walk_length, (), () if use_relations else None)
        self.kind, self.walk_length = form.kind, form.walk_length
        self.walks_per_node = check_int("walks_per_node", walks_per_node)
        self.lexicon = None if lexicon is None else form.require_same_form(lexicon)
        self._bytes_per_walk = 4 * len(form.channels) * (walk_length + 1) if lexicon is None else 8
        self.attr_name = check_attr_name(attr_name)
        self.seed, self._keys = seed, KeySequence(seed)

    def forward(self, data: Graph) -> Graph:
        sampler = AnonymousWalkSampler(
            self.read(data, 2 * self.walks_per_node * self._bytes_per_walk),
            self.walk_length,
            self.walks_per_node,
            kind=self.kind,
            use_relations=self.use_relations,
            lexicon=self.lexicon,
            seed=self._keys.next(),
        )
        walks = sampler.sample_patterns() if self.lexicon is None else sampler.sample_tokens()
        graph = sampler.graph
        store_by_type(data, graph, self.attr_name, graph.schema.in_own_order(walks.cpu().numpy()))
        return data
