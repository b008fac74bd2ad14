"""Exercises for notebook 06: find the steps that give an order."""

from itertools import product
from typing import Any

import numpy as np

import explorer as ex
from explorer import course


def _matmul(m: int, k: int, n: int) -> ex.Lowering:
    return ex.lower(lambda a, b: a @ b, ex.spec((m, k), "float32"), ex.spec((k, n), "float32"))


@course.prediction(
    hints=[
        "j = 4*j_o + j_i, and j_o must run far enough to reach j = 9.",
        "The guard fails for each j past 9, once for each i. The accumulator needs a cell for "
        "each iteration of the output loops that are inside k.",
    ]
)
def split_by_four() -> dict[str, Any]:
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
        "p // 5 and p % 5 come from a collapse. It joins adjacent loops, so reorder first.",
    ],
)
def four_moves(low: Any) -> Any:
    blocked = low.split("i", 2).split("k", 3)
    return blocked.reorder("j", "k_o", "i_i").collapse("i_o", "j")


@course.schedule(
    start=lambda: ex.lower(lambda a, b: a + b.T, np.ones((64, 64)), np.ones((64, 64))),
    rules=[course.at_most(cache_misses=3 * 64 * 64 // 8)],
    hints=[
        "a wants j innermost and b wants i innermost, so no reorder can please both.",
        "A line holds 8 cells. Finish a small square of every array before moving on.",
    ],
)
def add_transposed(low: Any) -> Any:
    return low.tile("i", "j", 8, 8)
