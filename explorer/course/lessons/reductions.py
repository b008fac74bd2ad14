"""Exercises for notebook 07: share a reduction out, and merge the shares."""

import math
from itertools import permutations, product
from typing import Any

import numpy as np

import explorer as ex
from explorer import course
from explorer.course.order import visits


@course.prediction(
    hints=[
        "One step of all the workers covers 5 * 2 elements. Worker 0 takes the first two of them.",
        "Every lane of every worker reads in every step. A round halves the states, rounding up.",
    ]
)
def shares() -> dict[str, Any]:
    workers, lanes, x = 5, 2, np.ones(23)
    low = ex.lower(lambda x: x.sum(), x).reduce_by("cube", vector=lanes, workers=workers)
    reads = visits(low, "x", (x,))
    worker, _, lane = np.indices((workers, len(reads) // (workers * lanes), lanes))
    turn = reads.index((17,))
    return {
        "worker and lane of x[17]": (int(worker.flat[turn]), int(lane.flat[turn])),
        "steps of each worker": worker.shape[1],
        "masked reads": len(reads) - len(x),
        "rounds of the tree": low["loops"].text.count("nest round"),
    }


def _only_the_cube_is_exact(answer: Any) -> str | None:
    x = np.asarray(answer, "float32")
    if x.shape != (4,) or not np.isfinite(x).all():
        return "The answer must be a list of four numbers that are finite in float32"
    total = ex.lower(np.sum, x)
    plane, cube = (
        float(total.reduce_by(routine, workers=4)["scheduled"].run(x))
        for routine in ("plane", "cube")
    )
    if plane == cube:
        return f"The plane and the cube both give {cube}"
    if error := math.fsum([cube, *(-x).tolist()]):
        return (
            f"The plane gives {plane} and the cube {cube}, so they disagree. "
            f"But the cube has rounded: it is out by {abs(error):g}"
        )
    return None


@course.example(
    fault=_only_the_cube_is_exact,
    hints=[
        "The plane computes ((a + b) + c) + d, and the cube (a + b) + (c + d).",
        "Let the two large numbers cancel before either meets a small one, but only in the cube.",
    ],
)
def disagree() -> list[float]:
    return [1, 1, 1e8, -1e8]


def _numpys_choice(a: float, i: int, b: float, j: int) -> tuple[float, int]:
    in_order = [(a, i), (b, j)] if i < j else [(b, j), (a, i)]
    return in_order[np.argmax([value for value, _ in in_order])]


@course.function(
    reference=_numpys_choice,
    cases=[
        (a, i, b, j)
        for values in ((3.0, 7.0), (-np.inf, 7.0, np.nan))
        for a, b in product(values, repeat=2)
        for i, j in permutations((1, 2))
    ],
    hints=[
        "Either state may hold the earlier position, so a tie must compare i with j.",
        "Every comparison with NaN is false. Use np.isnan, and count two NaNs as a tie.",
    ],
)
def argmax_merge(a: float, i: int, b: float, j: int) -> tuple[float, int]:
    better = b > a or (np.isnan(b) and not np.isnan(a))
    tied = b == a or (np.isnan(b) and np.isnan(a))
    return (b, j) if better or (tied and j < i) else (a, i)


@course.program(
    reference=lambda x: np.triu(x - x[:, None]).max(initial=0),
    cases=[
        *((np.array(order, float),) for order in permutations(range(1, 5))),
        *course.arrays(lambda n: [(n,)]),
    ],
    rules=[course.only("reduce"), course.at_most(nests=1)],
    hints=[
        "A step needs the lowest element so far. What else does a merge need to know of b?",
        "Keep (low, high, rise). The best rise is inside a, inside b, or from a's low to b's "
        "high. Does the order of the elements matter?",
    ],
)
def largest_rise(x: Any) -> Any:
    def merge(a: tuple[float, ...], b: tuple[float, ...]) -> tuple[float, ...]:
        rise = np.maximum(np.maximum(a[2], b[2]), b[1] - a[0])
        return np.minimum(a[0], b[0]), np.maximum(a[1], b[1]), rise

    reducer = ex.Reducer(
        identity=(np.inf, -np.inf, 0.0),
        step=lambda state, value: merge(state, (value, value, 0.0)),
        merge=merge,
        finish=lambda state: state[2],
        commutative=False,
    )
    return ex.reduce(x, reducer)
