"""argmax, argmin and top-k: reductions that keep each value's position beside it.

    best = -inf;  for j:  if x[i, j] outranks best:  best, position = x[i, j], j

A top-k is recorded as two ops, for its values and for its indices. They fold the same state, so
fusion makes them one nest with two outputs.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from explorer import limits, reference
from explorer.core.index.arithmetic import as_index
from explorer.core.scalar.reducers import ranking
from explorer.errors import ShapeError, UnsupportedError
from explorer.graph import recording
from explorer.graph.build import record, without_weakness
from explorer.graph.forms import RESULT, reduction
from explorer.graph.ops.reductions import Axes
from explorer.graph.shapes import axis_of, extents_of
from explorer.graph.tracer import Tracer, implements
from explorer.structured.ir import Write


def _position_of_extreme(kind: str, a: Any, axis: Any, keepdims: bool) -> Tracer:
    x = without_weakness(a)
    axes = Axes.of(x, None if axis is None else operator.index(axis), keepdims)
    axes.require_elements(kind, "Leave out the empty axis.")
    reducer = ranking(kind, 1, x.dtype, largest=kind == "argmax", nan_wins=True)
    nest = reduction(
        axes.loops, reducer, axes.element, lambda state: [Write(RESULT, axes.cell, state[1])]
    )
    return record(kind, getattr(np, kind), [x], axes.options, axes.shape, nest)


@implements(np.argmax)
def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Tracer:
    return _position_of_extreme("argmax", a, axis, keepdims)


@implements(np.argmin)
def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Tracer:
    return _position_of_extreme("argmin", a, axis, keepdims)


def top_k(x: Any, k: int, axis: int = -1, largest: bool = True) -> tuple[Any, Any]:
    """The k largest (or smallest) values along an axis, best first, and their int64 indices.

    NaN counts as larger than everything, and of equal values the first comes first.
    """
    extents = extents_of(x)
    along = axis_of(axis, len(extents))
    if not isinstance(k, int | np.integer) or k < 1:
        raise ShapeError(f"k is {k!r}.", "It must be a literal whole number of at least 1.")
    cause = f"k is {k}, but axis {along} has only {extents[along]} elements."
    recording.require(extents[along] - k, cause, "Ask for fewer.")
    options: dict[str, Any] = {"k": int(k), "axis": along, "largest": bool(largest)}
    if not recording.is_tracing():
        return reference.top_k(np.asarray(x), **options)
    if k > limits.TOP_K:
        raise UnsupportedError(
            f"k is {k}, and the limit is {limits.TOP_K}.",
            "Each of the k has a variable of its own.",
        )

    source = without_weakness(x)
    axes = Axes.of(source, along, keepdims=True)
    reducer = ranking(f"top {k}", int(k), source.dtype, bool(largest), nan_wins=bool(largest))
    cells = [(*axes.cell[:along], as_index(n), *axes.cell[along + 1 :]) for n in range(k)]
    shape = (*axes.shape[:along], as_index(k), *axes.shape[along + 1 :])

    def half(kind: str, which: int) -> Tracer:
        nest = reduction(
            axes.loops,
            reducer,
            axes.element,
            lambda state: [
                Write(RESULT, cell, state[which * k + n]) for n, cell in enumerate(cells)
            ],
        )
        return record(
            kind, lambda *a, **o: reference.top_k(*a, **o)[which], [source], options, shape, nest
        )

    return half("top_k", 0), half("top_k_indices", 1)
