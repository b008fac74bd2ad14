"""One axis of a key: where an integer lands, and which cells a slice picks.

    x[-1]                y    = x[n - 1]
    x[1::2]              y[i] = x[2*i + 1]

On a symbolic axis, an end must lie inside the axis, and each call checks that it does.

A subscript that moves with the counter of an `ex.loop` wraps and clips on just the trips where
NumPy's would. Whatever can never happen is left out of the map.

    x[t - 1]             y    = x[wrap(t - 1, n)]
    x[t:t + 3]           y[i] = x[t + i],   for i < min(t + 3, n) - t
"""

from __future__ import annotations

import operator
from typing import NamedTuple

from explorer.errors import OutOfBounds, ShapeError
from explorer.graph import recording
from explorer.graph.shapes import extent_of
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer
from explorer.index.arithmetic import (
    ONE,
    ZERO,
    Index,
    Max,
    Min,
    Wrap,
    as_index,
    ceil_div,
    counters_in,
    is_quasi_affine,
    substitute,
)
from explorer.index.notation import IndexNotation
from explorer.index.sets import counterexample, describe_point
from explorer.index.simplify import simplify


class Run(NamedTuple):
    """The cells start, start + step, … that a slice picks."""

    start: Index
    step: int
    length: Index


def position_of(position: Index, extent: Index, axis: int) -> Index:
    """An integer subscript, counted from the front."""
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


def run_of(key: slice, extent: Index) -> Run:
    if any(isinstance(end, Tracer) for end in (key.start, key.stop, key.step)):
        refuse(
            "A slice cannot start, stop or step by a traced value.",
            "Index with an array instead: x[start + np.arange(length)].",
        )
    step = 1 if key.step is None else operator.index(key.step)
    if step == 0:
        raise ShapeError("A slice cannot have a step of zero.", "Leave the step out.")
    ends = [None if end is None else extent_of(end) for end in (key.start, key.stop)]
    if all(x is None or x.is_Integer for x in (extent, *ends)):
        begin, end = (None if x is None else int(x) for x in ends)
        cells = range(int(extent))[begin:end:step]
        return Run(as_index(cells.start), step if len(cells) > 1 else 1, as_index(len(cells)))
    given = [end for end in ends if end is not None]
    if not all(map(is_quasi_affine, given)):
        refuse(
            "A slice cannot start or stop at a product of symbolic values.",
            "Index with an array instead: x[start + np.arange(length)].",
        )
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
        return Run(ZERO, 1, ZERO)
    recording.require(span, "This slice ends before it starts.")
    return Run(start, step, simplify(ceil_div(span, abs(step)), recording.current().ranges))


def _moving_position(position: Index, extent: Index, axis: int) -> Index:
    claims = position + extent, extent - 1 - position
    counters = counters_in(position, extent)
    mentioned = (position, extent, *(t.trips for t in counters))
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


def _moving_slice(ends: list[Index | None], step: int, extent: Index) -> Run:
    low, high = (ZERO, extent) if step > 0 else (-ONE, extent - 1)

    def clipped(end: Index | None, default: Index) -> Index:
        return default if end is None else _least(_greatest(_from_front(end, extent), low), high)

    start, stop = map(clipped, ends, (low, high) if step > 0 else (high, low))
    span = _greatest((stop - start) * (1 if step > 0 else -1), ZERO)
    return Run(start, step, simplify(ceil_div(span, abs(step)), recording.current().ranges))


def _from_front(position: Index, extent: Index) -> Index:
    if recording.is_certain(position):
        return position
    return position + extent if recording.is_certain(-position - 1) else Wrap(position, extent)


def _least(a: Index, b: Index) -> Index:
    if recording.is_certain(b - a):
        return a
    return b if recording.is_certain(a - b) else Min(a, b)


def _greatest(a: Index, b: Index) -> Index:
    if recording.is_certain(a - b):
        return a
    return b if recording.is_certain(b - a) else Max(a, b)
