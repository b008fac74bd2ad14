"""Every reduction is one interface.

    identity            the state of no elements: one value for each slot
    step(state, x, n)   the state after one more element x, from position n
    merge(a, b)         the state of a's elements followed by b's
    commutes            whether the order of the elements may change

A sum has one slot, an argmax two, and a top-k has 2k. With `merge`, parts of an axis can be
folded apart. Ties go by position, not by arrival, so an argmax is right in any order.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from explorer.core.scalar.expr import BOOL, INT64, Apply, DType, Expr, Named, const, walk
from explorer.core.scalar.typing import apply, require_real, select

State: TypeAlias = tuple[Expr, ...]
Entry: TypeAlias = tuple[Expr, Expr]
"""A value and its position."""
NO_POSITION = const(np.iinfo(np.int64).max, INT64)


@dataclass(frozen=True)
class ScalarReducer:
    name: str
    slots: tuple[str, ...]
    identity: State
    step: Callable[[State, Expr, Expr], State]
    merge: Callable[[State, State], State]
    commutes: bool = True
    rounds: bool = False
    """Whether the steps round, so that regrouping them can change a floating-point result."""
    replaces: Callable[[Expr, Expr], Expr] | None = None
    """For a reducer such as argmax: builds the test that an element beats the best value so far.

    The element must come from a later position, so it loses a tie.
    """
    compensated: tuple[int, ...] = ()
    """The positions of the slots that are NumPy's sums of floats.

    A long sum in one of these uses compensated summation, to stay accurate.
    """


def _lowest(dtype: DType) -> object:
    require_real(dtype, "Finding the largest")
    if dtype.kind == "b":
        return False
    return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min


def _highest(dtype: DType) -> object:
    require_real(dtype, "Finding the smallest")
    if dtype.kind == "b":
        return True
    return np.inf if dtype.kind == "f" else np.iinfo(dtype).max


MONOIDS: dict[str, tuple[str, Callable[[DType], object]]] = {
    "sum": ("add", lambda dtype: 0),
    "prod": ("multiply", lambda dtype: 1),
    "max": ("maximum", _lowest),
    "min": ("minimum", _highest),
    "any": ("logical_or", lambda dtype: False),
    "all": ("logical_and", lambda dtype: True),
}
"""For each simple reduction: its scalar op, and a function from a dtype to that op's identity."""


def monoid(name: str, dtype: DType) -> ScalarReducer:
    """The reducer for an entry of `MONOIDS`. It has one slot, and one op both steps and merges."""
    op, neutral = MONOIDS[name]

    def merge(a: State, b: State) -> State:
        return (apply(op, a[0], b[0]),)

    def step(state: State, x: Expr, position: Expr) -> State:
        return merge(state, (x,))

    rounds = dtype.kind in "fc" and name in ("sum", "prod")
    identity = (const(neutral(dtype), dtype),)
    compensated = (0,) if rounds and name == "sum" else ()
    return ScalarReducer(
        name, ("acc",), identity, step, merge, rounds=rounds, compensated=compensated
    )


def recognise(step: Expr, accumulator: Expr) -> ScalarReducer | None:
    """The monoid that a step folds with, if it has a form such as acc + f(x) or acc + a + b.

    Otherwise None. A step that the learner wrote means a left fold, so it is not compensated.
    """
    names = {op: name for name, (op, _) in MONOIDS.items()}
    if not isinstance(step, Apply) or step.op not in names:
        return None
    node: Expr = step
    while isinstance(node, Apply) and node.op == step.op:  # Go down towards the accumulator.
        carrying = [operand for operand in node.operands if accumulator in walk(operand)]
        if len(carrying) != 1:
            return None
        node = carrying[0]
    if node is not accumulator:
        return None
    return replace(monoid(names[step.op], accumulator.dtype), compensated=())


def _bitonic_sort(
    entries: list[Entry], in_order: Callable[[Entry, Entry], tuple[Entry, Entry]]
) -> list[Entry]:
    """Sort entries that get worse and then better, so that the best comes first.

    This is Batcher's bitonic network, which takes about n log n comparisons.
    """
    if len(entries) < 2:
        return entries
    gap = 1 << (len(entries) - 1).bit_length() - 1
    cut, entries = len(entries) - gap, list(entries)
    for n in range(cut):
        entries[n], entries[n + gap] = in_order(entries[n], entries[n + gap])
    return _bitonic_sort(entries[:cut], in_order) + _bitonic_sort(entries[cut:], in_order)


def ranking(name: str, k: int, dtype: DType, largest: bool, nan_wins: bool) -> ScalarReducer:
    """The reducer behind argmax, argmin and top-k.

    Its state is the best k values in order, then their positions. A step inserts the new element in
    its place.
    """

    def either(a: Expr, b: Expr) -> Expr:
        return apply("logical_or", a, b)

    def both(a: Expr, b: Expr) -> Expr:
        return apply("logical_and", a, b)

    def outranks(x: Expr, position: Expr, held: Expr, held_position: Expr) -> Expr:
        """Whether x is better than the held value, or equal to it and from an earlier position."""
        better = apply("greater" if largest else "less", x, held)
        tied = apply("equal", x, held)
        if dtype.kind == "f":
            new = Named("new_is_nan", apply("isnan", x), BOOL)
            old = Named("held_is_nan", apply("isnan", held), BOOL)
            winner, loser = (new, old) if nan_wins else (old, new)
            better = either(better, both(winner, apply("logical_not", loser)))
            tied = either(tied, both(new, old))
        earlier = Named("wins_tie", both(tied, apply("less", position, held_position)), BOOL)
        return Named("wins", either(Named("better", better, BOOL), earlier), BOOL)

    def step(state: State, x: Expr, position: Expr) -> State:
        values, positions = state[:k], state[k:]
        wins = [outranks(x, position, *held) for held in zip(values, positions, strict=True)]

        def inserted(new: Expr, held: State) -> State:
            """Put `new` in the first slot that it beats, and shift the slots from there down."""
            arriving = [new, *(select(wins[n], held[n], new) for n in range(k - 1))]
            return tuple(select(wins[n], arriving[n], held[n]) for n in range(k))

        return inserted(x, values) + inserted(position, positions)

    def in_order(a: Entry, b: Entry) -> tuple[Entry, Entry]:
        wins = outranks(*b, *a)
        better = select(wins, b[0], a[0]), select(wins, b[1], a[1])
        return better, (select(wins, a[0], b[0]), select(wins, a[1], b[1]))

    def merge(a: State, b: State) -> State:
        """Merge two sorted states into the best k of both.

        The best of each is compared with the worst of the other, and the k winners are sorted.
        """
        ours, theirs = (list(zip(x[:k], x[k:], strict=True)) for x in (a, b))
        winners = [in_order(*pair)[0] for pair in zip(ours, reversed(theirs), strict=True)]
        values, positions = zip(*_bitonic_sort(winners, in_order), strict=True)
        return (*values, *positions)

    nan_is_worst = dtype.kind == "f" and not nan_wins
    worst = _lowest(dtype) if largest else _highest(dtype)
    slots = tuple(f"{part}{n if k > 1 else ''}" for part in ("best", "position") for n in range(k))
    identity = (const(np.nan if nan_is_worst else worst, dtype),) * k + (NO_POSITION,) * k

    def replaces(x: Expr, held: Expr) -> Expr:
        no_better = apply("less_equal" if largest else "greater_equal", x, held)
        wins = apply("logical_not", no_better)  # A NaN is never "no better", so it wins, once.
        return both(wins, apply("equal", held, held)) if dtype.kind == "f" else wins

    is_simple = k == 1 and not nan_is_worst
    return ScalarReducer(
        name, slots, identity, step, merge, replaces=replaces if is_simple else None
    )


def side_by_side(a: ScalarReducer, b: ScalarReducer) -> ScalarReducer:
    """Two reducers over the same elements, as one."""
    cut = len(a.slots)
    return ScalarReducer(
        f"{a.name} and {b.name}",
        a.slots + b.slots,
        a.identity + b.identity,
        lambda state, x, n: a.step(state[:cut], x, n) + b.step(state[cut:], x, n),
        lambda left, right: a.merge(left[:cut], right[:cut]) + b.merge(left[cut:], right[cut:]),
        a.commutes and b.commutes,
        a.rounds or b.rounds,
        compensated=(*a.compensated, *(cut + n for n in b.compensated)),
    )
