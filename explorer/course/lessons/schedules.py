"""Exercises for notebook 06: find the steps that give an order."""

from itertools import product
from typing import Any

import numpy as np

import explorer as ex
from explorer import course
from explorer.api.lowering import compilation_of
from explorer.schedule.steps import Parallel


def _matmul(m: int, k: int, n: int) -> ex.Lowering:
    return ex.lower(lambda a, b: a @ b, ex.spec((m, k), "float32"), ex.spec((k, n), "float32"))


def _about_the_split(question: str, answer: Any) -> str:
    if question == "extents of j_o and j_i":
        return "Give a pair, j_o first. With a guard, the blocks must cover all ten values of j."
    if question == "j_o and j_i when j is 6":
        return "Give a pair, j_o first. Both count from 0, and 4*j_o + j_i must come to 6."
    if question == "times that the guard fails":
        return "Which loops lie outside the guard, and so repeat it? Which lie inside?"
    return "The order is then i, j_o, k, j_i. How many sums are unfinished while k runs?"


@course.prediction(
    nudge=_about_the_split,
    hints=[
        "j = 4*j_o + j_i, and j_o must run far enough to reach j = 9.",
        "The guard fails for each j past 9, once for each i. The accumulator needs a cell for "
        "each iteration of the output loops that are inside k.",
    ],
)
def split_by_four() -> dict[str, Any]:
    """A split is a quotient and a remainder. Its costs are the iterations wasted in the last block
    and, once it is moved inside a reduction, a wider accumulator."""
    low = _matmul(3, 5, 10).split("j", 4)
    i, j_o, j_i, _ = map(int, low.nests[0].extents)
    return {
        "extents of j_o and j_i": (j_o, j_i),
        "j_o and j_i when j is 6": divmod(6, j_i),
        "times that the guard fails": i * j_o * j_i - low.cost().stores,
        "cells of acc after reorder('k', 'j_i')": low.reorder("k", "j_i").cost().accumulator_bytes
        // np.float32().itemsize,
    }


@course.schedule(
    start=lambda: ex.lower(lambda x: 2 * x, np.ones((4, 7))),
    rules=[
        course.in_order(
            "x",
            sorted(product(range(4), range(7)), key=lambda cell: (cell[1] // 3, -cell[0], cell[1])),
        ),
        course.at_most(steps=3),
    ],
    hints=[
        "Follow the numbers. How wide is a strip, and which loop moves from strip to strip?",
        "The loop over strips is outermost. Inside a strip the rows go from the bottom up.",
    ],
)
def strips(low: Any) -> Any:
    """A split makes the strips, a reorder walks them, and a reverse turns one loop round. The
    narrow last strip is the tail."""
    return low.split("j", 3).reorder("j_o", "i").reverse("i")


TARGET = [
    (2 * (p // 5) + r, p % 5, 3 * q + s)
    for p, q, r, s in product(range(10), range(2), range(2), range(3))
]
"""Each (i, j, k) of the target nest, in turn."""


@course.schedule(
    start=lambda: _matmul(4, 6, 5),
    rules=[
        course.in_order("a", [(i, k) for i, _, k in TARGET]),
        course.in_order("b", [(k, j) for _, j, k in TARGET]),
        course.at_most(steps=4),
    ],
    hints=[
        "Read the substitutions off the subscripts: 3*q + s is a split, and so is 2*(…) + r.",
        "p // 5 and p % 5 are two loops, collapsed. Which two? Name all five loops, outermost "
        "first, and reorder them so.",
    ],
)
def four_moves(low: Any) -> Any:
    """Subscripts record the steps that made them. Only the reorder changed the order, so the
    collapse could be left out."""
    blocked = low.split("i", 2).split("k", 3)
    return blocked.reorder("j", "k_o", "i_i").collapse("i_o", "j")


def _one_thread(low: ex.Lowering, case: tuple[Any, ...]) -> str | None:
    uses_threads = any(isinstance(step, Parallel) for step in compilation_of(low).steps)
    return "it uses threads, and should use lanes" if uses_threads else None


@course.schedule(
    start=lambda: ex.lower(lambda x: x.sum(axis=0), ex.spec((5, 12), "float32")),
    rules=[_one_thread, course.at_most(accumulator_bytes=16, span=15)],
    hints=[
        "Lanes must not share a sum. Which loop's iterations have a sum each?",
        "Sixteen bytes are four sums, so that loop is too long as it stands.",
    ],
)
def four_lanes(low: Any) -> Any:
    """The lanes run across the columns, so each still adds its own column in the original order.
    Lesson 7 shares a single sum among lanes, which is harder."""
    return low.split("i", 4).reorder("j", "i_i").vectorize("i_i")


@course.schedule(
    start=lambda: ex.lower(lambda a, b: a + b.T, np.ones((64, 64)), np.ones((64, 64))),
    rules=[course.at_most(cache_misses=3 * 64 * 64 // 8)],
    hints=[
        "a wants j innermost and b wants i innermost, so no reorder can please both.",
        "A line holds 8 cells, and should be used up before it is pushed out. Which shape of "
        "block uses up whole lines of a and of b?",
    ],
)
def add_transposed(low: Any) -> Any:
    """When two arrays want opposite orders, a block small enough to stay in the cache serves both.
    Lesson 11 does this to a matrix product."""
    return low.tile("i", "j", 8, 8)
