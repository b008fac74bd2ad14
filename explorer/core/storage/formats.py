"""A format says how each axis is stored, and in what order.

A dense level stores every coordinate, so a position is just parent * extent + coordinate. A
compressed level stores only those that are there: the children of parent p are at positions
pos[p] up to pos[p + 1], and crd holds their coordinates in ascending order.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from explorer.errors import ShapeError

DENSE, COMPRESSED = "dense", "compressed"
MATRIX_FORMATS = {
    "csr": ((DENSE, COMPRESSED), (0, 1)),
    "csc": ((DENSE, COMPRESSED), (1, 0)),
    "dcsr": ((COMPRESSED, COMPRESSED), (0, 1)),
    "dcsc": ((COMPRESSED, COMPRESSED), (1, 0)),
}


@dataclass(frozen=True, repr=False)
class Format:
    levels: tuple[str, ...]
    order: tuple[int, ...]
    """The axis that each level stores, outermost first."""

    @property
    def compressed(self) -> list[int]:
        return [level for level, kind in enumerate(self.levels) if kind == COMPRESSED]

    def __repr__(self) -> str:
        for name, parts in MATRIX_FORMATS.items():
            if parts == (self.levels, self.order):
                return name
        in_order = self.order == tuple(range(len(self.order)))
        if in_order and DENSE not in self.levels:
            return COMPRESSED
        return ", ".join(self.levels) + ("" if in_order else f", order {self.order}")


def format_of(given: Any, rank: int, order: Any = None) -> Format:
    if isinstance(given, Format):
        levels, axes = given.levels, given.order
    elif isinstance(given, str) and given in MATRIX_FORMATS:
        levels, axes = MATRIX_FORMATS[given]
    else:
        levels = tuple(given) if isinstance(given, tuple | list) else (given,) * rank
        axes = tuple(range(len(levels)))
    if any(level not in (DENSE, COMPRESSED) for level in levels):
        raise ShapeError(
            f"There is no sparse format {given!r}.",
            f'Use {", ".join(MATRIX_FORMATS)}, compressed, or levels: ("dense", "compressed").',
        )
    if len(levels) != rank or rank == 0:
        raise ShapeError(
            f"The format {given!r} does not fit an array of rank {rank}.",
            'Give one level for each axis. "compressed" fits any rank from 1 up.',
        )
    if order is not None:
        axes = tuple(order) if isinstance(order, tuple | list | range) else (order,)
    if len(axes) != rank or any(axis not in axes for axis in range(rank)):
        raise ShapeError(
            f"The order {order!r} is not valid.", "Name each axis once, outermost first."
        )
    return Format(levels, tuple(map(int, axes)))
