"""Training without labels, by link prediction."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData

from ...graph import EdgeType, TypedGraph
from ..ops import gather_dot
from .layers import Slots, check_rows, first_rows


class DistMult(NamedTuple):
    """With a `twist`, which adds an antisymmetric term, a link and its opposite score apart."""

    scale: Tensor
    twist: Tensor | None

    def as_source(self, vectors: Tensor) -> Tensor:
        out = vectors * self.scale
        if self.twist is None:
            return out
        return out + (vectors * self.twist).roll(1, -1) - vectors.roll(-1, -1) * self.twist

    def as_target(self, vectors: Tensor) -> Tensor:
        return vectors

    def logit(self, dot: Tensor, targets: Tensor | slice) -> Tensor:
        return dot


class LinkTask:
    lr = 0.01
    validate = None

    def __init__(self, graph: TypedGraph) -> None:
        self.links = graph.edge_index_dict()
        self.link_ptr = np.cumsum([0, *(pairs.size(1) for pairs in self.links.values())])
        self.num_examples = int(self.link_ptr[-1])
        schema, own = graph.schema, np.arange(len(graph.schema.reverse))
        self.forward = torch.from_numpy(schema.forward)
        is_one_way = np.equal(*schema.endpoint_types.T) & (np.array(schema.reverse) >= 0)
        is_one_way &= (schema.reverse != own) & graph.options["directed"]
        # 1 along a one-way relation within a type, -1 against it, and otherwise 0.
        self.direction = torch.from_numpy(np.where(schema.forward == own, 1, -1) * is_one_way)

    def add_head(self, model: Any) -> None:
        shape = (len(model.schema.edge_types), model.embedding_dim)
        model.relation_scale = torch.nn.Parameter(torch.empty(shape))
        has_twist = self.direction.any()
        model.relation_twist = torch.nn.Parameter(torch.empty(shape)) if has_twist else None

    def reset_head(self, model: Any) -> None:
        torch.nn.init.ones_(model.relation_scale)
        if model.relation_twist is not None:
            torch.nn.init.ones_(model.relation_twist)

    def weight_decay(self, model: Any) -> float:
        return 0

    def whole(self, graph: HeteroData) -> HeteroData:
        batch = copy.copy(graph)
        for edge_type, pairs in self.links.items():
            batch[edge_type].edge_label_index = pairs
        return batch

    def part(self, examples: Sequence[int], around: Callable[[Any], HeteroData]) -> HeteroData:
        chosen = np.sort(examples)
        parts = np.split(chosen, np.searchsorted(chosen, self.link_ptr[1:-1]))
        links = {
            edge_type: pairs[:, part - first]
            for (edge_type, pairs), part, first in zip(
                self.links.items(), parts, self.link_ptr, strict=False
            )
        }
        ends: dict[str, list[Tensor]] = {}
        for edge_type, pairs in links.items():
            for node_type, nodes in zip(edge_type[::2], pairs, strict=True):
                ends.setdefault(node_type, []).append(nodes)
        seeds = {node_type: torch.cat(nodes).unique() for node_type, nodes in ends.items()}
        batch = around(seeds)
        for edge_type, pairs in links.items():
            batch[edge_type].edge_label_index = torch.stack(
                [
                    torch.searchsorted(seeds[t], ids.contiguous())
                    for t, ids in zip(edge_type[::2], pairs, strict=True)
                ]
            )
        return batch

    def loss(self, model: Any, z: dict[str, Tensor], batch: HeteroData) -> Tensor:
        links = _links_of(batch, model.schema.edge_types)
        if not links:
            raise ValueError(
                "The batch holds no links to predict. Use model.loader or a LinkLoader"
            )
        first, targets = first_rows(z), []
        for name, rows in links.items():
            links[name] = rows = rows.to(model.device)
            check_rows(name, rows, [len(z[end]) for end in name[::2]])
            if len(rows) == 2:
                drawn = torch.empty_like(rows[1:]).random_(
                    len(z[name[2]]), generator=model.generator
                )
                rows = torch.cat([rows, drawn])
            targets.append(rows[1:].t() + first[name[2]])
        table, sources = torch.cat([*z.values()]), Slots(links, z, 0)
        ids = torch.tensor([model.schema.edge_type_id(name) for name in links])
        link = self.link_score(model, ids[sources.relation.cpu()])
        as_source = link.as_source(table.index_select(0, sources.node))
        positive, negative = gather_dot(as_source, table, sources.of_edge, torch.cat(targets)).t()
        return (F.softplus(-positive) + F.softplus(negative)).mean()

    def link_score(self, model: Any, relation: int | Tensor) -> DistMult:
        """For one edge type, or for one per source."""
        rows, twist = self.forward[relation].view(-1).to(model.device), model.relation_twist
        if twist is not None:
            twist = twist.index_select(0, rows) * self.direction[relation].view(-1, 1).to(twist)
        return DistMult(model.relation_scale.index_select(0, rows), twist)

    def predict(self, model: Any, index: Any) -> NoReturn:
        raise ValueError("This model has no classes to predict. Build one with 'target'")


def _links_of(batch: HeteroData, edge_types: Sequence[EdgeType]) -> dict[EdgeType, Tensor]:
    """A batch's seed links, else its edges: rows of sources, targets and maybe negative targets."""
    nodes, known = dict(batch.node_items()), set(edge_types)
    stores = {name: store for name, store in batch.edge_items() if name in known}
    is_triplet = any("src_index" in store for store in nodes.values())
    has_seeds = any("edge_label_index" in store for store in batch.edge_stores)
    links = {}
    for name, store in stores.items():
        if is_triplet:
            if "input_id" in store:
                source, target = nodes[name[0]], nodes[name[2]]
                negatives = target.dst_neg_index.view(len(source.src_index), -1)
                pairs = torch.stack([source.src_index, target.dst_pos_index])
                pairs = pairs.repeat_interleave(negatives.size(1), 1)
                links[name] = torch.cat([pairs, negatives.reshape(1, -1)])
        elif (pairs := store.get("edge_label_index" if has_seeds else "edge_index")) is not None:
            links[name] = pairs[:, store.edge_label > 0] if "edge_label" in store else pairs
    return {name: rows for name, rows in links.items() if rows.numel()}
