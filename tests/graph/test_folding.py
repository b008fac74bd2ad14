import numpy as np
import pytest
from helpers import agrees, decided, integers

import explorer as ex
from explorer import limits

X = integers(2, 3, 4)
ROWS = {
    "update_window_dims": [1],
    "inserted_window_dims": [0],
    "scatter_dims_to_operand_dims": [0],
    "index_vector_dim": 1,
}


def test_a_program_of_constants_has_no_nests():
    def fn():
        return np.cumsum(ex.constant(X) * 2, 1).sum(0), ex.generate((3,), lambda i: i * i, "int8")

    low = agrees(fn)
    assert low.nests == () and "for (" not in low.c
    assert set(decided(low, "folded").values()) == {True}
    assert agrees(fn, fold=False).nests


@pytest.mark.parametrize(
    "identity",
    [
        lambda x: x.reshape(2, 3, 4),
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: np.pad(x, 0),
        lambda x: x[:, 0:9],
        lambda x: x.T.T,
        lambda x: x.transpose(1, 2, 0).transpose(2, 0, 1),
        lambda x: np.flip(np.flip(x, 1), 1),
        lambda x: x.reshape(6, 4).reshape(2, 3, 4),
        lambda x: x.astype("float32"),
    ],
)
def test_identities_vanish(identity):
    low = agrees(lambda x: identity(x) + 1, X, fuse=False)
    assert [nest.name for nest in low.nests] == ["add0"]
    assert "is just x" in low["folded"].notes


def test_a_view_of_the_same_shape_is_not_an_identity():
    square = integers(3, 3)
    assert len(agrees(lambda x: (x.T, x[::-1], np.roll(x, 1, 0)), square).nests) == 3


def test_two_transposes_become_one():
    low = agrees(lambda x: x.transpose(1, 2, 0).transpose(1, 2, 0), X, fuse=False)
    assert len(low.nests) == 1 and "transpose(x, axes=(2, 0, 1))" in low["folded"].text


def test_the_size_limit():
    def table(size):
        return ex.lower(lambda: ex.generate((size,), lambda i: i % 7, "int8"))

    assert table(limits.FOLDED_ELEMENTS).nests == ()
    assert "65,536" in table(limits.FOLDED_ELEMENTS + 1)["folded"].notes


@pytest.mark.parametrize(
    ("rows", "constant", "reason"),
    [
        ([0, 2], True, ""),
        ([1, 5], True, "(i=1, j=0) lands out of range"),
        ([0, 2], False, "x is not constant"),
    ],
)
def test_a_scatter_folds_or_says_why_not(rows, constant, reason):
    base = integers(3, 4)
    low = agrees(lambda x: ex.scatter(base if constant else x, rows, X[0, :2], **ROWS), base)
    assert bool(low.nests) == bool(reason)
    assert decided(low, "folded")["scatter0"] == (not reason)
    assert not reason or reason in low["folded"].notes


def test_a_bad_constant_index_is_left_to_raise_at_run_time():
    low = ex.lower(lambda: ex.constant(X)[[0, 2]])
    assert "not folded: the index at position [1] is 2" in low["folded"].notes
    with pytest.raises(ex.OutOfBounds):
        low()


def test_a_stage_that_changed_nothing_says_why():
    assert "fold=False" in ex.lower(np.negative, X, fold=False)["folded"].notes
    assert "Nothing changed, because no op" in ex.lower(np.negative, X)["folded"].notes
