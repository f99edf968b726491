"""Walk rates against peers, each through its own public call, on a graph that is already built."""

import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np
import pyarrow as pa
import pyarrow.csv
import torch
from numba import njit
from scipy.sparse import csr_array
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
        "restart": {"restart": 0.15},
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
    return ensmallen_walkers(TypedGraph(data))(1, 1)


def ensmallen_walkers(graph: TypedGraph) -> Callable[[float, float], Walker]:
    """It picks its own start nodes. Its default approximates steps from nodes of high degree."""
    os.environ["RAYON_NUM_THREADS"] = str(torch.get_num_threads())
    from ensmallen import Graph

    size = (graph.schema.total_nodes,) * 2
    edges = csr_array((np.ones(graph.num_edges, np.bool_), graph.col, graph.rowptr), size)
    edges = edges.sorted_indices().tocoo()
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "edges.csv"))
        pyarrow.csv.write_csv(pa.table({"source": edges.row, "target": edges.col}), path)
        built = Graph.from_csv(
            edge_path=path,
            edge_list_separator=",",
            sources_column_number=0,
            destinations_column_number=1,
            edge_list_numeric_node_ids=True,
            edge_list_is_complete=True,
            edge_list_is_sorted=True,
            edge_list_is_correct=True,
            edge_list_may_contain_duplicates=False,
            load_edge_list_in_parallel=False,
            number_of_nodes=size[0],
            number_of_edges=graph.num_edges,
            directed=False,
            verbose=False,
        )
    built.enable()
    return lambda p, q: _full(
        lambda starts: built.random_walks(
            walk_length=LENGTH + 1,
            quantity=len(starts),
            iterations=1,
            return_weight=1 / p,
            explore_weight=1 / q,
        )
    )


def fastnode2vec_walkers(graph: TypedGraph) -> Callable[[float, float], Walker]:
    """Its walk kernel in a compiled loop on every thread, which is faster than its public call."""
    from fastnode2vec.graph import _random_walk

    size = (graph.schema.total_nodes,) * 2
    rowptr = graph.rowptr.astype(np.int32)
    edges = csr_array(
        (np.ones(graph.num_edges, np.bool_), graph.col, rowptr), size
    ).sorted_indices()

    @njit(nogil=True)
    def walk_from(
        rowptr: np.ndarray, col: np.ndarray, p: float, q: float, starts: np.ndarray
    ) -> int:
        steps = 0
        for start in starts:
            steps += len(_random_walk(rowptr, col, LENGTH + 1, p, q, start))
        return steps

    def walk(p: float, q: float, starts: Tensor) -> None:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            task = partial(walk_from, edges.indptr, edges.indices, float(p), float(q))
            list(pool.map(task, np.array_split(starts.numpy(), torch.get_num_threads())))

    return lambda p, q: _full(partial(walk, p, q))


def our_walkers(graph: TypedGraph) -> Callable[[float, float], Walker]:
    return lambda p, q: _full(partial(WalkSampler(graph, LENGTH, p=p, q=q, seed=0).sample, None))


SECOND_ORDER = {
    "ours": our_walkers,
    "ensmallen": ensmallen_walkers,
    "fastnode2vec": fastnode2vec_walkers,
}
P_AND_Q = ((1, 0.5), (1, 2), (0.25, 4), (4, 0.25))


def second_order(run: Run) -> Row:
    """All methods in one process, since building a large graph takes longer than the walks."""
    graph, row = TypedGraph(load_graph(run.dataset)), {}
    starts = torch.randint(graph.schema.total_nodes, (100 if is_quick() else NUM_WALKS // 10,))
    for name, build in SECOND_ORDER.items():
        if name == "ours" or find_spec(name) is not None:
            walkers = build(graph)
            for p, q in P_AND_Q:
                seconds = best_time(partial(walkers(p, q), starts), 3)
                row[f"{name} {p} {q}"] = len(starts) * LENGTH / seconds / 1e6
    return row


WALKERS = {
    "ours": (
        ours,
        "pyg_hetero_walks",
        ("uniform", "metapath", "weighted", "biased", "restart", "counts"),
    ),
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
    "second_order": Experiment(
        second_order, ("er-10000", "er-4000000"), ["ours"], ("",), ["ours"], (1, 2), "er-100"
    ),
    "awkward": Experiment(
        rate,
        ("hub", "many-types", "epinions"),
        ["ours"],
        (*MODES[:3], "restart", "uniform"),
        ["ours"],
    ),
}

if __name__ == "__main__":
    main("walks", EXPERIMENTS)
