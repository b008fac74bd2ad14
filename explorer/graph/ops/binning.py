"""Putting values in bins: find each value's bin, then add to that bin.

    np.bincount(x, minlength=n)       y[i] = 0
                                      y[x[i]] += 1

Among equal bins, a division finds a value's bin. Among any others, a binary search does.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from explorer.core.index.arithmetic import (
    ZERO,
    Clamp,
    Index,
    Loaded,
    Subscripts,
    as_index,
    loop_symbol,
)
from explorer.core.index.notation import shape_text
from explorer.core.scalar import typing
from explorer.core.scalar.expr import INT64, Var, const
from explorer.graph import recording
from explorer.graph.build import called, record, tensor_of, without_weakness
from explorer.graph.forms import fill
from explorer.graph.ops.creation import generate
from explorer.graph.ops.elementwise import as_ufunc_result
from explorer.graph.ops.guards import require_all, within
from explorer.graph.ops.scatter import combining
from explorer.graph.ops.sequences import linspace
from explorer.graph.shapes import extent_of, rule
from explorer.graph.symbolic import Symbolic, refuse
from explorer.graph.tracer import Tracer, implements
from explorer.structured.ir import Check, Op, Role, loops_over, symbols_of

BLOCK = 65_536
"""NumPy adds up a histogram's weights this many at a time, and then adds up the blocks."""
FEW_EDGES = 16
"""The most edges that are each compared with a value. For so few, a search is no faster."""


def _clamped(index: Tracer, cell: Subscripts, length: Index) -> Index:
    return Clamp(Loaded.of(index.tensor.name, cell), ZERO, length - 1)


def _look_up(table: Tracer, index: Tracer) -> Any:
    """table[index], with the index clamped into range, so that it needs no bounds check."""
    nest = fill(index.extents, lambda cell: table.at([_clamped(index, cell, table.extents[0])]))
    return record("take", np.take, [table, index], {"mode": "clip"}, index.extents, nest)


def _totals(index: Any, weights: Any = None, *, length: int) -> Any:
    totals = np.zeros(length, INT64 if weights is None else weights.dtype)
    np.add.at(totals, index, 1 if weights is None else weights)
    return totals


def _tally(index: Tracer, weights: Tracer | None, length: Index, *checks: Check) -> Any:
    """Record a bincount: for each bin, the sum of its weights, or its count if there are none."""
    loops = loops_over((), index.extents, Role.UPDATE)
    point = symbols_of(loops)
    weight = const(1, INT64) if weights is None else weights.at(point)
    current = Var(loop_symbol("current"), weight.dtype)
    zeros = fill((length,), lambda _: const(0, weight.dtype))
    cell = (_clamped(index, point, length),)
    adding = combining(loops, cell, "add", current, typing.apply("add", current, weight))
    arguments = [index] if weights is None else [index, weights]
    options = {"length": length}
    form: list[Op] = [*checks, zeros, adding]
    return record("bincount", _totals, arguments, options, (length,), *form, terms=index.extents[0])


def _weights_for(weights: Any, x: Tracer) -> Any:
    w = without_weakness(weights)
    rule(
        w.extents == x.extents,
        f"Weights of shape {shape_text(w.extents)} do not fit shape {shape_text(x.extents)}.",
        "Give one weight for each value.",
    )
    return w


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    values, length = without_weakness(x), extent_of(minlength)
    rule(
        values.ndim == 1 and values.dtype.kind in "biu",
        f"bincount counts a vector of integers, not {values.tensor.type_text}.",
        "Convert with .ravel().astype(np.int64).",
    )
    if not isinstance(x, Symbolic | list | tuple) and length.is_Integer:
        length = max(length, as_index(int(np.max(x, initial=0)) + 1))
    if length == 0:
        refuse(
            "The length of this bincount would depend on the data.",
            "Give minlength=, larger than every value.",
        )
    recording.require(length - 1, "minlength must be at least 1.", "Make it exceed every value.")
    if weights is not None:
        weights = _weights_for(weights, values)
        typing.require_real(weights.dtype, "A weight in bincount")
        weights = weights.astype(np.float64, copy=False)
    index = values.astype(np.int64) if values.dtype.kind == "b" else values
    cause = (
        f"The value at position {{position}} is {{value}}, but this bincount has {length} bins, "
        "from 0 up, and cannot grow."
    )
    remedy = "Leave out negative values, and give a minlength= larger than every value."
    check = within(index, ZERO, length - 1, cause, remedy, is_limit=True)
    return _tally(index, weights, length, check)


def _precedes(a: Any, b: Any) -> Any:
    """a < b in NumPy's sorted order, which has NaN last."""
    return (a < b) | (np.isnan(b) & ~np.isnan(a)) if a.dtype.kind == "f" else a < b


def _rank(table: Tracer, values: Tracer, counts_ties: bool) -> Any:
    """For each value, how many entries of the ascending table come before it."""

    def comes_before(entry: Any, value: Any) -> Any:
        return ~_precedes(value, entry) if counts_ties else _precedes(entry, value)

    dtype = np.result_type(table.dtype, values.dtype)
    table, values = (x.astype(dtype, copy=False) for x in (table, values))
    if not table.extents[0].is_Integer or len(table) <= FEW_EDGES:
        return comes_before(table, values[..., None]).sum(-1)
    rank: Any = np.zeros_like(values, np.int64)
    for bit in reversed(range(len(table).bit_length())):  # One bit of the answer at a time.
        last = rank + (2**bit - 1)
        passes = (last < len(table)) & comes_before(_look_up(table, last), values)
        rank = np.where(passes, last + 1, rank)
    return as_ufunc_result(rank)


def _table(entries: Any, what: str) -> Tracer:
    table = without_weakness(entries)
    rule(table.ndim == 1, f"{what} must have one axis, not {table.ndim}.", "Use .ravel().")
    return table


def _require_ascending(table: Tracer, what: str) -> None:
    in_order = ~_precedes(table[1:], table[:-1])
    require_all(in_order, f"{what} are not in order.", "Sort them first.", is_limit=True)


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    rule(side in ("left", "right"), f"There is no side {side!r}.", 'Use "left" or "right".')
    table = _table(a, "The array to search")
    _require_ascending(table, "The values that searchsorted searches")
    return called("searchsorted", _rank(table, without_weakness(v), side == "right"))


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges = _table(bins, "bins")
    require_all(edges == edges, "An edge is NaN.", "Give numbers.", is_limit=True)
    descends = np.any(edges[:1] > edges[-1:])
    table = tensor_of(np.where(descends, edges[::-1], edges))
    _require_ascending(table, "The edges of the bins")
    rank = _rank(table, without_weakness(x), counts_ties=not right)
    return called("digitize", as_ufunc_result(np.where(descends, edges.shape[0] - rank, rank)))


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    x = without_weakness(a)
    typing.require_real(x.dtype, "histogram")
    w = None if weights is None else _weights_for(weights, x).ravel()
    x = (x.astype(np.uint8) if x.dtype.kind == "b" else x).ravel()
    if isinstance(bins, str):
        refuse(f"With bins={bins!r}, the shape would depend on the data.", "Give a number of bins.")
    if w is not None and w.dtype.kind == "b":
        refuse("A histogram's weights cannot be bools.", "Convert them with .astype(np.int64).")
    if isinstance(bins, list | tuple) or getattr(bins, "ndim", 0) > 0:
        edges = _table(bins, "bins")
        totals = _in_given_bins(x, edges, w)
    else:
        totals, edges = _in_equal_bins(x, operator.index(bins), range, w)
    if density:
        totals = totals / np.diff(edges).astype(np.float64) / totals.sum()
    return called("histogram", totals), edges


def _in_given_bins(x: Tracer, edges: Tracer, weights: Any) -> Any:
    """The histogram's totals for explicit edges. As in NumPy, a weighted bin is computed as the
    difference between the running totals at its two edges."""
    recording.require(edges.extents[0] - 1, "There are no edges.", "Give at least two.")
    _require_ascending(edges, "The edges of the bins")
    rank = _rank(edges[:-1], x, counts_ties=True)
    is_beyond = _precedes(*(v.astype(np.result_type(x, edges)) for v in (edges[-1], x)))
    totals = _tally(
        tensor_of(np.where(is_beyond, edges.shape[0], rank)), weights, edges.extents[0] + 1
    )
    if weights is None:
        return totals[1:-1].copy()
    return np.diff(totals[:-1].cumsum()).astype(weights.dtype, copy=False)


def _outer_edges(x: Tracer, given: Any) -> tuple[Any, Any]:
    if given is None:
        return (0, 1) if x.extents[0] == 0 else (x.min(), x.max())
    low, high = given
    are_numbers = not any(getattr(end, "ndim", 0) for end in given)
    rule(are_numbers, "range= holds arrays.", "Give two numbers: range=(low, high).")
    return low, high


def _in_equal_bins(x: Tracer, bins: int, limits: Any, weights: Any) -> tuple[Any, Tracer]:
    rule(bins >= 1, f"There are {bins} bins.", "Ask for at least one.")
    low, high = (tensor_of(v) if isinstance(v, Symbolic) else v for v in _outer_edges(x, limits))
    dtype = np.result_type(np.result_type(low, high, x), 1.0)
    spacing = np.result_type(np.result_type(low, high), 1.0)
    low, high = (without_weakness(v).astype(spacing, copy=False) for v in (low, high))
    margin = (low == high).astype(spacing) / 2  # A range of one point is widened.
    low, high = low - margin, high + margin
    edges = linspace(low, high, bins + 1, dtype=dtype)
    require_all(
        edges[:-1] < edges[1:],
        f"The range of this histogram is reversed, not finite, or too narrow for {bins} bins.",
        "Give a finite range=(low, high), which also leaves out any NaN.",
    )

    # The division rounds, so near an edge it may be one bin out. The edges themselves decide.
    x = x.astype(dtype, copy=False)
    is_inside = (x >= edges[0]) & (x <= edges[-1])
    share = np.where(is_inside, x - edges[0], 0) / (high - low)
    guess = np.minimum((share * bins).astype(np.int64), bins - 1)
    is_early = x < _look_up(edges, guess)
    is_late = (x >= _look_up(edges[1:], guess)) & (guess < bins - 1)
    index = tensor_of(np.where(is_inside, guess - is_early + is_late, bins))  # One spare bin.
    if weights is None:
        return _tally(index, None, as_index(bins + 1))[:-1].copy(), edges
    return _tally_by_blocks(index, weights, bins + 1)[:-1].copy(), edges


def _tally_by_blocks(index: Tracer, weights: Tracer, length: int) -> Any:
    """The weighted total of each bin, rounded as NumPy's is: each BLOCK of values is summed in
    double precision and rounded to the weights' dtype, and then the blocks are added."""
    wide = weights.astype(np.result_type(weights.dtype, np.float64), copy=False)
    blocks = index.shape[0] // BLOCK + 1
    start = generate(index.shape, lambda i: i // BLOCK * length, np.int64)
    totals = _tally(index + start, wide, extent_of(blocks * length))
    rows = generate((blocks, length), lambda block, n: totals[block * length + n], weights.dtype)
    return rows.sum(0, weights.dtype)
