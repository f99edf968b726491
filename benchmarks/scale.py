"""Time and memory of every entry point, on graphs that played no part in choosing defaults."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import torch
from torch_geometric.data import HeteroData
from torch_geometric.loader import NodeLoader
from torch_geometric.transforms import ToUndirected

from pyg_hetero_walks import from_tables, transforms
from pyg_hetero_walks.evaluation import link_prediction, nearest_nodes, split_links, top_links
from pyg_hetero_walks.evaluation.labels import predict_labels
from pyg_hetero_walks.graph import TypedGraph
from pyg_hetero_walks.nn import CHAWE, HAWE, RFRL, HeteroSpectral, LinkRanker
from pyg_hetero_walks.sampler import TypeAwareBiasedSampler, WalkNeighborSampler

from .graphs import load_graph
from .harness import Experiment, Row, Run, main, measured
from .methods import fitted, warm_up

MODELS = {"HeteroSpectral": HeteroSpectral, "RFRL": RFRL, "HAWE": HAWE, "CHAWE": CHAWE}
_FEWER_WALKS = {"RFRL": {"walk_length": 10}} | {
    m: {"walks_per_node": 128} for m in ("HAWE", "CHAWE")
}


def fit(run: Run) -> Row:
    """The setting lists arguments of the model. The run ends with every type's vectors."""
    options = {
        name: int(value) for name, value in (item.split("=") for item in run.setting.split())
    }
    data, row = load_graph(run.dataset), {}
    if options.pop("fewer_walks", 0):
        options |= _FEWER_WALKS.get(run.method, {})
    warm_up(MODELS[run.method])
    with measured(row):
        vectors = fitted(MODELS[run.method](data, seed=run.seed, **options)).embeddings()
    edges_mb, vectors_mb = (
        sum(t.nbytes for t in d.values()) / 2**20 for d in (data.edge_index_dict, vectors)
    )
    return row | {
        "edges": data.num_edges,
        "memory_ratio": (row["peak_mb"] + edges_mb) / (edges_mb + vectors_mb),
    }


def _own_loop(data: HeteroData) -> None:
    model = RFRL(data, seed=0)
    optimizer = model.optimizer()
    for batch in model.loader(batch_size=256, shuffle=True):
        optimizer.zero_grad()
        model.loss(batch).backward()
        optimizer.step()
    model.embeddings()


def _csv_files(data: HeteroData, folder: Path) -> dict[tuple[str, str, str], Path]:
    files = {edge_type: folder / f"r{i}.csv" for i, edge_type in enumerate(data.edge_types)}
    for edge_type, path in files.items():
        pyarrow.csv.write_csv(
            pa.table(list(data[edge_type].edge_index.contiguous().numpy()), edge_type[::2]), path
        )
    return files


def _entry_point(name: str, data: HeteroData, folder: Path) -> Callable[[], object]:
    """Does what precedes the call, and returns the call."""
    largest = max(data.edge_types, key=lambda edge_type: data[edge_type].num_edges)
    some = torch.arange(min(1000, data[largest[0]].num_nodes))
    if hasattr(transforms, name):
        options = {"remove": 0.1, "add": 0.1} if name == "PerturbEdges" else {}
        return lambda: getattr(transforms, name)(**options)(data)
    if name == "NodeLoader":
        both_ways = ToUndirected()(data)
        return lambda: list(
            NodeLoader(
                both_ways, WalkNeighborSampler(both_ways), (largest[0], some), batch_size=256
            )
        )
    if name == "HAWE.embed":
        roles = HAWE(data, seed=0).fit(progress=False)
        return lambda: roles.embed(data)
    if name in ("from_tables", "hetero-walks embed"):
        files = _csv_files(data, folder)
        command = [
            sys.executable,
            "-m",
            "pyg_hetero_walks",
            "embed",
            *files.values(),
            *(f"--types={path.stem}={s},{t}" for (s, _, t), path in files.items()),
            "--overwrite",
            "--out",
            folder / "out",
        ]
        environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
        if name == "from_tables":
            return lambda: from_tables(files)
        return lambda: subprocess.run(command, env=environment, check=True, capture_output=True)
    if name == "LinkRanker top_links":
        ranker = LinkRanker(data, largest, seed=0).fit(progress=False)
        return lambda: top_links(ranker, largest, some)
    if name in ON_A_MODEL:
        split = split_links(data, largest)
        model = fitted(HeteroSpectral(split.train, seed=0))
        vectors, y = model.embeddings(), torch.arange(data[largest[0]].num_nodes) % 5
        return {
            "HeteroSpectral.embed": lambda: model.embed(data),
            "HeteroSpectral.refit": lambda: model.refit(data, progress=False),
            "save and load": lambda: (
                model.save(folder / "m") or model.load(folder / "m", split.train)
            ),
            "predict_labels": lambda: predict_labels(vectors, largest[0], y, some),
            "link_prediction": lambda: link_prediction(model.score, split, repeats=1),
            "nearest_nodes": lambda: nearest_nodes(vectors, largest[0], some),
            "top_links": lambda: top_links(model, largest, some),
        }[name]
    return {
        "TypedGraph": lambda: TypedGraph(data),
        "TypeAwareBiasedSampler": lambda: TypeAwareBiasedSampler(data).sample(largest[0], some),
        "split_links": lambda: split_links(data, largest),
        "HeteroSpectral.fit": lambda: fitted(HeteroSpectral(data, seed=0)).embeddings(),
        "LinkRanker.fit": lambda: LinkRanker(data, largest, seed=0).fit(progress=False),
        "RFRL.fit": lambda: RFRL(data, seed=0).fit(progress=False).embeddings(),
        "RFRL, own loop": lambda: _own_loop(data),
        "HAWE.fit": lambda: HAWE(data, seed=0).fit(progress=False).embeddings(),
    }[name]


def entry_points(run: Run) -> Row:
    row: Row = {}
    with tempfile.TemporaryDirectory() as folder:
        if run.method != "hetero-walks embed":
            _entry_point(run.method, load_graph("er-100"), Path(folder))()
        call = _entry_point(run.method, load_graph(run.dataset), Path(folder))
        with measured(row):
            call()
    return row


_START_UP = """
import time, torch_geometric
start = time.perf_counter()
import pyg_hetero_walks.transforms
from pyg_hetero_walks.datasets import pinwheel_graph
from pyg_hetero_walks.nn import CHAWE, HAWE, RFRL, HeteroSpectral, LinkRanker
imported = time.perf_counter()
for model in (RFRL, HAWE, CHAWE):
    model(pinwheel_graph(), 8).fit(1, progress=False).embeddings()
print(imported - start, time.perf_counter() - imported)
"""


def start_up(run: Run) -> Row:
    """Our import after PyG's, and the first use of all models with an empty and a full cache."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        outputs = [
            subprocess.check_output([sys.executable, "-c", _START_UP], env=environment).split()
            for _ in range(2)
        ]
    return {
        "import": float(outputs[1][0]),
        "first_ever_use": float(outputs[0][1]),
        "later_first_use": float(outputs[1][1]),
    }


ON_A_MODEL = (
    "HeteroSpectral.embed",
    "HeteroSpectral.refit",
    "save and load",
    "predict_labels",
    "link_prediction",
    "nearest_nodes",
    "top_links",
)
ENTRY_POINTS = (
    "TypedGraph",
    "TypeAwareBiasedSampler",
    "NodeLoader",
    "AddTypeAwareWalks",
    "AddAnonymousWalks",
    "AddAnonymousWalkPE",
    "PerturbEdges",
    "HeteroSpectral.fit",
    "RFRL.fit",
    "RFRL, own loop",
    "LinkRanker.fit",
    "LinkRanker top_links",
    "HAWE.fit",
    "HAWE.embed",
    "split_links",
    *ON_A_MODEL,
    "from_tables",
    "hetero-walks embed",
)
EXPERIMENTS = {
    "entry_points": Experiment(
        entry_points,
        ("er-1000", "epinions", "hub", "many-types"),
        ENTRY_POINTS,
        once=ENTRY_POINTS,
        quick_dataset="er-100",
    ),
    "fit": Experiment(
        fit,
        ("dense-100000", "dense-1000000"),
        list(MODELS),
        once=MODELS,
        threads=(1, 2),
        quick_dataset="er-100",
    ),
    "huge": Experiment(
        fit,
        ["dense-10000000"],
        list(MODELS),
        ["embedding_dim=64 fewer_walks=1"],
        once=MODELS,
        threads=[2],
        quick_dataset="er-100",
    ),
    "start_up": Experiment(start_up, ["pinwheel"], ["ours"], once=["ours"]),
}

if __name__ == "__main__":
    main("scale", EXPERIMENTS)
