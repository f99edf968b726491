"""PyG's `HANConv` and `HGTConv`, with the same parameters and results.

PyG's hold a row for every node in every relation. These hold one only where there is an edge, so
their cost follows the edges however many relations there are.
"""

from collections.abc import Callable
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import HANConv, HGTConv

from ...graph import EdgeType
from .attention import Edges, distinct

Vectors = dict[str, Tensor]
Dropout = Callable[[Tensor], Tensor]


def first_rows(tables: Vectors) -> dict[str, int]:
    """Where each type begins in `torch.cat(tables.values())`."""
    return dict(zip(tables, accumulate(map(len, tables.values()), initial=0), strict=False))


def check_rows(edge_type: EdgeType, rows: Tensor, sizes: list[int]) -> None:
    """The kernels trust their indices: a row of sources, then rows of targets."""
    for ids, size in zip((rows[0], rows[1:]), sizes, strict=True):
        if ids.numel() and not 0 <= ids.min() <= ids.max() < size:
            raise ValueError(f"The links of {edge_type} name nodes that the batch does not hold")


class Slots:
    """The pairs of a relation and a node that occur at one end of the edges.

    Attributes:
        node: [slots] Its row among all types' rows.
        relation: [slots] Its relation's position in `edges`.
        sizes: The slots of each relation.
        of_edge: [edges]
    """

    def __init__(self, edges: dict[EdgeType, Tensor], x: Vectors, end: int) -> None:
        first, nodes, places, total = first_rows(x), [], [], 0
        for edge_type, pairs in edges.items():
            own, place = distinct(pairs[end], len(x[edge_type[2 * end]]))
            nodes.append(own + first[edge_type[2 * end]])
            places.append(place + total)
            total += len(own)
        self.node, self.of_edge, self.sizes = (
            torch.cat(nodes),
            torch.cat(places),
            [*map(len, nodes)],
        )

    @property
    def relation(self) -> Tensor:
        return torch.repeat_interleave(self.node.new_tensor(self.sizes))


class HGTLayer(HGTConv):
    def forward(
        self, x: Vectors, edges: dict[EdgeType, Tensor], weight: Tensor | None, drop: Dropout
    ) -> Vectors:
        """An edge of `weight` 2 gets the attention of two edges."""
        heads, dim, first = self.heads, self.out_channels // self.heads, first_rows(x)
        kqv = torch.cat([*self.kqv_lin(x).values()]).view(-1, 3, heads, dim)
        keys, queries, values = kqv.unbind(1)
        sources = Slots(edges, x, 0)
        target = torch.cat([pairs[1] + first[name[2]] for name, pairs in edges.items()])
        pairs = Edges(sources.of_edge, target, heads)

        def per_relation(table: Tensor, matrices: Tensor) -> Tensor:
            parts = zip(
                table.index_select(0, sources.node).split(sources.sizes),
                matrices.view(heads, -1, dim, dim).unbind(1),
                strict=True,
            )
            return torch.cat([torch.einsum("nhd,hde->nhe", *part) for part in parts])

        prior = torch.cat([self.p_rel["__".join(name)] for name in edges]).t().reshape(-1, 1, 1)
        logits = pairs.dots(per_relation(keys, self.k_rel.weight * prior / dim**0.5), queries)
        attention = pairs.softmax(
            logits if weight is None else logits + weight.log()[:, None], len(kqv)
        )
        heard = pairs.sums(attention, per_relation(values, self.v_rel.weight), len(kqv))
        by_type = zip(x, F.gelu(heard).split([*map(len, x.values())]), strict=True)
        out = self.out_lin({name: h for name, h in by_type if name in self.dst_node_types})
        for name, h in out.items():
            out[name] = x[name] + self.skip[name].sigmoid() * (h - x[name])
        return {name: drop(h) for name, h in (x | out).items()}


class HANLayer(HANConv):
    def forward(
        self, x: Vectors, edges: dict[EdgeType, Tensor], weight: Tensor | None, drop: Dropout
    ) -> Vectors:
        """A metapath that returns to its type links every node to itself, without an edge."""
        used = {node_type for name in edges for node_type in name[::2]}
        projected = {name: self.proj[name](h) for name, h in x.items() if name in used}
        out = {}
        for node_type in dict.fromkeys(name[2] for name in edges):
            own = {name: pairs for name, pairs in edges.items() if name[2] == node_type}
            ends = dict.fromkeys([node_type, *(name[0] for name in own)])
            out[node_type] = self._update({name: projected[name] for name in ends}, own, drop)
        return x | out

    def _update(self, x: Vectors, edges: dict[EdgeType, Tensor], drop: Dropout) -> Tensor:
        """For the first type of `x`, which all `edges` enter."""
        targets, own = Slots(edges, x, 1), next(iter(x.values())).unflatten(1, (self.heads, -1))
        # A node without neighbours gives itself all of each head's attention.
        alone = (own.relu() * drop(own.new_ones(len(own), self.heads, 1))).flatten(1)
        metapath = targets.relation
        returns = torch.tensor([name[0] == name[2] for name in edges], device=alone.device)
        has_loop = returns[metapath]
        heard = self._node_attention(x, edges, targets, has_loop, drop).relu()

        # Each metapath gives a node `alone` or zero, except in the slots, which hold a difference.
        of_alone, of_zero = (
            self._importance(alone),
            self._importance(alone.new_zeros(alone.size(1))),
        )
        replaced = torch.where(has_loop, of_alone[targets.node], of_zero)
        total = torch.where(returns, of_alone.sum(), len(alone) * of_zero)
        total = total.index_add(0, metapath, self._importance(heard) - replaced)
        share = (total / max(len(alone), 1)).softmax(0).type_as(alone)
        is_heard = torch.zeros_like(of_alone, dtype=share.dtype).index_add_(
            0, targets.node, share[metapath] * has_loop
        )
        alone_share = (share * returns).sum() - is_heard
        return (alone_share[:, None] * alone).index_add_(
            0, targets.node, share[metapath, None] * heard
        )

    def _importance(self, vectors: Tensor) -> Tensor:
        return self.k_lin(vectors).tanh() @ self.q[0]

    def _node_attention(
        self,
        x: Vectors,
        edges: dict[EdgeType, Tensor],
        slots: Slots,
        has_loop: Tensor,
        drop: Dropout,
    ) -> Tensor:
        heads, sources = self.heads, Slots(edges, x, 0)
        table = torch.cat([*x.values()]).view(-1, heads, self.out_channels // heads)

        def logits(of: Slots, vectors: torch.nn.ParameterDict) -> Tensor:
            stacked = torch.cat([vectors["__".join(name)] for name in edges])
            return Edges(of.relation, of.node, heads).dots(stacked, table)

        loops = has_loop.nonzero().squeeze(1)
        source = torch.cat([sources.node[sources.of_edge], slots.node[loops]])
        target = torch.cat([slots.of_edge, loops])
        from_source = torch.cat(
            [
                logits(sources, self.lin_src).index_select(0, sources.of_edge),
                logits(slots, self.lin_src).index_select(0, loops),
            ]
        )
        both = from_source + logits(slots, self.lin_dst).index_select(0, target)
        pairs = Edges(source, target, heads)
        attention = pairs.softmax(F.leaky_relu(both, self.negative_slope), len(slots.node))
        return pairs.sums(drop(attention), table, len(slots.node))
