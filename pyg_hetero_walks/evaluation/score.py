"""A score over repeats."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np


class Score(NamedTuple):
    """The mean and the standard deviation over repeats."""

    mean: float
    std: float

    def __repr__(self) -> str:
        return f"{self.mean:.3f} ± {self.std:.3f}"


def summarize(repeats: Iterable[Mapping[str, float]]) -> dict[str, Score]:
    runs = list(repeats)
    columns = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    return {name: Score(float(x.mean()), float(x.std())) for name, x in columns.items()}
