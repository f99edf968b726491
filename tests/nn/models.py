"""Every model of the registry, small, and in each of its variants."""

from functools import partial
from inspect import signature

import pytest
import torch

from pyg_hetero_walks import nn

MODELS = {}
for name, model_class in nn.MODELS.items():
    small = {"embedding_dim": 16, "seed": 0}
    if "solver" in signature(model_class).parameters:
        small["walks_per_node"] = 64
        MODELS[f"{name}-sgd"] = partial(model_class, solver="sgd", **small)
    MODELS[name] = partial(model_class, **small)
TRAINED = {name: make for name, make in MODELS.items() if hasattr(make.func, "loss")}

every_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
every_trained_model = pytest.mark.parametrize("make", TRAINED.values(), ids=TRAINED)


def fitted(model, epochs=3, **options):
    if hasattr(model, "loss"):
        options["epochs"] = epochs
    return model.fit(progress=False, **options)


def assert_same_vectors(a, b):
    torch.testing.assert_close(a.embeddings(), b.embeddings(), rtol=0, atol=0)
