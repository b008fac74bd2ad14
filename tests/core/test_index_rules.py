"""Every rewrite and every bound is checked by enumerating a small domain, in Python integers."""

import itertools

import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from sweeps import sweep

from explorer.core.index.arithmetic import (
    Clamp,
    FloorDiv,
    Max,
    Min,
    Rem,
    Wrap,
    as_index,
    evaluator,
    loop_symbol,
    size_symbol,
    substitute,
)
from explorer.core.index.notation import IndexNotation
from explorer.core.index.ranges import Ranges
from explorer.core.index.sets import counterexample
from explorer.core.index.simplify import simplify

i, j = loop_symbol("i"), loop_symbol("j")
PYTHON = {"clamp": lambda x, a, b: min(max(x, a), b), "wrap": lambda x, n: x + n if x < 0 else x}


def combine(parts):
    """Pairs of our expression and the same thing in Python."""
    factors, divisors = st.integers(-8, 12), st.sampled_from([1, 2, 3, 4, 6, 8, 12])
    return st.one_of(
        st.builds(lambda a, b: (a[0] + b[0], f"({a[1]} + {b[1]})"), parts, parts),
        st.builds(
            lambda a, c, b: (c * a[0] + b[0], f"({c} * {a[1]} + {b[1]})"), parts, factors, parts
        ),
        st.builds(lambda a, c: (FloorDiv(a[0], c), f"({a[1]} // {c})"), parts, divisors),
        st.builds(lambda a, c: (Rem(a[0], c), f"({a[1]} % {c})"), parts, divisors),
        st.builds(lambda a, c: (c * FloorDiv(a[0], c) + Rem(a[0], c), a[1]), parts, divisors),
        st.builds(lambda a, b: (Min(a[0], b[0]), f"min({a[1]}, {b[1]})"), parts, parts),
        st.builds(lambda a, b: (Max(a[0], b[0]), f"max({a[1]}, {b[1]})"), parts, parts),
        st.builds(lambda a, c: (Clamp(a[0], 0, c), f"clamp({a[1]}, 0, {c})"), parts, divisors),
        st.builds(lambda a, c: (Wrap(a[0], c), f"wrap({a[1]}, {c})"), parts, divisors),
    )


leaves = st.sampled_from([(i, "i"), (j, "j")]) | st.integers(-9, 9).map(
    lambda n: (as_index(n), f"({n})")
)


@sweep(500)
@given(st.recursive(leaves, combine, max_leaves=7), st.integers(1, 9), st.integers(1, 5))
def test_simplifying_bounding_printing_and_isl_agree_with_python(pair, rows, columns):
    index, python = pair
    ranges = Ranges().within(i, as_index(rows)).within(j, as_index(columns))
    simpler, (low, high) = simplify(index, ranges), ranges.literal_bounds(index)
    values = {}
    for a, b in itertools.product(range(rows), range(columns)):
        scope = PYTHON | {"i": a, "j": b}
        value = values[a, b] = eval(python, scope)
        assert evaluator(simpler)({i: a, j: b}) == value
        assert eval(IndexNotation().index(simpler), scope) == value
        assert low <= value <= high
    first_negative = next(({i: a, j: b} for (a, b), value in values.items() if value < 0), None)
    assert counterexample(ranges, index) == first_negative


@pytest.mark.parametrize(
    ("index", "at", "value"),
    [
        (Rem(2 * Rem(i, 4), 3), 2, 1),
        (Rem(3 * Rem(i, 8), 8), 3, 1),
        (Rem(Rem(2 * i, 16), 8), 4, 0),
        (FloorDiv(i, 49), 49, 1),
        (FloorDiv(i - 1, 4), 0, -1),
    ],
)
def test_values_that_sympys_own_mod_and_floor_get_wrong(index, at, value):
    assert index.subs(i, at) == sympy.lambdify(i, index)(at) == value


def test_a_position_taken_apart_is_put_together_again():
    ranges = Ranges().within(i, as_index(24)).within(j, as_index(4))
    digits = 12 * FloorDiv(i, 12) + 4 * Rem(FloorDiv(i, 4), 3) + Rem(i, 4)
    assert simplify(digits, ranges) == i
    assert simplify(FloorDiv(4 * i + j, 8), ranges) == FloorDiv(i, 2)


def test_substitution_swaps():
    assert substitute(i + 2 * j, {i: j, j: i}) == j + 2 * i


def test_a_counterexample_has_the_smallest_size():
    size = size_symbol("M")
    ranges = Ranges().within(i, size)
    assert counterexample(ranges, size - 1 - i) is None
    assert counterexample(ranges, size - 1 - 2 * i) == {size: 2, i: 1}
