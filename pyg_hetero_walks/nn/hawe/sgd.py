"""HAWE's "sgd" solver: the paper's PV-DM with a hierarchical softmax."""

import copy
import heapq
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import Parameter

from ...sampler import AnonymousWalkSampler
from ...sampler.keys import derive_key
from ..ops import fill_uniform, gather_dot, reused_memory, sparse_matmul, sparse_rows
from ..train.checkpoint import Run
from ..train.loop import Training, train
from ..train.optimizer import adagrad_step
from ..train.schedule import Job, Recipe
from .solver import Solver

RECIPE = Recipe(
    table_lr=0.04, matrix_lr=0.01, batch_size=256, min_epochs=30, min_rounds_per_epoch=6
)
# Adagrad slows sooner under trained weights. At this rate, vectors get as long as in `fit`.
_INFERENCE_LR = 0.06
_TARGETS_PER_NODE = 64
_OUTPUT_START = 0.1
_WORD_START = 0.01


class HuffmanTree(NamedTuple):
    """Token `t` is reached through the forks `fork[ptr[t]:ptr[t + 1]]`, turning by `sign`."""

    ptr: np.ndarray
    fork: np.ndarray
    sign: np.ndarray

    @classmethod
    def build(cls, frequency: np.ndarray) -> "HuffmanTree":
        num_tokens = len(frequency)
        heap = [(count, token) for token, count in enumerate(frequency.tolist())]
        heapq.heapify(heap)
        parent, turn = np.full(2 * num_tokens - 1, -1), np.zeros(2 * num_tokens - 1, np.int8)
        for merged in range(num_tokens, 2 * num_tokens - 1):
            (left_count, left), (right_count, right) = heapq.heappop(heap), heapq.heappop(heap)
            parent[left] = parent[right] = merged
            turn[left], turn[right] = 1, -1
            heapq.heappush(heap, (left_count + right_count, merged))

        levels = [np.arange(num_tokens)]
        while (levels[-1] >= 0).any():
            levels.append(np.where(levels[-1] >= 0, parent[levels[-1]], -1))
        path = np.stack(levels, axis=1)
        below, above = path[:, :-1], path[:, 1:]
        real = above >= 0
        ptr = np.concatenate([[0], real.sum(1).cumsum()])
        return cls(ptr, (above[real] - num_tokens).astype(np.int32), turn[below[real]])


class SGDBatch(NamedTuple):
    """Some walks of each node as targets, each with the walks around it as its context.

    Attributes:
        node: The sorted nodes.
        target: [targets] The tokens to predict.
        context: [targets, tokens] How often each token is in a target's window.
        node_of_turn, target_of_turn, fork, sign: One entry per turn on the way to a target.
    """

    node: Tensor
    target: Tensor
    context: csr_array
    node_of_turn: Tensor
    target_of_turn: Tensor
    fork: Tensor
    sign: Tensor
    num_tokens: int


class SGDBatches:
    def __init__(self, sampler: AnonymousWalkSampler, tree: HuffmanTree, window: int) -> None:
        self.sampler, self.tree = sampler, tree
        self.window = min(window, sampler.walker.walks_per_node)

    def __getitem__(self, job: Job) -> SGDBatch:
        node, window, tree = np.sort(job.starts), self.window, self.tree
        tokens = np.concatenate(list(self.sampler.stream_tokens(node, job.key)))
        num_walks = tokens.shape[1]
        # The walks are independent, so evenly spaced targets are as good as random ones.
        places = np.linspace(0, num_walks, min(_TARGETS_PER_NODE, num_walks), False).astype(int)
        row, column = np.nonzero(tokens[:, places] >= 0)
        target = tokens[row, places[column]]

        padded = np.pad(tokens, ((0, 0), (window, window)), constant_values=-1)
        around = np.delete(np.arange(2 * window + 1), window)
        context = padded.take((row * padded.shape[1] + places[column])[:, None] + around)
        rowptr = np.arange(len(target) + 1) * len(around)
        is_known = (context >= 0).astype(np.float32).ravel()

        depth = np.diff(tree.ptr)[target]
        target_of_turn = np.arange(len(target), dtype=np.int32).repeat(depth)
        turn = np.arange(len(target_of_turn)) + (tree.ptr[target] - depth.cumsum() + depth).repeat(
            depth
        )
        return SGDBatch(
            torch.from_numpy(node),
            torch.from_numpy(target),
            sparse_rows(rowptr, context.clip(min=0).ravel(), is_known, len(self.sampler.lexicon)),
            torch.from_numpy(row.astype(np.int32).repeat(depth)),
            torch.from_numpy(target_of_turn),
            torch.from_numpy(tree.fork.take(turn)[:, None]),
            torch.from_numpy(tree.sign.take(turn)),
            len(self.sampler.lexicon),
        )


class SGDSolver(Solver):
    """Predicts a walk's token from its node's vector and the sum of its context's vectors.

    The paper's output weights of 2d entries per fork are `node_output` and `context_output`.
    """

    reads_counts = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.tree = HuffmanTree.build(self.vocabulary.frequency)
        num_forks, dim = len(self.pattern_vectors) - 1, self.options.embedding_dim
        self.node_output = Parameter(torch.empty(num_forks, dim))
        self.context_output = Parameter(torch.empty(num_forks, dim))
        self.output_bias = Parameter(torch.empty(num_forks))

    def initialize(self, generator: torch.Generator) -> None:
        fill_uniform(self.pattern_vectors, _WORD_START, generator)
        fill_uniform(self.node_output, _OUTPUT_START, generator)
        self.context_output.zero_()
        self.output_bias.zero_()

    def loss(self, z: Tensor, batch: SGDBatch) -> Tensor:
        """The mean negative log-probability of the targets: equations 1 to 3."""
        fork = batch.fork.to(z.device)
        context = sparse_matmul(batch.context, self.pattern_vectors)
        logits = gather_dot(z, self.node_output, batch.node_of_turn.to(z.device), fork)
        logits = logits + gather_dot(
            context, self.context_output, batch.target_of_turn.to(z.device), fork
        )
        logits = logits.squeeze(1) + self.output_bias.index_select(0, fork.squeeze(1))
        return -F.logsigmoid(batch.sign.to(logits) * logits).sum() / max(len(batch.target), 1)

    def batches(self) -> SGDBatches:
        return SGDBatches(self.sampler, self.tree, self.options.window)

    def fit(self, table: Tensor, training: Training, run: Run) -> None:
        train(training, run)

    @reused_memory()
    @torch.enable_grad()
    def embed(self, sampler: AnonymousWalkSampler, nodes: np.ndarray, key: int) -> Tensor:
        """Trains the nodes' vectors, as `fit` does, under a frozen twin of this solver."""
        frozen, batches = copy.copy(self), SGDBatches(sampler, self.tree, self.options.window)
        frozen._parameters = {n: Parameter(p.detach(), False) for n, p in self.named_parameters()}
        out = self.node_output.new_zeros(sampler.graph.schema.total_nodes, self.node_output.size(1))
        for first in range(0, len(nodes), RECIPE.batch_size):
            own = nodes[first : first + RECIPE.batch_size]
            z = out.new_zeros(len(own), out.size(1), requires_grad=True)
            squares, rows = z.new_zeros(len(z)), torch.arange(len(z), device=z.device)
            for epoch in range(RECIPE.min_epochs):
                batch = batches[Job(own, derive_key(key, "embed", first, epoch))]
                (gradient,) = torch.autograd.grad(frozen.loss(z, batch), z)
                adagrad_step(z.detach(), squares, rows, gradient, _INFERENCE_LR)
            out[torch.from_numpy(own)] = z.detach()
        return out
