from functools import partial

import pytest
import torch

from pyg_hetero_walks.nn import CHAWE, HAWE, RFRL

SMALL = {"embedding_dim": 16, "seed": 0}
MODELS = {
    "rfrl": partial(RFRL, **SMALL),
    "hawe": partial(HAWE, walks_per_node=64, **SMALL),
    "chawe": partial(CHAWE, walks_per_node=64, **SMALL),
    "hawe-sgd": partial(HAWE, walks_per_node=64, solver="sgd", **SMALL),
    "chawe-sgd": partial(CHAWE, walks_per_node=64, solver="sgd", **SMALL),
}
every_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def fitted(model, epochs=3, **options):
    return model.fit(epochs, progress=False, **options)


def assert_same_vectors(a, b):
    torch.testing.assert_close(a.embeddings(), b.embeddings(), rtol=0, atol=0)
