"""The subcommands and their options. It imports nothing heavy, so that --help answers at once."""

import argparse
from typing import Any, NoReturn

from .terminal import printable

# Each of these may be given several times, and `refit` remembers them.
_EDGE_OPTIONS = (
    ("columns", "A,B", "the columns of the two ends. Given again, the file makes another relation"),
    ("types", "A,B", "their node types, as user,user"),
    ("type-columns", "A,B", "the columns that hold each row's node types"),
    ("relation", "COLUMN", "the column that holds each row's relation, or none"),
    ("weight", "COLUMN", "the column of edge weights (default: one named weight)"),
    ("time", "COLUMN", "the column of times, as numbers or dates"),
    ("separator", "S", "any text, or tab, or space (default: read off the file)"),
)
_NODE_OPTIONS = (
    ("id", "COLUMN", "the column of ids"),
    ("name", "COLUMN", "the column to show beside ids (default: name or title)"),
    ("label", "COLUMN", "a column of labels, which is kept out of the features"),
    ("features", "A,B:KIND", "the columns to use, or none (default: all but ids and URLs)"),
)
PER_TABLE_OPTIONS = [option.replace("-", "_") for option, _, _ in _EDGE_OPTIONS + _NODE_OPTIONS]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}. See {self.prog} --help\n")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="hetero-walks", description="Node embeddings from tables of edges.")
    commands = top.add_subparsers(dest="command", required=True)
    for add in (_embed, _similar, _recommend, _evaluate, _refit):
        add(commands)
    demo = commands.add_parser("demo", help="embed generated graphs, and draw them")
    demo.add_argument("--out", default="demo.png", metavar="PICTURE")
    return top


def _embed(commands: Any) -> None:
    embed = commands.add_parser(
        "embed",
        help="embed the graph in some text or Parquet files",
        description="Each file is a relation named after it, between the node types that its "
        "columns are named after. Columns are given by name, or by position from 0. An option "
        "that starts with NAME= is for that relation's file, or that node type's, alone.",
    )
    embed.add_argument("files", nargs="+", metavar="[NAME=]FILE")
    embed.add_argument("--out", required=True, metavar="FOLDER", help="gets the result")
    _add_overwrite(embed)
    model = embed.add_argument_group("the model")
    model.add_argument(
        "--model",
        type=str.lower,
        default="rfrl",
        help="rfrl (the default) or the faster spectral: which nodes are close; "
        "hawe, chawe: which play the same role",
    )
    model.add_argument(
        "--dim", type=int, default=128, help="the size of each vector (default: 128)"
    )
    model.add_argument("--epochs", type=int)
    model.add_argument("--seed", type=int, default=0)
    model.add_argument(
        "--directed", action="store_true", help="tell an edge's source from its target"
    )
    model.add_argument(
        "--checkpoint", metavar="FILE", help="save progress here, and resume from it"
    )
    _add_reading(embed)


def _add_overwrite(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--overwrite", action="store_true", help="replace an earlier result, and no other file"
    )


def _add_reading(command: argparse.ArgumentParser) -> None:
    def repeated(group: Any, option: str, value: str, text: str) -> None:
        group.add_argument(f"--{option}", action="append", default=[], metavar=value, help=text)

    edges = command.add_argument_group("reading files")
    for option, value, text in _EDGE_OPTIONS:
        repeated(edges, option, f"[NAME=]{value}", text)
    for option, without, with_it in (
        ("header", "the first row of each file is data", "its first row is the header"),
        ("quotes", "double quotes are ordinary characters", "its quotes are as in CSV"),
    ):
        edges.add_argument(f"--no-{option}", action="store_true", help=without)
        edges.add_argument(
            f"--{option}",
            action="append",
            nargs="?",
            const="",
            default=[],
            metavar="NAME",
            help=f"for one file or all: {with_it}",
        )
    edges.add_argument(
        "--skip-missing", action="store_true", help="leave out rows that lack an end"
    )
    repeated(edges, "missing", "TEXT", r"what stands for no id (default: NULL, \N and the like)")
    nodes = command.add_argument_group("node tables")
    repeated(nodes, "nodes", "TYPE=FILE", "a table with one row per node: its name and features")
    for option, value, text in _NODE_OPTIONS:
        repeated(nodes, option, f"[TYPE=]{value}", text)


def _on_result(commands: Any, name: str, text: str) -> argparse.ArgumentParser:
    command = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
    command.add_argument("folder", help="the --out of embed")
    return command


def _add_k(command: argparse.ArgumentParser, default: int) -> None:
    command.add_argument("-k", type=int, default=default, help=f"how many (default: {default})")


def _add_choice_of_links(command: argparse.ArgumentParser) -> None:
    command.add_argument("--relation", metavar="NAME", help="needed where several could be meant")
    command.add_argument("--among", metavar="TYPE", help="the type at the other end")


def _similar(commands: Any) -> None:
    similar = _on_result(commands, "similar", "list the nodes nearest to one")
    similar.add_argument("type")
    similar.add_argument("id")
    _add_k(similar, 10)
    similar.add_argument(
        "--among", metavar="TYPE", help="the type to list (default: the node's own)"
    )


def _recommend(commands: Any) -> None:
    recommend = _on_result(commands, "recommend", "list the best new links of one node, or of all")
    recommend.add_argument("type")
    recommend.add_argument("id", nargs="?", help="default: all, which needs --out")
    _add_k(recommend, 10)
    _add_choice_of_links(recommend)
    recommend.add_argument("--why", action="store_true", help="add the path behind each link")
    recommend.add_argument("--out", metavar="FILE", help="a .csv or .parquet file to write")
    _add_overwrite(recommend)


def _evaluate(commands: Any) -> None:
    evaluate = _on_result(commands, "evaluate", "hide links, and score how well they are found")
    evaluate.add_argument("type", nargs="?", help="the type to suggest links for")
    _add_k(evaluate, 20)
    _add_choice_of_links(evaluate)
    evaluate.add_argument(
        "--by-time", action="store_true", help="hide the latest links, by the --time of embed"
    )
    evaluate.add_argument(
        "--test-share", type=float, default=0.1, metavar="SHARE", help="to hide (default: 0.1)"
    )
    evaluate.add_argument("--seed", type=int, default=0)


def _refit(commands: Any) -> None:
    refit = _on_result(commands, "refit", "take in newer files, and keep ids and the vector space")
    refit.add_argument(
        "files", nargs="+", metavar="[NAME=]FILE", help="read with the options that embed had"
    )
    refit.add_argument("--out", metavar="FOLDER", help="default: the same, with --overwrite")
    _add_overwrite(refit)
    rows = refit.add_mutually_exclusive_group()
    rows.add_argument("--append", action="store_true", help="the files hold only the new edges")
    rows.add_argument(
        "--replace", action="store_true", help="they hold all edges, even if most old ones are gone"
    )
    _add_reading(refit)
