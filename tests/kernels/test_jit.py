import errno

from numba.core.caching import IndexDataCacheFile

from pyg_hetero_walks.kernels.jit import kernel


def test_a_cache_that_fails_does_not_end_the_call(monkeypatch):
    calls = []

    def fail(*args):
        calls.append(args)
        raise OSError(errno.ENOSPC, "No space left on device")

    for method in ("load", "save"):
        monkeypatch.setattr(IndexDataCacheFile, method, fail)

    @kernel
    def twice(x):
        return 2 * x

    assert twice(21) == 42 and len(calls) == 2
