import numpy as np
import pytest
from helpers import same

import explorer as ex


def test_a_shape_that_was_accepted_does_not_excuse_a_later_call():
    row = ex.spec(("N",), "float64")
    low, x = ex.lower(np.add, row, row), np.arange(8.0)
    for given in (x[:4], x[::2], x[:4].astype(">f8"), x, x[:4]):
        same(low(given, given), 2.0 * given)
    with pytest.raises(ex.ShapeError, match="dtype float32"):
        low(x, x.astype("float32"))
    with pytest.raises(ex.ShapeError, match="with N = 8"):
        low(x, x[:4])


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64"])
def test_a_long_row_of_indices_reports_its_first_bad_one(dtype):
    x, index = np.arange(10.0), (np.arange(2 * 4099) % 10).astype(dtype).reshape(2, -1)
    low = ex.lower(lambda x, index: x[index], x, index)
    same(low(x, index), x[index])
    for column in (4098, 4095, 17, 0):
        index[1, column] = -11 if column == 17 and dtype != "uint16" else 10
        with pytest.raises(ex.OutOfBounds, match=rf"position \[1, {column}\]"):
            low(x, index)
