import math

import numpy as np
import pytest
from helpers import agrees, compile_strictly, integers
from numpy.lib.stride_tricks import sliding_window_view

import explorer as ex

ROWS = ex.spec(("M", 4), "float32")
BOTH = ex.spec(("M", "N"), "float32")


@pytest.mark.bulk
@pytest.mark.parametrize(
    ("fn", "least"),
    [
        (lambda x: (x @ x.T, x.sum(0), x.mean(0), x[::-1], x[::2], x[::-3], x.cumsum(0)), 0),
        (lambda x: (x.reshape(-1), x.reshape(-1, 2, 2), x.reshape(x.shape[0] * 2, 2).T), 0),
        (lambda x: (x / x.shape[0] ** 0.5, x * np.sqrt(x.shape[0]), x + x.size, x.shape[0] + 1), 0),
        (lambda x: (np.pad(x, 2), np.concatenate([x, x[:, ::-1], x]), np.repeat(x, 2, 0)), 0),
        (lambda x: (np.zeros_like(x, shape=(x.shape[0], 2)), np.tril(x), np.diagonal(x)), 0),
        (lambda x: (x[: x.shape[0] // 2], x[x.shape[0] // 2 :], x * (x.shape[0] > 3)), 0),
        (lambda x: (x[1:] - x[:-1], x[0], x[-1], x.max(0), np.pad(x, 1, "edge")), 1),
        (lambda x: (np.roll(x, 2, 0), np.roll(x, -1, 0), x[1:-1], sliding_window_view(x, 2, 0)), 2),
        (lambda x: (np.pad(x, (2, 1), "reflect"), np.pad(x, 3, "symmetric"), x[-3:], x[:3]), 3),
        (
            lambda x: (
                ex.pool(x, "mean", (3, 2), 2, 1),
                ex.conv(x[None, None], x[None, None, :1], 2),
            ),
            1,
        ),
        (
            lambda x: x[np.array([0, -1])] + ex.generate(x.shape, lambda i, j: i * j, "float32")[0],
            1,
        ),
    ],
)
def test_one_kernel_serves_every_size_that_tracing_allowed(fn, least):
    low = ex.lower(fn, ROWS)
    for rows in (least, least + 1, 8):
        agrees(fn, integers(rows, 4), low=low)
    assert low.check().ok
    compile_strictly(low.c, "-c")
    if least:
        with pytest.raises(ex.ShapeError, match=f"relied on M >= .*M = {least - 1}"):
            low(integers(least - 1, 4))


def test_an_inferred_extent_needs_the_others_to_be_positive():
    low = ex.lower(lambda x: x.reshape(x.shape[0], -1), ex.spec(("M", 3, 4), "float32"))
    assert low.check().ok and "M >= 1" in low["graph"].text


def test_two_symbols():
    def fn(x):
        return x.T @ x, np.pad(x, 1), x[:, None].squeeze(1), np.trace(x), x.var(ddof=1)

    low = ex.lower(fn, BOTH)
    for shape in [(0, 0), (3, 0), (1, 4), (4, 2)]:
        agrees(fn, integers(*shape), low=low, rtol=1e-6)


def test_a_reshape_records_that_it_must_divide():
    low = ex.lower(lambda x: x.reshape(-1, 3), ex.spec(("M",), "float32"))
    agrees(lambda x: x.reshape(-1, 3), integers(6), low=low)
    assert low.check().ok
    with pytest.raises(ex.ShapeError, match="same number of elements, but here M = 7"):
        low(integers(7))


def test_a_symbol_has_one_value_and_never_broadcasts():
    low = ex.lower(lambda a, b: a + b, ROWS, ROWS)
    with pytest.raises(ex.ShapeError, match="with M = 3"):
        low(integers(3, 4), integers(1, 4))
    with pytest.raises(ex.ShapeError, match="matches only itself"):
        ex.lower(lambda a, b: a + b, ROWS, ex.spec(("N", 4), "float32"))


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda x: x.ravel(), "literal size"),
        (lambda x: x.reshape(x.shape[1], x.shape[0]), "literal size"),
        (lambda x: np.tile(x, 2), "literal size"),
        (lambda x: np.stack(list(x)), "for statement"),
        (lambda x: x * len([0] * x.shape[0]), "literal size"),
    ],
)
def test_what_needs_a_literal_size_says_so(fn, words):
    with pytest.raises(ex.UnsupportedError, match=words):
        ex.lower(fn, BOTH)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x if x.shape[0] == 4 else -x,
        lambda x: x / math.sqrt(x.shape[0]),
        lambda x: x + np.arange(x.shape[1]),
        lambda x: x + np.zeros(x.shape),
        lambda x: x * len(x),
        lambda x: sum(x, np.zeros_like(x[:1]).sum(0)),
    ],
)
def test_python_can_use_a_symbolic_size_as_a_number(fn):
    low = ex.lower(fn, BOTH)
    for shape in ((4, 3), (2, 5)):
        agrees(fn, integers(*shape), low=low)


def test_a_comparison_that_holds_for_every_size_is_a_plain_bool():
    agrees(
        lambda x: x,
        integers(2, 4),
        low=ex.lower(lambda x: x if x.shape == x.T.shape[::-1] else -x, ROWS),
    )


def test_if_static_branches_on_whether_an_extent_is_literal():
    def fn(x):
        return ex.if_static(x.shape[0], lambda: sum(x), lambda: x.sum(0))

    assert "sum0" in ex.lower(fn, ROWS)["graph"].text
    assert "sum0" not in agrees(fn, integers(3, 4))["graph"].text


def test_a_size_may_share_a_loops_name():
    low = ex.lower(lambda x: x.sum(0), ex.spec(("i", "j"), "float32"))
    agrees(lambda x: x.sum(0), integers(2, 5), low=low)
