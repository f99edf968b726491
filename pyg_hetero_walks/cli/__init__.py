"""The `hetero-walks` command. Each subcommand's module is imported only once it is chosen."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help\n")


def printable(text: object) -> str:
    """Keeps control characters in users' text from acting on the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="hetero-walks", description="Node embeddings from tables of edges.")
    commands = parser.add_subparsers(dest="command", required=True)

    embed = commands.add_parser(
        "embed",
        help="embed the graph in some CSV, TSV or Parquet files",
        description="Each file is a relation named after it, and its first two column names are "
        "its node types. An option that starts with RELATION= is for that file alone.",
    )
    embed.add_argument("files", nargs="+", metavar="FILE")
    embed.add_argument(
        "--out", required=True, metavar="FOLDER", help="gets <node type>.parquet and model.pt"
    )
    embed.add_argument(
        "--model",
        type=str.lower,
        choices=("rfrl", "hawe", "chawe"),
        default="rfrl",
        help="rfrl (the default): which nodes are close; hawe, chawe: which play the same role",
    )
    for option, value, text in (
        ("columns", "A,B", "the columns of the two ends"),
        ("types", "A,B", "their node types, as user,user for follower,followee"),
        ("weight", "COLUMN", "the column of edge weights (default: one named weight)"),
    ):
        embed.add_argument(
            f"--{option}", action="append", default=[], metavar=f"[RELATION=]{value}", help=text
        )
    embed.add_argument(
        "--dim", type=int, default=128, help="the size of each vector (default: 128)"
    )
    embed.add_argument("--epochs", type=int)
    embed.add_argument("--seed", type=int, default=0)
    embed.add_argument(
        "--directed", action="store_true", help="walk edges only from first column to second"
    )
    embed.add_argument(
        "--checkpoint", metavar="FILE", help="save progress here, and resume from it"
    )
    embed.add_argument(
        "--overwrite", action="store_true", help="replace an earlier result in FOLDER"
    )

    similar = commands.add_parser("similar", help="list the nodes nearest to one")
    similar.add_argument("folder", help="the --out of embed")
    similar.add_argument("type")
    similar.add_argument("id")
    similar.add_argument("-k", type=int, default=10, help="how many (default: 10)")
    similar.add_argument(
        "--among", metavar="TYPE", help="the type to list (default: the node's own)"
    )

    demo = commands.add_parser("demo", help="embed generated graphs with all three models")
    demo.add_argument("--out", default="demo.png", metavar="PICTURE")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        import_module(f".{args.command}", __name__).run(args)
    except (ValueError, OSError) as error:
        print(f"hetero-walks: {printable(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("hetero-walks: interrupted", file=sys.stderr)
        return 130
    return 0
