from itertools import accumulate, pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from torch.autograd import gradcheck

from pyg_hetero_walks.nn import ops
from pyg_hetero_walks.nn.ops import dispatch, memory, pairs, sparse
from pyg_hetero_walks.nn.ops.centre import centre_twin_
from pyg_hetero_walks.nn.ops.svd import top_right_singular_vectors
from pyg_hetero_walks.nn.train.optimizer import adagrad_step, adagrad_step_twin


def grouped_matmul_twin(x, matrices, ptr, choices=None):
    groups = zip(pairwise(ptr), choices or range(len(matrices)), strict=True)
    return torch.cat([x[begin:end] @ ops.chosen(matrices, k) for (begin, end), k in groups])


TWINS = {
    "gather_dot": pairs.gather_dot_twin,
    "sparse_matmul": sparse.sparse_matmul_twin,
    "grouped_matmul": grouped_matmul_twin,
}


def rows(dense):
    return csr_array(dense.to(torch.promote_types(dense.dtype, torch.float32)).numpy())


def cases(dim, dtype):
    """Each tuned primitive, its twin, and their differentiable inputs."""
    a, b, matrices = (
        torch.randn(*s, dtype=dtype, requires_grad=True) for s in ((5, dim), (7, dim), (3, dim, 4))
    )
    square = torch.randn(2, dim, dim, dtype=dtype, requires_grad=True)
    i, j = torch.randint(5, (9,)), torch.randint(-1, 5, (9, 3))
    matrix = rows(torch.randn(5, 7, dtype=dtype).relu())
    for name, call, inputs in (
        ("gather_dot", lambda f, a, b: f(a, b, i, j), (a, b)),
        ("gather_dot", lambda f, a: f(a, b.detach(), i, j), (a,)),
        ("gather_dot", lambda f, b: f(a.detach(), b, i, j), (b,)),
        ("gather_dot", lambda f, a: f(a, a, i, j), (a,)),
        ("sparse_matmul", lambda f, b: f(matrix, b), (b,)),
        ("sparse_matmul", lambda f, a: f(matrix, a, True), (a,)),
        ("grouped_matmul", lambda f, a, m: f(a, m, [0, 2, 2, 5]), (a, matrices)),
        ("grouped_matmul", lambda f, a, m: f(a, m, [0, 2, 5], [1, ~1]), (a, square)),
    ):
        yield call, getattr(ops, name), TWINS[name], inputs


def test_gradcheck():
    for call, tuned, _, inputs in cases(19, torch.float64):
        assert gradcheck(lambda *x, call=call, tuned=tuned: call(tuned, *x), inputs)


def assert_equals_twin(call, tuned, twin, inputs, threads):
    torch.set_num_threads(threads)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dispatch, "_WORK_PER_THREAD", 1)
        patch.setattr(memory, "_OWN_MEMORY_FROM", 256)
        results = [call(f, *inputs) for f in (tuned, twin)]
        weight = torch.randn_like(results[0])
        gradients = [torch.autograd.grad(result, inputs, weight) for result in results]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@given(st.integers(1, 70), st.integers(1, 3))
def test_values_and_gradients_equal_the_twins(dim, threads):
    for case in cases(dim, torch.float32):
        assert_equals_twin(*case, threads)


widths = st.sampled_from([16, 48, 64, 80, 128])


@given(st.lists(st.integers(0, 140), min_size=1, max_size=4), widths, widths, st.integers(1, 3))
def test_tiled_products_equal_the_twin_at_any_group_size(sizes, height, width, threads):
    ptr = [0, *accumulate(sizes)]
    x = torch.randn(ptr[-1], height, requires_grad=True)
    for columns, lowest in ((width, 0), (height, -2)):
        matrices = torch.randn(2, height, columns, requires_grad=True)
        choices = torch.randint(lowest, 2, (len(sizes),)).tolist()
        assert_equals_twin(
            lambda f, x, matrices, choices=choices: f(x, matrices, ptr, choices),
            ops.grouped_matmul,
            grouped_matmul_twin,
            (x, matrices),
            threads,
        )
    grams = torch.stack([part.t() @ part for part in x.detach().split(sizes)])
    torch.testing.assert_close(ops.grouped_gram(x, ptr), grams, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_a_product_is_added_to_its_start(dtype):
    dense, (start, x) = torch.randn(6, 6).relu().to(dtype), torch.randn(2, 6, 19).to(dtype)
    result = ops.add_sparse_matmul(start, rows(dense), x, out=torch.full_like(x, torch.nan))
    torch.testing.assert_close(result, start + dense @ x, atol=100 * torch.finfo(dtype).eps, rtol=0)


def test_row_adagrad_by_hand_and_against_its_twin():
    table, squares = torch.ones(3, 2), torch.tensor([0.0, 0.0, 3.5])
    adagrad_step(table, squares, torch.tensor([2]), torch.tensor([[3.0, -4.0]]), 0.5)
    assert table.tolist() == [[1, 1], [1, 1], [1 - 0.5 * 3 / 4, 1 + 0.5 * 4 / 4]]

    start, gradient, taken = torch.randn(6, 21), torch.randn(3, 21), torch.tensor([0, 2, 5])
    states = [(start.clone(), torch.ones(6)) for _ in range(2)]
    for step, state in zip((adagrad_step, adagrad_step_twin), states, strict=True):
        step(*state, taken, gradient, 0.1)
    torch.testing.assert_close(*states)


@pytest.mark.parametrize("num_columns", [12, 90])
def test_svd_keeps_as_much_as_the_exact_one(num_columns):
    dense = torch.randn(200, num_columns).relu() * 0.8 ** torch.arange(num_columns)
    basis = top_right_singular_vectors(rows(dense), 5, torch.Generator().manual_seed(0))
    torch.testing.assert_close(
        (dense @ basis).norm(dim=0), torch.linalg.svdvals(dense)[:5], rtol=1e-3, atol=0
    )


def test_memory_is_reused_only_once_nothing_reads_it():
    like = torch.empty(0)
    with ops.reused_memory():
        first = ops.new_rows(like, 1000, 64).fill_(1)
        address, kept = first.data_ptr(), first[5:].numpy()
        del first
        assert not ops.new_rows(like, 1000, 64, zeroed=True).any() and kept.all()
        del kept
        again = ops.new_rows(like, 990, 64, zeroed=True)
        assert again.data_ptr() == address and not again.any()


@given(st.integers(1, 300), st.integers(1, 3), st.tuples(*[st.sampled_from([0, 1, -0.5])] * 3))
def test_the_fused_product_may_overwrite_its_start(width, threads, factors):
    torch.set_num_threads(threads)
    dense, (start, x) = torch.randn(9, 9).relu(), torch.randn(2, 9, width)
    expected = factors[0] * dense @ x + factors[1] * x + factors[2] * start
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dispatch, "_WORK_PER_THREAD", 1)
        result = ops.add_sparse_matmul(start, rows(dense), x, start, factors)
    torch.testing.assert_close(result, expected)


@given(st.integers(1, 2500), st.integers(1, 40), st.sampled_from([0, 7]), st.sampled_from([0, 2]))
def test_centring_equals_its_twin(num_rows, width, count, length):
    x, kept = torch.randn(num_rows, width, dtype=torch.float64), torch.rand(num_rows) < 0.8
    ops.centre_(ours := x.clone(), kept, count, length)
    centre_twin_(x, kept, count, length)
    torch.testing.assert_close(ours, x)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_product_on_the_gpu_needs_no_row_per_edge():
    dense, x = (torch.rand(2000, 2000) < 0.25).float(), torch.randn(2000, 128, device="cuda")
    matrix = ops.beside(rows(dense), x)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = ops.sparse_matmul(matrix, x)
    assert torch.cuda.max_memory_allocated() - before < dense.sum() * 128
    torch.testing.assert_close(result.cpu(), dense @ x.cpu(), atol=1e-3, rtol=1e-3)
