"""Five sparse kernels through the generated C, on Matrix Market files, against SciPy.

Each reference is a SciPy expression on SciPy's own reading of the file. Like ours, SciPy's
kernels skip absent entries, so an infinity makes a NaN only where it meets a stored zero or the
opposite infinity. The dense operands have no zeros, and are integers if the matrix is.
"""

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from suites import assert_identical, data_folder

import explorer as ex

FOLDER = data_folder() / "mtx"
JUMBLED = FOLDER / "west0067_jumbled.mtx"
FILES = sorted(set(FOLDER.glob("*.mtx")) - {JUMBLED})
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
each_result = pytest.mark.parametrize("out_format", [None, "csr"], ids=["dense", "sparse"])


def by_scipy(path):
    return scipy.sparse.csr_array(scipy.io.mmread(path, spmatrix=False))


def operand(like, *shape):
    return np.random.default_rng(shape).choice([-3, -2, -1, 1, 2, 3], shape).astype(like.dtype)


def through_c(fn, *arguments, out_format=None):
    """Extents are symbols, so the files of one dtype share a compiled kernel."""
    a, *others = arguments
    shapes = {spmv: [("N",)], spmm: [("N", 5)], sddmm: [("M", 4), (4, "N")]}.get(fn, [])
    specs = [ex.spec(shape, x.dtype) for shape, x in zip(shapes, others, strict=True)]
    low = ex.lower(fn, ex.spec(("M", "N"), a.dtype, "csr"), *specs, out_format=out_format)
    result = low(*arguments)
    if out_format is None:
        return result
    assert result.to_scipy().has_canonical_format
    return result.to_dense()


def assert_same_sums(got, left, right):
    """`got` is left @ right. Two orders of a float sum of n products differ by at most
    n * eps times the sum of their magnitudes; infinities and NaNs must be in the same cells."""
    expected, scale = (
        x.toarray() if scipy.sparse.issparse(x) else x
        for x in (left @ right, abs(left) @ abs(right))
    )
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    rounded = np.isfinite(expected) & (expected.dtype.kind == "f")
    assert_identical(got[~rounded], expected[~rounded])
    bound = left.shape[1] * np.finfo(float).eps * scale[rounded]
    assert np.all(abs(got[rounded] - expected[rounded]) <= bound)


def spmv(a, x):
    return a @ x


def spmm(a, b):
    return a @ b


def sddmm(a, u, v):
    return a * (u @ v)


def test_every_file_is_there():
    assert len(FILES) == 11


@each_file
def test_it_is_read_as_scipy_reads_it(path):
    a, expected = ex.read_matrix(path), by_scipy(path)
    assert_identical(a.to_dense(), expected.toarray())
    assert a.nnz == expected.nnz


@each_file
def test_spmv(path):
    a = by_scipy(path)
    x = operand(a, a.shape[1])
    assert_same_sums(through_c(spmv, ex.read_matrix(path), x), a, x)


@each_file
def test_spmm(path):
    a = by_scipy(path)
    b = operand(a, a.shape[1], 5)
    assert_same_sums(through_c(spmm, ex.read_matrix(path), b), a, b)


@each_file
@each_result
def test_sddmm(path, out_format):
    a = by_scipy(path)
    u, v = operand(a, a.shape[0], 4), operand(a, 4, a.shape[1])
    got = through_c(sddmm, ex.read_matrix(path), u, v, out_format=out_format)
    assert_identical(got, a.multiply(u @ v).toarray())


@each_file
@each_result
def test_a_plus_a(path, out_format):
    a = by_scipy(path)
    got = through_c(lambda a: a + a, ex.read_matrix(path), out_format=out_format)
    assert_identical(got, (a + a).toarray())


@each_file
@each_result
def test_a_times_its_transpose(path, out_format):
    a = by_scipy(path)
    got = through_c(lambda a: a @ a.T, ex.read_matrix(path), out_format=out_format)
    assert_same_sums(got, a, a.T)


def test_integers_too_large_for_a_float_are_kept():
    a = ex.read_matrix(FOLDER / "matrix_int64.mtx").to_dense()
    assert (int(a[0, 1]), int(a[3, 0])) == (9223372036854775807, -9223372036854775800)


def test_a_comment_among_the_entries_is_an_error_that_names_the_file_and_line():
    line = JUMBLED.read_text().splitlines().index("% this is a comment") + 1
    with pytest.raises(ex.ExplorerError, match=rf"{JUMBLED.name}.*[Ll]ine {line}\b"):
        ex.read_matrix(JUMBLED)
