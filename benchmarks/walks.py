"""Walk rates against peers, each through its own public call, on a graph that is already built."""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from types import ModuleType

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.nn import MetaPath2Vec
from torch_geometric.nn.models.metapath2vec import sample

from pyg_hetero_walks.graph import TypedGraph
from pyg_hetero_walks.sampler import AnonymousWalkSampler, WalkSampler

from .graphs import load_graph
from .harness import Experiment, Row, Run, best_time, is_quick, main

LENGTH = 40
METAPATH = [("n0", "to", "n1"), ("n1", "rev_to", "n0")]
NUM_WALKS = 200_000

# A walker takes the start nodes, all of the first type, and returns how many steps it took.
Walker = Callable[[Tensor], int]


def _full(task: Callable[[Tensor], object]) -> Walker:
    def walk(starts: Tensor) -> int:
        task(starts)
        return len(starts) * LENGTH

    return walk


def ours(data: HeteroData, mode: str) -> Walker:
    first_type = data.node_types[0]
    if mode == "counts":
        counter = AnonymousWalkSampler(data, 6, 1024, seed=0)
        return lambda starts: (
            6 * 1024 * len(counter.sample_counts(first_type, starts[: len(starts) // 100 + 1]))
        )
    for store in data.edge_stores:
        store.weight = torch.rand(store.num_edges) + 0.1
    options = {
        "uniform": {},
        "metapath": {"metapath": METAPATH},
        "weighted": {"weight_attr": "weight"},
        "biased": {"bias": "balanced"},
    }[mode]
    sampler = WalkSampler(data, LENGTH, seed=0, **options)
    return _full(lambda starts: sampler.sample(first_type, starts))


def pyg(data: HeteroData, mode: str) -> Walker:
    """`MetaPath2Vec`'s own step function, without the cutting into windows that follows it."""
    graph = TypedGraph(data)
    num_nodes = graph.schema.total_nodes
    if mode == "metapath":
        counts = dict(graph.schema.named_counts)
        model = MetaPath2Vec(graph.edge_index_dict(), 1, METAPATH, LENGTH, 2, num_nodes_dict=counts)
        tables = [
            (model.rowptr_dict[e], model.col_dict[e], model.rowcount_dict[e]) for e in METAPATH
        ]
    else:
        rowptr = torch.from_numpy(graph.rowptr)
        tables = [(rowptr, torch.from_numpy(graph.col).long(), rowptr.diff())]

    def walk(starts: Tensor) -> Tensor:
        nodes = [starts]
        for step in range(LENGTH):
            nodes.append(sample(*tables[step % len(tables)], nodes[-1], 1, num_nodes).view(-1))
        return torch.stack(nodes, dim=-1)

    return _full(walk)


def sparse(data: HeteroData, mode: str) -> Walker:
    from torch_sparse import SparseTensor

    graph = TypedGraph(data)
    size = (graph.schema.total_nodes,) * 2
    matrix = SparseTensor(
        rowptr=torch.from_numpy(graph.rowptr),
        col=torch.from_numpy(graph.col).long(),
        sparse_sizes=size,
        is_sorted=True,
    )
    return _full(lambda starts: matrix.random_walk(starts, LENGTH))


def dgl_walker(data: HeteroData, mode: str) -> Walker:
    # DGL 2.1 ships its graphbolt part only for much older torch versions, and walks do not use it.
    sys.modules["dgl.graphbolt"] = ModuleType("dgl.graphbolt")
    import dgl

    graph = TypedGraph(data)
    if mode == "metapath":
        edges = {name: tuple(pairs) for name, pairs in graph.edge_index_dict().items()}
        typed = dgl.heterograph(edges, dict(graph.schema.named_counts))
        return _full(
            lambda starts: dgl.sampling.random_walk(
                typed, starts, metapath=METAPATH * (LENGTH // 2)
            )
        )
    flat = dgl.graph(
        ("csr", (torch.from_numpy(graph.rowptr), torch.from_numpy(graph.col).long(), []))
    )
    return _full(lambda starts: dgl.sampling.random_walk(flat, starts, length=LENGTH))


def ensmallen_walker(data: HeteroData, mode: str) -> Walker:
    """It picks its own start nodes."""
    import os

    os.environ["RAYON_NUM_THREADS"] = str(torch.get_num_threads())
    from ensmallen import GraphBuilder

    graph, builder = TypedGraph(data), GraphBuilder(directed=False)
    source = np.arange(graph.schema.total_nodes).repeat(np.diff(graph.rowptr))
    for i, j in zip(
        source[source < graph.col].tolist(), graph.col[source < graph.col].tolist(), strict=True
    ):
        builder.add_edge(str(i), str(j))
    built = builder.build()
    built.enable()
    return _full(
        lambda starts: built.random_walks(
            walk_length=LENGTH + 1, quantity=len(starts), iterations=1
        )
    )


WALKERS = {
    "ours": (ours, "pyg_hetero_walks", ("uniform", "metapath", "weighted", "biased", "counts")),
    "PyG": (pyg, "torch_geometric", ("uniform", "metapath")),
    "torch_sparse": (sparse, "torch_sparse", ("uniform",)),
    "DGL": (dgl_walker, "dgl", ("uniform", "metapath")),
    "ensmallen": (ensmallen_walker, "ensmallen", ("uniform",)),
}


def rate(run: Run) -> Row:
    """A peer that is not installed is skipped."""
    build, package, modes = WALKERS[run.method]
    if run.setting not in modes or find_spec(package) is None:
        return {}
    data = load_graph(run.dataset)
    walk = build(data, run.setting)
    starts = torch.randint(data.node_stores[0].num_nodes, (100 if is_quick() else NUM_WALKS,))
    return {"million_steps_per_second": walk(starts) / best_time(lambda: walk(starts), 7) / 1e6}


MODES = ("counts", "weighted", "biased", "metapath", "uniform")
EXPERIMENTS = {
    "rate": Experiment(
        rate, ("er-10000", "er-4000000"), list(WALKERS), MODES, WALKERS, (1, 2), "er-100"
    ),
    "awkward": Experiment(
        rate, ("hub", "many-types", "epinions"), ["ours"], (*MODES[:3], "uniform"), ["ours"]
    ),
}

if __name__ == "__main__":
    main("walks", EXPERIMENTS)
