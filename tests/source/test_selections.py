"""Cells that the data picks: by a mask, or by a slice whose ends are loaded."""

import itertools

import numpy as np
import pytest
from helpers import behaves, integers

import explorer as ex

X, LABELS = integers(6, 3, dtype="float64"), np.array([0, 1, 1, 0, 2, 1])


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, k: x[k == 1].mean(0),
        lambda x, k: (x[x > 0].sum(), x[x > 0].std(ddof=1), x[x < 0].max(), x[x > 99].prod()),
        lambda x, k: ((x[k == 1] - x[0]) ** 2).sum(1).min(),
        lambda x, k: (len(x[k == 1]), x[x > 0].size, x[k > 0].shape[1], np.count_nonzero(x[k > 0])),
        lambda x, k: x[k == 1, 0] @ x[:, 2][k == 1],
        lambda x, k: x.T[:, k != 0].var(axis=1, keepdims=True),
        lambda x, k: np.where(x[k > 0][:, 1:] > 0, 1, -x[k > 0, 1:]).sum(0),
        lambda x, k: (2 ** (k - 1)[k > 0]).sum(),
        lambda x, k: x[k == 7].sum(0) + x[k == 7].max(initial=-9) + x[k == 7].any(),
    ],
)
def test_a_masked_selection_is_reduced_as_in_numpy(fn):
    behaves(fn, X, LABELS, rtol=1e-12)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_loaded_ends_wrap_and_clip_as_in_numpy(step):
    def fn(x, ends):
        part = x[ends[0] : ends[1] : step]
        total = (part * np.flip(part)).sum() + x[ends[0] :: step].sum() + x[: ends[1] : step].sum()
        part += 1
        return total

    x = np.arange(1.0, 6) ** 3
    low = behaves(fn, x, np.array([1, 4]))
    for ends in itertools.product([-(2**63), -6, -5, -1, 0, 2, 5, 9, 2**63 - 1], repeat=2):
        behaves(fn, x, np.array(ends), low=low, stages=["graph", "loops"])


def test_a_window_of_fixed_width_may_start_anywhere_that_it_fits():
    def fn(x, w, starts):
        y = np.zeros(len(starts))
        for n, p in enumerate(starts):
            y[n] = x[p : p + 3] @ w
        return y

    x, w = np.arange(7.0), np.array([1.0, 10, 100])
    low = behaves(fn, x, w, np.array([4, 0, 2], "int32"))
    with pytest.raises(ex.ExplorerError, match="must have all its 3 cells"):
        low(x, w, np.array([5, 0, 2], "int32"))
