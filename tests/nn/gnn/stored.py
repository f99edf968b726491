"""The models in saved/. Run against version 0.1.0, this script wrote that file."""

from pathlib import Path

import torch

from pyg_hetero_walks.nn import HAN, HGT
from tests.helpers import BUYS, shop

PATH = Path(__file__).parent / "saved" / "state_dicts_0.1.0.pt"
CASES = {
    f"{model_class.__name__}-{name}": (model_class, options)
    for model_class in (HAN, HGT)
    for name, options in {
        "links": {},
        "labels": {"target": "user"},
        "directed": {"directed": True},
    }.items()
}


def build(case):
    data, (model_class, options) = shop(), CASES[case]
    data[BUYS].edge_weight = data[BUYS].w
    data["user"].x = torch.arange(10.0).view(5, 2) * 4
    data["user"].y = torch.tensor([0, 1, 0, 1, 0])
    data["user"].train_mask = data["user"].val_mask = torch.ones(5, dtype=torch.bool)
    more = {"max_neighbors": 2} if model_class is HAN else {}
    return model_class(data, 4, num_layers=1, heads=2, seed=0, **options, **more)


if __name__ == "__main__":
    models = {case: build(case).fit(3, progress=False) for case in CASES}
    torch.save({case: (m.state_dict(), m().detach()) for case, m in models.items()}, PATH)
