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
    hints=[
        "There is one result for each column, so the output loop has extent n.",
        "Square each element in the combiner. Take the root once, in post=.",
    ],
)
def column_norms(x: Any) -> Any:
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
    hints=[
        "The window fits in len(x) - len(w) + 1 places, and place i reads x[i + k].",
        "np.convolve walks w backwards, so x[i + k] meets w[len(w) - 1 - k].",
    ],
)
def conv1d(x: Any, w: Any) -> Any:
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
    hints=[
        "The loops and maps are those of a matrix product. Only the combiner and init change.",
        "Python's min cannot be traced, so use np.minimum. Which init never wins a minimum?",
    ],
)
def min_plus(a: Any, b: Any) -> Any:
    return ex.map_reduce(
        lambda acc, first, second: np.minimum(acc, first + second),
        np.inf,
        reads=[(a, lambda i, j, k: (i, k)), (b, lambda i, j, k: (k, j))],
        output={"i": a.shape[0], "j": b.shape[1]},
        reduce={"k": a.shape[1]},
    )


@course.program(
    reference=lambda x: np.array([x[max(i - 1, 0) : i + 2].max() for i in range(len(x))]),
    cases=course.arrays(lambda n: [(n,)]),
    rules=[course.only("pad", "map_reduce"), course.at_most(nests=2)],
    hints=[
        "x[i - 1] leaves the array when i is 0. Pad first, so that every window is whole.",
        "The padding must never win, even against negative numbers. Nor must init.",
    ],
)
def local_max(x: Any) -> Any:
    padded = np.pad(x, 1, constant_values=-np.inf)
    return ex.map_reduce(
        np.maximum,
        -np.inf,
        reads=[(padded, lambda i, k: (i + k,))],
        output={"i": len(x)},
        reduce={"k": 3},
    )
