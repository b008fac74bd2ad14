"""An absent entry is skipped only where a zero gives zero."""

import operator

import numpy as np
import pytest
from helpers import in_numpy, same

import explorer as ex

DENSE = np.array([[0, 5.0, 0, 0], [7, 0, 0, 0]])
DIVISORS = np.array([np.nan, 2, 0, np.inf])


def agrees_with_dense(fn, *others):
    a = ex.sparse(DENSE)
    low = ex.lower(fn, a, *others)
    for stage in low.stages:
        same(stage.run(a, *others), in_numpy(fn, DENSE, *others))


@pytest.mark.parametrize("op", [operator.mod, operator.floordiv, np.fmod])
def test_a_float_remainder_of_an_absent_entry_can_be_nan(op):
    agrees_with_dense(lambda a, x: op(a, x), DIVISORS)
    agrees_with_dense(lambda a: op(a, np.nan))
    agrees_with_dense(lambda a: op(a, a).sum(1))


def test_an_absent_entry_over_a_literal_nan_is_nan():
    agrees_with_dense(lambda a: a / np.nan)


def test_a_remainder_that_must_be_zero_is_still_skipped():
    whole = ex.sparse(DENSE.astype(int))
    for fn, a in ((lambda a: a % 3, ex.sparse(DENSE)), (lambda a: a % np.arange(4), whole)):
        assert ex.lower(fn, a, out_format="csr")(a).nnz == 2
