"""Node classification and clustering."""

from collections.abc import Iterator

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, normalized_mutual_info_score
from threadpoolctl import threadpool_limits
from torch import Tensor

from ..checks import Embeddings, check_float, check_int, checked_vectors
from .score import Score, summarize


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
        y: One class per node. Nodes with a negative class are left out.
        train_share: The share of the nodes to train on, with at least one of each class.
        masks: A fixed (train, test) split to use instead.
        normalize: Scale every vector to length 1 first. Turn it off for role embeddings.
        C: The inverse of the regularisation strength.
    """
    x, classes, labelled = _labelled(embeddings, node_type, y, normalize)
    check_float("C", C, positive=True)
    splits = (
        _random_splits(classes, train_share, repeats, seed)
        if masks is None
        else iter([_fixed_split(masks, labelled)])
    )

    def score(train: np.ndarray, test: np.ndarray) -> dict[str, float]:
        predicted = (
            LogisticRegression(C=C, max_iter=1000).fit(x[train], classes[train]).predict(x[test])
        )
        accuracy = float(np.mean(predicted == classes[test]))
        macro_f1 = f1_score(classes[test], predicted, average="macro")
        # With one class per node, micro-F1 is accuracy.
        return {"accuracy": accuracy, "micro_f1": accuracy, "macro_f1": macro_f1}

    # The solver's many small products run several times slower when BLAS spreads them.
    with threadpool_limits(1):
        return summarize(score(train, test) for train, test in splits)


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
    x, classes, _ = _labelled(embeddings, node_type, y, normalize)
    states = np.random.default_rng(check_int("seed", seed, 0)).integers(
        2**31, size=check_int("repeats", repeats)
    )
    runs = (KMeans(len(np.unique(classes)), n_init=3, random_state=state) for state in states)
    return summarize(
        {"nmi": normalized_mutual_info_score(classes, run.fit_predict(x))} for run in runs
    )


def _labelled(
    embeddings: Embeddings, node_type: str, y: Tensor, normalize: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    classes = torch.as_tensor(y).detach().cpu()
    classes = classes.squeeze(1) if classes.dim() == 2 else classes
    if classes.dim() != 1 or not (classes == classes.long()).all():
        raise ValueError("'y' must hold one integer class per node, and -1 for a node without")
    vectors = checked_vectors(embeddings, node_type, len(classes)).cpu()
    labelled = classes >= 0
    if len(classes[labelled].unique()) < 2:
        raise ValueError(f"'y' of {node_type!r} has fewer than two classes")
    x = torch.nn.functional.normalize(vectors[labelled]) if normalize else vectors[labelled]
    return x.numpy(), classes[labelled].long().numpy(), labelled.numpy()


def _random_splits(
    classes: np.ndarray, train_share: float, repeats: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    # scikit-learn's stratified split refuses a class of one node, and fewer nodes than classes.
    check_float("train_share", train_share, 1, positive=True)
    rng = np.random.default_rng(check_int("seed", seed, 0))
    num_train = round(train_share * len(classes))
    for _ in range(check_int("repeats", repeats)):
        order = rng.permutation(len(classes))
        train = np.zeros(len(classes), np.bool_)
        train[order[:num_train]] = True
        train[order[np.unique(classes[order], return_index=True)[1]]] = True
        if train.all():
            raise ValueError(f"train_share={train_share} leaves no node to score. Lower it")
        yield train, ~train


def _fixed_split(
    masks: tuple[Tensor, Tensor], labelled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    if len(masks) != 2 or any(m.dtype != torch.bool or m.shape != labelled.shape for m in masks):
        raise ValueError("'masks' must be two boolean tensors with one entry per node")
    train, test = (mask.cpu().numpy()[labelled] for mask in masks)
    if (train & test).any():
        raise ValueError(f"{(train & test).sum()} nodes are in both the train and the test mask")
    return train, test
