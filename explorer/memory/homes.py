"""A home is a buffer, and an index map from a value's cells into it.

    r lives in y[k]                   r[i, j]  is  y[k, i, j]
    v = r.T                           v[i, j]  is  r[j, i],  and so  y[k, j, i]
    v = np.roll(r, 1, axis=0)         v[i, j]  is  y[k, (i - 1) % n, j]

Maps compose, so no kind of view needs a case of its own.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from explorer.core.index.arithmetic import Index, Rem, Shape, Subscripts, Symbol, Wrap, substitute
from explorer.core.index.notation import IndexNotation
from explorer.core.index.ranges import Ranges
from explorer.core.index.sets import counterexample
from explorer.core.index.simplify import simplify
from explorer.core.scalar.expr import Load, replace_loaded
from explorer.core.signature import Tensor
from explorer.structured.ir import Loop, Nest, loops_over, ranges_inside, symbols_of
from explorer.structured.queries import source_of


@lru_cache(maxsize=256)
def coordinates(shape: Shape) -> Subscripts:
    """The symbols i, j, … that stand for a cell of a value in the subscripts of its home."""
    return symbols_of(loops_over(shape))


@dataclass(frozen=True)
class Home:
    value: Tensor
    buffer: Tensor
    subscripts: Subscripts

    @classmethod
    def own(cls, value: Tensor) -> Home:
        return cls(value, value, coordinates(value.shape))

    @classmethod
    def of(cls, value: Tensor, buffer: Tensor, subscripts: Subscripts, outside: Ranges) -> Home:
        """Make a home with simplified subscripts, so that an identity map is recognised."""
        ranges = ranges_inside(loops_over(value.shape), outside)
        own = coordinates(value.shape)
        simple = tuple(simplify(s, ranges) for s in subscripts)
        is_whole = value.shape == buffer.shape and simple == tuple(simplify(s, ranges) for s in own)
        return cls(value, buffer, own if is_whole else simple)

    @property
    def is_whole(self) -> bool:
        shape = self.value.shape
        return shape == self.buffer.shape and self.subscripts == coordinates(shape)

    def at(self, cell: Sequence[Index]) -> Subscripts:
        """Where this cell of the value is in the buffer."""
        point = dict(zip(coordinates(self.value.shape), cell, strict=True))
        return tuple(substitute(s, point) for s in self.subscripts)

    def within(self, outer: Home, outside: Ranges) -> Home:
        """The value's new home, after its buffer has itself moved to `outer`."""
        if outer.is_whole:
            return Home(self.value, outer.buffer, self.subscripts)
        return Home.of(self.value, outer.buffer, outer.at(self.subscripts), outside)

    def sides(self, notation: IndexNotation) -> tuple[str, str]:
        cell = notation.element(self.value.name, coordinates(self.value.shape))
        return cell, notation.element(self.buffer.name, self.subscripts)

    def __str__(self) -> str:
        return " → ".join(self.sides(IndexNotation()))


Homes = Mapping[str, Home]


def at_home(nest: Nest, homes: Homes, outside: Ranges) -> Nest:
    """The nest with every read and write redirected to the buffer that is the value's home."""

    def moved(access: Load) -> Load:
        home = homes[access.tensor]
        loaded = tuple(replace_loaded(s, moved) for s in home.subscripts)
        cell = replace(home, subscripts=loaded).at(access.subscripts)
        return Load(home.buffer.name, cell, access.dtype)

    names = (*(read.tensor for read in nest.reads), *nest.outputs)
    if all(homes[name].buffer.name == name for name in names):
        return nest
    nest = nest.with_reads(moved)
    cells = ((write, moved(write.cell)) for write in nest.writes)
    writes = tuple(replace(w, tensor=cell.tensor, subscripts=cell.subscripts) for w, cell in cells)
    return replace(nest, writes=writes).simplified(outside)


def moves_nothing(nest: Nest, homes: Homes, outside: Ranges) -> bool:
    """Whether the nest, with these homes, copies each cell onto itself: y[k, j] = y[k, j]."""
    source, target = source_of(nest), nest.writes[0]
    if source is None or homes[source.tensor].buffer != homes[target.tensor].buffer:
        return False
    read = homes[source.tensor].at(source.subscripts)
    written = homes[target.tensor].at(target.subscripts)
    ranges = ranges_inside(nest.loops, outside)
    differences = (simplify(a - b, ranges) for a, b in zip(read, written, strict=True))
    gaps = [gap for gap in differences if gap != 0]
    if not all(gap.has(Rem, Wrap) for gap in gaps):
        return False
    return counterexample(ranges, *gaps, *(-gap for gap in gaps)) is None  # A roll, rolled back.


def inverse(
    subscripts: Subscripts, shape: Shape, loops: Sequence[Loop]
) -> dict[Symbol, Index] | None:
    """Invert a read: each loop variable, in terms of the cell (i, j, …) that is read.

    The result is None unless the read only transposes, flips or rolls the array.
    """
    point = {loop.symbol: loop.extent - 1 for loop in loops if loop.extent == 1}
    for subscript, extent, cell in zip(subscripts, shape, coordinates(shape), strict=True):
        if extent == 1:
            continue
        # The subscript must be offset + loop or offset - loop, or one of those % extent.
        wraps = isinstance(subscript, Rem) and subscript.args[1] == extent
        line = subscript.args[0] if wraps else subscript
        loop = next((x for x in loops if line.has(x.symbol) and x.symbol not in point), None)
        if loop is None or loop.extent != extent:
            return None
        sign = line.coeff(loop.symbol)
        offset = line - sign * loop.symbol
        if abs(sign) != 1 or offset.has(*symbols_of(loops)):
            return None
        iteration = sign * (cell - offset)
        point[loop.symbol] = Rem(iteration, extent) if wraps else iteration
    return point if len(point) == len(loops) else None
