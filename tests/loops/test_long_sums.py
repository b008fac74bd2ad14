"""A long sum is about as accurate as NumPy's. The reference is NumPy in long double."""

import numpy as np
import pytest
from helpers import agrees, compile_strictly, integers, same

import explorer as ex


def tenths(*shape, dtype="float32"):
    """Equal terms round the same way every time, so their errors add up."""
    return np.full(shape, 0.1 + 0.3j if np.dtype(dtype).kind == "c" else 0.1, dtype)


def assert_accurate(got, fn, *arrays, places=8):
    exact = fn(*(x.astype(np.result_type(x, np.longdouble)) for x in arrays))
    assert np.all(abs(got - exact) <= places * np.finfo(arrays[0].dtype).eps * abs(exact))


def test_the_mean_of_forty_million_ones():
    def mean(x):
        return np.broadcast_to(x, (10_000, 4_000)).mean()

    x = np.ones(4_000, "float32")
    low = ex.lower(mean, x)
    assert low(x) == low.optimize()(x) == 1


@pytest.mark.parametrize("length", [1_000, 10_000])
def test_a_small_spread_around_a_large_mean_in_every_stage(length):
    x = np.float32(50_000 + np.arange(length) % 4 * 2)
    low = agrees(np.std, x, rtol=1e-6)
    agrees(np.std, x, rtol=1e-5, low=low.optimize())


SUMS = {
    "whole": (np.sum, (100_003,)),
    "short rows": (np.mean, (30_001, 3)),
    "first axis": (lambda x: x.sum(0), (20_001, 19)),
    "two axes": (lambda x: x.sum((0, 2)), (301, 2, 203)),
    "norm": (np.linalg.norm, (50_000,)),
    "dot": (lambda x: x @ x[0], (2, 50_001)),
}


@pytest.mark.bulk
@pytest.mark.parametrize(
    ("dtype", "is_symbolic"), [("float32", False), ("float64", True), ("complex64", False)]
)
@pytest.mark.parametrize("name", SUMS)
def test_plain_and_optimised(name, dtype, is_symbolic):
    fn, shape = SUMS[name]
    x = tenths(*shape, dtype=dtype)
    example = ex.spec(tuple("LMN"[: x.ndim]), dtype) if is_symbolic else x
    low = ex.lower(lambda x: fn(x), example)
    for run in (low, low.optimize()):
        assert_accurate(run(x), fn, x)


@pytest.mark.parametrize("depth", [40_001, "K"])
def test_a_matrix_product_is_as_accurate_as_one_block_of_blas(depth):
    a, b = tenths(7, 40_001), tenths(40_001, 19)
    low = ex.lower(np.matmul, ex.spec((7, depth), "float32"), ex.spec((depth, 19), "float32"))
    for run in (low, low.optimize()):
        assert_accurate(run(a, b), np.matmul, a, b, places=64)


SCHEDULES = [
    lambda low: low.reorder("j", "i"),
    lambda low: low.split("j", 7),
    lambda low: low.split("j", 7, "peel").unroll("j_i"),
    lambda low: low.split("j", 7).reorder("j_i", "j_o"),
    lambda low: low.split("j", 150, "peel").reorder("j_o", "i"),
    lambda low: low.split("j", 5).split("i", 2, "peel").reorder("j_o", "i_i").reverse("j_o"),
    lambda low: low.split("i", 2).reorder("j", "i_i").vectorize("i_i").parallel("i_o"),
    lambda low: low.reduce_by("cube", vector=2, workers=2, compensated=True),
]


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_any_schedule_takes_each_term_once_and_stays_accurate(schedule):
    def rows(x):
        return x.sum(1)

    whole, x = integers(3, 701), tenths(3, 100_001)
    scheduled = schedule(ex.lower(rows, whole))
    agrees(rows, whole, low=scheduled)
    assert scheduled.cost().loads >= whole.size
    assert_accurate(schedule(ex.lower(rows, x))(x), rows, x)


def test_every_stage_after_the_graph_rounds_alike():
    x = np.random.default_rng(0).random((2, 9, 40), "float32")
    low = ex.lower(lambda x: (x.sum((1, 2)), x.max((1, 2)), (x * x).sum((1, 2))), x)
    for stage in low.stages[2:]:
        same(stage.run(x), low(x))


def test_infinities_and_nan_come_through():
    x = np.ones((4, 20_000), "float32")
    x[0, 5], x[1, 700], x[2, [3, 9_000]], x[3] = np.inf, np.nan, (np.inf, -np.inf), -3e38
    low = ex.lower(lambda x: x.sum(1), x)
    for run in (low, low.optimize()):
        same(run(x), np.float32([np.inf, np.nan, np.nan, -np.inf]))


def test_what_names_its_order_is_a_left_fold():
    def by_hand(x):
        reads = [(x, lambda k: (k,))]
        return ex.map_reduce(np.add, np.float32(0), reads=reads, output={}, reduce={"k": len(x)})

    x = tenths(5_000)
    low = ex.lower(np.sum, x)
    assert low.reduce_by("unit")(x) == ex.lower(by_hand, x)(x) == np.cumsum(x)[-1]
    assert low.reduce_by("plane", workers=2)(x) == 2 * np.cumsum(x[::2])[-1]
    same(ex.lower(np.cumsum, x)(x), np.cumsum(x))


def test_only_a_long_sum_of_floats_is_compensated_and_the_notes_say_so():
    for length, dtype, is_long in ((128, "f", False), (129, "f", True), (999, "i", False)):
        low = ex.lower(np.sum, ex.spec((length,), dtype))
        assert ("compensated" in low["loops"].notes) == ("total" in low.c) == is_long
        assert [(nest.name, nest.loops) for nest in low.nests] == [("sum0", ("i",))]


def test_the_moves_are_not_counted_as_the_functions_arithmetic():
    terms = 2**40 + 5
    assert ex.lower(np.sum, ex.spec((terms,), "float32")).cost().ops == {"add": terms}


@pytest.mark.parametrize("out_format", [None, "compressed"])
def test_sparse_sums(out_format):
    x = tenths(3, 50_000)
    x[:, ::7] = 0
    a, b = ex.sparse(x), ex.sparse(x[::-1, ::-1])
    for fn in (lambda a, b: a.sum(1), lambda a, b: (a + b).sum(1), lambda a, b: a.mean()):
        low = ex.lower(fn, a, b, out_format=out_format)
        for run in (low, low.optimize()):
            got = run(a, b)
            got = got.to_dense() if out_format and got.ndim else got
            assert_accurate(got, fn, x, x[::-1, ::-1])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_c_draws_no_warning(compiler):
    low = ex.lower(lambda x: (x.sum(0), x @ x[0]), ex.spec(("M", 20_000), "float32"))
    for source in (low.c, low.optimize().c):
        compile_strictly(source, "-c", compiler=compiler)
