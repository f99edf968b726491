"""`hetero-walks demo`: all three models on generated graphs."""

import time
from argparse import Namespace

import torch

from ..datasets import pinwheel_graph, planted_graph
from ..evaluation import (
    link_prediction,
    node_classification,
    node_clustering,
    plot_embeddings,
    split_links,
)
from ..evaluation.plots import new_figure
from ..nn import CHAWE, HAWE, RFRL


def run(args: Namespace) -> None:
    print("Compiling kernels (a few seconds, the first time only)...", flush=True)
    for model_class in (RFRL, HAWE, CHAWE):
        model_class(pinwheel_graph(), 8, seed=0).fit(1, progress=False).embeddings()

    shop = planted_graph(4000, 2000, 200, num_communities=6, seed=0)
    split = split_links(shop, "buys")
    start = time.perf_counter()
    model = RFRL(split.train, 64, seed=0).fit(progress=False)
    vectors = model.embeddings()
    seconds = time.perf_counter() - start
    f1 = node_classification(vectors, "user", shop["user"].y)["micro_f1"]
    auc = link_prediction(model.score, split)["auc"]
    print(
        f"RFRL   6 communities, {shop.num_nodes:,} nodes: {seconds:.2f} s, F1 {f1}, link AUC {auc}"
    )
    panels = {"RFRL: users by community": (vectors, {"user": shop["user"].y})}

    pinwheel = pinwheel_graph(64)
    roles = pinwheel.collect("y")
    for role_model in (HAWE, CHAWE):
        start = time.perf_counter()
        vectors = role_model(pinwheel, seed=0).fit(progress=False).embeddings()
        seconds = time.perf_counter() - start
        together = {"all": torch.cat(list(vectors.values()))}
        nmi = node_clustering(together, "all", torch.cat(list(roles.values())))["nmi"]
        print(
            f"{role_model.__name__:6} 6 roles, {pinwheel.num_nodes} nodes: "
            f"{seconds:.2f} s, NMI {nmi}"
        )
        names = {
            t: [("hub", "stem", "tip")[role % 3] for role in y.tolist()] for t, y in roles.items()
        }
        panels[f"{role_model.__name__}: pinwheel roles"] = (vectors, names)

    try:
        figure, axes = new_figure(len(panels), 5.2, 4)
    except ImportError as error:
        print(f"No picture. {error}")
        return
    for ax, (title, (vectors, labels)) in zip(axes, panels.items(), strict=True):
        plot_embeddings(vectors, labels, method="tsne", max_points=1000, ax=ax)
        ax.set_title(title)
    figure.savefig(args.out)
    print(f"Saved {args.out}")
