"""Hu, Fang and Shi's HeGAN (KDD 2019), written after their description and settings."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_hetero_walks.graph import TypedGraph

from .gensim_peers import skip_gram
from .harness import is_quick
from .pyg_models import descend, triplets
from .task import Fitted, Task

BATCH_SIZE, SAMPLES, PENALTY = 32, 16, 1e-5


class _Player(torch.nn.Module):
    """A vector per node and a matrix per relation."""

    def __init__(self, start: Tensor, num_relations: int) -> None:
        super().__init__()
        dim = start.size(1)
        self.table = torch.nn.Parameter(start.clone())
        matrices = [
            torch.nn.init.xavier_uniform_(torch.empty(dim, dim)) for _ in range(num_relations)
        ]
        self.matrices = torch.nn.Parameter(torch.stack(matrices))

    def forward(self, nodes: Tensor, relation: Tensor) -> Tensor:
        """[nodes, samples, dim] u M_r, for `relation` shaped [nodes, samples]."""
        every = torch.einsum("nd,rde->nre", F.embedding(nodes, self.table), self.matrices)
        return every.gather(1, relation[..., None].expand(-1, -1, every.size(2)))


def hegan(task: Task, lr: float) -> Iterator[Fitted]:
    """Rounds alternate: 15 epochs of the discriminator, which yield its vectors, then 5 of the
    generator, which yields its own. Both start from DeepWalk's."""
    graph = TypedGraph(task.data)
    start = torch.cat([*skip_gram(task.data, task.dim, task.seed, {}).values()])
    _, relations, targets = triplets(graph)
    rowptr, num_relations = torch.from_numpy(graph.rowptr), len(graph.schema.edge_types)
    degree = rowptr.diff()
    linked = degree.nonzero().squeeze(1)
    discriminator, generator = (_Player(start, num_relations) for _ in range(2))
    layer = torch.nn.Linear(task.dim, task.dim)
    optimizers = [
        torch.optim.Adam(parameters, lr, fused=True)
        for parameters in (
            discriminator.parameters(),
            [*generator.parameters(), *layer.parameters()],
        )
    ]

    def batches(epochs: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for _ in range(epochs):
            for nodes in linked[torch.randperm(len(linked))].split(BATCH_SIZE):
                draws = torch.randint(2**40, (len(nodes), SAMPLES))
                edges = rowptr[nodes, None] + draws % degree[nodes, None]
                yield nodes, relations[edges], targets[edges]

    def generate(nodes: Tensor, relation: Tensor) -> Tensor:
        mean = generator(nodes, relation)
        return F.leaky_relu(layer(mean + torch.randn_like(mean)), 0.2)

    while True:
        for nodes, relation, target in batches(1 if is_quick() else 15):
            with torch.no_grad():
                fake = generate(nodes, relation)
            shift = torch.randint_like(relation, 1, max(num_relations, 2))
            both = torch.cat([relation, (relation + shift) % num_relations], dim=1)
            right, wrong = discriminator(nodes, both).chunk(2, dim=1)
            real = F.embedding(target, discriminator.table)
            logits = torch.stack([-right * real, wrong * real, right * fake]).sum(-1)
            descend(optimizers[0], F.softplus(logits).sum())
        yield Fitted(graph.schema.split_by_type(discriminator.table.detach().clone()))
        for nodes, relation, _ in batches(5):
            with torch.no_grad():
                judge = discriminator(nodes, relation)
            loss = F.softplus(-(judge * generate(nodes, relation)).sum(-1)).sum()
            used = (F.embedding(nodes, generator.table), generator.matrices, layer.weight)
            descend(optimizers[1], loss + PENALTY * sum(p.square().sum() for p in used))
        yield Fitted(graph.schema.split_by_type(generator.table.detach().clone()))
