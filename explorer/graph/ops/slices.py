"""One axis of a key: where an integer lands, and which cells a slice picks.

    x[-1]                y    = x[n - 1]
    x[1::2]              y[i] = x[2*i + 1]

On a symbolic axis, an end must lie inside the axis, and each call checks that it does.

A subscript that moves with the counter of a loop wraps and clips on just the trips where
NumPy's would. Whatever can never happen is left out of the map.

    x[t - 1]             y    = x[wrap(t - 1, n)]
    x[t:t + 3]           y[i] = x[t + i],   for i < min(t + 3, n) - t

An end that comes from data is read when the program runs, and is a size from then on.

    x[row[i]:row[i + 1]]     y[j] = x[start + j],   for j < stop - start
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from explorer.core.index.arithmetic import (
    ONE,
    ZERO,
    Index,
    Max,
    Min,
    Progression,
    Wrap,
    as_index,
    ceil_div,
    counters_in,
    is_quasi_affine,
    substitute,
)
from explorer.core.index.notation import IndexNotation
from explorer.core.index.sets import counterexample, describe_point
from explorer.core.index.simplify import simplify
from explorer.errors import BeyondLimit, OutOfBounds, ShapeError
from explorer.graph import recording
from explorer.graph.build import tensor_of
from explorer.graph.dependence import literal_gap, require_not_an_argument
from explorer.graph.integers import SymbolicInt, public
from explorer.graph.ops.guards import fail_if
from explorer.graph.ops.held import held, whole_number
from explorer.graph.shapes import extent_of
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer


class SliceRange(NamedTuple):
    """The cells start, start + step, … that a slice picks."""

    start: Index
    step: int
    length: Index


def position_of(position: Index, extent: Index, axis: int) -> Index:
    """Require an integer subscript to be in bounds, and return it with a negative one wrapped."""
    if counters_in(position, extent):
        return _moving_position(position, extent, axis)
    from_front = position + extent if recording.is_certain(-position - 1) else position
    for claim in (from_front, extent - 1 - from_front):
        if recording.is_certain(-claim - 1):
            raise OutOfBounds(
                f"The index {position} is outside axis {axis} of extent {extent}.",
                f"Indices must be from {-extent} to {extent - 1}.",
            )
        recording.require(claim, "")
    return from_front


def may_miss(position: Index, extent: Index) -> bool:
    """Whether the subscript must be checked when the program runs."""
    if not recording.only_the_run_can_tell(position, extent):
        return False
    return not all(map(recording.is_certain, (position + extent, extent - 1 - position)))


def is_computed(end: Any) -> bool:
    """Whether it is a number that index maps cannot express: one from data, or a product."""
    is_product = isinstance(end, SymbolicInt) and not is_quasi_affine(end.expr)
    return is_product or isinstance(end, Tracer)


def run_of(key: slice, extent: Index) -> SliceRange:
    if isinstance(key.step, Tracer):
        refuse(
            "A slice cannot step by a traced value.",
            "Index with an array instead: x[start + step * np.arange(length)].",
            key.step,
        )
    step = 1 if key.step is None else operator.index(key.step)
    if step == 0:
        raise ShapeError("A slice cannot have a step of zero.", "Leave the step out.")
    if any(map(is_computed, (key.start, key.stop))):
        return _loaded_slice(key.start, key.stop, step, extent)
    ends = [None if end is None else extent_of(end) for end in (key.start, key.stop)]
    if all(x is None or x.is_Integer for x in (extent, *ends)):
        begin, end = (None if x is None else int(x) for x in ends)
        cells = range(int(extent))[begin:end:step]
        return SliceRange(
            as_index(cells.start), step if len(cells) > 1 else 1, as_index(len(cells))
        )
    given = [end for end in ends if end is not None]
    if counters_in(extent, *given):
        return _moving_slice(ends, step, extent)

    first, last = (ZERO, extent) if step > 0 else (extent - 1, -ONE)

    def resolved(end: Index | None, default: Index) -> Index:
        if end is None:
            return default
        position = end + extent if recording.is_certain(-end - 1) else end
        low, high = (first, last) if step > 0 else (last, first)
        for claim in (position - low, high - position, *([] if end.is_Integer else [position])):
            recording.require(claim, f"The slice end {end} is outside its axis.")
        return position

    start, stop = resolved(ends[0], first), resolved(ends[1], last)
    span = (stop - start) * (1 if step > 0 else -1)
    if recording.is_certain(-span):
        return SliceRange(ZERO, 1, ZERO)
    recording.require(span, "This slice ends before it starts.")
    return SliceRange(start, step, simplify(ceil_div(span, abs(step)), recording.current().ranges))


def _moving_position(position: Index, extent: Index, axis: int) -> Index:
    claims = position + extent, extent - 1 - position
    counters = counters_in(position, extent)
    mentioned = (position, extent, *(t.range.length for t in counters))
    is_literal = all(index.free_symbols <= set(counters) for index in mentioned)
    shown = IndexNotation().index(position)
    if is_literal and (point := counterexample(recording.current().ranges, *claims)):
        found = substitute(position, point)
        length = substitute(extent, point)
        raise OutOfBounds(
            f"On the trip {describe_point({t: point[t] for t in counters})}, the index {shown} "
            f"is {found}, which is outside axis {axis} of extent {length}.",
            "Take fewer trips, or keep the index inside with np.minimum or %.",
        )
    for claim in claims:
        recording.require(claim, f"The index {shown} is outside axis {axis} on some trip.")
    return _from_front(position, extent)


def _moving_slice(ends: list[Index | None], step: int, extent: Index) -> SliceRange:
    low, high = (ZERO, extent) if step > 0 else (-ONE, extent - 1)

    def clipped(end: Index | None, default: Index) -> Index:
        return default if end is None else least(greatest(_from_front(end, extent), low), high)

    start, stop = map(clipped, ends, (low, high) if step > 0 else (high, low))
    span = greatest((stop - start) * (1 if step > 0 else -1), ZERO)
    return SliceRange(start, step, simplify(ceil_div(span, abs(step)), recording.current().ranges))


def _loaded_slice(first: Any, last: Any, step: int, extent: Index) -> SliceRange:
    """The range of a slice with an end that is computed at run time. Such an end is wrapped and
    clipped as in NumPy, and then bound to a symbolic size."""
    low, high = (ZERO, extent) if step > 0 else (-ONE, extent - 1)
    require_not_an_argument(first, last)

    def clipped(end: Any, name: str, low: Index, high: Index) -> Index:
        if not is_computed(end):
            return least(greatest(_from_front(extent_of(end), extent), low), high)
        number = whole_number(end)
        wide = number if number.dtype == np.int64 else number.astype(np.int64)
        wrapped = np.where(wide < 0, wide + public(extent), wide)
        return held(tensor_of(wrapped), name, Progression(low, high + 1))

    trace = recording.current()
    if trace.takes_whole_windows and (width := literal_gap(first, last)) and width * step > 0:
        return _whole_window(whole_number(first), width, step, extent)
    if step > 0:
        start = low if first is None else clipped(first, "start", low, high)
        stop = high if last is None else clipped(last, "stop", start, high)
    else:
        start = high if first is None else clipped(first, "start", low, high)
        stop = low if last is None else clipped(last, "stop", low, start)
    return SliceRange(start, step, simplify(Progression(start, stop, step).length, trace.ranges))


def _whole_window(start: Tracer, width: int, step: int, extent: Index) -> SliceRange:
    """The range of a slice such as x[p:p + 3], taken to have its full length whatever p is. The run
    stops if it reaches outside the axis."""
    low, high = (ZERO, extent - width) if step > 0 else (as_index(-width), extent - 1)
    recording.require(high - low, f"A slice of {abs(width)} cells does not fit in its axis.")
    fail_if(
        (start < int(low)) | (start > public(high)),
        "a slice that leaves its axis",
        f"This slice must have all its {abs(width)} cells, but it reaches outside its axis.",
        "Keep its start inside the axis, and far enough from the end.",
        BeyondLimit,
    )
    length = Progression(ZERO, as_index(width), step).length
    return SliceRange(held(start, "start", Progression(low, high + 1)), step, length)


def _from_front(position: Index, extent: Index) -> Index:
    if recording.is_certain(position):
        return position
    return position + extent if recording.is_certain(-position - 1) else Wrap(position, extent)


def least(a: Index, b: Index) -> Index:
    if recording.is_certain(b - a):
        return a
    return b if recording.is_certain(a - b) else Min(a, b)


def greatest(a: Index, b: Index) -> Index:
    if recording.is_certain(a - b):
        return a
    return b if recording.is_certain(b - a) else Max(a, b)
