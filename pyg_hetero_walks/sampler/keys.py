"""Keys for the counter-based random generator."""

import hashlib

import torch
from torch.utils.data import get_worker_info

from ..checks import check_seed


def derive_key(*parts: int | str) -> int:
    """A 63-bit key that is the same in every process for the same parts."""
    digest = hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def key_from_torch() -> int:
    return int(torch.randint(2**63 - 1, (), device="cpu"))


class KeySequence:
    """A fresh key per call: derived from `seed`, or drawn from torch if that is None."""

    def __init__(self, seed: int | None) -> None:
        self.seed = check_seed(seed)
        self._num_draws = 0

    def next(self) -> int:
        if self.seed is None:
            return key_from_torch()
        self._num_draws += 1
        # Every epoch's workers start from a copy of one counter, but their own seeds are new.
        worker = get_worker_info()
        return derive_key(self.seed, self._num_draws, "" if worker is None else worker.seed)
