"""Runs GIL-free kernels on `torch.get_num_threads()` threads.

Each call has its own pool. That is the one form that survives both a forked DataLoader worker
and two Python threads calling at once. Its threads sleep while they wait, where torch's spin and
so starve each other on a busy machine.
"""

import ctypes
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Allowance(threading.local):
    """Inside `own_threads`, how many threads this thread's kernels may use."""

    count: int | None = None


_allowance = _Allowance()


def thread_count() -> int:
    return _allowance.count or torch.get_num_threads()


@cache
def _torch_function(name: str) -> Any:
    """A function of a library that torch is linked to, or one that does nothing."""
    return getattr(ctypes.CDLL(torch._C.__file__), name, lambda count: 0)


def _limit_torch(count: int, mkl_count: int) -> int:
    """For this thread alone, where `torch.set_num_threads` also reaches threads that start later.

    Returns MKL's former setting.
    """
    torch.get_num_threads()  # A thread's first call sets it up, and would undo what follows.
    _torch_function("omp_set_num_threads")(count)
    return _torch_function("MKL_Set_Num_Threads_Local")(mkl_count)


@contextmanager
def own_threads(count: int | None = None) -> Iterator[None]:
    """Keeps torch's operations in this thread, and leaves all threads (or `count`) to the kernels.

    It serves as a decorator too.
    """
    outer, torch_count = _allowance.count, torch.get_num_threads()
    _allowance.count = count or thread_count()
    mkl_count = _limit_torch(1, 1)
    try:
        yield
    finally:
        _limit_torch(torch_count, mkl_count)
        _allowance.count = outer


@contextmanager
def own_torch() -> Iterator[None]:
    """As `own_threads`, and outside the caller's inference mode and autocast."""
    grad_mode = torch.is_grad_enabled()
    with own_threads(), torch.inference_mode(False), ExitStack() as stack:
        stack.enter_context(torch.set_grad_enabled(grad_mode))
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes milliseconds. Callers have imported scikit-learn by now."""
    return ThreadpoolController()


class _SerialBlas:
    """Holds NumPy's BLAS to one thread while any block is inside, since that limit is shared."""

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if self._inside == 0:
                self._limits = _libraries().select(user_api="blas").limit(limits=1)
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if self._inside == 0:
                self._limits.restore_original_limits()


_serial_blas = _SerialBlas()


@contextmanager
def serial_libraries() -> Iterator[None]:
    """As `own_threads`, and for the spinning threads of scikit-learn and BLAS too."""
    with own_threads(), _serial_blas, _libraries().select(user_api="openmp").limit(limits=1):
        yield


def new_pool(size: int, threads_each: int = 1) -> ThreadPoolExecutor:
    """Its threads live as in `own_threads(threads_each)`."""

    def set_up() -> None:
        _allowance.count = threads_each
        _limit_torch(1, 1)

    return ThreadPoolExecutor(size, initializer=set_up)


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
    num_shares = min(thread_count(), size // max(min_share, 1))
    if num_shares <= 1:
        task(0, size)
        return
    bounds = [size * share // num_shares for share in range(num_shares + 1)]
    with new_pool(num_shares - 1) as pool:
        others = [pool.submit(task, *bounds[i : i + 2]) for i in range(1, num_shares)]
        task(bounds[0], bounds[1])
        for future in others:
            future.result()


def stream_map(task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yields `task(item)` in order, with only a few results in memory at a time."""
    num_threads = min(thread_count(), len(items))
    return map(task, items) if num_threads <= 1 else map_ahead(task, items, num_threads)


def map_ahead(
    task: Callable[[Item], Result], items: Iterable[Item], num_threads: int = 1
) -> Iterator[Result]:
    """As `map`, on other threads that stay a little ahead of the caller."""
    with new_pool(num_threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(task, item))
            if len(pending) > 2 * num_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
