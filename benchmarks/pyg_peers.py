"""PyG's own unsupervised models, at the settings of PyG's examples."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.nn import MetaPath2Vec, RGCNConv, TransE

from pyg_hetero_walks.graph import EdgeType, TypedGraph
from pyg_hetero_walks.nn.base import split_by_type

from .harness import is_quick

Scorer = Callable[[EdgeType, Tensor], Tensor]


def _epochs(count: int) -> range:
    return range(1 if is_quick() else count)


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def metapath2vec(data: HeteroData, dim: int, metapath: list[EdgeType]) -> dict[str, Tensor]:
    graph = TypedGraph(data)
    counts = dict(graph.schema.named_counts)
    model = MetaPath2Vec(
        graph.edge_index_dict(),
        dim,
        metapath,
        walk_length=50,
        context_size=7,
        walks_per_node=5,
        num_negative_samples=5,
        num_nodes_dict=counts,
        sparse=True,
    )
    optimizer = torch.optim.SparseAdam(list(model.parameters()), lr=0.01)
    for _ in _epochs(5):
        for positive, negative in model.loader(batch_size=128, shuffle=True):
            _descend(optimizer, model.loss(positive, negative))
    return {
        t: model(t).detach() if t in model.start else torch.zeros(n, dim) for t, n in counts.items()
    }


def _triplets(graph: TypedGraph) -> tuple[Tensor, Tensor, Tensor]:
    source = torch.repeat_interleave(torch.from_numpy(graph.rowptr).diff())
    return source, torch.from_numpy(graph.relation).long(), torch.from_numpy(graph.col).long()


def _global_scorer(graph: TypedGraph, score: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Scorer:
    def scorer(edge_type: EdgeType, pairs: Tensor) -> Tensor:
        relation, ends = graph.schema.global_pairs(edge_type, pairs, "pairs")
        source, target = torch.from_numpy(ends)
        return score(source, torch.full_like(source, relation), target)

    return scorer


def transe(data: HeteroData, dim: int) -> tuple[dict[str, Tensor], Scorer]:
    graph = TypedGraph(data)
    source, relation, target = _triplets(graph)
    forward = torch.from_numpy(graph.schema.forward)[relation] == relation
    model = TransE(graph.schema.total_nodes, len(graph.schema.edge_types), dim)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = model.loader(
        source[forward], relation[forward], target[forward], batch_size=1000, shuffle=True
    )
    for _ in _epochs(100):
        for batch in loader:
            _descend(optimizer, model.loss(*batch))
    return split_by_type(model.node_emb.weight.detach(), graph.schema), _global_scorer(graph, model)


def rgcn(data: HeteroData, dim: int) -> tuple[dict[str, Tensor], Scorer]:
    """Two `RGCNConv` layers over learned inputs, with a DistMult decoder."""
    graph = TypedGraph(data)
    source, relation, target = _triplets(graph)
    num_relations, edge_index = len(graph.schema.edge_types), torch.stack([source, target])
    inputs = torch.nn.init.xavier_uniform_(
        torch.empty(graph.schema.total_nodes, dim)
    ).requires_grad_()
    scale = torch.nn.init.xavier_uniform_(torch.empty(num_relations, dim)).requires_grad_()
    convs = torch.nn.ModuleList(RGCNConv(dim, dim, num_relations) for _ in range(2))
    optimizer = torch.optim.Adam([inputs, scale, *convs.parameters()], lr=0.01)

    def encode(training: bool) -> Tensor:
        hidden = F.dropout(convs[0](inputs, edge_index, relation).relu(), 0.2, training)
        return convs[1](hidden, edge_index, relation)

    def decode(z: Tensor, i: Tensor, r: Tensor, j: Tensor) -> Tensor:
        return (z.index_select(0, i) * scale.index_select(0, r) * z.index_select(0, j)).sum(1)

    offsets = torch.from_numpy(graph.schema.offsets)
    target_type = graph.schema.split_ids(target)[0]
    for _ in _epochs(100):
        z = encode(training=True)
        swapped = (
            offsets[target_type] + torch.randint_like(target, 2**40) % offsets.diff()[target_type]
        )
        loss = F.softplus(-decode(z, source, relation, target)) + F.softplus(
            decode(z, source, relation, swapped)
        )
        _descend(optimizer, loss.mean() / 2 + 1e-2 * (z.square().mean() + scale.square().mean()))
    z = encode(training=False).detach()
    return split_by_type(z, graph.schema), _global_scorer(
        graph, lambda *triplet: decode(z, *triplet)
    )
