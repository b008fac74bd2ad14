"""Exercises for notebook 03: choose the loops, the maps, the combiner and the init."""

from typing import Any

import numpy as np

import explorer as ex
from explorer import course

ONE_GENERIC_OP = [course.only("map_reduce"), course.at_most(nests=1)]


@course.program(
    reference=lambda x: np.linalg.norm(x, axis=0),
    cases=course.arrays(lambda m, n: [(m, n)]),
    rules=ONE_GENERIC_OP,
    slips=[
        (lambda x: np.linalg.norm(x, axis=1), "Those are the lengths of the rows."),
        (lambda x: (x * x).sum(axis=0), "The root is missing."),
    ],
    hints=[
        "There is one result for each column, so the output loop has extent x.shape[1].",
        "Square each element in the combiner. Take the root once, in post=.",
    ],
)
def column_norms(x: Any) -> Any:
    """Work that is needed once for each result belongs in the epilogue. And nothing was transposed:
    the read map alone chose columns over rows."""
    m, n = x.shape
    return ex.map_reduce(
        lambda acc, v: acc + v * v,
        0.0,
        reads=[(x, lambda j, i: (i, j))],
        output={"j": n},
        reduce={"i": m},
        post=np.sqrt,
    )


@course.program(
    reference=lambda x, w: np.convolve(x, w, "valid"),
    cases=course.arrays(lambda n, k: [(n + k - 1,), (k,)], never_empty=["n", "k"]),
    rules=ONE_GENERIC_OP,
    slips=[(np.correlate, "That reads w forwards, which is np.correlate.")],
    hints=[
        "Start from moving_sum, and give it a second read. In how many places does w fit?",
        "The first element of a window meets the last of w. A map cannot count from the end "
        "with a negative subscript, so flip as lesson 2 did.",
        "There are len(x) - len(w) + 1 windows, and x[i + k] meets w[len(w) - 1 - k].",
    ],
)
def conv1d(x: Any, w: Any) -> Any:
    """A convolution is a dot product whose read map slides. The flip costs no copy, because it is
    only a minus sign in another map."""
    n, size = len(x), len(w)
    return ex.map_reduce(
        lambda acc, a, b: acc + a * b,
        0.0,
        reads=[(x, lambda i, k: (i + k,)), (w, lambda i, k: (size - 1 - k,))],
        output={"i": n - size + 1},
        reduce={"k": size},
    )


@course.program(
    reference=lambda a, b: (a[:, :, None] + b).min(axis=1, initial=np.inf),
    cases=course.arrays(lambda m, k, n: [(m, k), (k, n)]),
    rules=ONE_GENERIC_OP,
    slips=[
        (
            lambda a, b: (a[:, :, None] + b).min(axis=1, initial=0),
            "An init of 0 is a free route, which beats every fare above 0.",
        ),
        (
            lambda a, b: np.fmin.reduce(a[:, :, None] + b, axis=1, initial=np.inf),
            "A comparison with NaN is false, so it drops the NaN. np.minimum keeps it.",
        ),
    ],
    hints=[
        "The loops and maps are those of a matrix product. Only the combiner and init change.",
        "Python's min cannot be traced, so use np.minimum. Which init never wins a minimum?",
    ],
)
def min_plus(a: Any, b: Any) -> Any:
    """These are the loops of a matrix product, with min for + and + for ×. So every way of ordering
    a product's loops serves shortest paths too."""
    return ex.map_reduce(
        lambda acc, first, second: np.minimum(acc, first + second),
        np.inf,
        reads=[(a, lambda i, j, k: (i, k)), (b, lambda i, j, k: (k, j))],
        output={"i": a.shape[0], "j": b.shape[1]},
        reduce={"k": a.shape[1]},
    )


def _max_of_each_slice(x: Any) -> Any:
    return np.array([x[max(i - 1, 0) : i + 2].max() for i in range(len(x))])


def _padded_with_zeros(x: Any) -> Any:
    return _max_of_each_slice(np.pad(x, 1))[1:-1]


NEGATIVE = (np.array([-3.0, -1.0, -4.0, -5.0, -2.0]),)


@course.program(
    reference=_max_of_each_slice,
    cases=[*course.arrays(lambda n: [(n,)], never_empty=["n"]), NEGATIVE],
    slips=[
        (
            _padded_with_zeros,
            "np.pad fills with 0 unless told otherwise, and at the ends that 0 wins.",
        ),
        (lambda x: _max_of_each_slice(x).clip(0), "An init of 0 beats every negative element."),
    ],
    rules=[course.only("pad", "map_reduce"), course.at_most(nests=2)],
    hints=[
        "x[i - 1] leaves the array when i is 0. Pad first, so that every window is whole.",
        "The padding must never win, even against negative numbers. Nor must init.",
        "np.pad takes constant_values=. Which value changes no maximum?",
    ],
)
def local_max(x: Any) -> Any:
    """Padding takes part in the reduction, just as init does. It must be a value that cannot change
    the answer."""
    padded = np.pad(x, 1, constant_values=-np.inf)
    return ex.map_reduce(
        np.maximum,
        -np.inf,
        reads=[(padded, lambda i, k: (i + k,))],
        output={"i": len(x)},
        reduce={"k": 3},
    )
