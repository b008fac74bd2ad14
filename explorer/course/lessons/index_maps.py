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
    parts=["row", "column"],
    hints=[
        "Start from iteration i=0, j=0. The cell that it reads gives you the two constants.",
        "Step j by one, and see how the row moves. Step i by one, and see how the column moves.",
    ],
)
def read_map(i: int, j: int) -> tuple[int, int]:
    """The view was x[::-1, 1::2].T. A flip, a slice and a transpose together are still only a
    constant and a step for each loop."""
    return 2 - j, 2 * i + 1


def _address_in_the_view(i: int, j: int, k: int, shape: tuple[int, int, int]) -> Any:
    return np.arange(np.prod(shape)).reshape(shape).transpose(2, 0, 1)[i, j, k]


@course.function(
    reference=_address_in_the_view,
    cases=[
        (*cell, (p, q, r))
        for p, q, r in [(2, 2, 2), (2, 3, 5), (5, 2, 3)]
        for cell in np.ndindex(r, p, q)
    ],
    slips=[
        (
            lambda i, j, k, s: (k * s[1] + i) * s[2] + j,
            "That is the address of x[k, i, j]. The 2 in transpose(2, 0, 1) says where y's "
            "first axis comes from, not where x's goes.",
        ),
        (
            lambda i, j, k, s: (i * s[1] + j) * s[2] + k,
            "That is the address of x[i, j, k]. Apply the transpose's map first.",
        ),
        (
            lambda i, j, k, s: (i * s[0] + j) * s[1] + k,
            "That is where the cell would lie in a copy of y. A view leaves it where it is in x.",
        ),
        (lambda i, j, k, s: 8 * _address_in_the_view(i, j, k, s), "That counts bytes."),
    ],
    hints=[
        "Take two steps. Which cell of x is y[i, j, k]? And at which address is that cell?",
        "Axis 0 of y is axis 2 of x, so i is x's last subscript. An axis's stride is the product "
        "of the extents after it.",
    ],
)
def address(i: int, j: int, k: int, shape: tuple[int, int, int]) -> int:
    """The transpose moved no data. It only dealt the same three strides to different loops."""
    _, q, r = shape
    return q * r * j + r * k + i


@course.function(
    reference=lambda q, r, b: np.divmod(q * b + r, b),
    cases=[
        (int(a / b), int(np.fmod(a, b)), b)
        for b, a in product((2, -2, 3, -3), sorted(range(-7, 8), key=abs))
    ],
    parts=["quotient", "remainder"],
    slips=[
        (
            lambda q, r, b: (q - 1, r + b) if r < 0 else (q, r),
            "A negative remainder is right when b is negative too.",
        ),
        (
            lambda q, r, b: (q - 1, r + b) if (r < 0) != (b < 0) else (q, r),
            "A division that leaves nothing over needs no correction.",
        ),
    ],
    hints=[
        "The two agree when r is 0, and when r has the sign of b.",
        "Otherwise C rounded up. Take one from q, and change r so that q * b + r stays the same.",
    ],
)
def floored(q: int, r: int, b: int) -> tuple[int, int]:
    """A compiler must pay for this test in every // and % whose operands might be negative. So it
    is worth proving that a subscript never is."""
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
    cases=course.arrays(lambda m, n: [(2 * m, 3 * n)], never_empty=["m", "n"]),
    rules=[course.at_most(nests=1, temporaries=0, loads=lambda x: x.size)],
    slips=[
        (
            lambda x: x.reshape(len(x) // 2, -1, 2, 3),
            "A reshape alone takes six neighbours in memory for a tile, and a tile spans two rows.",
        )
    ],
    hints=[
        "A reshape can split an axis in two, but it never changes the order of the elements.",
        "y[i, j, r, c] is x[2*i + r, 3*j + c]. In which order does a reshape give i, j, r and c?",
        "Split both axes, to get (tile row, row, tile column, column). Then swap the middle two.",
    ],
)
def tiles(x: Any) -> Any:
    """A reshape split each subscript into a block and a place within it. Lesson 6 does the same to
    loops, and calls it tiling."""
    rows, columns = x.shape
    return x.reshape(rows // 2, 2, columns // 3, 3).transpose(0, 2, 1, 3)
