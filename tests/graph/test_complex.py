"""Complex numbers, from tracing to C. The reference is NumPy."""

import shutil

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from helpers import DTYPES, agrees, compile_strictly, in_numpy, integers, same
from programs import random_program
from sanitized import run_sanitized

import explorer as ex
from explorer.api.lowering import compilation_of
from explorer.backend import expressions
from explorer.checking.compare import compare
from explorer.core.scalar.table import Libm
from explorer.ui.playback import recorded

COMPLEX = ["complex64", "complex128"]
COMPILERS = list(filter(shutil.which, ("gcc", "clang")))
PARTS = [0, -0.0, 1, -1, 0.1, 2, -2.5, 3, 7, -4, 1e30, np.inf, -np.inf, np.nan]


def awkward(dtype):
    return np.array([complex(x, y) for x in PARTS for y in PARTS], dtype)


def gaussian(*shape, dtype="complex64", seed=0):
    """Small whole parts, so that any order of evaluation gives the same bits."""
    return (integers(*shape, seed=seed) + 1j * integers(*shape, seed=seed + 1)).astype(dtype)


def noisy(*shape, dtype="complex128"):
    rng = np.random.default_rng(shape)
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)


def close(got, expected, ulps):
    """Part by part, so that a NaN or an infinity in the wrong part is noticed."""
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "b":
        return same(got, expected)
    size = sum(np.nan_to_num(np.abs(part), posinf=0) for part in (expected.real, expected.imag))
    for ours, theirs in ((got.real, expected.real), (got.imag, expected.imag)):
        finite = np.isfinite(theirs)
        same(ours[~finite], theirs[~finite])
        error = np.abs(ours[finite] - theirs[finite])
        assert (error <= ulps * np.finfo(got.dtype).eps * size[finite]).all()


def compiles_everywhere(low):
    for compiler in COMPILERS:
        compile_strictly(low.c, "-c", "-std=c11", compiler=compiler)


UNARY = """
    negative positive absolute square reciprocal sign conjugate real imag angle rint sqrt exp exp2
    expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh
    arctanh isnan isinf isfinite logical_not nan_to_num
"""
BINARY = "add subtract multiply divide power equal not_equal logical_and logical_xor"


@pytest.mark.bulk
@pytest.mark.parametrize("name", [*UNARY.split(), *BINARY.split()])
def test_op_matches_numpy_on_awkward_values(name):
    def fn(*arrays):
        operands = [(z,) if name in UNARY.split() else (z[:, None], z) for z in arrays]
        return tuple(getattr(np, name)(*given) for given in operands)

    arrays = list(map(awkward, COMPLEX))
    low = ex.lower(fn, *arrays)
    for run in (low["structured"].run, low):
        for got, expected in zip(run(*arrays), in_numpy(fn, *arrays), strict=True):
            in_numpy(close, got, expected, 4)
    compiles_everywhere(low)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_powers_take_the_same_shortcuts_as_numpy(dtype):
    def fn(z):
        return *(z**n for n in (0, 1, 2, 2.0, 3, 5, -1, -1.0, -3, 0.5, 1.5, 1j)), np.power(z, 0.5)

    z = awkward(dtype)
    for got, expected in zip(ex.lower(fn, z)(z), in_numpy(fn, z), strict=True):
        in_numpy(close, got, expected, 4)


def test_promotion_and_casts_with_every_dtype():
    def fn(z, w, *reals):
        mixed = [x + y for x in (z, w, 1j, np.complex64(2j)) for y in reals]
        there = [x.astype(dtype) for x in (z, w, *reals) for dtype in COMPLEX]
        back = [(x * x.conj() + 1j).astype(dtype) for x in (z, w) for dtype in DTYPES]
        return *mixed, *there, *back, z + w, z * 0.5, z + 1, np.where(z, 1j, reals[-2])

    arrays = [gaussian(5, dtype=x) for x in COMPLEX] + [integers(5, dtype=x) for x in DTYPES]
    compiles_everywhere(agrees(fn, *arrays))


def test_a_python_complex_argument_is_weak():
    def fn(x, c):
        return x * c, x * (c * c), x * c.real, x * c.imag, x * abs(c), x * (c + 1).conjugate()

    low = agrees(fn, integers(3), 3 + 4j)
    same(low(integers(3), 2j), fn(integers(3), 2j))
    assert low.check().ok


Z = gaussian(2, 4, 4)
PROGRAMS = """
    z.sum(), z.sum(1, initial=1j), z[0].prod(0), z.mean(-1), z.cumsum(1), z[0].cumprod(1), z.any(0)
    z.var(1), z.var(2, ddof=2), z.std(1), np.linalg.norm(z), np.count_nonzero(z, 1), z.trace()
    z @ z.mT.conj(), z.real @ z, np.dot(z[0], z[1]), np.vdot(z[0], z[1]), np.vdot(z.imag, z)
    np.einsum('bij,bjk,bk->i', z, z, z[:, 0]), np.outer(z[0, 0], z[1, 1]), np.tensordot(z, z[0])
    z.T, z[::-1, 1:, ::2], z.reshape(8, 4), np.roll(z, 1, 2), z[0].diagonal(), np.tril(z)
    np.pad(z, 1, constant_values=2j), np.concatenate([z, z.real]), z[:, [3, 0]], np.diag(z[0, 0])
    np.where(z == z.mT, z, 0), z != 1j, np.full_like(z, 1 - 2j), np.zeros_like(z.real, complex)
    ex.update(z, np.s_[0, 1:], 2j), ex.update(z, z.real > 0, 1), ex.update(z, 1, z[0].imag)
    ex.scatter_along(z[0, 0], np.array([1, 1, 3]), z[1, 0, :3], 0, 'add'), ex.pool(z, 'mean', 2)
    ex.loop(3, lambda t, w: w * 1j + z[0, t], z[1, 0]), ex.conv(z, z[:, :, :2])
    z[0, 0, 0] * z[1, 1, 1], z * Z, np.diff(z), np.real(z.imag), np.abs(z.real * 1j, dtype=float)
    ex.generate((3,), lambda i: (i * 1j + 1).conj().imag + 2j, complex), z.real.imag
    (ex.reduce(z, ex.Reducer(0j, lambda s, x: s + x * x, lambda a, b: a + b), 1),)
"""


@pytest.mark.bulk
@pytest.mark.parametrize("text", [line.strip() for line in PROGRAMS.strip().splitlines()])
def test_programs_match_numpy_in_every_stage(text):
    fn = eval(f"lambda z: ({text})")
    low = agrees(fn, Z)
    compiles_everywhere(low)
    assert (report := low.check()).ok, report
    assert (report := low.check(noisy(2, 4, 4, dtype="complex64"))).ok, report
    agrees(fn, Z, low=low.optimize())


def test_writes_in_place():
    def fn(z):
        y = z.copy()
        y[0] *= 1j
        y[1, 2] = 3 - 1j
        y += z.real
        np.add.at(y, ([0, 0], 1), 1j)
        return y

    assert agrees(fn, Z).check().ok


def mandelbrot(x, y):
    c = x + y[:, None] * 1j

    def step(t, state):
        z, count = state
        inside = abs(z) < 2
        return np.where(inside, z**2 + c, z), count + inside

    return ex.loop(60, step, (np.zeros_like(c), np.zeros_like(c, np.int64)))[1]


def dft(x):
    k = ex.generate(x.shape, lambda i: i, np.float64)
    return np.exp(-2j * np.pi * np.outer(k, k) / x.shape[0]) @ x


def test_mandelbrot():
    x, y = np.linspace(-2, 0.5, 21), np.linspace(-1.25, 1.25, 17)
    low = ex.lower(mandelbrot, x, y)
    same(low(x, y), mandelbrot(x, y))
    same(low.optimize()(x, y), mandelbrot(x, y))
    assert (report := low.check()).ok, report


def test_a_chaotic_orbit_of_scalars_is_bit_for_bit_pythons():
    def orbit(c):
        return ex.loop(300, lambda t, z: z * z + c, c[()])

    c = np.array(-1.9 + 1e-200j)
    z = number = complex(c)
    for _ in range(300):
        z = z * z + number
    same(ex.lower(orbit, c)(c), z)


def test_a_dft_of_any_length_is_numpys_fft():
    low = ex.lower(dft, ex.spec(("n",), "complex128"))
    for fast in (low, low.optimize(), low.math(fma=True, exp="polynomial")):
        np.testing.assert_allclose(fast(noisy(37)), np.fft.fft(noisy(37)), atol=1e-11)
        assert (report := fast.check()).ok, report


@pytest.mark.bulk
@pytest.mark.parametrize("dtype", COMPLEX)
def test_schedules(dtype, tmp_path):
    def fn(a, b):
        c = a @ b
        return np.where(c == 0, abs(c), c * c).real + (c.imag > 0), c

    a, b = gaussian(9, 20, dtype=dtype), gaussian(20, 11, dtype=dtype)
    product, total = ex.lower(np.matmul, a, b), ex.lower(lambda a: a.sum(1), a)
    cases = [
        (fn, ex.lower(fn, a, b).optimize(), (a, b)),
        (np.matmul, product.split("j", 4).reorder("k", "j_i").vectorize("j_i"), (a, b)),
        (np.matmul, product.vectorize("j").parallel("i").pack("x2", "i"), (a, b)),
        (lambda a: a.sum(1), total.reduce_by("cube", vector=2, workers=2), (a,)),
    ]
    for reference, low, arrays in cases:
        compiles_everywhere(agrees(reference, *arrays, low=low))
        assert (report := low.check(*(noisy(*x.shape, dtype=dtype) for x in arrays))).ok, report
    run = run_sanitized([(low, arrays) for _, low, arrays in cases], tmp_path)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
def test_optimize_gives_a_complex_matmul_whole_vectors(vector_bytes):
    def fn(a, b):
        return a.conj().T @ b, a.T @ b.real, (a * b - b).sum(1)

    a, b = gaussian(40, 37), gaussian(40, 37, seed=2)
    low = ex.lower(fn, a, b).optimize(vector_bytes=vector_bytes)
    assert "SWAPPED_F32" in low.c
    same(low(a, b), fn(a, b))
    compiles_everywhere(low)


@pytest.mark.bulk
def test_random_programs_are_right_or_need_an_order():
    checked = 0
    for seed in range(60):
        program = random_program(seed, 4, dtypes=(*COMPLEX, *COMPLEX, "float32", "int8"))
        try:
            low = ex.lower(program.function, *program.arrays)
        except ex.UnsupportedError as error:
            assert "only for real numbers" in error.cause, program
            continue
        assert (report := (low.optimize() if seed % 2 else low).check()).ok, (program, report)
        checked += 1
    assert checked > 30


def test_sparse_complex_arrays():
    dense = gaussian(5, 4) * (integers(5, 4, seed=3) > 0)
    matrix, x = scipy.sparse.csr_array(dense), gaussian(4)
    low = ex.lower(lambda a, x: (a.conj() * 1j) @ x, matrix, x)
    same(low(matrix, x), (dense.conj() * 1j) @ x)
    assert low.check().ok


def test_the_names_of_complex_h_are_given_up_only_where_it_is_included():
    def fn(I, complex, conj, creal):
        return (I * complex + conj).conj().real + creal

    low = agrees(fn, *[gaussian(3)] * 4)
    compiles_everywhere(low)
    assert "I_[i]" in low.c
    assert "I[i] * complex[i]" in agrees(fn, *[integers(3)] * 4).c


@pytest.mark.parametrize(
    "fn",
    [
        *(lambda z: z < 1, lambda z: z.max(), lambda z: z.argmin(), lambda z: np.maximum(z, 0)),
        *(lambda z: z.clip(0, 1), lambda z: ex.top_k(z, 1), lambda z: ex.pool(z, "max", 2)),
        *(lambda z: z.real >= 1j, lambda z: z.min(initial=0), scipy.special.erf, np.ptp),
    ],
)
def test_what_needs_real_numbers_is_refused(fn):
    with pytest.raises(ex.UnsupportedError, match=r"only for real numbers(.|\n)*abs\(z\)"):
        ex.lower(fn, Z)


@pytest.mark.parametrize(
    "fn", [np.floor, lambda z: z % 2, lambda z: z[z], lambda z: ex.update(z.real, 0, 1j)]
)
def test_what_numpy_rejects_is_refused(fn):
    with pytest.raises(ex.ExplorerError):
        ex.lower(fn, Z)


def test_check_notices_a_fault_in_the_imaginary_part_alone(monkeypatch):
    c_text = expressions.CNotation.c_text

    def without_conjugate(self, node):
        return Libm("cproj") if node.op == "conjugate" else c_text(self, node)

    monkeypatch.setattr(expressions.CNotation, "c_text", without_conjugate)
    z = noisy(6, 6)
    assert ex.lower(lambda z: np.exp(z @ z).conj(), z).check().first_failure == "c"


def test_a_nan_in_the_other_part_is_not_identical():
    class Exact:
        allowed = (0,)

        def widen(self):
            return False

    ours, theirs = np.array([complex(np.nan, 1)]), np.array([complex(1, np.nan)])
    assert compare([ours], [theirs], Exact()).status == "wrong"


def test_every_stage_is_drawn_and_played():
    low = ex.lower(lambda z: abs(z @ z * (1 - 2j)), ex.spec((2, 2), "complex64"))
    assert all("<svg" in stage.svg for stage in low.stages)
    assert "(1-2j)" in low["loops"].text
    assert recorded(compilation_of(low))
