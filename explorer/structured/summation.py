"""Long sums of floats, by Kahan's compensated summation.

A large accumulator has no digits left for a small term: in float32, 2**24 + 1 is 2**24. So a long
sum keeps `acc` small. Every few terms it flushes `acc`: it adds it to `total`, and whatever that
addition rounds away stays behind in `acc`, for the next flush:

    for k:
        if k % 32 == 0:
            moved = total + acc
            acc = acc - (moved - total)
            total = moved
        acc += x[k]
    acc += total

The error is then that of 32 terms, however many there are. The loops stay as they were, so this
suits any schedule. The evaluator and the loop builders both take their arithmetic from here.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, permutations

from explorer.core.index.ranges import largest
from explorer.core.scalar.expr import Expr, const, free_symbols
from explorer.core.scalar.typing import apply, select
from explorer.structured.ir import Combiner, Loop, Nest, Role
from explorer.structured.queries import is_scan, reducer_of, step_reads

SHORT_SUM = 128
"""An accumulator that takes no more terms than this is a plain left fold."""
TERMS_PER_FLUSH = 32
TERMS_OF_A_MATRIX_PRODUCT = 512
"""Replaces both numbers above in a matrix product. BLAS adds about as many terms in a row."""


@dataclass(frozen=True)
class Compensation:
    """A sum flushes `acc` into `total` at the start of every `period`-th iteration of `loop`."""

    loop: Loop
    period: int


def compensated_slots(nest: Nest) -> tuple[int, ...]:
    """The positions of the slots that are sums of floats, and so are compensated when long.

    A scan has none, because NumPy's cumsum is a plain left fold.
    """
    reducer = reducer_of(nest)
    return reducer.compensated if reducer and not is_scan(nest) else ()


def uncompensated(nest: Nest) -> Nest:
    """The nest with each accumulator as a plain left fold, however long."""
    reducer = reducer_of(nest)
    return (
        replace(nest, combiner=Combiner.of(replace(reducer, compensated=()))) if reducer else nest
    )


def left_behind(accumulator: Expr, total: Expr, moved: Expr) -> Expr:
    """The rounding error of `moved = total + accumulator`, or 0 if `moved` is not finite."""
    rounded_away = apply("subtract", accumulator, apply("subtract", moved, total))
    return select(apply("isfinite", moved), rounded_away, const(0, total.dtype))


def most_terms(loops: Sequence[Loop]) -> float:
    """The most iterations that these loops make together. A symbolic extent counts as infinite."""
    terms = 1.0
    for extent in largest(tuple(loop.extent for loop in loops)):
        if extent == 0:
            return 0
        terms *= int(extent) if extent.is_Integer else float("inf")
    return terms


def compensation(nest: Nest, loops: Sequence[Loop]) -> Compensation | None:
    """When to flush `acc` into `total` in a sum over these loops, or None for a plain left fold.

    Reduction loops that follow an output loop have an accumulator of their own. If that one is
    compensated, all of its terms reach this one as a single term.
    """
    if not compensated_slots(nest) or any(x.carries and x.mode.is_concurrent for x in loops):
        return None
    short, per_flush = SHORT_SUM, TERMS_PER_FLUSH
    if _is_matrix_product(nest):
        short = per_flush = TERMS_OF_A_MATRIX_PRODUCT

    found, terms = None, 1.0
    for carries, group in groupby(reversed(loops), key=lambda loop: loop.carries):
        outwards = list(group)
        if not carries:
            continue
        if not terms * most_terms(outwards) > short:
            found, terms = None, terms * most_terms(outwards)
            continue
        for loop in outwards:  # The first that takes the count past a flush's worth.
            if terms * most_terms([loop]) > per_flush:
                found, terms = Compensation(loop, max(int(per_flush // terms), 1)), 1
                break
            terms *= most_terms([loop])
    return found


def _is_matrix_product(nest: Nest) -> bool:
    """Whether two reads each use an output loop that the other does not, as a[i, k], b[k, j] do."""
    outputs = {loop.symbol for loop in nest.loops if loop.role is Role.OUTPUT and loop.extent != 1}
    followed = [free_symbols(read) & outputs for read in step_reads(nest)]
    return any(a - b and b - a for a, b in permutations(followed, 2))
