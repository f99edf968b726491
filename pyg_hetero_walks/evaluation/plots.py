"""Pictures of embeddings and of walk patterns. They need the `plot` extra."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from torch import Tensor

from ..checks import Embeddings, FilePath, check_choice, check_int, checked_vectors
from ..kernels.threads import own_threads
from .explanation import Contrast

_MARKERS = "osD^"
_MAX_CLASSES = 40
_GREY = "0.8"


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


@own_threads()
def plot_embeddings(
    embeddings: Embeddings,
    labels: Mapping[str, Tensor | Sequence[Any]] | None = None,
    path: FilePath | None = None,
    *,
    names: Mapping[str, Mapping[int, str]] | None = None,
    method: str = "tsne",
    max_points: int = 2000,
    ax: Any = None,
) -> Any:
    """Lays vectors out in two dimensions and returns the matplotlib figure.

    Args:
        labels: A label per node, by position, for the types to show. Floats, and integers with over
            40 values, get a colour bar. None, NaN and the class -1 are grey. By default all types
            are shown, each in its colour.
        path: Where to save the picture.
        names: Text to write beside some nodes, as `{"user": {row: "Ada"}}`. They are always shown.
        method: "tsne" keeps neighbours together, and "pca" is faster and keeps long distances.
        max_points: A larger set is shown by a random sample.
        ax: Axes to draw on.
    """
    check_choice("method", method, ("pca", "tsne"))
    check_int("max_points", max_points, 3)
    types = list(embeddings if labels is None else labels)
    parts = [
        checked_vectors(embeddings, t, None if labels is None else len(labels[t])).cpu()
        for t in types
    ]
    offsets = np.cumsum([0, *map(len, parts)])
    if offsets[-1] < 3 or any(part.size(1) < 2 for part in parts):
        raise ValueError("A plot needs at least 3 nodes and 2 dimensions")
    named = _named_points(names or {}, types, offsets)
    ax = new_figure(1, 7, 5.5)[1][0] if ax is None else ax
    sample = np.random.default_rng(0).choice(offsets[-1], min(max_points, offsets[-1]), False)
    shown = np.union1d(sample, np.array(list(named), int))
    rows = [shown[(first <= shown) & (shown < last)] - first for first, last in pairwise(offsets)]
    x = torch.cat([part[own] for part, own in zip(parts, rows, strict=True)])
    points = _layout(x.numpy(), method)

    size = float(np.clip(16000 / len(x), 6, 60))
    values = [
        (t, value)
        for t, own in zip(types, rows, strict=True)
        for value in ([""] * len(own) if labels is None else _labels_at(t, labels[t], own))
    ]
    known = {value for _, value in values} - {None}
    are_numbers = all(isinstance(value, int | float) for value in known)
    if are_numbers and (len(known) > _MAX_CLASSES or any(isinstance(v, float) for v in known)):
        _draw_numbers(ax, points, np.array([value for _, value in values], float), size)
    else:
        _draw_classes(ax, points, values, size)
    _draw_names(ax, points, {np.searchsorted(shown, node): text for node, text in named.items()})
    ax.set(xticks=[], yticks=[])
    return _saved(ax.figure, path)


def _named_points(
    names: Mapping[str, Mapping[int, str]], types: list[str], offsets: np.ndarray
) -> dict[int, str]:
    named = {}
    for node_type, own in names.items():
        if node_type not in types or not isinstance(own, Mapping):
            raise ValueError(f"'names' must be {{type: {{row: name}}}}, for types among {types}")
        first, last = offsets[types.index(node_type) :][:2].tolist()
        for row, text in own.items():
            row = row.item() if isinstance(row, Tensor) else row
            named[first + check_int(f"a row of {node_type}", row, 0, last - first - 1)] = text
    return named


def _layout(x: np.ndarray, method: str) -> np.ndarray:
    if not np.ptp(x, axis=0).any():
        raise ValueError("All these vectors are equal, so there is nothing to draw")
    if method == "pca" or x.shape[1] == 2:
        return PCA(2, random_state=0).fit_transform(x)
    perplexity = min(30, (len(x) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(x)


def _labels_at(node_type: str, labels: Any, rows: np.ndarray) -> list[Any]:
    """Plain values, with None for a missing one."""
    if isinstance(labels, Tensor):
        labels = labels[rows].tolist()
    elif hasattr(labels, "iloc"):
        chosen = labels.iloc[rows]
        labels = chosen.astype(object).where(chosen.notna(), None).to_numpy().tolist()
    else:
        labels = [labels[row] for row in rows.tolist()]
    values = [np.asarray(value) for value in labels]
    if any(value.size != 1 for value in values):
        raise ValueError(f"The labels of {node_type!r} must be one value per node")
    plain = (value.item() for value in values)
    return [None if isinstance(v, float) and not np.isfinite(v) else v for v in plain]


def _draw_names(ax: Any, points: np.ndarray, names: Mapping[Any, str]) -> None:
    """Each towards the middle, and moved up until it is clear of the others."""
    low, extent = points.min(0), np.ptp(points, axis=0).clip(min=1e-9)
    line = extent * [0.25, 0.04]
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
    taken: list[np.ndarray] = []
    for row in sorted(names, key=lambda row: points[row, 1]):
        side = 1 if points[row, 0] < low[0] + extent[0] / 2 else -1
        place = points[row] + extent * [0.03 * side, 0.03]
        while any((np.abs(place - other) < line).all() for other in taken):
            place = place + line * [0, 0.5]
        taken.append(place)
        ax.plot(*points[row], "o", color="black", fillstyle="none")
        style = {"size": 8, "bbox": box, "ha": "left" if side > 0 else "right"}
        arrow = {"arrowstyle": "-", "linewidth": 0.5, "relpos": ((1 - side) / 2, 0)}
        ax.annotate(_literal(names[row]), points[row], place, arrowprops=arrow, **style)


def _draw_numbers(ax: Any, points: np.ndarray, values: np.ndarray, size: float) -> None:
    is_known = ~np.isnan(values)
    if not is_known.all():
        ax.scatter(*points[~is_known].T, s=size, color=_GREY, linewidths=0)
    known = values[is_known]
    # Counts such as degrees would otherwise give all but a few points one colour.
    is_skewed = known.min() >= 0 and known.max() > 30 * max(np.median(known), 1)
    norm = ("log" if known.min() > 0 else "symlog") if is_skewed else "linear"
    drawn = ax.scatter(*points[is_known].T, c=known, s=size, norm=norm, linewidths=0)
    ax.figure.colorbar(drawn, ax=ax)


def _draw_classes(ax: Any, points: np.ndarray, values: list[tuple[str, Any]], size: float) -> None:
    has_negatives = any(isinstance(value, int) and value < -1 for _, value in values)
    unlabelled = (None,) if has_negatives else (None, -1)
    counts = Counter(pair for pair in values if pair[1] not in unlabelled)
    classes = sorted(
        (pair for pair, _ in counts.most_common(_MAX_CLASSES)),
        key=lambda pair: (pair[0], (0, pair[1]) if isinstance(pair[1], int) else (1, str(pair[1]))),
    )
    place = {pair: i for i, pair in enumerate(classes)}
    class_of = np.array([place.get(pair, -1) for pair in values])
    for i, (pair, colour) in enumerate(zip(classes, _palette(len(classes)), strict=True)):
        style = {"color": colour, "marker": _MARKERS[i // 10], "linewidths": 0, "alpha": 0.85}
        label = _literal(f"{pair[0]} {pair[1]}".strip())
        ax.scatter(*points[class_of == i].T, s=size, label=label, **style)
    if (class_of < 0).any():
        label = "other" if len(counts) > len(classes) else "no label"
        ax.scatter(
            *points[class_of < 0].T, s=size, color=_GREY, linewidths=0, label=label, zorder=0
        )
    ax.legend(
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize=8,
        markerscale=(40 / size) ** 0.5,
        ncols=1 + len(classes) // 28,
    )


def _palette(count: int) -> list[Any]:
    """matplotlib's colours without their grey, then each as far as can be from those before."""
    from matplotlib import colormaps

    colours = [c for c in colormaps["tab10"].colors if max(c) > min(c)]  # type: ignore[attr-defined]
    grid = np.array(list(product(np.linspace(0, 1, 9), repeat=3)))
    # Pale colours vanish against the page, dark ones look alike, and grey means no label.
    grid = grid[(np.abs(grid @ [0.3, 0.59, 0.11] - 0.5) < 0.3) & (np.ptp(grid, axis=1) > 0.2)]
    while len(colours) < count:
        distance = cdist(_as_seen(grid), _as_seen(np.array(colours))).min(1)
        colours.append(tuple(grid[distance.argmax()]))
    return colours[:count]


def _as_seen(rgb: np.ndarray) -> np.ndarray:
    """Ottosson's Oklab, in which distance is about how different two colours look."""
    cones = [[0.412, 0.536, 0.051], [0.212, 0.681, 0.107], [0.088, 0.282, 0.630]]
    axes = [[0.210, 0.794, -0.004], [1.978, -2.429, 0.451], [0.026, 0.783, -0.809]]
    return np.cbrt(rgb**2.2 @ np.transpose(cones)) @ np.transpose(axes)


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
