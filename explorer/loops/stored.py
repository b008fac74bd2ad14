"""The plain buffers that stand for a sparse tensor in the loop IR, and calls in terms of them.

An argument is its pos and crd arrays and its values. A result is a list of entries, each cell at
most once, with a count. The code counts every entry but stores only those that fit, so a caller
who guessed too small a capacity learns the right one and calls again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from explorer.index.arithmetic import Symbol, concrete, size_symbol
from explorer.names import fresh
from explorer.scalar.expr import INT64, Array
from explorer.signature import Call, Tensor
from explorer.storage.arrays import SparseArray

SPARE_CAPACITY = 16


@dataclass(frozen=True)
class SparseInput:
    name: str
    pos: dict[int, Tensor]
    crd: dict[int, Tensor]
    values: Tensor

    @classmethod
    def of(cls, tensor: Tensor, taken: set[str]) -> SparseInput:
        assert tensor.format

        def part(suffix: str) -> Tensor:
            taken.add(name := fresh(f"{tensor.name}_{suffix}", taken))
            taken.add(length := fresh(f"{name}_length", taken))
            return Tensor(
                name, (size_symbol(length),), INT64 if suffix != "values" else tensor.dtype
            )

        pairs = {
            level: (part(f"pos{level}"), part(f"crd{level}")) for level in tensor.format.compressed
        }
        pos, crd = ({level: pair[n] for level, pair in pairs.items()} for n in (0, 1))
        return cls(tensor.name, pos, crd, part("values"))

    @property
    def parts(self) -> list[Tensor]:
        return [*(x[level] for level in self.pos for x in (self.pos, self.crd)), self.values]

    def arrays(self, array: SparseArray) -> Iterator[tuple[Tensor, Array]]:
        stored = [
            x for pair in zip(array.pos, array.crd, strict=True) for x in pair if x is not None
        ]
        return zip(self.parts, [*stored, array.values], strict=True)


@dataclass(frozen=True)
class SparseResult:
    tensor: Tensor
    capacity: Symbol
    count: Tensor
    coordinates: tuple[Tensor, ...]
    values: Tensor

    @classmethod
    def of(cls, tensor: Tensor, taken: set[str]) -> SparseResult:
        def name(suffix: str) -> str:
            taken.add(chosen := fresh(f"{tensor.name}_{suffix}", taken))
            return chosen

        capacity = size_symbol(name("capacity"))
        axes = (Tensor(name(f"axis{n}"), (capacity,), INT64) for n in range(len(tensor.shape)))
        values = Tensor(name("values"), (capacity,), tensor.dtype)
        return cls(tensor, capacity, Tensor(name("count"), (), INT64), tuple(axes), values)

    @property
    def parts(self) -> list[Tensor]:
        return [self.count, *self.coordinates, self.values]


@dataclass(frozen=True)
class Storage:
    inputs: dict[str, SparseInput]
    results: tuple[SparseResult | str, ...]
    """A dense result is just its buffer's name."""

    @property
    def sparse_results(self) -> list[SparseResult]:
        return [result for result in self.results if isinstance(result, SparseResult)]

    @property
    def result_buffers(self) -> tuple[str, ...]:
        groups = (
            [x] if isinstance(x, str) else [part.name for part in x.parts] for x in self.results
        )
        return tuple(name for group in groups for name in group)

    def plain(self, call: Call) -> Call:
        """The call with its sparse arguments taken apart, and a first guess at each capacity."""
        arrays, sizes, entries = dict(call.arrays), dict(call.sizes), SPARE_CAPACITY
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

        def packed(result: SparseResult) -> SparseArray:
            _, *coordinates, values = (
                made[x.name].reshape(-1)[: counts[result.capacity]] for x in result.parts
            )
            assert result.tensor.format
            return SparseArray(
                concrete(result.tensor.shape, call.sizes), result.tensor.format, coordinates, values
            )

        return [made[x] if isinstance(x, str) else packed(x) for x in self.results]
