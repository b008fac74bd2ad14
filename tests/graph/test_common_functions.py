"""The functions that are a few other ops: NumPy's values, shapes and dtypes, and its errors."""

import numpy as np
import pytest
from helpers import agrees, compile_strictly, in_numpy, integers, same
from sanitized import run_sanitized
from scipy.special import erf, erfc

import explorer as ex
from explorer.graph import recording
from explorer.graph.tracer import dispatch

X = integers(3, 4)
KNOWN = np.array([3, 0, 3, 1])


def call(function, *args, **kwargs):
    """NumPy does not hand these calls to a tracer of its own accord."""
    if recording.is_tracing():
        return dispatch(function, *args, **kwargs)
    return function(*args, **kwargs)


def noisy(*shape, dtype="float64"):
    rng = np.random.default_rng(shape)
    values = 3 * rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def near(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        theirs = np.asarray(theirs)
        rtol = 200 * np.finfo(theirs.dtype).eps if theirs.dtype.kind in "fc" else 0
        np.testing.assert_allclose(np.asarray(ours), theirs, rtol, rtol, strict=True)


FOR_ANY_NUMBERS = """
    np.average(x), *np.average(x, 1, returned=True), np.average(x, 0, [1, 2, 5], keepdims=True)
    *np.average(x, 1, abs(x[0]) + 1, True), np.average(x, (1, 0), abs(x.T) + 1), np.vdot(x, x)
    np.cov(x), np.cov(x[0]), np.cov(x[0], x[1], bias=True), np.cov(x, x, rowvar=False, ddof=2)
    np.cov(x, fweights=[1, 2, 0, 3]), np.cov(x, fweights=KNOWN, aweights=abs(x[0]) + 1)
    np.corrcoef(x), np.corrcoef(x[0], x[1]), np.corrcoef(x[0])
    *np.meshgrid(x[0], x[:, 0]), *np.meshgrid(x[0], x, KNOWN, indexing='ij', sparse=True)
    np.cross(x[:, 0], x[:, 1]), np.cross(x, x[:, :1], axis=0), np.cross(x[:, :3], [1, 2, 3])
    np.cross(x[:, :2], x[0, :2]), np.cross(x[:, :2], x[:, 1:]), np.cross(x[:, 1:], x[:, :2])
    np.kron(x, x[:2]), np.kron(x[0], x), np.kron(x, 2), np.kron(KNOWN, x[0])
    np.round(x, 1), x.round(-1), np.round(x * 7, 3), np.round(x[0, 0], 2)
    x.sum(where=x != 1), x.prod(1, where=KNOWN > 0, initial=2), x.mean(0, where=x.real > 0)
    x.var(1, where=x != 0, keepdims=True), x.std(1, ddof=1, where=KNOWN > 0), x.sum(where=False)
    x.any(1, where=x.real < 0), np.all(x, 0, where=x.real > 0), np.add.reduce(x, where=x != 1)
    np.isclose(x, x + 1e-6), np.isclose(x, 1, atol=1), np.allclose(x, x), np.array_equal(x, x[0])
    np.array_equal(x, x * 1), np.select([x == 0, x.real > 0], [5, x], -1), np.atleast_1d(x[0, 0])
    *np.array_split(x, 3, 1), *np.array_split(x, 5), np.dstack([x, x]), np.dstack([x[0], x[1]])
    np.rot90(x), np.rot90(x, 2), np.rot90(x, -1), np.rot90(x, 4), np.rot90(x[None], 1, (2, 0))
    np.sinc(x), np.trapezoid(x), np.trapezoid(x, x[:, 0], axis=0), np.trapezoid(x, x, axis=0)
    np.polyval(x[0], x), np.polyval([1, 0, 2], x), np.polyval(x[0], 2), np.float_power(x, 3)
    *(np.linalg.matrix_power(x[:, 1:], n) for n in (0, 1, 2, 3, 6)), np.multiply.accumulate(x)
    np.nansum(x), np.nanmean(x, 0), np.nanprod(x, 1), np.nanvar(x, 1), np.nanstd(x, 0, ddof=1)
"""
FOR_REAL_NUMBERS = """
    x.max(1, where=x < 2, initial=-3), np.min(x, where=KNOWN > 0, initial=9, keepdims=True)
    np.maximum.accumulate(x), np.minimum.accumulate(x, 1), np.nanmax(x, 0), np.nanmin(x)
    np.deg2rad(x), np.degrees(x), erf(x), erfc(x * 3)
    np.searchsorted([-1, 0, 0, 2], x), np.searchsorted(np.arange(-20, 20) // 3, x, 'right')
    np.digitize(x, [-1, 0, 2]), np.digitize(x, [2, 0, 0, -1]), np.digitize(x, [0, 1], right=True)
    np.bincount(KNOWN, x[0]), np.bincount((x[0] > 0) * 2, x[1], 3), np.bincount(x[0] > 0, None, 2)
    np.bincount(abs(x[0]).astype('uint8') // 2, minlength=9), call(np.linspace, x[0], 1, 3, axis=1)
    *np.histogram(x), *np.histogram(x, 4, (-2, 2)), *np.histogram(x, 3, weights=x, density=True)
    *np.histogram(x, [-3, 0, 0, 0.5, 2]), *np.histogram(x, np.arange(-9, 9), weights=x)
    *np.histogram(x * 0, 3), *np.histogram(x[:0], 2), *np.histogram(x, 2, (x.min(), 9), True)
"""


@pytest.mark.bulk
@pytest.mark.parametrize(
    ("text", "dtypes"),
    [
        *((text, ("int32", "float32", "complex128")) for text in lines(FOR_ANY_NUMBERS)),
        *((text, ("int32", "float32", "float64")) for text in lines(FOR_REAL_NUMBERS)),
    ],
)
def test_function_matches_numpy(text, dtypes):
    fn = eval(f"lambda x: ({text})", {**globals(), "erf": erf, "erfc": erfc})
    for x in (noisy(3, 4, dtype=dtype) for dtype in dtypes):
        low = ex.lower(fn, x)
        near(low(x), in_numpy(fn, x))
        assert (report := low.check()).ok, report
    compile_strictly(low.c, "-c")


def test_nan_is_left_out():
    def fn(x):
        kinds = (np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanmax, np.nanmin)
        return *(kind(x, 1) for kind in kinds), np.nanvar(x, 1, ddof=2)

    agrees(fn, np.array([[1, np.nan, 3], [np.nan] * 3, [-np.inf, np.nan, -np.inf], [2, 4, 6]]))


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_sliding_products_for_every_pair_of_lengths(function, mode):
    def fn(a, v):
        return function(a, v, mode)

    symbolic = ex.lower(fn, ex.spec(("n",), "complex64"), ex.spec(("m",), "complex64"))
    assert (report := symbolic.check()).ok, report
    z = integers(9) + 1j * integers(9, seed=1)
    for n, m in np.ndindex(5, 5):
        same(symbolic(z[: n + 1], z[-m - 1 :]), fn(z[: n + 1], z[-m - 1 :]))
    a, v = integers(7), np.array([np.inf, 1, 2, 3], "float32")
    agrees(lambda a, v: (fn(a, v), fn(v, a), fn(a > 0, a < 0), fn(a, [1, 2])), a, v)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize("limits", [None, (0.1, 99.7), (0, 100), (np.float32(1), 33.3)])
def test_values_on_and_beside_an_edge_fall_in_numpys_bins(dtype, limits):
    def fn(x):
        return np.histogram(x, 333, limits)

    edges = fn(np.array([-3.7, 101.3], dtype))[1]
    x = np.concatenate([edges, *(np.nextafter(edges[1:-1], end) for end in (-999, 999))])
    x = x.astype(dtype)
    same(ex.lower(fn, x)(x), fn(x))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_large_histogram_is_identical_and_takes_linear_time(dtype):
    def fn(x, w):
        return np.histogram(x, 1000)[0], np.histogram(x, 1000, weights=w)[0]

    x, w = noisy(2, 400_000, dtype=dtype)
    low = ex.lower(fn, x, w)
    same(low(x, w), fn(x, w))
    assert low.cost().loads < 50 * x.size


def test_symbolic_lengths(tmp_path):
    def fn(x):
        n = x.shape[0]
        return (
            *(call(np.arange, n), call(np.arange, 2, n, 3, float), call(np.arange, n, 1, -2)),
            *(call(np.eye, n, 3, -1, "int8"), call(np.identity, n), call(np.arange, 0.5, 2, 0.3)),
            *(call(np.linspace, 0.1, x[0], n), *np.meshgrid(x, x), *np.array_split(x, 3)),
            *(*np.histogram(x, 4, weights=x), *np.histogram(x, [0, 1, 3]), np.convolve(x, [1, 2])),
            *(np.bincount(x > 0, minlength=n + 1), np.searchsorted(abs(x).cumsum(), x)),
            *(np.average(x, returned=True)[1], np.cov(x, x), x.mean(where=x > 0)),
        )

    low = ex.lower(fn, ex.spec(("n",), "float64"))
    cases = [integers(n, dtype="float64") for n in (1, 2, 9)]
    for x in cases:
        near(low(x), in_numpy(fn, x))
    near(low.optimize()(x), fn(x))
    run = run_sanitized([(low, [x]) for x in cases[:1]], tmp_path)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    "ends",
    [(0.1, 7.3), (-2, 5), (0.0, 5e-324), (np.float32(0.3), 9.1), (1j, 3.3), (X[0], X[:, :1] / 3)],
)
def test_linspace_is_bit_for_bit_numpys(ends):
    def fn(a, b):
        return (
            *(call(np.linspace, a, b, num) for num in (0, 1, 2, 50)),
            *call(np.linspace, a, b, 7, endpoint=False, retstep=True),
            call(np.linspace, a.real, b, 9, dtype="int32"),
            call(np.linspace, a.real, b, 9, dtype="float32", axis=-1),
        )

    agrees(fn, *ends)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rounding_to_decimals_is_bit_for_bit_numpys(dtype):
    x = np.concatenate([noisy(50) * 100, np.arange(40) / 200, [np.inf, np.nan, 1e37]]).astype(dtype)
    agrees(lambda x: tuple(x.round(places) for places in (-2, 1, 2, 5, 12, 25)), x)


@pytest.mark.parametrize(
    ("fn", "good", "bad", "words"),
    [
        (lambda x: np.bincount(x, minlength=3), [0, 2], [0, 3], r"\[1\] is 3(.|\n)*minlength="),
        (lambda x: np.bincount(x, minlength=3), [0, 2], [-1, 0], r"\[0\] is -1"),
        (lambda x: np.average(x, weights=x), [1.0, 2.0], [1.0, -1.0], "sum to 0"),
        (lambda x: np.histogram(x)[0], [1.0, 2.0], [1.0, np.nan], "not finite"),
        (lambda x: np.histogram(x)[0], [1.0, 2.0], [1.0, np.inf], "not finite"),
        (lambda x: np.histogram(x, x)[0], [1.0, 2.0], [2.0, 1.0], "not in order"),
        (lambda x: np.searchsorted(x, x), [1.0, np.nan], [2.0, 1.0], "not in order"),
    ],
)
def test_bad_data_stops_every_stage(fn, good, bad, words):
    low = agrees(fn, np.array(good))
    for stage in low.stages:
        with pytest.raises(ex.ExplorerError, match=words):
            stage.run(np.array(bad))
    assert (report := low.check()).ok, report


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda x: np.bincount(x[0] > 0), "minlength="),
        (lambda x: np.bincount(x[0], minlength=3), "integers"),
        (lambda x: np.histogram(x, "auto"), "number of bins"),
        (lambda x: np.histogram(x, weights=x[0]), "one weight for each"),
        (lambda x: x.max(where=x > 0), "initial="),
        (lambda x: x.sum(where=x), "bools"),
        (lambda x: x[0].sum(where=x > 0), "does not fit"),
        (lambda x: np.average(x, weights=x[0]), "axis="),
        (lambda x: np.convolve(x, x), "two vectors"),
        (lambda x: np.cross(x, x), "extent of 3"),
        (lambda x: np.linalg.matrix_power(x[:, 1:], -1), "inverse"),
    ],
)
def test_refusals_give_a_remedy(fn, words):
    with pytest.raises(ex.ExplorerError, match=words):
        ex.lower(fn, X)


def test_results_are_new_arrays():
    def fn(x):
        made = [
            *np.meshgrid(x[0]),
            *(np.kron(x, 1), np.round(x, 1), np.convolve(x[0], 1), x.sum((), where=x > 0)),
            *(np.average(x, ()), np.maximum.accumulate(x[:1]), np.conjugate(x), np.dstack([x])),
        ]
        for array in made:
            array += 1
        return x, *made

    agrees(fn, X)
