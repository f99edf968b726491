"""Runs GIL-free kernels on `torch.get_num_threads()` threads.

Each call has its own pool. That is the one form that survives both a forked DataLoader worker
and two Python threads calling at once.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


class Scratch(threading.local):
    """One reusable array per thread and dtype. Fresh memory for each chunk costs page faults."""

    def __init__(self) -> None:
        self._buffers: dict[type, np.ndarray] = {}

    def empty(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        size = math.prod(shape)
        if dtype not in self._buffers or len(self._buffers[dtype]) < size:
            self._buffers[dtype] = np.empty(size, dtype)
        return self._buffers[dtype][:size].reshape(shape)


def run_split(task: Callable[[int, int], object], size: int, min_share: int) -> None:
    """Calls `task(begin, end)` on shares of `range(size)`, none smaller than `min_share`."""
    num_shares = min(torch.get_num_threads(), size // max(min_share, 1))
    if num_shares <= 1:
        task(0, size)
        return
    bounds = [size * share // num_shares for share in range(num_shares + 1)]
    with ThreadPoolExecutor(num_shares - 1) as pool:
        others = [pool.submit(task, *bounds[i : i + 2]) for i in range(1, num_shares)]
        task(bounds[0], bounds[1])
        for future in others:
            future.result()


def stream_map(task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yields `task(item)` in order, with only a few results in memory at a time."""
    num_threads = min(torch.get_num_threads(), len(items))
    return map(task, items) if num_threads <= 1 else map_ahead(task, items, num_threads)


def map_ahead(
    task: Callable[[Item], Result], items: Iterable[Item], num_threads: int = 1
) -> Iterator[Result]:
    """As `map`, on other threads that stay a little ahead of the caller."""
    with ThreadPoolExecutor(num_threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(task, item))
            if len(pending) > 2 * num_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
