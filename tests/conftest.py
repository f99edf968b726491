import random

import pytest
import torch
from hypothesis import HealthCheck, settings

from benchmarks.graphs import RAW_COPIES, load_dataset

settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded_and_on_one_thread():
    torch.manual_seed(0)
    random.seed(0)  # PyG draws negative samples from it.
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def real_dataset(tmp_path_factory):
    """Loads a published graph from local copies of its raw files. Nothing is downloaded."""
    shared_root = tmp_path_factory.mktemp("datasets")

    def load(name, root=shared_root, **options):
        if not (RAW_COPIES / name).is_dir():
            pytest.skip(f"no raw files for {name}: set HETERO_WALKS_RAW to a folder that has them")
        return load_dataset(name, root, **options)

    return load
