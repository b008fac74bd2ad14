"""Interval reasoning: the least and greatest value that an index can take.

    with 0 <= i < 4 and 0 <= j < 8,    8*i + j lies in 0..31
    with 0 <= i < M,                   M - 1 - i lies in 0..M - 1

It is quick and never wrong, but may be loose. `sets` is exact.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import sympy
from sympy import oo

from explorer.core.index.arithmetic import (
    ZERO,
    Clamp,
    FloorDiv,
    Index,
    Loaded,
    Max,
    Min,
    Rem,
    Shape,
    Size,
    Symbol,
    Wrap,
    counters_in,
    evaluator,
    linear_terms,
)

Span: TypeAlias = tuple[Index, Index]


@dataclass(frozen=True)
class Ranges:
    """What is known at one point of a program.

    `spans` are inclusive bounds on symbols, outermost first. `facts` are non-negative.
    """

    spans: Mapping[Symbol, Span] = field(default_factory=dict)
    facts: tuple[Index, ...] = ()

    def within(self, symbol: Symbol, stop: Index, start: Index = ZERO) -> Ranges:
        """The ranges inside `for symbol in range(start, stop)`."""
        inside = Ranges({**self.spans, symbol: (start, stop - 1)}, self.facts)
        return inside.assuming(stop - 1 - start)

    def assuming(self, *facts: Index) -> Ranges:
        new = (fact for fact in facts if not (fact.is_Integer and fact >= 0))
        return Ranges(self.spans, tuple(dict.fromkeys((*self.facts, *new))))

    @property
    def is_unreachable(self) -> bool:
        return any(fact.is_Integer for fact in self.facts)

    def bounds(self, index: Index) -> Span:
        """Inclusive bounds on the index, in terms of sizes and of any symbols that have no span."""
        return _bounds(index, self.spans, self._known)

    def literal_bounds(self, index: Index) -> Span:
        """Bounds that are integers, or infinite."""
        low, high = self.bounds(index)
        if low.is_number and high.is_number:
            return low, high
        low, high = over_all_trips(low)[0], over_all_trips(high)[1]
        spans = {
            s: self._least_sizes.get(s, (ZERO, oo)) if isinstance(s, Size) else (-oo, oo)
            for s in low.free_symbols | high.free_symbols
        }
        known = self._known_literal
        return _bounds(low, spans, known)[0], _bounds(high, spans, known)[1]

    def is_nonnegative(self, index: Index) -> bool:
        """Whether `index >= 0` can be proved. False means only that no proof was found."""
        if index.is_Integer and not self.facts:
            return bool(index.p >= 0)
        return any(self.literal_bounds(index - fact)[0] >= 0 for fact in (ZERO, *self.facts))

    @cached_property
    def simplest(self) -> dict[Index, Index]:
        """The cache of `simplify`: each index simplified under these ranges, and its result."""
        return {}

    @cached_property
    def _known(self) -> dict[Index, Span]:
        return {}

    @cached_property
    def _known_literal(self) -> dict[Index, Span]:
        return {}

    @cached_property
    def _least_sizes(self) -> dict[Symbol, Span]:
        least: dict[Symbol, int] = {}
        for terms, constant in map(linear_terms, self.facts):
            match list(terms.items()):
                case [(Size() as size, factor)] if factor > 0:
                    least[size] = max(least.get(size, 0), -(constant // factor))
        return {size: (sympy.Integer(value), oo) for size, value in least.items()}


def over_all_trips(index: Index) -> Span:
    """Bounds on the index that hold in every iteration of the enclosing sequential loops."""
    spans = {t: t.range.span for t in counters_in(index)}
    return _bounds(index, spans, {}) if spans else (index, index)


def largest(shape: Shape) -> Shape:
    """An upper bound on a shape that changes during a loop, as that of x[:t] does."""
    return tuple(_greatest(over_all_trips(n)[1], ZERO) if counters_in(n) else n for n in shape)


def typical(index: Index) -> int:
    """A rough value of the index, for comparing costs. Each symbol counts as 1,000."""
    if index.is_Integer:
        return int(index)
    (most,) = largest((index,))
    return int(evaluator(most)(defaultdict(lambda: 1_000, {Loaded: lambda *read: 1_000})))


def _bounds(index: Index, spans: Mapping[Symbol, Span], known: dict[Index, Span]) -> Span:
    """Inclusive bounds on the index, given the spans of its symbols.

    `known` caches the answer for each subexpression, because spans refer to each other many times.
    """
    if index not in known:
        known[index] = _from_parts(index, spans, known)
    return known[index]


def _from_parts(index: Index, spans: Mapping[Symbol, Span], known: dict[Index, Span]) -> Span:
    if index.is_Atom:
        if index not in spans:
            return index, index
        low, high = spans[index]
        return _bounds(low, spans, known)[0], _bounds(high, spans, known)[1]
    if isinstance(index, Loaded):
        return -oo, oo
    lows, highs = zip(*(_bounds(part, spans, known) for part in index.args), strict=True)
    match index:
        case sympy.Add():
            return -oo if -oo in lows else sum(lows), oo if oo in highs else sum(highs)
        case sympy.Mul() if len(lows) == 2 and index.args[0].is_Integer:
            ends = index.args[0] * lows[1], index.args[0] * highs[1]
            return ends if index.args[0] > 0 else ends[::-1]
        case sympy.Mul() | sympy.Pow() if all(low.is_Integer and low >= 0 for low in lows):
            return index.func(*lows), oo if oo in highs else index.func(*highs)
        case FloorDiv():
            low, high = (x if x.is_infinite else FloorDiv(x, lows[1]) for x in (lows[0], highs[0]))
            return low, high
        case Rem():
            return ZERO, highs[1] - 1
        case Min():
            return _least(*lows), _least(*highs)
        case Max():
            return _greatest(*lows), _greatest(*highs)
        case Clamp():
            low, high = (_least(_greatest(x, a), b) for x, a, b in (lows, highs))
            return low, high
        case Wrap() if isinstance(index.args[0], Loaded):
            return ZERO, highs[1] - 1
        case Wrap():
            return _least(ZERO, lows[0] + lows[1]), _greatest(highs[0], highs[1] - 1)
    return (index, index) if spans.keys().isdisjoint(index.free_symbols) else (-oo, oo)


def _least(a: Index, b: Index) -> Index:
    if a is oo or b is -oo:
        return b
    if b is oo or a is -oo:
        return a
    if (a - b).is_Integer:
        return a if a - b <= 0 else b
    return Min(a, b)


def _greatest(a: Index, b: Index) -> Index:
    least = _least(a, b)
    if least == a:
        return b
    return a if least == b else Max(a, b)
