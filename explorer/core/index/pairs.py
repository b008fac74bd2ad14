"""Two iterations at once, as a set of integer points for isl.

A schedule's legality and an in-place update's safety are the same question: are there two
iterations that touch one cell, in an order that does harm? Each iteration gets its own copy of the
loop variables, so that one formula can speak of both.

    y[i] = y[i + 1]      the first reads the cell that the second writes where i₁ + 1 = i₂
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import sympy

from explorer.core.index.arithmetic import (
    Index,
    Loaded,
    Size,
    Subscripts,
    Symbol,
    map_loaded,
    substitute,
)
from explorer.core.index.ranges import Ranges
from explorer.core.index.sets import Point, Set, Space
from explorer.core.index.simplify import simplify


class Iteration:
    """One iteration of some loops, with its own copy of each loop variable.

    A tensor in `reloaded` may be written between the two iterations of a pair, so an index that
    this one loads from it need not equal the one that the other loads.
    """

    def __init__(self, variables: Iterable[Symbol], reloaded: Collection[str] = ()) -> None:
        self.copies = {symbol: sympy.Dummy(symbol.name, integer=True) for symbol in variables}
        self.symbols = list(self.copies.values())
        self.reloaded = reloaded

    def of(self, indices: Iterable[Index]) -> list[Index]:
        """The indices, rewritten in this iteration's variables."""

        def load(tensor: str, cell: Subscripts) -> Index:
            unlike_any_name = f"{tensor}\0"
            return Loaded.of(unlike_any_name if tensor in self.reloaded else tensor, cell)

        own = [substitute(index, self.copies) for index in indices]
        return [map_loaded(index, load) for index in own] if self.reloaded else own

    def part_of(self, point: Point) -> Point:
        """This iteration's coordinates, under the loops' own names."""
        return {symbol: point[own] for symbol, own in self.copies.items()}


@dataclass(frozen=True)
class Witness:
    """Two iterations, the sizes for which they exist, and the cell that they share."""

    first: Point
    second: Point
    sizes: Point
    cell: Subscripts


class Pairs(Space):
    """The space of all pairs of a first and a second iteration.

    Each of `helpers` is a further iteration, whose variables a formula may also use.
    """

    def __init__(
        self,
        first: Iteration,
        second: Iteration,
        helpers: Sequence[Iteration],
        mentioned: Iterable[Index],
    ) -> None:
        super().__init__([x for one in (first, second, *helpers) for x in one.symbols], mentioned)
        self.first, self.second = first, second

    def agree(self, in_first: Sequence[Index], in_second: Sequence[Index]) -> Set:
        """The set of pairs in which the first iteration's subscripts equal the second's."""
        return self.equal(self.first.of(in_first), self.second.of(in_second))

    def in_order(self, first_time: Sequence[Index], second_time: Sequence[Index]) -> Set:
        """The set of pairs in which the first iteration runs before the second.

        Each time is a tuple of indices, and the two are compared lexicographically.
        """
        return self.precedes(self.first.of(first_time), self.second.of(second_time))

    def witness(self, pairs: Set, cell: Subscripts) -> Witness | None:
        """The smallest pair in the set, or None if it is empty.

        `cell` holds the subscripts that the first iteration accesses.
        """
        if (point := self.smallest(pairs)) is None:
            return None
        first = self.first.part_of(point)
        sizes = {symbol: value for symbol, value in point.items() if isinstance(symbol, Size)}
        shared = tuple(simplify(substitute(s, sizes | first), Ranges()) for s in cell)
        return Witness(first, self.second.part_of(point), sizes, shared)
