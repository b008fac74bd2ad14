"""np.convolve and np.correlate: slide the shorter vector along the longer one.

    np.convolve(a, v)                y[i] += a[i - k] * v[k]
    np.correlate(a, v, "valid")      y[i] += a[i + k] * conj(v[k])

Where the shorter one hangs over an end, the term is left out. Padding with zeros would not do,
because 0 * inf is NaN.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from explorer.core.index.arithmetic import ZERO, Clamp, FloorDiv, Index, Max, Min
from explorer.core.index.simplify import simplify
from explorer.core.scalar import typing
from explorer.core.scalar.expr import Expr, InRange, const
from explorer.graph import recording
from explorer.graph.build import record, without_weakness
from explorer.graph.forms import fold
from explorer.graph.shapes import rule
from explorer.graph.tracer import Tracer, implements
from explorer.structured.ir import loops_over, symbols_of


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Tracer:
    x, y = (z if z.ndim else z[None] for z in map(without_weakness, (a, v)))
    return _slide(np.convolve, x, y, mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Tracer:
    return _slide(np.correlate, without_weakness(a), without_weakness(v), mode)


def _stretch(mode: str, n: Index, m: Index, is_correlation: bool) -> tuple[Index, Index]:
    """The offset of this mode's result within the "full" result, and its length."""
    shorter, longer = Min(n, m), Max(n, m)
    if mode == "full":
        return ZERO, n + m - 1
    if mode == "valid":
        return shorter - 1, longer - shorter + 1
    # An even overhang has no middle. A correlation with a longer v takes the later start.
    later = Clamp(m - n, 0, 1) if is_correlation else 0
    return FloorDiv(shorter - 1 + later, 2), longer


def _slide(function: Callable[..., Any], a: Tracer, v: Tracer, mode: str) -> Tracer:
    kind, is_correlation = function.__name__, function is np.correlate
    rule(a.ndim == v.ndim == 1, f"{kind} takes two vectors.", "For more axes, use ex.conv.")
    modes = ("full", "same", "valid")
    rule(mode in modes, f"There is no mode {mode!r}.", 'Use "full", "same" or "valid".')
    n, m = a.extents[0], v.extents[0]
    for extent in (n, m):
        recording.require(extent - 1, f"A vector in this {kind} is empty.", "Give it an element.")
    ranges = recording.current().ranges
    start, length = (simplify(x, ranges) for x in _stretch(mode, n, m, is_correlation))
    dtype = np.result_type(a.dtype, v.dtype)

    # The sum runs over one vector, and the other is read at a position that may be outside it.
    over_a = recording.is_certain(m - n - 1) or (n.is_Integer and not m.is_Integer)
    loops = loops_over((length,), (n if over_a else m,))
    i, k = symbols_of(loops)
    if is_correlation:
        lag = i + start - (m - 1)
        position = k - lag if over_a else k + lag
    else:
        position = i + start - k
    room = m if over_a else n
    inside = Clamp(position, ZERO, room - 1)
    left: Expr = typing.cast(a.at([k if over_a else inside]), dtype)
    right: Expr = typing.cast(v.at([inside if over_a else k]), dtype)
    if is_correlation and dtype.kind == "c":
        right = typing.apply("conjugate", right)
    product = typing.apply("multiply", left, right)
    term = typing.select(InRange(position, ZERO, room), product, const(0, dtype))
    nest = fold(loops, (i,), "sum", term)
    return record(kind, function, [a, v], {"mode": mode}, (length,), nest, terms=Min(n, m) + 2)
