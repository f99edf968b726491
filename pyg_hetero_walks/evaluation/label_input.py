"""Reads users' labels and masks."""

from typing import Any

import numpy as np
import torch

from ..graph import NodeIndex, Schema


def read_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Classes [nodes] or 0s and 1s [nodes, classes], and which nodes' labels are known.

    They are unknown where `y` is negative or NaN.
    """
    given = torch.as_tensor(y).detach().cpu()
    values = (given.squeeze(1) if given.dim() == 2 else given).double().nan_to_num(-1).numpy()
    if values.ndim == 1 and (values == values.round()).all():
        return values.astype(np.int64), values >= 0
    if values.ndim == 2 and ((values < 0) | (values == 0) | (values == 1)).all():
        return (values == 1).astype(np.int8), values.min(1, initial=0) >= 0
    raise ValueError(
        "'y' must hold one integer class per node, or a row of 0s and 1s with a column per class, "
        "and -1 for a node without a label"
    )


def chosen_nodes(
    labels: np.ndarray, known: np.ndarray, node_type: str, mask: NodeIndex
) -> np.ndarray:
    """The labelled nodes of a mask or of ids. Without one, a row of 0s counts as no label."""
    if mask is None:
        return np.flatnonzero(known & labels.any(1) if labels.ndim == 2 else known)
    ids = np.unique(Schema((node_type,), (len(known),), (), (), ()).global_ids(node_type, mask))
    return ids[known[ids]]


def require_two_classes(labels: np.ndarray, node_type: str) -> None:
    if len(labels) == 0 or (labels == labels[0]).all():
        raise ValueError(f"'y' of {node_type!r} has fewer than two classes among the chosen nodes")
