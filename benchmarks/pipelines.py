"""What the transforms, the loader and `embed` are worth in a downstream task."""

import torch
import torch.nn.functional as F
from torch_geometric.data import HeteroData
from torch_geometric.loader import NodeLoader
from torch_geometric.nn import GraphSAGE, to_hetero
from torch_geometric.transforms import RandomNodeSplit, ToUndirected

from pyg_hetero_walks.datasets import erdos_renyi_graph
from pyg_hetero_walks.evaluation import node_classification
from pyg_hetero_walks.graph import TypedGraph
from pyg_hetero_walks.nn import HAWE, HGT, RFRL
from pyg_hetero_walks.sampler import WalkNeighborSampler
from pyg_hetero_walks.transforms import AddAnonymousWalkPE

from .graphs import load_task
from .harness import Experiment, Row, Run, best_time, is_quick, main, measured
from .methods import warm_up
from .roles import SITES


def _best_epoch(history: list[list[float]]) -> Row:
    return {"accuracy": max(history, key=lambda scores: scores[0])[1]}


def _validation_and_test(logits: torch.Tensor, store: object) -> list[float]:
    correct = (logits.argmax(1) == store.y).float()
    return [float(correct[mask].mean()) for mask in (store.val_mask, store.test_mask)]


def encoding(run: Run) -> Row:
    """A two-layer GraphSAGE on a 60/20/20 split, scored at its best validation epoch."""
    data, labelled, _ = load_task(run.dataset)
    data, row = RandomNodeSplit(num_val=0.2, num_test=0.2)(ToUndirected()(data)), {}
    graph = TypedGraph(data)
    with measured(row):
        if run.method == "AddAnonymousWalkPE":
            x = AddAnonymousWalkPE(seed=run.seed)(data).collect("anonymous_walk_pe")
        else:
            degree = torch.from_numpy(graph.rowptr).diff() * (run.method == "one-hot degree")
            x = graph.schema.split_by_type(F.one_hot(degree).float())
        history = _train_sage(data, x, labelled, 200)
    return row | _best_epoch(history)


def beside_features(run: Run) -> Row:
    """The same network on `x` and the dataset's own split. Types without `x` get a constant."""
    data, labelled, _ = load_task(run.dataset)
    data = ToUndirected()(data)
    if run.setting == "x of length 8":
        data[labelled].x = 8 * F.normalize(data[labelled].x)
    if run.method == "AddAnonymousWalkPE":
        data = AddAnonymousWalkPE(attr_name=None, seed=run.seed)(data)
    x = {name: store.get("x", torch.ones(store.num_nodes, 1)) for name, store in data.node_items()}
    return _best_epoch(_train_sage(data, x, labelled, 40))


def _train_sage(
    data: HeteroData, x: dict[str, torch.Tensor], labelled: str, epochs: int
) -> list[list[float]]:
    store, history = data[labelled], []
    gnn = to_hetero(GraphSAGE((-1, -1), 64, 2, int(store.y.max()) + 1), data.metadata())
    gnn(x, data.edge_index_dict)
    optimizer = torch.optim.Adam(gnn.parameters(), 0.01, weight_decay=5e-4)
    for _ in range(1 if is_quick() else epochs):
        optimizer.zero_grad()
        logits = gnn(x, data.edge_index_dict)[labelled]
        F.cross_entropy(logits[store.train_mask], store.y[store.train_mask]).backward()
        optimizer.step()
        history.append(_validation_and_test(logits, store))
    return history


def mini_batches(run: Run) -> Row:
    """A supervised HGT through PyG's `NodeLoader`, or on the whole graph, for as many steps."""
    data, labelled, _ = load_task(run.dataset)
    row, history, store = {}, [], data[labelled]
    with measured(row):
        model = HGT(data, 32, target=labelled, seed=run.seed)
        graph, optimizer = model.message_graph, model.optimizer()
        loader = NodeLoader(
            graph,
            WalkNeighborSampler(graph),
            (labelled, store.train_mask),
            batch_size=128,
            shuffle=True,
        )
        while len(history) < (1 if is_quick() else 80):
            for batch in loader if run.method == "NodeLoader" else [graph]:
                optimizer.zero_grad()
                model.loss(batch).backward()
                optimizer.step()
                with torch.no_grad():
                    history.append(_validation_and_test(model.predict(), store))
    return row | _best_epoch(history)


def small_graph(run: Run) -> Row:
    data, transform = (
        erdos_renyi_graph(30, 4, seed=run.seed),
        AddAnonymousWalkPE(walks_per_node=128),
    )
    return {"milliseconds": 1000 * best_time(lambda: transform(data), 200)}


def transfer(run: Run) -> Row:
    """HAWE and a classifier are fitted on the setting's site, and scored on the dataset's.

    Both use the same 70/30 splits of the scored site, so its own classifier is the one to match.
    """
    source_name = "planted" if is_quick() else f"stackexchange-{run.setting}"
    (source, labelled, _), (target, _, _) = load_task(source_name), load_task(run.dataset)
    model = HAWE(source, seed=run.seed).fit(progress=False)
    z = {labelled: torch.cat([model(labelled), model.embed(target)[labelled]])}
    y, scores = torch.cat([source[labelled].y, target[labelled].y]), []
    for repeat in range(5):
        source_train, target_train = (
            torch.rand(
                graph[labelled].num_nodes,
                generator=torch.Generator().manual_seed(5 * run.seed + repeat),
            )
            < 0.7
            for graph in (source, target)
        )
        masks = (
            F.pad(source_train, (0, len(target_train))),
            F.pad(~target_train, (len(source_train), 0)),
        )
        scores.append(
            node_classification(z, labelled, y, masks=masks, normalize=False, C=1)["accuracy"].mean
        )
    return {"accuracy": sum(scores) / len(scores)}


def fold_in(run: Run) -> Row:
    """A tenth of the labelled nodes are new, and a classifier trained on the others scores them."""
    data, labelled, _ = load_task(run.dataset)
    size, row = data[labelled].num_nodes, {}
    data = data.subgraph({labelled: torch.randperm(size)})
    is_old, options = (
        torch.arange(size) < 0.9 * size,
        {"use_features": bool(run.setting), "seed": run.seed},
    )
    warm_up(RFRL, use_features=bool(run.setting))
    if run.method == "embed":
        model = RFRL(data.subgraph({labelled: is_old}), 64, **options).fit(progress=False)
        model.embed(data)
    with measured(row):
        z = (
            model.embed(data)
            if run.method == "embed"
            else RFRL(data, 64, **options).fit(progress=False).embeddings()
        )
    return row | {
        "accuracy": node_classification(z, labelled, data[labelled].y, masks=(is_old, ~is_old))[
            "accuracy"
        ].mean
    }


EXPERIMENTS = {
    "encoding": Experiment(
        encoding, ["airports"], ("constant", "one-hot degree", "AddAnonymousWalkPE")
    ),
    "beside_features": Experiment(
        beside_features,
        ["acm"],
        ("x alone", "AddAnonymousWalkPE"),
        ("x as stored", "x of length 8"),
    ),
    "mini_batches": Experiment(mini_batches, ["imdb"], ("whole graph", "NodeLoader")),
    "small_graph": Experiment(small_graph, ["30 nodes"], ["AddAnonymousWalkPE"]),
    "transfer": Experiment(transfer, [f"stackexchange-{site}" for site in SITES], ["HAWE"], SITES),
    "fold_in": Experiment(fold_in, ["acm"], ("embed", "fit anew"), ("", "features")),
}

if __name__ == "__main__":
    main("pipelines", EXPERIMENTS)
