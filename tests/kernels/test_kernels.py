import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyg_hetero_walks.kernels.csr import build_alias_table
from pyg_hetero_walks.kernels.threads import new_pool, own_threads, thread_count
from pyg_hetero_walks.kernels.walk import walk


@given(st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=60))
def test_alias_table_holds_exactly_the_probabilities(weights):
    size = len(weights)
    probability = (np.array(weights) / sum(weights)).astype(np.float32)
    table = np.empty((size, 2), np.int32)
    build_alias_table(np.array([0, size]), probability, np.empty(size), table)
    stay = (table[:, 0] + 1.0) / 2**31
    held = stay + np.bincount(np.arange(size) + table[:, 1], 1 - stay, size)
    np.testing.assert_allclose(held / size, probability, atol=1e-6)


def test_edge_offsets_hold_past_32_bits(tmp_path):
    first = 2**31 + 5
    # A sparse file: only the page that holds the edges exists.
    col = np.asarray(np.memmap(tmp_path / "col", np.int32, "w+", shape=first + 2))
    col[first:] = [1, 0]
    out, no_relations = np.empty(4, np.int64), np.empty(0, np.int16)
    table = (
        first + np.arange(3),
        col,
        no_relations,
        None,
        np.zeros(3, np.int64),
    )
    plain, start = [None] * 5, np.zeros((3, 1), np.int64)
    walk(*table, *plain, *start, 1, 7, False, 0, 1, 4, 1, out, no_relations)
    assert out.tolist() == [0, 1, 0, 1]


@pytest.mark.skipif(
    not hasattr(numba.config, "CACHE_LOCATOR_CLASSES"), reason="this Numba cannot swap its locators"
)
def test_kernels_run_where_no_cache_can_be_written():
    code = (
        "import numpy as np; from pyg_hetero_walks.kernels.csr import count_sources as f;"
        "d = np.zeros(2, int); f(np.array([1 << 32]), d); print(d, f.stats.cache_path)"
    )
    only_a_locator_that_finds_nothing = {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    output = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | only_a_locator_that_finds_nothing
    )
    assert output.strip() == b"[0 1] None"


def test_own_threads_reaches_only_its_own_thread_and_block():
    def seen():
        return torch.get_num_threads(), thread_count()

    torch.set_num_threads(3)
    with own_threads():
        assert seen() == (1, 3)
        with own_threads(2):
            assert seen() == (1, 2)
        with ThreadPoolExecutor(1) as other, new_pool(1) as ours:
            assert other.submit(seen).result() == (3, 3) and ours.submit(seen).result() == (1, 1)
    assert seen() == (3, 3)
