"""Exercises for notebook 02: views as arithmetic on subscripts."""

from itertools import product
from typing import Any

import numpy as np

import explorer as ex
from explorer import course


def _mystery(x: Any) -> Any:
    return ex.name(x[::-1, 1::2].T, "y")


def mystery() -> ex.Lowering:
    """The view whose picture the first exercise shows."""
    return ex.lower(_mystery, np.zeros((3, 4)))


@course.function(
    reference=lambda i, j: [_mystery(grid)[i, j] for grid in np.indices((3, 4))],
    cases=np.ndindex(2, 3),
    hints=[
        "Start from y[0, 0]. The cell that it reads gives you the two constants.",
        "Step j by one, and see how the row moves. Step i by one, and see how the column moves.",
    ],
)
def read_map(i: int, j: int) -> tuple[int, int]:
    return 2 - j, 2 * i + 1


@course.function(
    reference=lambda i, j, k, shape: (
        np.arange(np.prod(shape)).reshape(shape).transpose(2, 0, 1)[i, j, k]
    ),
    cases=[
        (*cell, (p, q, r))
        for p, q, r in [(2, 2, 2), (2, 3, 5), (5, 2, 3)]
        for cell in np.ndindex(r, p, q)
    ],
    hints=[
        "First the index map: axis 0 of the view is axis 2 of x, so i is x's last subscript.",
        "The view reads x[j, k, i]. A shape (p, q, r) has strides (q * r, r, 1).",
    ],
)
def address(i: int, j: int, k: int, shape: tuple[int, int, int]) -> int:
    _, q, r = shape
    return q * r * j + r * k + i


@course.function(
    reference=lambda q, r, b: np.divmod(q * b + r, b),
    cases=[
        (int(a / b), int(np.fmod(a, b)), b)
        for b, a in product((2, -2, 3, -3), sorted(range(-7, 8), key=abs))
    ],
    hints=[
        "The two agree when r is 0, and when r has the sign of b.",
        "Otherwise C rounded up. Take one from q, and change r so that q * b + r stays the same.",
    ],
)
def floored(q: int, r: int, b: int) -> tuple[int, int]:
    if r != 0 and (r < 0) != (b < 0):
        return q - 1, r + b
    return q, r


def _tiles_by_slicing(x: Any) -> Any:
    y = np.empty((x.shape[0] // 2, x.shape[1] // 3, 2, 3))
    for i, j in np.ndindex(y.shape[:2]):
        y[i, j] = x[2 * i : 2 * i + 2, 3 * j : 3 * j + 3]
    return y


@course.program(
    reference=_tiles_by_slicing,
    cases=course.arrays(lambda m, n: [(2 * m, 3 * n)]),
    rules=[course.at_most(nests=1, temporaries=0)],
    hints=[
        "A reshape can split an axis in two, but it never changes the order of the elements.",
        "Split both axes, to get (tile row, row, tile column, column). Then swap the middle two.",
    ],
)
def tiles(x: Any) -> Any:
    rows, columns = x.shape
    return x.reshape(rows // 2, 2, columns // 3, 3).transpose(0, 2, 1, 3)
