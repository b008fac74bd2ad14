"""optimize() fuses a sum's products and the polynomial exp, and nothing else."""

import numpy as np
import pytest
from helpers import in_numpy, same

import explorer as ex
from explorer.backend.compiler import find_compiler
from explorer.backend.kernel import _load


@pytest.fixture(autouse=True, params=["gcc", "clang"])
def compiler(request, monkeypatch):
    monkeypatch.setenv("CC", request.param)
    _load.cache_clear()


def scaled_softmax(x):
    e = np.exp(x * 0.3 - (x * 0.3).max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@pytest.mark.parametrize("width", [4, 71])
def test_a_stable_softmax_stays_stable(width):
    x = np.resize(np.float32([0, 1e10, 1, 0]), (1, width))
    same(ex.lower(scaled_softmax, x).optimize()(x), scaled_softmax(x), rtol=1e-6)


def test_check_accepts_what_optimize_makes():
    x = np.linspace(-900, 900, 67, dtype="float32")
    assert ex.lower(lambda x: np.exp(x / 11.3) * x - x * x * x * 1e30, x).optimize().check().ok


@pytest.mark.parametrize("length", [1, 19])
def test_an_exp_that_overflows_is_infinite_before_it_is_added(length):
    arrays = np.full(length, -np.inf), np.full(length, 1000.0)
    low = ex.lower(lambda y, x: y + np.exp(x), *arrays).optimize()
    same(low(*arrays), in_numpy(lambda y, x: y + np.exp(x), *arrays))


def test_an_update_and_a_cumsum_are_not_fused():
    def fn(x, y):
        z = y.copy()
        z[1:] += x[1:] * x[1:]
        return z, np.cumsum(x * x), x @ x

    x = np.random.default_rng(0).random(40, "float32")
    same(ex.lower(fn, x, -x * x).optimize()(x, -x * x)[:2], fn(x, -x * x)[:2])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_product_is_fused_in_every_column_where_the_processor_can(dtype):
    """(1 + e) * (1 - e) - 1 is -e * e, and 0 if the product is rounded first."""
    small = np.finfo(dtype).eps * 4
    a = np.tile(np.array([-1, 1 + small], dtype), (5, 1))
    b = np.tile(np.array([[1], [1 - small]], dtype), (1, 31))
    expected = np.full((5, 31), -small * small * ("__FMA__" in find_compiler().macros), dtype)
    low = ex.lower(np.matmul, a, b)
    for fused in (low.optimize(), low.math(fma="sums"), low.math(fma=True)):
        same(fused(a, b), expected)
    assert not low(a, b).any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_fused_polynomial_is_accurate_and_alike_in_every_lane(dtype):
    x = np.linspace(-80, 80, 1_007).astype(dtype)
    fast = ex.lower(np.exp, x).optimize()
    np.testing.assert_array_max_ulp(fast(x), np.exp(x.astype(np.longdouble)).astype(dtype), 3)
    same(fast(x[::-1])[::-1], fast(x))
