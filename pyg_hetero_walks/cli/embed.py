"""`hetero-walks embed`"""

from argparse import Namespace
from inspect import signature
from pathlib import Path
from typing import Any

from torch_geometric.data import HeteroData

from ..checks import check_choice
from ..nn import MODELS
from ..tables import NodeIds, write_embeddings
from ..tables.folder import check_destination
from ..tables.results import file_names
from .inputs import Inputs, describe
from .terminal import say, tell


def run(args: Namespace) -> None:
    model_class = MODELS[check_choice("--model", args.model, MODELS)]
    training = {o: v for o in ("epochs", "checkpoint") if (v := getattr(args, o)) is not None}
    for option in training.keys() - signature(model_class.fit).parameters.keys():
        raise ValueError(f"The model {args.model} has no use for --{option}. Leave it out")
    inputs = Inputs(args)
    keep = inputs.paths() + [args.checkpoint] * ("checkpoint" in training)
    check_destination(args.out, args.overwrite, file_names(()), keep)
    data, ids = inputs.read()
    describe(data, ids)
    check_room(args.out, args.overwrite, data, ids, args.dim, keep)

    options: dict[str, Any] = {"directed": args.directed, "seed": args.seed}
    if ids.encodings and "use_features" in signature(model_class).parameters:
        options["use_features"] = True
    elif ids.encodings:
        tell(f"the model {args.model} uses no features")
    model = model_class(data, args.dim, **options)
    if args.checkpoint and Path(args.checkpoint).resolve().parent == Path(args.out).resolve():
        Path(args.out).mkdir(parents=True, exist_ok=True)
    model.fit(**training)
    settings = {"reading": inputs.reading, "directed": args.directed, "seed": args.seed}
    write_embeddings(
        args.out,
        model.embeddings(),
        ids,
        model,
        data=data,
        settings=settings,
        overwrite=args.overwrite,
        keep=keep,
    )
    say(f"Wrote {args.out}")


def check_room(
    folder: str, overwrite: bool, data: HeteroData, ids: NodeIds, dim: int, keep: list[str]
) -> None:
    # The vectors are in the Parquet files and in the model.
    num_bytes = 2 * 4 * dim * data.num_nodes + 2 * 8 * data.num_edges
    check_destination(folder, overwrite, file_names(ids), keep, num_bytes)
