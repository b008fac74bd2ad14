"""A sparse array, level by level.

    1 0 2
    0 0 0       as CSR:   pos = [0, 2, 2, 3]   crd = [0, 2, 1]   values = [1, 2, 3]
    0 3 0

It is always canonical (sorted, unique and in range) and never changes, so C can trust it.
"""

from __future__ import annotations

import html
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from explorer import limits
from explorer.core.scalar.expr import Array, DType
from explorer.core.storage.formats import DENSE, Format
from explorer.errors import ShapeError, UnsupportedError

SHOWN_CELLS = 12
SHOWN_ENTRIES = 24


def coordinate_dtype(extent: int) -> DType:
    """The dtype for the coordinates along an axis: int32 if they fit, and otherwise int64.

    Sparse loops mostly wait for memory, so smaller coordinates make them faster.
    """
    return np.dtype(np.int32 if extent < 2**31 else np.int64)


def _frozen(array: Array) -> Array:
    """A flat, read-only view of the array, which not even setflags can make writable."""
    return np.frombuffer(np.require(array, requirements=["C", "A"]).data.toreadonly(), array.dtype)


def _is_ascending(by_level: Sequence[Array]) -> bool:
    """Whether the entries' coordinates are in strictly increasing lexicographic order."""
    follows = np.zeros(max(len(by_level[0]) - 1, 0), bool)
    for along in reversed(by_level):
        follows = (along[1:] > along[:-1]) | ((along[1:] == along[:-1]) & follows)
    return bool(follows.all())


def _starts(*keys: Array) -> Array:
    """A mask that is true at the first entry of each run of entries with equal keys."""
    is_new = np.ones(len(keys[0]), bool)
    is_new[1:] = reduce(np.logical_or, (key[1:] != key[:-1] for key in keys))
    return is_new


def _pos(parents: Array, count: int) -> Array:
    """Build a level's pos array: where the children of each of `count` parents begin.

    `parents` holds each child's parent, in ascending order.
    """
    firsts = np.flatnonzero(_starts(parents))
    pos = np.full(count + 1, len(parents), np.int64)
    pos[parents[firsts]] = firsts
    return np.minimum.accumulate(pos[::-1])[::-1]  # A childless parent begins with the next.


def _require_room(count: int, what: str) -> None:
    if 8 * count > limits.MEMORY_BYTES:
        raise UnsupportedError(
            f"{what} needs {count:,} cells, past the limit of {limits.MEMORY_BYTES >> 30} GiB.",
            "Keep it sparse, with every level compressed.",
        )


@dataclass(frozen=True, eq=False, repr=False, init=False)
class SparseArray:
    """An immutable sparse array, as `ex.sparse` makes.

    `pos` and `crd` hold an array for each compressed level, and None for each dense one.
    """

    shape: tuple[int, ...]
    format: Format
    pos: tuple[Array | None, ...]
    narrow_crd: tuple[Array | None, ...]
    values: Array

    def __init__(
        self, shape: tuple[int, ...], format: Format, coordinates: Sequence[Array], values: Array
    ) -> None:
        """Build the array from entries in any order.

        The values of duplicate entries are added up.
        """
        for axis, (along, extent) in enumerate(zip(coordinates, shape, strict=True)):
            outside = along[(along < 0) | (along >= extent)]
            if outside.size:
                raise ShapeError(
                    f"This sparse array is corrupt: it has coordinate {outside[0]} on axis {axis}, "
                    f"of extent {extent}.",
                    "Build it again from its entries.",
                )
        by_level = [coordinates[axis].astype(np.int64) for axis in format.order]
        if _is_ascending(by_level):
            values = values.copy()
        else:
            ascending = np.lexsort(by_level[::-1])
            by_level = [along[ascending] for along in by_level]
            is_new, repeated = _starts(*by_level), values[ascending]
            by_level = [along[is_new] for along in by_level]
            values = np.zeros(len(by_level[0]), values.dtype)
            with np.errstate(all="ignore"):
                np.add.at(values, np.cumsum(is_new) - 1, repeated)
        vars(self).update(vars(of_ascending(shape, format, by_level, values)))

    @cached_property
    def parts(self) -> list[Array]:
        """The pos and crd of each compressed level, then the values."""
        levels = zip(self.pos, self.narrow_crd, strict=True)
        return [*(x for level in levels for x in level if x is not None), self.values]

    @cached_property
    def crd(self) -> tuple[Array | None, ...]:
        """Each level's coordinates as int64, which a kernel with symbolic extents needs."""
        return tuple(
            x if x is None else _frozen(x.astype(np.int64, copy=False)) for x in self.narrow_crd
        )

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nnz(self) -> int:
        """How many values are stored, explicit zeros included."""
        return len(self.values)

    @property
    def coordinates(self) -> tuple[Array, ...]:
        """For each axis, the coordinate of each stored value."""
        positions, found = np.arange(self.nnz), {}
        for axis, pos, crd in reversed(
            list(zip(self.format.order, self.pos, self.narrow_crd, strict=True))
        ):
            if pos is None or crd is None:
                positions, found[axis] = np.divmod(positions, max(self.shape[axis], 1))
            else:
                found[axis] = crd[positions].astype(np.int64)
                positions = np.searchsorted(pos, positions, side="right") - 1
        return tuple(found[axis] for axis in range(self.ndim))

    def to_dense(self) -> Array:
        _require_room(math.prod(self.shape) * self.dtype.itemsize // 8, "The dense form")
        dense = np.zeros(self.shape, self.dtype)
        dense[self.coordinates] = self.values
        return dense

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.to_dense(), dtype)

    def to_scipy(self) -> Any:
        """A CSR or CSC array for a matrix, by its level order, and a COO array otherwise."""
        import scipy.sparse

        entries = scipy.sparse.coo_array((self.values.copy(), self.coordinates), self.shape)
        if self.ndim != 2:
            return entries
        return entries.asformat("csr" if self.format.order == (0, 1) else "csc")

    def _rows(self) -> Iterator[tuple[str, str]]:
        def shown(array: Array) -> str:
            return " ".join(map(str, array[:SHOWN_ENTRIES])) + (
                " …" if len(array) > SHOWN_ENTRIES else ""
            )

        for level, (axis, pos, crd) in enumerate(
            zip(self.format.order, self.pos, self.crd, strict=True)
        ):
            if pos is None or crd is None:
                yield f"level {level}", f"axis {axis}, dense, extent {self.shape[axis]}"
            else:
                yield f"level {level}", f"axis {axis}, compressed"
                yield from ((f"  pos{level}", shown(pos)), (f"  crd{level}", shown(crd)))
        yield "values", shown(self.values)

    def __repr__(self) -> str:
        heading = f"{self.dtype}{list(self.shape)}, {self.format}, {self.nnz:,} stored"
        return "\n".join([heading, *(f"{name:<9}{text}" for name, text in self._rows())])

    def _repr_html_(self) -> str:
        """The top left corner of the dense picture, with a dot for an absent entry."""
        *planes, rows, columns = (np.zeros(self.nnz, int), *self.coordinates)
        visible = (rows < SHOWN_CELLS) & (columns < SHOWN_CELLS) & ~np.any(planes, axis=0)
        cells = {(rows[n], columns[n]): self.values[n] for n in np.flatnonzero(visible)}
        height, width = (min(extent, SHOWN_CELLS) for extent in (1, *self.shape)[-2:])
        border = "border:1px solid #9AA1A9;padding:2px 8px;text-align:center;"
        stored = f'<td style="{border}background-color:#FFF6DB;color:#1B1F23">{{:.4g}}</td>'
        grid = "".join(
            "<tr>"
            + "".join(
                stored.format(cells[r, c]) if (r, c) in cells else f'<td style="{border}">·</td>'
                for c in range(width)
            )
            + "</tr>"
            for r in range(height)
        )
        corner = "<p>The first corner only.</p>" if height * width < math.prod(self.shape) else ""
        beside = 'style="display:inline-block;vertical-align:top;margin-right:24px"'
        picture = f'<div {beside}><table style="table-layout:auto">{grid}</table>{corner}</div>'
        return f"{picture}<div {beside}><pre>{html.escape(repr(self))}</pre></div>"


def of_ascending(
    shape: tuple[int, ...], format: Format, by_level: Sequence[Array], values: Array
) -> SparseArray:
    """Build a SparseArray from entries known to be in range, unique and in the format's order."""
    positions: Array = np.broadcast_to(np.int64(0), len(values))
    count = 1
    pos: list[Array | None] = [None] * len(shape)
    crd: list[Array | None] = [None] * len(shape)
    for level, (axis, along) in enumerate(zip(format.order, by_level, strict=True)):
        if format.levels[level] == DENSE:
            count *= shape[axis]
            _require_room(count, "A dense level")
            positions = positions.astype(np.int64) * shape[axis] + along if level else along
            continue
        parents = positions
        if level < len(shape) - 1:  # Entries that differ only further down share a position.
            is_new = _starts(parents, along)
            parents = parents[is_new]
            along = along[is_new]
            positions = np.cumsum(is_new) - 1
        pos[level] = _pos(parents, count)
        crd[level], count = along, len(along)
    if format.levels[-1] == DENSE:
        listed, values = values, np.zeros(count, values.dtype)
        values[positions] = listed
    return of_levels(shape, format, pos, crd, values)


def of_levels(
    shape: tuple[int, ...],
    format: Format,
    pos: Sequence[Array | None],
    crd: Sequence[Array | None],
    values: Array,
) -> SparseArray:
    """Build a SparseArray from canonical pos, crd and values arrays, without checking them.

    An array is copied only if its dtype or layout has to change.
    """

    def kept(level: Array | None, dtype: DType) -> Array | None:
        return None if level is None else _frozen(level.astype(dtype, copy=False))

    dtypes = (coordinate_dtype(shape[axis]) for axis in format.order)
    array = object.__new__(SparseArray)
    vars(array).update(
        shape=shape,
        format=format,
        pos=tuple(kept(level, np.dtype(np.int64)) for level in pos),
        narrow_crd=tuple(map(kept, crd, dtypes)),
        values=_frozen(values),
    )
    return array
