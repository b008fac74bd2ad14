"""A SciPy matrix gets SciPy's answer, or is refused."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import integers

import explorer as ex

A, B, X = integers(3, 3), integers(3, 3, seed=1), integers(3)


def power_in_a_loop(a, b, x):
    for _ in range(3):
        b = b * a
    return b


DIFFERENT = [
    lambda a, b, x: a * b,
    lambda a, b, x: a * a,
    lambda a, b, x: a**2,
    lambda a, b, x: a**3,
    lambda a, b, x: a * x,
    lambda a, b, x: x * a,
    lambda a, b, x: (2 * a.T + b) * b,
    lambda a, b, x: (a @ b) * B,
    lambda a, b, x: (a + B) * B,
    lambda a, b, x: a.sum(0) * B,
    lambda a, b, x: a / a.sum(1),
    lambda a, b, x: x - 2 * a.mean(axis=-1),
    lambda a, b, x: a[:, 0] + x,
    power_in_a_loop,
]
ALIKE = [
    lambda a, b, x: a @ b + a,
    lambda a, b, x: 2 * a - b * x[0],
    lambda a, b, x: (a @ x) * x + (x @ b) ** 2,
    lambda a, b, x: (a @ B) * B,
    lambda a, b, x: a.sum() * x,
    lambda a, b, x: a.diagonal() * x,
    lambda a, b, x: B - a.sum(0),
    lambda a, b, x: B - a.sum(1).reshape(-1, 1),
    lambda a, b, x: a.sum(1) + b.sum(1),
]


@pytest.mark.parametrize("loops", ["auto", "keep"])
@pytest.mark.parametrize("fn", DIFFERENT)
def test_what_a_matrix_would_change_is_refused(fn, loops):
    with pytest.raises(ex.UnsupportedError, match="csr_array"):
        ex.lower(fn, sp.csr_matrix(A), sp.csr_matrix(B), X, loops=loops)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_a_call_with_any_matrix_class_is_refused_too(kind):
    low = ex.lower(lambda a, b: a * b, sp.csr_array(A), sp.csr_array(B))
    matrix = getattr(sp, f"{kind}_matrix")(A)
    for run in (low, low["graph"].run, low.check):
        with pytest.raises(ex.UnsupportedError, match="matrix products"):
            run(matrix, matrix)
    left = sp.csr_array(B)
    assert np.array_equal(low(left, matrix), (left * matrix).toarray())


@pytest.mark.parametrize("fn", ALIKE)
def test_the_rest_has_scipys_values(fn):
    arguments = sp.csr_matrix(A), sp.csr_matrix(B), X
    expected = fn(*arguments)
    expected = expected.toarray() if sp.issparse(expected) else np.asarray(expected)
    assert np.array_equal(ex.lower(fn, *arguments)(*arguments).ravel(), expected.ravel())


def test_a_product_inside_a_numpy_function_is_elementwise():
    a = sp.csr_matrix(A)
    assert np.isclose(ex.lower(lambda a: np.linalg.norm(a), a)(a), np.linalg.norm(A))
