"""The plain buffers that stand for a sparse tensor in the loop IR, and calls in terms of them.

An argument is its pos and crd arrays and its values. A result is a list of entries, each cell at
most once, with a count. The code counts every entry but stores only those that fit, so a caller
who guessed too small a capacity learns the right one and calls again. If the loops
list the entries in the order of the format, those lists become the levels with no sorting.
For CSR and CSC they then need not list the row of each entry, but only note where each row ends.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from explorer.core.index.arithmetic import ONE, Index, Loaded, Sizes, Symbol, concrete, size_symbol
from explorer.core.names import claim
from explorer.core.scalar.expr import INT64, Array, DType
from explorer.core.signature import Call, Tensor
from explorer.core.storage.arrays import SparseArray, coordinate_dtype, of_ascending, of_levels
from explorer.core.storage.formats import COMPRESSED, DENSE

SPARE_CAPACITY = 16


def _coordinate_dtype(extent: Index) -> DType:
    return coordinate_dtype(int(extent)) if extent.is_Integer else INT64


@dataclass(frozen=True)
class SparseInput:
    name: str
    pos: dict[int, Tensor]
    crd: dict[int, Tensor]
    values: Tensor

    @classmethod
    def of(cls, tensor: Tensor, taken: set[str]) -> SparseInput:
        assert tensor.format

        def part(suffix: str, dtype: DType) -> Tensor:
            name = claim(f"{tensor.name}_{suffix}", taken)
            length = claim(f"{name}_length", taken)
            return Tensor(name, (size_symbol(length),), dtype)

        pos, crd = {}, {}
        for level in tensor.format.compressed:
            extent = tensor.shape[tensor.format.order[level]]
            pos[level] = part(f"pos{level}", INT64)
            crd[level] = part(f"crd{level}", _coordinate_dtype(extent))
        return cls(tensor.name, pos, crd, part("values", tensor.dtype))

    @cached_property
    def parts(self) -> list[Tensor]:
        return [*(x[level] for level in self.pos for x in (self.pos, self.crd)), self.values]

    def positions(self, tensor: Tensor, level: int) -> Index:
        """The number of positions in a level.

        For a compressed one, it is read from the end of pos.
        """
        assert tensor.format
        parents = self.positions(tensor, level - 1) if level else ONE
        if level in self.pos:
            return Loaded.of(self.pos[level].name, [parents])
        return parents * tensor.shape[tensor.format.order[level]]

    def arrays(self, array: SparseArray) -> Iterator[tuple[Tensor, Any]]:
        for level, crd in self.crd.items():
            yield self.pos[level], array.pos[level]
            yield crd, (array.crd if crd.dtype == INT64 else array.narrow_crd)[level]
        yield self.values, array.values


@dataclass(frozen=True)
class SparseResult:
    tensor: Tensor
    capacity: Symbol
    count: Tensor
    coordinates: dict[int, Tensor]
    """For each axis, the buffer that lists the entries' coordinates along it."""
    values: Tensor
    is_ascending: bool
    """Whether the entries are listed in the order of the format."""
    ends: Tensor | None
    """For CSR or CSC filled in order: the count of entries after each row, or 0 for an empty row.

    It takes the place of the list of row coordinates.
    """

    @classmethod
    def of(cls, tensor: Tensor, taken: set[str], is_ascending: bool) -> SparseResult:
        def name(suffix: str) -> str:
            return claim(f"{tensor.name}_{suffix}", taken)

        capacity = size_symbol(name("capacity"))
        assert tensor.format
        axes, ends = dict(enumerate(tensor.shape)), None
        if is_ascending and tensor.format.levels == (DENSE, COMPRESSED):
            ends = Tensor(name("ends"), (axes.pop(tensor.format.order[0]),), INT64)
        coordinates = {
            n: Tensor(name(f"axis{n}"), (capacity,), _coordinate_dtype(extent))
            for n, extent in axes.items()
        }
        count = Tensor(name("count"), (), INT64)
        values = Tensor(name("values"), (capacity,), tensor.dtype)
        return cls(tensor, capacity, count, coordinates, values, is_ascending, ends)

    @property
    def parts(self) -> list[Tensor]:
        return [self.count, *filter(None, [self.ends]), *self.coordinates.values(), self.values]

    def packed(self, made: Mapping[str, Array], sizes: Sizes) -> SparseArray:
        shape = concrete(self.tensor.shape, sizes)
        format = self.tensor.format
        assert format
        count = int(made[self.count.name])
        lists = (*self.coordinates.values(), self.values)
        *coordinates, values = (made[x.name][:count] for x in lists)
        if not self.is_ascending:
            return SparseArray(shape, format, coordinates, values)
        if 2 * count < sizes[self.capacity]:  # A slice would keep all the spare room alive.
            *coordinates, values = (x.copy() for x in (*coordinates, values))
        if self.ends:
            pos = np.maximum.accumulate(np.concatenate([[0], made[self.ends.name]]))
            return of_levels(shape, format, (None, pos), (None, *coordinates), values)
        by_level = [coordinates[axis] for axis in format.order]
        return of_ascending(shape, format, by_level, values)


@dataclass(frozen=True)
class Storage:
    inputs: dict[str, SparseInput]
    results: tuple[SparseResult | str, ...]
    """The program's results in order: a `SparseResult`, or the buffer's name for a dense one."""

    @cached_property
    def sparse_results(self) -> list[SparseResult]:
        return [result for result in self.results if isinstance(result, SparseResult)]

    @cached_property
    def result_buffers(self) -> tuple[str, ...]:
        groups = (
            [x] if isinstance(x, str) else [part.name for part in x.parts] for x in self.results
        )
        return tuple(name for group in groups for name in group)

    def plain(self, call: Call) -> Call:
        """The call with its sparse arguments taken apart, and a first guess at each capacity."""
        arrays = dict(call.arrays)
        sizes = dict(call.sizes)
        entries = SPARE_CAPACITY
        for name, stored in self.inputs.items():
            entries += arrays[name].nnz
            for part, array in stored.arrays(arrays.pop(name)):
                arrays[part.name], sizes[part.shape[0]] = array, len(array)
        return Call(arrays, sizes | {result.capacity: entries for result in self.sparse_results})

    def run(self, call: Call, execute: Callable[[Call], list[Array]]) -> list[Array | SparseArray]:
        plain = self.plain(call)
        while True:
            made = dict(zip(self.result_buffers, execute(plain), strict=True))
            counts = {x.capacity: int(made[x.count.name]) for x in self.sparse_results}
            if all(count <= plain.sizes[capacity] for capacity, count in counts.items()):
                break
            plain = Call(plain.arrays, {**plain.sizes, **counts})
        return [
            made[x] if isinstance(x, str) else x.packed(made, plain.sizes) for x in self.results
        ]
