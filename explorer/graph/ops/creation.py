"""Ops that make a tensor from nothing, and the helpers that name things.

    np.zeros_like(x)                               y[i, j] = 0
    ex.generate((3,), lambda i: 2 * i, int)        y[i]    = 2*i

Each is a map with no array behind it, so fusion can put its value straight into a reader.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from explorer import reference
from explorer.core.index.arithmetic import Subscripts
from explorer.core.scalar import typing
from explorer.core.scalar.expr import Const, Expr
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.build import called, plain_array, record, separate, tensor_of
from explorer.graph.elements import call_with, coordinates, operand_of
from explorer.graph.forms import fill
from explorer.graph.integers import SymbolicInt, public
from explorer.graph.ops.generic import require_safe
from explorer.graph.shapes import shape_of
from explorer.graph.symbolic import Symbolic
from explorer.graph.tracer import Tracer, implements


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", **_: Any) -> Any:
    extents = shape_of(shape)
    if isinstance(fill_value, Symbolic) or np.ndim(fill_value):
        value = tensor_of(fill_value)
        if value.weak and dtype and np.dtype(dtype).kind in "iu" and value.dtype.kind == "i":
            value = tensor_of(np.add(value, 0, dtype=dtype))  # This checks that it fits.
        spread: Any = np.broadcast_to(value, tuple(map(public, extents)))
        return called("full", spread.astype(dtype or value.dtype))
    wanted = typing.supported(dtype or np.asarray(fill_value).dtype)
    if isinstance(fill_value, int):
        typing.cast(fill_value, wanted)
    number = np.full((), fill_value, wanted)[()]
    nest = fill(extents, lambda cell: Const(number))
    return record("full", np.full, [extents, number], {"dtype": wanted}, extents, nest)


@implements(np.full_like)
def full_like(a: Tracer, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return full(a.shape if shape is None else shape, fill_value, dtype or a.dtype)


def _register_filler(value: int, like: Any, by_shape: Any) -> None:
    @implements(like)
    def filled_like(a: Tracer, dtype: Any = None, *, shape: Any = None) -> Any:
        return full_like(a, value, dtype, shape=shape)

    @implements(by_shape)
    def filled(shape: Any, dtype: Any = None, order: str = "C", **_: Any) -> Any:
        return full(shape, value, dtype or np.float64)


_register_filler(0, np.zeros_like, np.zeros)
_register_filler(1, np.ones_like, np.ones)
_register_filler(0, np.empty_like, np.empty)


def generate(shape: Any, fn: Callable[..., Any], dtype: Any) -> Any:
    """A tensor from its coordinates: result[i, j] = fn(i, j).

    The coordinates are int64. `fn` may read a traced array at an index map of them.
    """
    extents, wanted = shape_of(shape), typing.supported(dtype)

    def element(*cell: Any) -> Any:
        return call_with(fn, cell, "function given to generate", "one coordinate for each axis")

    if not recording.is_tracing():
        return reference.generate(tuple(map(int, extents)), element, wanted)

    def body(cell: Subscripts) -> Expr:
        value = operand_of(element(*coordinates(cell)))
        return typing.cast(
            Const(np.asarray(value)[()]) if isinstance(value, int) else value, wanted
        )

    nest = fill(extents, body)
    require_safe(nest)
    return record("generate", None, [extents], {"dtype": wanted}, extents, nest)


def constant(array: Any) -> Any:
    """Make the array a traced constant, so that traced values can index it and ops on it are
    recorded. Outside a trace, return a plain copy."""
    if not recording.is_tracing():
        return plain_array(array, "this constant")
    return separate(tensor_of(array))


def name(value: Any, name: str) -> Any:
    """Call a value, and the nest that computes it, by a name of your own in every stage."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise ShapeError(f"{name!r} cannot be a name.", "Give one line of text.")
    if not recording.is_tracing() or isinstance(value, SymbolicInt | typing.Number):
        return value
    tracer = tensor_of(value)
    if tracer.recorded_in.kinds[tracer.tensor.name] != "argument":
        tracer.recorded_in.chosen_names[tracer.tensor.name] = name
    return tracer


def if_static(extent: Any, static: Any, dynamic: Any) -> Any:
    """`static` if the extent is literal while tracing, else `dynamic`.

    A branch that is a function is called, with no arguments, only if it is chosen.
    Plain NumPy always takes the static branch, so both must compute the same thing.
    """
    if not isinstance(extent, int | np.integer | SymbolicInt):
        raise ShapeError("if_static needs an extent to test.", "Pass one, such as x.shape[0].")
    chosen = dynamic if isinstance(extent, SymbolicInt) else static
    return call_with(chosen, [], "branch", "no arguments") if callable(chosen) else chosen
