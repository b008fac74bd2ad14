"""Awkward inputs for an exercise.

A square example hides a swapped subscript, an even one hides a dropped remainder, and a
positive one hides a maximum that starts from 0. So the sizes here are 1, 2, unequal primes and
0, and the values are distinct, tied and negative, or NaN. They are whole numbers, which add
exactly in any order and which a learner can check by eye.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from explorer.core.scalar.expr import Array

Case = tuple[Any, ...]
Shapes = Sequence[tuple[int, ...]]
PRIMES = (3, 5, 2, 7)


def arrays(
    shapes: Callable[..., Shapes],
    *,
    dtype: DTypeLike = "float64",
    never_empty: Collection[str] = (),
) -> list[Case]:
    """Cases for arguments of these shapes, such as `lambda m, n: [(m, n), (n,)]`."""
    names = list(inspect.signature(shapes).parameters)
    return [
        case
        for sizes in dict.fromkeys(_sizes(names, never_empty))
        for case in _filled(shapes(*sizes), np.dtype(dtype))
    ]


def smallest_first(cases: Sequence[Case]) -> list[Case]:
    """Sort the cases by their number of elements. Those with an empty array come last, because they
    explain little about an answer that also fails on others.
    """

    def size(case: Case) -> tuple[bool, int]:
        sizes = [np.size(argument) for argument in case]
        return 0 in sizes, sum(sizes)

    return sorted(cases, key=size)


def _sizes(names: Sequence[str], never_empty: Collection[str]) -> Iterator[tuple[int, ...]]:
    yield from product((1, 2), repeat=len(names))
    for turn, name in enumerate(names):
        yield tuple(PRIMES[(turn + n) % len(PRIMES)] for n in range(len(names)))
        if name not in never_empty:
            yield tuple(0 if other == name else 2 for other in names)


def _filled(shapes: Shapes, dtype: np.dtype[Any]) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    counts = [prod(shape) for shape in shapes]

    def dealt(values: Array) -> Case:
        hands = np.split(values.astype(dtype), np.cumsum(counts)[:-1])
        return tuple(hand.reshape(shape) for hand, shape in zip(hands, shapes, strict=True))

    distinct = rng.permutation(sum(counts)) + 2
    yield dealt(distinct % 2 if dtype.kind == "b" else distinct)
    yield dealt(rng.integers(-2, 1, sum(counts)))
    for position, count in enumerate(counts):
        if count and dtype.kind == "f":
            case = dealt(distinct)
            case[position].flat[count // 2] = np.nan
            yield case
