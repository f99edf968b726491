"""The same fits on a machine's CPU and on its GPU."""

import torch
from torch_geometric.data import HeteroData

from pyg_hetero_walks.nn import RFRL, HeteroSpectral

from .graphs import load_graph
from .harness import Experiment, Row, Run, main, measured

MODELS = {"HeteroSpectral": HeteroSpectral, "RFRL": RFRL}


def fit(run: Run) -> Row:
    """From a `HeteroData` on the device that the setting names, to every type's vectors."""

    def vectors(data: HeteroData) -> float:
        model = MODELS[run.method](data, seed=run.seed).fit(progress=False)
        return sum(float(z.sum()) for z in model.embeddings().values())  # Waits for the device.

    vectors(load_graph("er-5000").to(run.setting))
    data, row = load_graph(run.dataset).to(run.setting), {}
    with measured(row):
        vectors(data)
    if run.setting == "cuda":
        row["gpu"] = torch.cuda.get_device_name()
        row["gpu_mb"] = torch.cuda.max_memory_allocated() / 2**20
    return row


EXPERIMENTS = {
    "fit": Experiment(
        fit, ("dense-10000", "dense-100000", "dense-1000000"), MODELS, ("cuda", "cpu"), MODELS, [8]
    )
}

if __name__ == "__main__":
    main("gpu", EXPERIMENTS)
