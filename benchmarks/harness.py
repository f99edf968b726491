"""What every benchmark script shares: its options, one process per run, and the results file."""

import argparse
import json
import multiprocessing
import os
import platform
import resource
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import date
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

RESULTS = Path(__file__).parent / "results"
_PACKAGES = (
    "torch",
    "torch_geometric",
    "numba",
    "numpy",
    "scikit-learn",
    "gensim",
    "nodevectors",
    "pycleora",
    "implicit",
    "torch_sparse",
    "dgl",
    "ensmallen",
)

Row = dict[str, Any]


class Run(NamedTuple):
    """One measurement. `setting` names the variant within an experiment."""

    experiment: str
    dataset: str
    method: str
    setting: str = ""
    seed: int = 0
    threads: int = 1


class Experiment(NamedTuple):
    """Every combination of these is run. Methods listed in `once` get only the first seed."""

    measure: Callable[[Run], Row]
    datasets: Sequence[str]
    methods: Sequence[str]
    settings: Sequence[str] = ("",)
    once: Sequence[str] = ()
    threads: Sequence[int] = (1,)
    quick_dataset: str = "planted"


def is_quick() -> bool:
    """In quick mode, methods train just enough to show that they run."""
    return "HETERO_WALKS_QUICK" in os.environ


@contextmanager
def measured(row: Row) -> Iterator[None]:
    """Adds the block's wall time, CPU time and peak memory above its start to `row`."""
    before = psutil.Process().memory_info().rss
    if (reset := Path("/proc/self/clear_refs")).exists():
        reset.write_text("5")
    start, cpu_start = time.perf_counter(), time.process_time()
    yield
    row["cpu_seconds"] = time.process_time() - cpu_start
    row["seconds"] = time.perf_counter() - start
    row["peak_mb"] = max(_peak_bytes() - before, 0) / 2**20


def _peak_bytes() -> int:
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def best_time(task: Callable[[], object], repeats: int = 5) -> float:
    """The fastest of a few calls, after one that warms up."""
    task()
    times = []
    for _ in range(1 if is_quick() else repeats):
        start = time.perf_counter()
        task()
        times.append(time.perf_counter() - start)
    return min(times)


def read_results(path: Path) -> dict[Run, Row]:
    """The latest row of each run."""
    rows = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {Run(*(row[field] for field in Run._fields)): row for row in rows}


def main(
    name: str, experiments: Mapping[str, Experiment], argv: Sequence[str] | None = None
) -> None:
    parser = argparse.ArgumentParser(f"python -m benchmarks.{name}")
    parser.add_argument("experiments", nargs="*", help=f"any of {list(experiments)} (default: all)")
    parser.add_argument(
        "--datasets", nargs="+", help="names, or files of torch.save(data.to_dict())"
    )
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--settings", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--threads", nargs="+", type=int)
    parser.add_argument(
        "--quick", action="store_true", help="a generated graph and little training"
    )
    parser.add_argument("--redo", action="store_true", help="repeat runs that have a result")
    parser.add_argument("--out", type=Path, help=f"default: benchmarks/results/{name}.jsonl")
    args = parser.parse_args(argv)
    if unknown := set(args.experiments) - set(experiments):
        parser.error(f"unknown experiments {sorted(unknown)}; choose from {list(experiments)}")
    offered = {method for experiment in experiments.values() for method in experiment.methods}
    if unknown := set(args.methods or ()) - offered:
        parser.error(f"unknown methods {sorted(unknown)}; choose from {sorted(offered)}")
    if args.quick:
        os.environ["HETERO_WALKS_QUICK"] = "1"
    path = args.out or RESULTS / f"{name}{'.quick' * args.quick}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)

    runs = [
        run for key in args.experiments or experiments for run in _plan(key, experiments[key], args)
    ]
    done = {} if args.redo else read_results(path)
    environment = _environment()
    for run in (bar := tqdm(runs, unit="run")):
        bar.set_description(" ".join(filter(None, run[:4])))
        row = done.get(run)
        if row is None and (values := _isolated(experiments[run.experiment].measure, run)):
            row = run._asdict() | _rounded(values) | environment
            with path.open("a") as file:
                file.write(json.dumps(row) + "\n")
        if row is not None:
            shown = {k: v for k, v in row.items() if k not in (*Run._fields, *environment)}
            bar.write(f"{' | '.join(map(str, run))}: {shown}", sys.stdout)


def _plan(name: str, experiment: Experiment, args: argparse.Namespace) -> Iterator[Run]:
    datasets = args.datasets or ([experiment.quick_dataset] if args.quick else experiment.datasets)
    methods = [m for m in experiment.methods if args.methods is None or m in args.methods]
    settings = [s for s in experiment.settings if args.settings is None or s in args.settings]
    for dataset in datasets:
        for setting in settings[-1:] if args.quick and not args.settings else settings:
            for method in methods:
                for seed in (
                    args.seeds[:1] if args.quick or method in experiment.once else args.seeds
                ):
                    for threads in args.threads or experiment.threads:
                        yield Run(name, dataset, method, setting, seed, threads)


def _isolated(measure: Callable[[Run], Row], run: Run) -> Row:
    """A process per run keeps one method's freed memory from hiding the next one's peak."""
    if is_quick():
        return _on_threads(measure, run)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_on_threads, measure, run).result()


def _on_threads(measure: Callable[[Run], Row], run: Run) -> Row:
    torch.set_num_threads(run.threads)
    torch.manual_seed(run.seed)
    with threadpool_limits(run.threads):
        return measure(run)


def _rounded(values: Row) -> Row:
    return {k: float(f"{v:.5g}") if isinstance(v, float) else v for k, v in values.items()}


def _environment() -> Row:
    cpu = platform.processor()
    if (info := Path("/proc/cpuinfo")).exists():
        cpu = info.read_text().partition("model name")[2].partition("\n")[0].strip("\t :") or cpu
    versions = [f"python {platform.python_version()}"]
    for package in _PACKAGES:
        try:
            versions.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            continue
    memory = round(psutil.virtual_memory().total / 2**30)
    return {
        "date": date.today().isoformat(),
        "hardware": f"{cpu}, {os.cpu_count()} cores, {memory} GiB",
        "versions": ", ".join(versions),
    }
