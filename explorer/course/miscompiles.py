"""A gallery of lowerings that are WRONG ON PURPOSE. Reading on gives the answers away.

    miscompiles.gallery                               all of them, by name
    miscompiles.quotient                              the program, and an input that it gets right
    miscompiles.quotient.check({"a": ..., "b": ...})  does this input expose it?
    miscompiles.quotient.lowering                     to step through, run or check()

Each is a kind of mistake that has been reported against a production compiler or tensor
library. `ex.lower` never uses anything here.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from explorer.api.lowering import lower
from explorer.course import faults
from explorer.course.faults import planted
from explorer.course.hunt import Hunt, Hunts, Inputs, hunt
from explorer.graph.tracing import spec
from explorer.schedule.steps import Mistake

INTEGERS, MORE_INTEGERS = spec(("N",), "int64"), spec(("M",), "int64")


def miscompiled_quotient(a: Any, b: Any) -> Any:
    return a // b


@hunt(
    lambda: planted(lower(miscompiled_quotient, INTEGERS, INTEGERS), "c", faults.division_as_in_c),
    innocent={"a": [7, 12, -8], "b": [2, 5, 4]},
    hints=["Which way is a quotient rounded?", "Try one that is negative and not whole."],
)
def quotient() -> Inputs:
    """C's division rounds towards zero, and NumPy's rounds down."""
    return {"a": [-7, 7, -1], "b": [2, -2, 2]}


def miscompiled_previous(i: Any) -> Any:
    return (i - 1) % 4


@hunt(
    lambda: planted(lower(miscompiled_previous, INTEGERS), "structured", faults.remainder_as_in_c),
    innocent={"i": [1, 2, 3, 4, 9]},
    hints=["This is the cell before i, on a ring of four.", "Which cell comes before the first?"],
)
def previous() -> Inputs:
    """C's remainder has the dividend's sign. As a subscript, it would read outside the array."""
    return {"i": [0, 1, 2, 3]}


def miscompiled_product(a: Any, b: Any) -> Any:
    return a @ b


@hunt(
    lambda: planted(
        lower(miscompiled_product, spec(("M", "K"), "float64"), spec(("K", "N"), "float64")),
        "loops",
        faults.store_inside_the_reduction,
    ),
    innocent={"a": [[1, 2], [3, 4]], "b": [[5], [6]]},
    hints=[
        "No choice of values will do it. Think about shapes.",
        "What is a sum of no terms? np.zeros makes arrays that a list cannot.",
    ],
)
def product() -> Inputs:
    """A reduction over nothing must still store its identity. Here memory is left as it was."""
    return {"a": np.zeros((4, 0)), "b": np.zeros((0, 4))}


def miscompiled_peak(x: Any) -> Any:
    return x.argmax()


@hunt(
    lambda: planted(
        lower(miscompiled_peak, spec(("N",), "float64")), "structured", faults.nothing_is_nan
    ),
    innocent={"x": [2.5, 7, -1, 7]},
    hints=["Is every float either less than, equal to or greater than 4.6?", "np.nan is a float."],
)
def peak() -> Inputs:
    """In NumPy a NaN wins an argmax. It loses every comparison, so it needs a test of its own."""
    return {"x": [np.nan, 4.6]}


def miscompiled_winner(votes: Any) -> Any:
    return votes.argmax()


@hunt(
    lambda: planted(
        lower(miscompiled_winner, INTEGERS).reduce_by("unit", vector=8),
        "scheduled",
        faults.first_lane_wins_ties,
    ),
    innocent={"votes": [3, 9, 4, 9, 1]},
    hints=[
        "Lane 0 takes positions 0, 8, 16 and so on. The lanes are merged from left to right.",
        "Make a tie in which the earlier position is in the later lane.",
    ],
)
def winner() -> Inputs:
    """A tie goes to the lowest position, which need not be in the lowest lane."""
    return {"votes": [2, 4, 3, 2, 4, 4, 3, 4, 4, 3]}


def miscompiled_tally(totals: Any, bins: Any, amounts: Any) -> Any:
    totals = totals.copy()
    np.add.at(totals, bins, amounts)
    return totals


@hunt(
    lambda: planted(
        lower(miscompiled_tally, INTEGERS, MORE_INTEGERS, MORE_INTEGERS),
        "fused",
        faults.read_through_the_copy,
    ),
    innocent={"totals": [2, 2, 2], "bins": [2, 0], "amounts": [3, 11]},
    hints=["When does one update depend on another?", "Send two amounts to one bin."],
)
def tally() -> Inputs:
    """Fusion may read through a copy only while the copy is unchanged. An update was lost."""
    return {"totals": [2, 2, 2], "bins": [0, 0], "amounts": [3, 11]}


def miscompiled_lookup(table: Any, keys: Any) -> Any:
    return table[keys]


@hunt(
    lambda: planted(
        lower(miscompiled_lookup, INTEGERS, MORE_INTEGERS), "flat", faults.negative_index_is_outside
    ),
    innocent={"table": [1, 2, 3, 4, 5], "keys": [4, 0, 0]},
    hints=["Which indices does NumPy accept that C would not?", "Count from the end."],
)
def lookup() -> Inputs:
    """A negative index counts from the end. A pass that assumes 0 <= index drops it."""
    return {"table": [1, 2, 3, 4, 5], "keys": [-1, -3, 0]}


def miscompiled_rescale(a: Any, c: Any) -> Any:
    a = a.copy()
    a[1:] = a[1] * c[1:]
    return a


@hunt(
    lambda: planted(
        lower(miscompiled_rescale, INTEGERS, INTEGERS, donate=0), "buffered", faults.no_temporary
    ),
    innocent={"a": [4, 2, 7, 1], "c": [9, 1, 3, 5]},
    hints=["One cell is both read and written.", "Make a[1] change, with a later cell to spoil."],
)
def rescale() -> Inputs:
    """The product was fused into the update, so later cells saw the new a[1]."""
    return {"a": [0, 2, 0], "c": [0, 3, 5]}


def miscompiled_mirror(x: Any) -> Any:
    return x + x[::-1]


@hunt(
    lambda: planted(lower(miscompiled_mirror, INTEGERS, donate=0), "buffered", faults.no_temporary),
    innocent={"x": [1, 2, 0, 0]},
    hints=["The result goes where x was.", "What does the second half of the loop read?"],
)
def mirror() -> Inputs:
    """A flip aliases its source, so the second half read what the first had overwritten."""
    return {"x": [1, 2, 3, 4]}


def miscompiled_total(a: Any, b: Any, c: Any) -> Any:
    return (a + (b + c)).sum()


@hunt(
    lambda: lower(miscompiled_total, *[spec(("N",), "float64", "compressed")] * 3).miscompile(
        Mistake.OPEN_CHAIN
    ),
    innocent={"a": [1, 0, 3], "b": [0, 2, 4], "c": [5, 0, 6]},
    hints=[
        "Zeros are not stored. There is a loop for each set of operands that still have entries.",
        "Let a run out first, so that b and c go on together.",
    ],
)
def total() -> Inputs:
    """A sum stayed in a scalar across a while-loop, and then overwrote what that loop added."""
    return {"a": [8, 0, 0], "b": [0, 1, 2], "c": [0, 0, 4]}


gallery = Hunts({name: x for name, x in dict(globals()).items() if isinstance(x, Hunt)})
