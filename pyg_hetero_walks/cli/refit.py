"""`hetero-walks refit`"""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from ..graph.edge_set import edge_keys
from ..graph.edit import contains
from ..nn import WalkModel
from ..tables import NodeIds, read_graph, write_embeddings
from ..tables.folder import MODEL_FILE
from .embed import check_room
from .inputs import Inputs, describe
from .terminal import arrow, say


def run(args: Namespace) -> None:
    if args.out is None and not args.overwrite:
        raise ValueError(f"Give a new folder with --out, or replace {args.folder} with --overwrite")
    out = args.out or args.folder
    before, earlier_ids, settings = read_graph(args.folder)
    inputs = Inputs(args, settings.get("reading"))
    data, ids = inputs.read(earlier_ids)
    has_all_files = {name for name, _ in inputs.edges} == set(inputs.reading["edges"])
    _carry_edges(before, data, args, has_all_files)
    _carry_nodes(before, data, ids)
    describe(data, ids)
    new_nodes, new_edges = data.num_nodes - before.num_nodes, data.num_edges - before.num_edges
    say(f"{new_nodes:+,} nodes, {new_edges:+,} edges")

    model: Any = WalkModel.load(Path(args.folder, MODEL_FILE))
    check_room(out, args.overwrite, data, ids, model.embedding_dim, inputs.paths())
    if hasattr(model, "refit"):
        model = model.refit(data)
        vectors = model.embeddings()
    else:
        vectors = model.embed(data)
    write_embeddings(
        out,
        vectors,
        ids,
        model,
        data=data,
        settings=settings | {"reading": inputs.reading},
        overwrite=args.overwrite,
        keep=inputs.paths(),
    )
    say(f"Wrote {out}")


def _carry_edges(
    before: HeteroData, data: HeteroData, args: Namespace, has_all_files: bool
) -> None:
    """Adds the earlier edges that stay: all with --append, else those of files not given."""
    gone = total = 0
    for edge_type, old in before.edge_items():
        is_read = edge_type in data.edge_types
        new = data[edge_type]
        if not is_read:
            stays = args.append or not has_all_files
            new.update({key: value if stays else value[..., :0] for key, value in old.items()})
        elif set(new) != set(old):
            raise ValueError(
                f"{arrow(edge_type)} had {sorted(old)}, but now has {sorted(new)}. Give the same "
                "columns as before (--weight, --time), or run `embed` anew"
            )
        elif args.append:
            new.update({key: torch.cat([value, new[key]], -1) for key, value in old.items()})
        if is_read or has_all_files:
            was, now = (edge_keys(*store.edge_index.numpy()) for store in (old, new))
            gone, total = gone + (~contains(np.sort(now), was)).sum(), total + len(was)
    if gone > total / 2 and not args.replace:
        raise ValueError(
            f"{gone:,} of the {total:,} earlier edges are not in these files. Pass --append if "
            "they hold only the new edges, or --replace if the others are really gone"
        )


def _carry_nodes(before: HeteroData, data: HeteroData, ids: NodeIds) -> None:
    """A node that no new table lists keeps its features and its label."""
    for node_type, old in before.node_items():
        new = data[node_type]
        for key, fill in (("x", 0), ("y", -1)):
            if key not in old:
                continue
            shape = (new.num_nodes, *old[key].shape[1:])
            merged: Tensor = old[key].new_full(shape, fill)
            merged[: old.num_nodes] = old[key]
            if key in new:
                if new[key].shape != shape:
                    raise ValueError(
                        f"{node_type} has other features than before. Run `embed` anew"
                    )
                merged[ids.listed[node_type]] = new[key][ids.listed[node_type]]
            new[key] = merged
