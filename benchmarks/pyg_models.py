"""PyG's own unsupervised models. Each yields its result after every round of training."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from scipy.sparse import csr_array, diags_array, hstack
from torch import Tensor
from torch_geometric.nn import DeepGraphInfomax, MetaPath2Vec, RGCNConv, TransE

from pyg_hetero_walks.graph import EdgeType, TypedGraph
from pyg_hetero_walks.nn.ops import gather_dot, sparse_matmul

from .metapaths import round_trips
from .task import Fitted, Task

# PyG starts its tables so large that training would first have to undo the noise.
START_SCALE = 0.1


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def triplets(graph: TypedGraph) -> tuple[Tensor, Tensor, Tensor]:
    source = torch.repeat_interleave(torch.from_numpy(graph.rowptr).diff())
    return source, torch.from_numpy(graph.relation).long(), torch.from_numpy(graph.col).long()


def _others_of_same_type(graph: TypedGraph, nodes: Tensor) -> Tensor:
    offsets, types = torch.from_numpy(graph.schema.offsets), graph.schema.split_ids(nodes)[0]
    return offsets[types] + torch.randint_like(nodes, 2**40) % offsets.diff()[types]


def _fitted(graph: TypedGraph, z: Tensor, score: Callable[..., Tensor]) -> Fitted:
    @torch.no_grad()
    def scorer(edge_type: EdgeType, pairs: Tensor) -> Tensor:
        relation, ends = graph.schema.global_pairs(edge_type, pairs, "pairs")
        source, target = torch.from_numpy(ends)
        return score(source, torch.full_like(source, relation), target)

    return Fitted(graph.schema.split_by_type(z.detach()), scorer)


def metapath2vec(task: Task, every_relation: bool, lr: float) -> Iterator[Fitted]:
    """A round is 2 walks of 20 steps from each labelled node."""
    graph = TypedGraph(task.data)
    counts = dict(graph.schema.named_counts)
    model = MetaPath2Vec(
        graph.edge_index_dict(),
        task.dim,
        round_trips(task, every_relation),
        walk_length=20,
        context_size=5,
        walks_per_node=2,
        num_negative_samples=2,
        num_nodes_dict=counts,
    )
    model.embedding.weight.data *= START_SCALE
    optimizer = torch.optim.Adam(model.parameters(), lr, fused=True)
    while True:
        for positive, negative in model.loader(batch_size=64, shuffle=True):
            descend(optimizer, model.loss(positive, negative))
        zeros = {name: torch.zeros(count, task.dim) for name, count in counts.items()}
        yield Fitted(zeros | {name: model(name).detach() for name in model.start})


def transe(task: Task, p_norm: int, margin: float, lr: float) -> Iterator[Fitted]:
    """A round is 5 epochs of 10 batches."""
    graph = TypedGraph(task.data)
    source, relation, target = triplets(graph)
    is_forward = torch.from_numpy(graph.schema.forward)[relation] == relation
    links = torch.stack([source, relation, target])[:, is_forward]
    model = TransE(graph.schema.total_nodes, len(graph.schema.edge_types), task.dim, margin, p_norm)
    model.node_emb.weight.data *= START_SCALE

    def corrupt(head: Tensor, relation: Tensor, tail: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """PyG draws from all nodes, and a model then only has to tell their types apart."""
        is_head = torch.rand(len(head)) < 0.5
        other = _others_of_same_type(graph, head.where(is_head, tail))
        return other.where(is_head, head), relation, tail.where(is_head, other)

    model.random_sample = corrupt
    optimizer = torch.optim.Adam(model.parameters(), lr, fused=True)
    while True:
        for _ in range(5):
            for batch in links[:, torch.randperm(links.size(1))].chunk(10, dim=1):
                descend(optimizer, model.loss(*batch))
        yield _fitted(graph, F.normalize(model.node_emb.weight, p_norm), model)


def rgcn(task: Task, lr: float, penalty: float) -> Iterator[Fitted]:
    """Two `RGCNConv` layers over learned inputs, with a DistMult decoder. A round is 20 epochs."""
    graph, dim = TypedGraph(task.data), task.dim
    source, relation, target = triplets(graph)
    num_relations, edge_index = len(graph.schema.edge_types), torch.stack([source, target])
    inputs, scale = (
        torch.nn.init.xavier_uniform_(torch.empty(rows, dim)).requires_grad_()
        for rows in (graph.schema.total_nodes, num_relations)
    )
    convs = torch.nn.ModuleList(RGCNConv(dim, dim, num_relations) for _ in range(2))
    optimizer = torch.optim.Adam([inputs, scale, *convs.parameters()], lr, fused=True)

    def encode(training: bool) -> Tensor:
        hidden = F.dropout(convs[0](inputs, edge_index, relation).relu(), 0.2, training)
        return convs[1](hidden, edge_index, relation)

    def decode(z: Tensor, i: Tensor, r: Tensor, j: Tensor) -> Tensor:
        return gather_dot(
            z.index_select(0, i) * scale.index_select(0, r), z, torch.arange(len(i)), j
        )

    while True:
        for _ in range(20):
            z, targets = encode(True), torch.stack([target, _others_of_same_type(graph, target)], 1)
            positive, negative = decode(z, source, relation, targets).t()
            loss = (F.softplus(-positive) + F.softplus(negative)).mean() / 2
            descend(optimizer, loss + penalty * (z.square().mean() + scale.square().mean()))
        z = encode(False).detach()
        yield _fitted(graph, z, lambda i, r, j, z=z: decode(z, i, r, j[:, None])[:, 0])


def _mean_over(graph: TypedGraph, edge_type: EdgeType, pairs: Tensor) -> csr_array:
    """[sources, targets] Each row averages a source's neighbours."""
    shape = [dict(graph.schema.named_counts)[name] for name in edge_type[::2]]
    links = csr_array((torch.ones(pairs.size(1)).numpy(), pairs.numpy()), shape=shape)
    return csr_array(diags_array(1 / links.sum(1).clip(min=1)) @ links)


class _MetapathEncoder(torch.nn.Module):
    """HDGI-C's: a graph convolution per metapath, then attention over the metapaths.

    A node's features are its own links.
    """

    def __init__(self, trips: list[list[csr_array]], dim: int) -> None:
        super().__init__()
        self.trips, self.activation = trips, torch.nn.PReLU()
        self.features = csr_array(hstack([there.sqrt() for there, _ in trips]))
        shape = (len(trips), self.features.shape[1], dim)
        self.weights = torch.nn.Parameter(START_SCALE * torch.randn(shape))
        self.bias = torch.nn.Parameter(torch.zeros(len(trips), 1, dim))
        self.importance = torch.nn.Sequential(
            torch.nn.Linear(dim, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1, bias=False)
        )

    def forward(self, rows: Tensor) -> Tensor:
        projected = (sparse_matmul(self.features, w).index_select(0, rows) for w in self.weights)
        tables = zip(self.trips, projected, strict=True)
        means = [sparse_matmul(there, sparse_matmul(back, x)) for (there, back), x in tables]
        hidden = self.activation(torch.stack(means) + self.bias)
        return (self.importance(hidden).mean(1, keepdim=True).softmax(0) * hidden).sum(0)


def hdgi(task: Task, every_relation: bool, lr: float) -> Iterator[Fitted]:
    """`DeepGraphInfomax` on the labelled type. Its neighbours get the mean of its vectors.

    A round is 10 epochs.
    """
    graph, path = TypedGraph(task.data), round_trips(task, every_relation)
    edges, counts = graph.edge_index_dict(), dict(graph.schema.named_counts)
    steps = [_mean_over(graph, edge_type, edges[edge_type]) for edge_type in path]
    trips, rows = [steps[i : i + 2] for i in range(0, len(path), 2)], counts[task.labelled]
    model = DeepGraphInfomax(
        task.dim,
        _MetapathEncoder(trips, task.dim),
        summary=lambda z, *_: z.mean(0).sigmoid(),
        corruption=lambda nodes: torch.randperm(len(nodes)),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr, fused=True)
    while True:
        for _ in range(10):
            descend(optimizer, model.loss(*model(torch.arange(rows))))
        z = model.encoder(torch.arange(rows)).detach()
        z = z - z.mean(0)
        vectors = {name: torch.zeros(count, task.dim) for name, count in counts.items()}
        for edge_type, back in zip(path[1::2], steps[1::2], strict=True):
            vectors[edge_type[0]] += sparse_matmul(back, z)
        yield Fitted(vectors | {task.labelled: z})
