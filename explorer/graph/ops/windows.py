"""Convolution and pooling: a pad, then a map-reduce that reads a window.

    y[n, f, ow] += x[n, c, stride*ow + dilation*kw] * w[f, c, kw]

Because the padding is an op of its own, the window's read stays affine.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from explorer import reference
from explorer.core.index.arithmetic import FloorDiv, Index, Shape, as_index, loop_symbol, product
from explorer.core.index.notation import shape_text
from explorer.core.index.simplify import simplify
from explorer.core.scalar import typing
from explorer.core.scalar.reducers import MONOIDS
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.build import called, record, without_weakness
from explorer.graph.forms import fold
from explorer.graph.shapes import extents_of
from explorer.graph.tracer import Tracer
from explorer.structured.ir import Loop, loops_over, symbols_of

Numbers = tuple[int, ...]
Padding = tuple[tuple[int, int], ...]


def _per_axis(value: Any, axes: int, what: str, least: int = 1) -> Numbers:
    try:
        numbers = tuple(map(operator.index, value if np.iterable(value) else [value] * axes))
    except TypeError:
        numbers = ()
    if len(numbers) != axes or min(numbers, default=least) < least:
        several = f", or {axes} of them" if axes > 1 else ""
        raise ShapeError(
            f"The {what} {value!r} is not valid.", f"Give an integer of at least {least}{several}."
        )
    return numbers


def _padding(value: Any, axes: int) -> Padding:
    rows = list(value) if np.iterable(value) and not isinstance(value, str) else [value] * axes
    if axes == 1 and len(rows) == 2 and not np.iterable(rows[0]):  # One axis's (low, high).
        rows = [rows]
    if len(rows) != axes:
        raise ShapeError(
            f"The padding {value!r} does not fit {axes} spatial axes.",
            "Give an integer, or one (low, high) pair for each spatial axis.",
        )
    return tuple((low, high) for low, high in (_per_axis(r, 2, "padding", least=0) for r in rows))


def _positions(
    extents: Shape, window: Shape, stride: Numbers, padding: Padding, dilation: Numbers
) -> Shape:
    """How many windows fit along each axis."""
    counts = []
    for extent, width, step, pads, gap in zip(
        extents, window, stride, padding, dilation, strict=True
    ):
        recording.require(width - 1, "A window is empty.", "Give it at least one cell.")
        span = gap * (width - 1) + 1
        room = extent + sum(pads) - span
        recording.require(
            room,
            f"A window that spans {span} cells does not fit in an axis of {extent + sum(pads)}.",
            "Add padding, or use a smaller window or dilation.",
        )
        counts.append(simplify(FloorDiv(room, step) + 1, recording.current().ranges))
    return tuple(counts)


def _padded(x: Tracer, padding: Padding, value: Any) -> Any:
    widths = ((0, 0),) * (x.ndim - len(padding)) + padding
    return np.pad(x, widths, constant_values=value) if np.any(padding) else x


def _window(
    origin: Sequence[Index], offset: Sequence[Index], stride: Numbers, dilation: Numbers
) -> list[Index]:
    """The subscripts of one cell of one window."""
    axes = zip(origin, offset, stride, dilation, strict=True)
    return [step * position + gap * inside for position, inside, step, gap in axes]


def _named(loops: tuple[Loop, ...], names: list[str]) -> tuple[Loop, ...]:
    return tuple(replace(x, symbol=loop_symbol(n)) for x, n in zip(loops, names, strict=True))


def conv(
    x: Any, w: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> Any:
    """Cross-correlation of x (N, C, spatial…) with w (O, C/groups, spatial…), on 1 to 3 axes.

    `padding` is an integer, or one (low, high) for each spatial axis.
    """
    data, filters = extents_of(x), extents_of(w)
    axes = len(data) - 2
    if not 1 <= axes <= 3 or len(filters) != len(data):
        raise ShapeError(
            f"conv cannot take shapes {shape_text(data)} and {shape_text(filters)}.",
            "x is (N, C, spatial…) and w is (O, C/groups, spatial…), with 1 to 3 spatial axes.",
        )
    stride = _per_axis(stride, axes, "stride")
    dilation = _per_axis(dilation, axes, "dilation")
    padding = _padding(padding, axes)
    (groups,) = _per_axis(groups, 1, "number of groups")
    splits = groups == 1 or (
        filters[0].is_Integer and filters[1].is_Integer and filters[0] % groups == 0
    )
    if data[1] != groups * filters[1] or not splits:
        raise ShapeError(
            f"With groups={groups}, w of shape {shape_text(filters)} does not fit the {data[1]} "
            "channels of x.",
            "w must be (O, C/groups, spatial…), with O a literal multiple of groups.",
        )
    shape = (data[0], filters[0], *_positions(data[2:], filters[2:], stride, padding, dilation))
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    if not recording.is_tracing():
        return reference.conv(np.asarray(x), np.asarray(w), padding=padding, **options)

    image = _padded(without_weakness(x), padding, 0)
    weights = without_weakness(w)
    spatial = "dhw"[-axes:]
    names = ["n", "f", *(f"o{a}" for a in spatial), "c", *(f"k{a}" for a in spatial)]
    loops = _named(loops_over(shape, filters[1:]), names)
    cell = symbols_of(loops[: len(shape)])
    batch, feature, *origin = cell
    channel, *offset = symbols_of(loops[len(shape) :])
    group = FloorDiv(feature, filters[0] // groups) if groups > 1 and filters[0] else 0
    in_window = _window(origin, offset, stride, dilation)
    pixel = image.at([batch, group * filters[1] + channel, *in_window])
    weight = weights.at([feature, channel, *offset])
    nest = fold(loops, cell, "sum", typing.apply("multiply", pixel, weight))
    terms = product(filters[1:]) + 1
    return record("conv", reference.conv, [image, weights], options, shape, nest, terms=terms)


def pool(
    x: Any, kind: str, window: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1
) -> Any:
    """The "max", "mean" or "sum" of each window over the trailing axes. Padding never counts.

    A single integer as `window` covers every axis after the first two, or all of at most two.
    """
    extents = extents_of(x)
    if kind not in ("max", "mean", "sum"):
        raise ShapeError(f"There is no pool of kind {kind!r}.", 'Use "max", "mean" or "sum".')
    rank = len(extents)
    spatial_axes = rank - 2 if rank > 2 else rank
    axes = len(list(window)) if np.iterable(window) else spatial_axes
    if not 1 <= axes <= rank:
        raise ShapeError(
            f"The window {window} does not fit shape {shape_text(extents)}.",
            "Give one extent for each trailing axis to pool over.",
        )
    window = _per_axis(window, axes, "window")
    dilation = _per_axis(dilation, axes, "dilation")
    stride = _per_axis(window if stride is None else stride, axes, "stride")
    padding = _padding(padding, axes)
    widths = tuple(map(as_index, window))
    shape = extents[:-axes] + _positions(extents[-axes:], widths, stride, padding, dilation)
    options = {"window": window, "stride": stride, "dilation": dilation}
    if not recording.is_tracing():
        return reference.pool(np.asarray(x), kind, padding=padding, **options)

    image = without_weakness(x)
    if kind == "mean":  # A sum, over the number of cells that are not padding.
        real = image if image.dtype.kind in "fc" else image.astype(np.float64)
        total = pool(real, "sum", padding=padding, **options)
        if not np.any(padding):
            return called("pool", total / int(product(widths)))
        ones = np.ones_like(total, shape=image.shape[-axes:])
        return called("pool", total / pool(ones, "sum", padding=padding, **options))

    dtype = getattr(np, kind)(np.ones(1, image.dtype)).dtype
    _, neutral = MONOIDS[kind]
    image = _padded(image, padding, neutral(image.dtype))
    loops = loops_over(shape, widths)
    cell, offset = symbols_of(loops[:rank]), symbols_of(loops[rank:])
    pixel = image.at([*cell[:-axes], *_window(cell[-axes:], offset, stride, dilation)])
    nest = fold(loops, cell, kind, typing.cast(pixel, dtype))
    terms = product(widths) if kind == "sum" else None
    return record("pool", reference.pool, [image, kind], options, shape, nest, terms=terms)
