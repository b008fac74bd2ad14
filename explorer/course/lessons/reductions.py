"""Exercises for notebook 07: share a reduction out, and merge the shares."""

import math
from itertools import permutations, product
from numbers import Real
from typing import Any

import numpy as np

import explorer as ex
from explorer import course
from explorer.course.order import visits


def _about_shares(question: str, answer: Any) -> str | None:
    if question == "worker and lane of x[17]":
        if np.shape(answer) != (2,):
            return "Give a pair of numbers, such as (0, 1)."
        return "Worker 0 takes x[0] and x[1], and worker 1 the next two. Where does step 1 start?"
    return {
        "steps of each worker": "A step covers every lane of every worker, and the last step "
        "counts even if it is not full.",
        "masked reads": "A worker with nothing left still takes the last step, in both lanes.",
        "rounds of the tree": "The tree merges the workers in pairs, and an odd one out waits. "
        "The lanes merge afterwards, and are not a round.",
    }[question]


@course.prediction(
    nudge=_about_shares,
    hints=[
        "One step of all the workers covers 5 * 2 elements. Worker 0 takes the first two of them.",
        "Every lane of every worker reads in every step. A round halves the states, rounding up.",
    ],
)
def shares() -> dict[str, Any]:
    """One formula places every element: (step * workers + worker) * lanes +
    lane."""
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
    is_numbers = np.iterable(answer) and all(isinstance(n, Real) for n in answer)
    x = np.array([*answer] if is_numbers else [], "float32")
    if x.shape != (4,) or not np.isfinite(x).all():
        return "The answer must be a list of four numbers that are finite in float32"
    total = ex.lower(np.sum, x)
    plane, cube = (
        float(total.reduce_by(routine, workers=4)["scheduled"].run(x))
        for routine in ("plane", "cube")
    )
    error = math.fsum([cube, *(-x).tolist()])
    if plane == cube:
        verdict = "so both have rounded" if error else "which is exact. The plane must lose a part"
        return f"The plane and the cube both give {cube}, {verdict}"
    if error:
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
    """Neither order is always the more accurate. So a float sum is tested within a
    tolerance, and not for equality."""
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
    """Your merge gives the same state whichever comes first, so any routine may use
    it."""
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
        "Write the merge first. A step is then a merge with the state of one element.",
        "Cut [3, 1, 4, 9] into [3, 1] and [4, 9]. The best rise is in neither run. Which number "
        "from each would find it?",
        "Keep (low, high, rise). The best rise is inside a, inside b, or from a's low to b's "
        "high. Does the order of the elements matter?",
    ],
)
def largest_rise(x: Any) -> Any:
    """A merge may need a larger state than a loop does: one loop never needs the
    highest element. Finding that state is how a sequential algorithm becomes a
    parallel one."""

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
