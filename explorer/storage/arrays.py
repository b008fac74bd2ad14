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
from typing import Any

import numpy as np

from explorer import limits
from explorer.errors import ShapeError, UnsupportedError
from explorer.scalar.expr import Array, DType
from explorer.storage.formats import DENSE, Format

SHOWN_CELLS = 12
SHOWN_ENTRIES = 24


def _frozen(array: Array) -> Array:
    """Backed by bytes, so that not even setflags can make it writable."""
    return np.frombuffer(array.tobytes(), array.dtype)


def _require_room(count: int, what: str) -> None:
    if 8 * count > limits.MEMORY_BYTES:
        raise UnsupportedError(
            f"{what} needs {count:,} cells, past the limit of {limits.MEMORY_BYTES >> 30} GiB.",
            "Keep it sparse, with every level compressed.",
        )


@dataclass(frozen=True, eq=False, repr=False, init=False)
class SparseArray:
    """Made by `ex.sparse`. `pos` and `crd` have an array for each compressed level, else None."""

    shape: tuple[int, ...]
    format: Format
    pos: tuple[Array | None, ...]
    crd: tuple[Array | None, ...]
    values: Array

    def __init__(
        self, shape: tuple[int, ...], format: Format, coordinates: Sequence[Array], values: Array
    ) -> None:
        """From entries in any order. Duplicates are added up."""
        for axis, (along, extent) in enumerate(zip(coordinates, shape, strict=True)):
            for bad in along[(along < 0) | (along >= extent)][:1]:
                raise ShapeError(
                    f"This sparse array is corrupt: it has coordinate {bad} on axis {axis}, "
                    f"of extent {extent}.",
                    "Build it again from its entries.",
                )
        by_level = [coordinates[axis].astype(np.int64) for axis in format.order]
        ascending = np.lexsort(by_level[::-1])
        positions, count = np.zeros(len(values), np.int64), 1
        pos: list[Array | None] = []
        crd: list[Array | None] = []
        for kind, axis, unsorted in zip(format.levels, format.order, by_level, strict=True):
            along = unsorted[ascending]
            if kind == DENSE:
                _require_room(count := count * shape[axis], "A dense level")
                positions = positions * shape[axis] + along
                pos.append(None)
                crd.append(None)
                continue
            is_new = (np.diff(positions, prepend=-1) != 0) | (np.diff(along, prepend=-1) != 0)
            children = np.bincount(positions[is_new], minlength=count)
            pos.append(_frozen(np.concatenate([[0], np.cumsum(children)]).astype(np.int64)))
            crd.append(_frozen(along[is_new]))
            positions, count = np.cumsum(is_new) - 1, int(is_new.sum())
        stored = np.zeros(count, values.dtype)
        with np.errstate(all="ignore"):
            np.add.at(stored, positions, values[ascending])
        fields = {"shape": shape, "format": format, "pos": tuple(pos), "crd": tuple(crd)}
        vars(self).update(fields, values=_frozen(stored))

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
            list(zip(self.format.order, self.pos, self.crd, strict=True))
        ):
            if pos is None or crd is None:
                positions, found[axis] = np.divmod(positions, max(self.shape[axis], 1))
            else:
                found[axis] = crd[positions]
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
        return entries.asformat(
            "coo" if self.ndim != 2 else "csc" if self.format.order[0] else "csr"
        )

    def _parts(self) -> Iterator[tuple[str, str]]:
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
        return "\n".join([heading, *(f"{name:<9}{text}" for name, text in self._parts())])

    def _repr_html_(self) -> str:
        """The top left corner of the dense picture, with a dot for an absent entry."""
        *planes, rows, columns = (np.zeros(self.nnz, int), *self.coordinates)
        visible = (rows < SHOWN_CELLS) & (columns < SHOWN_CELLS) & ~np.any(planes, axis=0)
        cells = dict(
            zip(
                zip(rows[visible], columns[visible], strict=True), self.values[visible], strict=True
            )
        )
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
