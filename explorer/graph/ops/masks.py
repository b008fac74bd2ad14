"""x[mask], for a traced mask. It has no shape, but many uses of it need none.

The selection is kept as the whole array and the mask. Arithmetic is done on every cell, and the
mask is applied only when the selection is reduced or written back:

    x[m].mean()              np.mean(x, where=m)
    y[m] = f(x[m])           y = np.where(m, f(x), y)
"""

from __future__ import annotations

import operator
from functools import partial
from typing import Any, NoReturn

import numpy as np

from explorer.core.scalar.expr import DType
from explorer.core.scalar.reducers import monoid
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.build import tensor_of
from explorer.graph.ops.guards import fail_if
from explorer.graph.ops.indexing import is_traced_mask
from explorer.graph.ops.updates import is_whole_axis, mask_axis
from explorer.graph.origins import current_origin
from explorer.graph.shapes import axes_of, extents_of
from explorer.graph.symbolic import Symbolic, refuse
from explorer.graph.tracer import (
    METHODS,
    REMEDIES,
    SELECTIONS,
    Tracer,
    add_operators,
    dispatch,
    implements,
)

REDUCTIONS = (np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all)
EXTREMES = {np.max: "max", np.amax: "max", np.min: "min", np.amin: "min"}
CELL_BY_CELL = (np.where, np.clip, np.astype, np.round, np.around, np.copy, np.real, np.imag)


class Picked(Symbolic):
    """The stand-in for x[mask]. `cells` is all of x, and `mask` covers axes from `axis` on."""

    description = "a selection by a traced mask"
    is_selection = True

    def __init__(self, cells: Tracer, mask: Tracer, axis: int) -> None:
        self.cells, self.mask, self.axis = cells, mask, axis
        self.origin = current_origin()
        self.ndim = cells.ndim - mask.ndim + 1

    @property
    def dtype(self) -> DType:
        return self.cells.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        count, whole = self.mask.sum().item(), self.cells.shape
        return (*whole[: self.axis], count, *whole[self.axis + self.mask.ndim :])

    @property
    def size(self) -> Any:
        return np.broadcast_to(self.spread_mask, self.cells.shape).sum().item()

    @property
    def spread_mask(self) -> Any:
        """The mask, ready to broadcast against the cells."""
        behind = self.cells.ndim - self.axis - self.mask.ndim
        return self.mask[(..., *[None] * behind)] if behind else self.mask

    def is_under(self, mask: Tracer, axes_behind: int) -> bool:
        same = recording.current().first_equal
        is_equal = same(self.mask.tensor.name) == same(mask.tensor.name)
        return is_equal and self.ndim - self.axis - 1 == axes_behind

    def lined_up(self, operand: Any) -> Any:
        """Make an operand that is paired with x[mask] broadcast against all of x instead."""
        behind = self.ndim - self.axis - 1
        if isinstance(operand, Picked):
            if not operand.is_under(self.mask, behind):
                refuse(
                    "These cells were picked by two different masks, so they cannot be paired.",
                    "Pick both with one mask.",
                )
            return operand.cells
        extents = extents_of(operand) if isinstance(operand, Tracer | np.ndarray | list) else ()
        if len(extents) <= behind:
            return operand
        if extents[-behind - 1] != 1:
            refuse_shape()
        extra = (*[None] * (self.mask.ndim - 1), *[slice(None)] * behind)
        return tensor_of(operand)[(..., *extra)]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return dispatch(np.ufunc, ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in (*METHODS, "copy"):
            return partial(dispatch, getattr(np, name), self)
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np, name)(self) if name in ("real", "imag") else refuse_shape()

    def __getitem__(self, key: Any) -> Any:
        """Index the axes after the masked one, as in x[mask][:, 0]. Any other key is refused."""
        keys = key if isinstance(key, tuple) else (key,)
        is_simple = all(k is None or isinstance(k, int | slice) for k in keys)
        if self.axis or not is_simple or not is_whole_axis(keys[0]):
            refuse_shape()
        return Picked(self.cells[(*[slice(None)] * self.mask.ndim, *keys[1:])], self.mask, 0)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse_shape()

    __array__ = __bool__ = __iter__ = __len__ = __setitem__ = _refuse


add_operators(Picked)


class Nonzero(Symbolic):
    """np.nonzero(mask), whose one use is as a key: x[np.nonzero(mask)] is x[mask]."""

    is_nonzero = True

    def __init__(self, mask: Tracer) -> None:
        self.mask = mask

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse("The indices of a traced mask cannot be traced.", REMEDIES["nonzero"])

    __array__ = __array_ufunc__ = __getitem__ = __iter__ = __len__ = _refuse


@implements(np.nonzero)
def nonzero(a: Tracer) -> Nonzero:
    return Nonzero(_as_it_is_now(a) if a.dtype.kind == "b" else tensor_of(a != 0))


def refuse_shape() -> NoReturn:
    refuse(
        "The shape of x[mask] depends on the data, and this use of it needs a shape.",
        "Reduce it, as in x[mask].sum(), or write it back under the same mask: y[mask] = x[mask].",
    )


def apart(x: Tracer, keys: tuple[Any, ...]) -> tuple[Tracer, tuple[Any, ...]]:
    """Split x[i, mask] into the view x[i] and a key of only the mask and whole axes. If there is
    nothing to split off, or the key cannot be split, return x and the key unchanged."""
    masks = [n for n, key in enumerate(keys) if is_traced_mask(key)]
    others = [key for key in keys if not is_traced_mask(key)]
    if len(masks) > 1 or all(key is ... or is_whole_axis(key) for key in others):
        return x, keys
    picking = [n for n, key in enumerate(keys) if not isinstance(key, slice)]
    is_basic = all(
        isinstance(key, slice) or not extents_of(key) for key in others if key is not ...
    )
    if not is_basic or any(key is ... or key is None for key in others):
        return x, keys
    if picking[-1] - picking[0] != len(picking) - 1:
        return x, keys  # NumPy would move the picked axis to the front.
    before, mask = keys[: masks[0]], keys[masks[0]]
    view = x[(*before, *[slice(None)] * mask.ndim, *keys[masks[0] + 1 :])]
    return view, (*(slice(None) for key in before if isinstance(key, slice)), mask)


def _pick(x: Tracer, key: Any) -> Picked:
    part, keys = apart(x, key if isinstance(key, tuple) else (key,))
    mask, axis = mask_axis(part, keys)
    return Picked(_as_it_is_now(part), _as_it_is_now(mask), axis)


def _as_it_is_now(x: Tracer) -> Tracer:
    """A snapshot of x's current value. x[mask] is a copy, which later writes must not reach."""
    return Tracer(x.tensor)


def assigned(y: Tracer, keys: tuple[Any, ...], value: Picked) -> Tracer:
    """The new value of y, after y[mask] = value."""
    target = _pick(y, keys)
    cells = tensor_of(target.lined_up(value)).astype(y.dtype, copy=False)
    result = tensor_of(np.where(target.spread_mask, cells, y))
    if result.extents != y.extents:
        raise ShapeError("The value does not fit the cells under the mask.", "Check its shape.")
    return result


@implements(SELECTIONS)
def of_selections(function: Any, *args: Any, **options: Any) -> Any:
    if function is operator.getitem and isinstance(args[0], Tracer):
        return _pick(*args) if not isinstance(args[1], Picked) else refuse_shape()
    picked = next(x for x in (*args, *options.values()) if isinstance(x, Picked))
    if function in REDUCTIONS or function in EXTREMES:
        return _reduced(function, *args, **options)
    if function in (np.shape, np.size, np.ndim) and len(args) == 1:
        return getattr(picked, function.__name__)
    if function is np.count_nonzero:
        return np.sum(picked != 0, *args[1:], **options)
    if function is np.dot or (function in (operator.call, np.ufunc) and args[0] is np.matmul):
        a, b = args[-2:]
        are_vectors = all(isinstance(x, Picked) and x.ndim == 1 for x in (a, b))
        return np.sum(a * b, dtype=(a * b).dtype) if are_vectors else refuse_shape()
    if function is operator.iadd and args[1] is picked:
        whole = picked.cells.copy()
        picked.cells = dispatch(operator.iadd, args[0], whole, _operands(picked, args)[2])
        return picked
    is_ufunc = function is operator.call or (function is np.ufunc and args[1] == "__call__")
    if not (is_ufunc or function in CELL_BY_CELL) or "out" in options:
        refuse_shape()
    cells = dispatch(function, *_operands(picked, args), **options)
    return Picked(cells, picked.mask, picked.axis + cells.ndim - picked.cells.ndim)


def _operands(picked: Picked, args: tuple[Any, ...]) -> list[Any]:
    operands = list(map(picked.lined_up, args))
    if args[0] is np.power and isinstance(args[-1], Picked) and args[-1].dtype.kind == "i":
        # A negative exponent is an error only in a cell that is picked.
        operands[-1] = np.where(picked.spread_mask, operands[-1], 0)
    return operands


def _reduced(function: Any, x: Picked, axis: Any = None, **options: Any) -> Any:
    axes, covered = axes_of(axis, x.ndim), range(x.axis, x.axis + x.mask.ndim)
    whole = [n if n < x.axis else n + x.mask.ndim - 1 for n in axes if n != x.axis]
    if x.axis not in axes:
        cells = function(x.cells, tuple(whole), **options)
        before = 0 if options.get("keepdims") else sum(n < x.axis for n in axes)
        return Picked(cells, x.mask, x.axis - before)
    if options.get("keepdims") and x.mask.ndim > 1:
        refuse_shape()
    if function in EXTREMES and "initial" not in options:
        name = EXTREMES[function]
        fail_if(
            ~x.mask.any(),
            "an empty selection",
            f"The mask picks no cell, and the {name} of nothing is undefined.",
            "Give a starting value with initial=.",
        )
        options["initial"] = monoid(name, x.dtype).identity[0].value  # type: ignore[union-attr]
    return function(x.cells, (*whole, *covered), where=x.spread_mask, **options)
