"""Where the large matrices get their memory."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .dispatch import has_kernels

_OWN_MEMORY_FROM = 2**17
_CACHE_LINE = 64

# By thread and size class: blocks, each with a weak reference to the array that last used it.
_blocks: ContextVar[dict[tuple[int, int], list[Any]] | None] = ContextVar("blocks", default=None)


@contextmanager
def reused_memory() -> Iterator[None]:
    """Lets each batch reuse the last one's matrices, where it would page-fault in its own."""
    token = _blocks.set({})
    try:
        yield
    finally:
        _blocks.reset(token)


def new_rows(like: Tensor, num_rows: int, width: int, *, zeroed: bool = False) -> Tensor:
    """As `like.new_empty`, or `like.new_zeros` if `zeroed`.

    Large ones come from NumPy, which asks Linux for huge pages. Those take far fewer page faults
    to fill, and fewer TLB misses to read at random.
    """
    size = num_rows * width * like.element_size()
    if size < _OWN_MEMORY_FROM or not has_kernels(like):
        return (like.new_zeros if zeroed else like.new_empty)(num_rows, width)
    if (blocks := _blocks.get()) is None:
        entry: list[Any] = [(np.zeros if zeroed else np.empty)(size + _CACHE_LINE, np.uint8), None]
    else:
        own = blocks.setdefault((threading.get_ident(), size.bit_length()), [])
        if not (entry := next((entry for entry in own if entry[1]() is None), [])):
            own.append(entry := [np.empty(2 ** size.bit_length() + _CACHE_LINE, np.uint8), None])
    aligned = entry[0][-entry[0].ctypes.data % _CACHE_LINE :][:size]
    if zeroed and blocks is not None:
        aligned.fill(0)
    rows = aligned.view(f"f{like.element_size()}").reshape(num_rows, width)
    entry[1] = weakref.ref(rows)
    return torch.from_numpy(rows)
