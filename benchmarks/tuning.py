"""Gives a peer its settings and its length of training, by a search on validation data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import torch

from pyg_hetero_walks.evaluation import (
    LinkSplit,
    link_prediction,
    node_classification,
    split_links,
)

from .harness import is_quick, measured
from .task import Fitted, Task

# A score has risen if it beats the best so far by this much.
MIN_GAIN = 0.002
MAX_ROUNDS = 40
LABEL_SHARE = 0.2


class Trial(NamedTuple):
    score: float
    setting: dict[str, Any]
    rounds: int
    fitted: Fitted
    row: dict[str, Any]


class Tuned(NamedTuple):
    """Tries one option at a time, each through its values for as long as the score rises.

    The score is the mean of the AUC on a further tenth of the hidden relation, and the micro-F1
    within a fifth of the labelled nodes. The best trial is then repeated on the task's graph, and
    only that fit is timed. For roles, a trial that timed itself needs no repeat.

    Attributes:
        train: Takes the task and a setting, and yields its result after each round of training.
            It may time itself into `task.row`, to leave out its preparation.
        options: The values of each. The search starts from the first ones.
        patience: A trial ends after so many rounds without a rise.
    """

    train: Callable[..., Iterator[Fitted]]
    options: Mapping[str, Sequence[Any]]
    patience: int = 3

    def __call__(self, task: Task) -> Fitted:
        setting = {name: values[0] for name, values in self.options.items()}
        if is_quick():
            return self._fit(task, setting, 1)
        split = None if task.for_roles else split_links(task.data, task.hidden, seed=task.seed + 1)
        best = self._trial(task, split, setting)
        for name, values in self.options.items():
            for value in values[1:]:
                trial = self._trial(task, split, best.setting | {name: value})
                if trial.score < best.score + MIN_GAIN:
                    break
                best = trial
        chosen = ", ".join(f"{k}={v}" for k, v in (best.setting | {"rounds": best.rounds}).items())
        task.row.update(chosen=chosen, validation=best.score)
        if split is not None or "seconds" not in best.row:
            return self._fit(task, best.setting, best.rounds)
        task.row.update(best.row)
        return best.fitted

    def _fit(self, task: Task, setting: dict[str, Any], rounds: int) -> Fitted:
        torch.manual_seed(task.seed)
        own: dict[str, Any] = {}
        with measured(task.row):
            for latest in islice(self.train(task._replace(row=own), **setting), rounds):
                fitted = latest
        task.row.update(own)
        return fitted

    def _trial(self, task: Task, split: LinkSplit | None, setting: dict[str, Any]) -> Trial:
        torch.manual_seed(task.seed)
        task, best = task._replace(data=split.train if split else task.data, row={}), None
        for rounds, fitted in enumerate(islice(self.train(task, **setting), MAX_ROUNDS), 1):
            score = validation_score(fitted, task, split)
            if best is None or score >= best.score + MIN_GAIN:
                best = Trial(score, setting, rounds, fitted, task.row)
            elif rounds - best.rounds >= self.patience:
                break
        assert best is not None
        return best


def validation_score(fitted: Fitted, task: Task, split: LinkSplit | None) -> float:
    y, generator = task.data[task.labelled].y, torch.Generator().manual_seed(task.seed)
    y = y.where(torch.rand(len(y), generator=generator) < LABEL_SHARE, -1)
    # Training goes on from the same random state however often it is scored.
    with torch.random.fork_rng(devices=[]):
        scores = node_classification(
            fitted.embeddings,
            task.labelled,
            y,
            train_share=0.7,
            repeats=3,
            normalize=split is not None,
        )
        if split is None:
            return scores["micro_f1"].mean
        auc = link_prediction(fitted.scorer or fitted.embeddings, split, repeats=1)["auc"].mean
    return (scores["micro_f1"].mean + auc) / 2
