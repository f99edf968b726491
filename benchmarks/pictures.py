"""The plots in docs/images."""

from pyg_hetero_walks.datasets import pinwheel_graph
from pyg_hetero_walks.evaluation import explain, plot_embeddings, plot_patterns
from pyg_hetero_walks.evaluation.plots import new_figure
from pyg_hetero_walks.nn import CHAWE, HAWE

from .graphs import CHECKOUT, load_graph
from .harness import Row
from .proximity import GRAPHS, SHARES, SMALL_GRAPHS
from .tables import THREE_SCORES, group, in_order, mean, select

IMAGES = CHECKOUT / "docs" / "images"
Curves = dict[str, dict[float, float]]


def _curves(rows: list[Row], lines: str, field: str) -> Curves:
    return {
        name: {
            float(setting.rpartition("=")[2]): mean(runs, field)
            for setting, runs in group(own, "setting").items()
        }
        for name, own in group(rows, lines).items()
    }


def _plot(name: str, panels: dict[str, Curves], x_label: str, y_label: str, log: str = "") -> None:
    picture, axes = new_figure(len(panels), 3.6, 3.1, columns=3 if len(panels) > 4 else 4)
    for ax, (title, curves) in zip(axes, panels.items(), strict=True):
        for label, points in curves.items():
            ax.plot(
                *zip(*sorted(points.items()), strict=True), marker="o", markersize=3, label=label
            )
        ax.set(title=title, xlabel=x_label or title, ylabel=y_label)
        if "x" in log or title in ("walks_per_node", "embedding_dim"):
            ax.set_xscale("log")
        if title == "window":
            ax.sharey(axes[0])
        if "y" in log:
            ax.set_yscale("log")
    picture.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, fontsize=8
    )
    picture.savefig(IMAGES / f"{name}.png")


def draw() -> None:
    IMAGES.mkdir(exist_ok=True)
    shown = ("HeteroSpectral", "RFRL", "ProNE", "Cleora", "DeepWalk")
    by_labels = {
        name: {
            method: {share: mean(own, f"micro_f1@{share}") for share in SHARES}
            for method, own in group(
                in_order(select("proximity", "compare", dataset=name, method=shown, seed=0)),
                "method",
            ).items()
        }
        for name in GRAPHS
    }
    _plot("label_share", by_labels, "% of labels", "Micro-F1")
    by_links = {
        n: _curves(select("proximity", "link_share", dataset=n), "method", "auc")
        for n in SMALL_GRAPHS
    }
    _plot("link_share", by_links, "% of links seen", "Link AUC")
    windows = select("proximity", "window")
    _plot(
        "window",
        {field: _curves(windows, "dataset", field) for field in THREE_SCORES},
        "window",
        "",
    )

    arguments: dict[str, list[Row]] = {}
    for row in select("roles", "sensitivity"):
        arguments.setdefault(row["setting"].partition("=")[0], []).append(row)
    _plot(
        "sensitivity",
        {k: _curves(own, "dataset", "accuracy") for k, own in arguments.items()},
        "",
        "Accuracy",
    )
    times = group(select("roles", "run_time"), "dataset")
    _plot(
        "run_time",
        {k: _curves(own, "method", "cpu_seconds") for k, own in times.items()},
        "Nodes",
        "CPU s",
        "xy",
    )

    pinwheel = pinwheel_graph()
    roles = {
        t: [("hub", "stem", "tip")[role % 3] for role in y]
        for t, y in pinwheel.collect("y").items()
    }
    picture, axes = new_figure(2, 5, 3.6)
    for ax, model in zip(axes, (HAWE, CHAWE), strict=True):
        vectors = model(pinwheel, 2, seed=0).fit(progress=False).embeddings()
        plot_embeddings(vectors, roles, method="pca", ax=ax)
        ax.set_title(f"{model.__name__}, 2 dimensions")
    picture.savefig(IMAGES / "pinwheel.png")
    airports = load_graph("airports")
    contrasts = explain(HAWE(airports, seed=0), "airport", airports["airport"].y == 1, 12)
    plot_patterns(contrasts, IMAGES / "airports.png")
