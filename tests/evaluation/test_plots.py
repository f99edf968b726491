import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import pdist
from sklearn.neighbors import NearestCentroid

from pyg_hetero_walks.evaluation import plot_embeddings


def clusters(count, size):
    y = torch.arange(count).repeat_interleave(size)
    noise = torch.randn(len(y), count, generator=torch.Generator().manual_seed(0))
    return {"user": torch.eye(count)[y] + 0.1 * noise}, y


def purity(ax):
    """The share of points that lie nearest to the middle of their own colour."""
    groups = [np.asarray(c.get_offsets()) for c in ax.collections]
    points, colour = np.vstack(groups), np.repeat(range(len(groups)), list(map(len, groups)))
    return NearestCentroid().fit(points, colour).score(points, colour)


def test_many_clusters_come_apart_in_distinct_colours():
    z, y = clusters(16, 12)
    (ax,) = plot_embeddings(z, {"user": y}).axes
    assert purity(ax) > 0.95 > purity(plot_embeddings(z, {"user": y}, method="pca").axes[0])
    assert pdist([c.get_facecolor()[0, :3] for c in ax.collections]).min() > 0.15
    assert [t.get_text() for t in ax.get_legend().texts] == [f"user {i}" for i in range(16)]


def test_a_series_is_read_by_position():
    z, y = clusters(2, 20)
    labels = pd.Series(y.tolist(), index=np.random.default_rng(0).permutation(40))
    assert purity(plot_embeddings(z, {"user": labels}, method="pca").axes[0]) == 1


def test_numbers_get_a_colour_bar_and_missing_labels_are_grey():
    z, y = clusters(3, 2)
    ax, bar = plot_embeddings(z, {"user": [0.5, 1, 2, 3, 4.5, np.nan]}, method="pca").axes
    assert bar.get_ylim() == (0.5, 4.5) and len(ax.collections[0].get_offsets()) == 1
    (ax,) = plot_embeddings(z, {"user": y - 1}, method="pca").axes
    assert [t.get_text() for t in ax.get_legend().texts] == ["user 0", "user 1", "no label"]


def test_named_points_are_shown_whatever_the_sample(tmp_path):
    z, _ = clusters(3, 50)
    z["user"][7] = 100
    names = {"user": {7: r"$\oops{$"}}
    (ax,) = plot_embeddings(
        z, None, tmp_path / "p.png", names=names, method="pca", max_points=5
    ).axes
    assert abs(ax.texts[0].xy[0]) > 100
    with pytest.raises(ValueError, match="at most 149"):
        plot_embeddings(z, names={"user": {150: "Ada"}})
