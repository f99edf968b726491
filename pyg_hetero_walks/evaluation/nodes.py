"""Node classification and clustering."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, normalized_mutual_info_score
from torch import Tensor

from ..checks import Embeddings, check_float, check_int, checked_vectors
from ..kernels.threads import serial_libraries, stream_map
from .label_input import chosen_nodes, read_labels, require_two_classes
from .score import Score, summarize

Split = tuple[np.ndarray, np.ndarray]


@serial_libraries()
def node_classification(
    embeddings: Embeddings,
    node_type: str,
    y: Tensor,
    *,
    train_share: float = 0.2,
    masks: tuple[Tensor, Tensor] | None = None,
    repeats: int = 10,
    normalize: bool = True,
    C: float = 3.0,
    seed: int = 0,
) -> dict[str, Score]:
    """The "accuracy", "micro_f1" and "macro_f1" of logistic regression over random splits.

    Args:
        y: One class per node, or [nodes, classes] of 0s and 1s. Then a class is predicted where
            its probability is over a half, and accuracy counts the nodes that are wholly right.
            Nodes with a negative class are left out and, without `masks`, rows of 0s too.
        train_share: The share of the nodes to train on, with at least one of each class.
        masks: A fixed (train, test) split to use instead, as masks or as ids.
        normalize: Scale every vector to length 1 first. Turn it off for role embeddings.
        C: The inverse of the regularisation strength.
    """
    labels, known = read_labels(y)
    x = _vectors(embeddings, node_type, len(labels), normalize)
    check_float("C", C, positive=True)
    if masks is None:
        nodes = chosen_nodes(labels, known, node_type, None)
        require_two_classes(labels[nodes], node_type)
        splits = list(_random_splits(labels, nodes, train_share, repeats, seed))
    else:
        splits = [_fixed_split(masks, labels, known, node_type)]

    def score(split: Split) -> dict[str, float]:
        train, test = split
        columns = labels[train].reshape(len(train), -1).T
        predicted = np.stack([_predicted(x[train], own, x[test], C) for own in columns], axis=1)
        pair = (labels[test], predicted.reshape(labels[test].shape))
        return {"accuracy": accuracy_score(*pair)} | {
            f"{mean}_f1": f1_score(*pair, average=mean, zero_division=0)
            for mean in ("micro", "macro")
        }

    return _side_by_side(score, splits)


@serial_libraries()
def node_clustering(
    embeddings: Embeddings,
    node_type: str,
    y: Tensor,
    *,
    repeats: int = 5,
    normalize: bool = True,
    seed: int = 0,
) -> dict[str, Score]:
    """The "nmi" between `y` and k-means with as many clusters as there are classes."""
    labels, known = read_labels(y)
    if labels.ndim != 1:
        raise ValueError("For clusters, 'y' must hold one integer class per node")
    x, classes = _vectors(embeddings, node_type, len(labels), normalize)[known], labels[known]
    require_two_classes(classes, node_type)
    rng = np.random.default_rng(check_int("seed", seed, 0))

    def score(state: int) -> dict[str, float]:
        found = KMeans(len(np.unique(classes)), n_init=3, random_state=state).fit_predict(x)
        return {"nmi": normalized_mutual_info_score(classes, found)}

    return _side_by_side(score, rng.integers(2**31, size=check_int("repeats", repeats)).tolist())


def _side_by_side(
    score: Callable[[Any], dict[str, float]], repeats: Sequence[Any]
) -> dict[str, Score]:
    """A repeat's many small products run slower when spread, so each gets one thread."""
    return summarize(stream_map(serial_libraries()(score), repeats))


def _vectors(embeddings: Embeddings, node_type: str, count: int, normalize: bool) -> np.ndarray:
    vectors = checked_vectors(embeddings, node_type, count).cpu()
    return (torch.nn.functional.normalize(vectors) if normalize else vectors).numpy()


def _predicted(x: np.ndarray, classes: np.ndarray, asked: np.ndarray, C: float) -> np.ndarray:
    if (classes == classes[0]).all():
        return np.full(len(asked), classes[0])
    return LogisticRegression(C=C, max_iter=1000).fit(x, classes).predict(asked)


def _random_splits(
    labels: np.ndarray, nodes: np.ndarray, train_share: float, repeats: int, seed: int
) -> Iterator[Split]:
    # scikit-learn's stratified split refuses a class of one node, and fewer nodes than classes.
    check_float("train_share", train_share, 1, positive=True)
    rng = np.random.default_rng(check_int("seed", seed, 0))
    for _ in range(check_int("repeats", repeats)):
        order = rng.permutation(nodes)
        own, in_train = labels[order], np.arange(len(order)) < round(train_share * len(order))
        in_train[np.unique(own, return_index=True)[1] if own.ndim == 1 else own.argmax(0)] = True
        if in_train.all():
            raise ValueError(f"train_share={train_share} leaves no node to score. Lower it")
        yield np.sort(order[in_train]), np.sort(order[~in_train])


def _fixed_split(masks: Any, labels: np.ndarray, known: np.ndarray, node_type: str) -> Split:
    if len(masks) != 2 or any(mask is None for mask in masks):
        raise ValueError("'masks' must be two masks, or two tensors of ids: train and test")
    train, test = (chosen_nodes(labels, known, node_type, mask) for mask in masks)
    if shared := len(np.intersect1d(train, test)):
        raise ValueError(f"{shared} nodes are in both the train and the test mask")
    require_two_classes(labels[train], node_type)
    if len(test) == 0:
        raise ValueError("The test mask holds no labelled node")
    return train, test
