"""Where the large matrices get their memory."""

import ctypes
import platform

import numpy as np
import torch
from torch import Tensor

from .dispatch import has_kernels

_HUGE_PAGES_FROM = 2**22
_CACHE_LINE = 64
_LARGEST_RECYCLED_BLOCK = 2**25 - 2**16


def recycle_freed_memory() -> None:
    """Lets each batch reuse the last one's memory, where it would page-fault in its own.

    glibc returns freed blocks to the system unless it has seen a larger one freed (mallopt(3),
    M_MMAP_THRESHOLD). This block is never touched, so it costs nothing.
    """
    np.empty(_LARGEST_RECYCLED_BLOCK, np.uint8)


def release_freed_memory() -> None:
    """Hands what the batches left behind back to the system."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def new_rows(like: Tensor, num_rows: int, width: int, *, zeroed: bool = False) -> Tensor:
    """As `like.new_empty`, or `like.new_zeros` if `zeroed`.

    Large ones come from NumPy, which asks Linux for huge pages. Those take far fewer page faults
    to fill, and fewer TLB misses to read at random.
    """
    size = num_rows * width * like.element_size()
    if size < _HUGE_PAGES_FROM or not has_kernels(like):
        return (like.new_zeros if zeroed else like.new_empty)(num_rows, width)
    memory = (np.zeros if zeroed else np.empty)(size + _CACHE_LINE, np.uint8)
    aligned = memory[-memory.ctypes.data % _CACHE_LINE :][:size]
    return torch.from_numpy(aligned.view(f"f{like.element_size()}").reshape(num_rows, width))
