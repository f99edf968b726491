"""Pictures of embeddings and of walk patterns. They need the `plot` extra."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from torch import Tensor

from ..checks import Embeddings, FilePath, check_choice, check_int, checked_vectors
from .explanation import Contrast

_MARKERS = "osD^v"
_MAX_LEGEND_ENTRIES = 20


def new_figure(
    num_panels: int, width: float, height: float, columns: int | None = None
) -> tuple[Any, list[Any]]:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib, from the `plot` extra: pip install matplotlib"
        ) from error
    columns = min(columns or num_panels, num_panels)
    rows = -(-num_panels // columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained", dpi=110)
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(num_panels)]


def _literal(text: object) -> str:
    """matplotlib reads $...$ as a formula, and hides a label that starts with an underscore."""
    return str(text).replace("$", r"\$").replace("_", "\u200b_", str(text).startswith("_"))


def plot_embeddings(
    embeddings: Embeddings,
    labels: Mapping[str, Tensor | Sequence[Any]] | None = None,
    path: FilePath | None = None,
    *,
    method: str = "pca",
    max_points: int = 5000,
    ax: Any = None,
) -> Any:
    """Projects vectors to two dimensions and returns the matplotlib figure.

    Args:
        labels: A label per node, for the types to show. None shows all and colours by type.
        path: Where to save the picture.
        method: "pca", or the slower "tsne", which keeps neighbours together.
        max_points: A larger set is shown by a random sample.
        ax: Axes to draw on.
    """
    check_choice("method", method, ("pca", "tsne"))
    types = list(embeddings if labels is None else labels)
    parts = [
        checked_vectors(embeddings, t, None if labels is None else len(labels[t])).cpu()
        for t in types
    ]
    offsets = np.cumsum([0, *map(len, parts)])
    num_shown = min(check_int("max_points", max_points, 3), offsets[-1])
    if num_shown < 3 or any(part.size(1) < 2 for part in parts):
        raise ValueError("A plot needs at least 3 nodes and 2 dimensions")
    shown = np.sort(np.random.default_rng(0).choice(offsets[-1], num_shown, replace=False))
    rows = [
        ids - first
        for ids, first in zip(
            np.split(shown, np.searchsorted(shown, offsets[1:-1])), offsets, strict=False
        )
    ]
    x = torch.cat([part[ids] for part, ids in zip(parts, rows, strict=True)]).numpy()
    projection = (
        PCA(2, random_state=0)
        if method == "pca"
        else TSNE(perplexity=min(30, (len(x) - 1) / 3), random_state=0)
    )
    points = projection.fit_transform(x)

    names = []
    for node_type, ids in zip(types, rows, strict=True):
        values = None if labels is None else labels[node_type]
        values = values.tolist() if isinstance(values, Tensor) else values
        names += [node_type if values is None else f"{node_type} {values[i]}" for i in ids]
    ax = new_figure(1, 6, 5)[1][0] if ax is None else ax
    groups, group_of = np.unique(names, return_inverse=True)
    size = float(np.clip(8000 / len(x), 5, 60))
    for i, name in enumerate(groups):
        style = {
            "color": f"C{i % 10}",
            "marker": _MARKERS[i // 10 % len(_MARKERS)],
            "linewidths": 0,
        }
        ax.scatter(*points[group_of == i].T, s=size, alpha=0.7, label=_literal(name), **style)
    ax.set(xticks=[], yticks=[])
    if len(groups) <= _MAX_LEGEND_ENTRIES:
        ax.legend(
            loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, markerscale=(40 / size) ** 0.5
        )
    return _saved(ax.figure, path)


def plot_patterns(contrasts: Sequence[Contrast], path: FilePath | None = None) -> Any:
    """Draws each pattern of `explain` as a small typed graph, and returns the matplotlib figure.

    Arrows carry step numbers, and the start has a thick rim. A CHAW does not say which node has
    which type, so its other nodes are grey and its counts stand below.
    """
    if not contrasts:
        raise ValueError("There are no patterns to draw")
    figure, axes = new_figure(len(contrasts), 3.2, 3.4, columns=4)
    for ax, contrast in zip(axes, contrasts, strict=True):
        _draw_pattern(ax, contrast)
    return _saved(figure, path)


def _draw_pattern(ax: Any, contrast: Contrast) -> None:
    lexicon = contrast.lexicon
    field = dict(
        zip(lexicon.channels, lexicon.inner_patterns[..., contrast.token].tolist(), strict=True)
    )
    order = [node for node in field["order"] if node >= 0]
    angle = np.pi - 2 * np.pi * np.arange(max(order) + 1) / (max(order) + 1)
    position = np.stack([np.cos(angle), np.sin(angle)], axis=1)

    steps: dict[tuple[int, int], list[str]] = {}
    for step, ends in enumerate(pairwise(order), 1):
        relation = (
            f" {lexicon.edge_types[field['edge_type'][step]][1]}" if lexicon.edge_types else ""
        )
        steps.setdefault(ends, []).append(f"{step}{relation}")
    arrow = {
        "arrowstyle": "-|>",
        "connectionstyle": "arc3,rad=0.15",
        "shrinkA": 20,
        "shrinkB": 20,
        "color": "0.3",
    }
    for (tail, head), texts in steps.items():
        ax.annotate("", position[head], position[tail], arrowprops=arrow)
        dx, dy = position[head] - position[tail]
        middle = (position[head] + position[tail]) / 2 + 0.075 * np.array([dy, -dx])
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        ax.text(*middle, _literal(", ".join(texts)), ha="center", va="center", fontsize=8, bbox=box)

    for node, point in enumerate(position):
        is_typed = lexicon.kind == "haw" or node == 0
        type_id = field["node_type"][order.index(node)]
        colour = f"C{type_id % 10}" if is_typed else "0.6"
        ax.scatter(
            *point, s=1300, color=colour, alpha=0.5, edgecolors="black", linewidths=3 * (node == 0)
        )
        if is_typed:
            ax.text(
                *point, _literal(lexicon.node_types[type_id]), ha="center", va="center", fontsize=8
            )
    if lexicon.kind == "chaw":
        ax.text(0, -1.4, _literal(contrast.text.partition(": ")[2]), ha="center", fontsize=8)
    ax.set(xlim=(-1.4, 1.4), ylim=(-1.4, 1.4), aspect="equal")
    ax.set_title(f"{contrast.inside:.2%} of walks, against {contrast.outside:.2%}", fontsize=9)
    ax.axis("off")


def _saved(figure: Any, path: FilePath | None) -> Any:
    if path is not None:
        figure.savefig(path)
    return figure
