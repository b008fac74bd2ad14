"""Subscripts that move with the t of an ex.loop, and writes in its body."""

import numpy as np
import pytest
from helpers import agrees, integers, same
from hypothesis import given
from hypothesis import strategies as st
from sweeps import sweep

import explorer as ex

X = 2 ** np.arange(6)
ENDS = ["", "2", "-2", "9", "t", "t + 3", "t - 2", "-t", "4 - t", "2 * t - 7", "t // 2", "t % 3"]


def gathered(pick, trips=5):
    """A function whose row t is the sum of pick(x, t)."""

    def fn(x):
        start = np.zeros_like(x, shape=trips)
        return ex.loop(trips, lambda t, y: ex.update(y, t, pick(x, t).sum()), start)

    return fn


@pytest.mark.parametrize(
    "pick",
    [
        lambda x, t: x[t - 1],
        lambda x, t: x[-t],
        lambda x, t: x[-1 - t],
        lambda x, t: x[(3 * t) % 6],
        lambda x, t: x[t * t % 6],
        lambda x, t: x[t * (t - 3)],
        lambda x, t: x[: t + 1][-1],
        lambda x, t: x[:t][1:3],
        lambda x, t: x[t + 1 :] * x[t + 1 :],
    ],
)
def test_a_moving_subscript_follows_numpy(pick):
    agrees(gathered(pick), X)


@sweep(60)
@given(st.sampled_from(ENDS), st.sampled_from(ENDS), st.sampled_from([1, 2, -1, -3]))
def test_moving_slices_wrap_and_clip(start, stop, step):
    key = eval(f"lambda t: np.s_[{start}:{stop}:{step}]")

    def fn(x):
        def body(t, y):
            y[key(t)] += np.cumsum(x[key(t)])
            return y * 2

        return ex.loop(8, body, x)

    same(ex.lower(fn, X)["structured"].run(X), fn(X))


def test_an_end_that_never_clips_gives_a_plain_length():
    lengths = []

    def pick(x, t):
        lengths.extend(str(part.shape[0]) for part in (x[:t], x[t : t + 3], x[t + 1 :]))
        return x

    ex.lower(gathered(pick, trips=4), X)
    assert lengths == ["t", "3", "5 - t"]


def test_an_index_out_of_range_names_the_trip():
    with pytest.raises(ex.OutOfBounds, match=r"\(t=3\), the index 2\*t is 6"):
        ex.lower(gathered(lambda x, t: x[2 * t]), X)


def test_a_product_of_counters_is_checked_when_run():
    low = ex.lower(gathered(lambda x, t: x[t * t]), X)
    with pytest.raises(ex.OutOfBounds, match="is 9"):
        low(X)


def test_moving_subscripts_with_symbolic_extents():
    def fn(x):
        def body(t, y):
            y[t] += y[t - 1] + x[t : t + 2].sum() + x[:t].sum()
            return y

        return ex.loop(x.shape[0], body, x)

    low = ex.lower(fn, ex.spec("n", "float32"))
    for n in (0, 1, 5):
        agrees(fn, integers(n), low=low)


def test_the_body_may_write_what_it_carries_and_what_it_makes():
    def fn(x):
        def body(t, carried):
            a, b = carried
            row = x[0] * 2
            row[t] = 0
            a[t * t] += row
            b[:, t] = a[t]
            return b, a

        return ex.loop(2, body, (x, x))

    agrees(fn, integers(3, 3))


@pytest.mark.parametrize("write", [lambda y, t: y.fill(t), lambda y, t: y[t:].fill(0)])
def test_the_body_may_not_write_an_array_from_outside(write):
    def fn(x):
        y = x.copy()
        return ex.loop(3, lambda t, total: write(y, t) or total + y, x)

    with pytest.raises(ex.UnsupportedError, match="Carry it"):
        ex.lower(fn, X)
