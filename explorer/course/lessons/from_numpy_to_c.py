"""Exercises for notebook 01: output loops, reduction loops, and what they cost."""

from math import prod
from typing import Any

import numpy as np

import explorer as ex
from explorer import course


def _about_a_role(loop: str, role: str) -> str:
    if role not in ("output", "reduction"):
        return 'Write "output" or "reduction", exactly so.'
    if loop == "q":
        return "Only t mentions q, but that is not the test. Does the result have an axis for it?"
    return f"Do two trips of {loop} write different cells of the result, or feed the same one?"


@course.prediction(
    nudge=_about_a_role,
    hints=[
        "Which letters does it take to name one cell of the result?",
        "A letter after the arrow is an output loop. Every other letter is summed away.",
    ],
)
def roles() -> dict[str, str]:
    """The write alone decides: a loop that is missing from its subscripts is a reduction, however
    many inputs mention it."""
    low = ex.lower(lambda t, w: np.einsum("pqr,rs->sp", t, w), np.ones((2, 3, 4)), np.ones((4, 5)))
    (nest,) = low.nests
    written = {str(subscript) for subscript in nest.writes[0][1]}
    return {loop: "output" if loop in written else "reduction" for loop in sorted(nest.loops)}


def _trips_of_the_nest(m: int, k: int, n: int) -> tuple[int, int]:
    (nest,) = ex.lower(np.matmul, np.ones((m, k)), np.ones((k, n))).nests
    return int(prod(nest.extents)), (np.ones((m, k)) @ np.ones((k, n))).size


@course.function(
    reference=_trips_of_the_nest,
    cases=[(1, 1, 2), (1, 2, 1), (2, 1, 1), (2, 3, 5), (7, 2, 3), (2, 0, 3), (0, 2, 3)],
    parts=["number of additions", "number of stores"],
    slips=[
        (lambda m, k, n: (m * n, m * k * n), "The two are the wrong way round."),
        (
            lambda m, k, n: (m * k * n, m * k * n),
            "Partial sums stay in the accumulator. Only a finished one is stored.",
        ),
        (
            lambda m, k, n: (m * (k - 1) * n, m * n),
            "The accumulator starts at 0, so the first term is added too.",
        ),
    ],
    hints=[
        "A statement runs once for each trip of all the loops around it.",
        "The update is inside all three loops. The store is inside the two output loops only.",
    ],
)
def trips(m: int, k: int, n: int) -> tuple[int, int]:
    """The loops' extents give the cost before anything runs. With k = 0 nothing is added, but every
    cell must still be stored, as a zero."""
    return m * n * k, m * n


@course.function(
    reference=lambda x, a, m, n: np.array(x) @ np.reshape(a, (m, n)),
    cases=[
        (x.tolist(), a.ravel().tolist(), *a.shape)
        for x, a in course.arrays(lambda m, n: [(m,), (m, n)])
    ],
    slips=[
        (
            lambda x, a, m, n: np.reshape(a, (n, m)) @ x,
            "That takes a to lie column after column, and it lies row after row.",
        ),
        (
            lambda x, a, m, n: np.cumsum(x @ np.reshape(a, (m, n))),
            "Each sum starts from the one before it. Where is the accumulator set to 0?",
        ),
    ],
    hints=[
        "The result has n cells, so the output loop runs over columns, and the sum over rows.",
        "Row i of a starts at n * i. Start the accumulator afresh for each column.",
    ],
)
def vecmat(x: list[float], a: list[float], m: int, n: int) -> list[float]:
    """Each step of your inner loop jumps n elements, where a @ x moved by one. Lesson 6 shows what
    such jumps cost."""
    y = [0.0] * n
    for j in range(n):
        acc = 0.0
        for i in range(m):
            acc += x[i] * a[n * i + j]
        y[j] = acc
    return y


@course.program(
    reference=lambda a, b, x: (a @ b) @ x,
    cases=course.arrays(lambda m, k, n: [(m, k), (k, n), (n,)], never_empty=["k", "n"]),
    rules=[course.at_most(iterations=lambda a, b, x: a.size + b.size)],
    hints=[
        "A matrix times a matrix has three loops. A matrix times a vector has two.",
        "Python reads a @ b @ x as (a @ b) @ x. Is the matrix a @ b needed at all?",
    ],
)
def chain(a: Any, b: Any, x: Any) -> Any:
    """For n × n matrices that is 2n² iterations in place of n³ + n². Moving brackets changes the
    rounding, so this compiler leaves the choice to you."""
    return a @ (b @ x)
