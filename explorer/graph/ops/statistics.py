"""Averages, covariances, and the reductions that leave out NaN. Each is a few other ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from explorer.core.index.arithmetic import product
from explorer.core.index.notation import shape_text
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.build import called, without_weakness
from explorer.graph.integers import public
from explorer.graph.ops.complex_numbers import on_each_part
from explorer.graph.ops.creation import full
from explorer.graph.ops.elementwise import as_ufunc_result
from explorer.graph.ops.guards import require_all
from explorer.graph.shapes import axes_of, rule
from explorer.graph.tracer import Tracer, implements


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    x = without_weakness(a)
    if weights is None:
        mean = x.mean(axis, keepdims=keepdims)
        total = public(product(x.extents[n] for n in axes_of(axis, x.ndim)))
    else:
        w = _lined_up(without_weakness(weights), x, axis)
        dtype = np.result_type(x.dtype, w.dtype, *([] if x.dtype.kind in "fc" else [np.float64]))
        total = w.sum(axis, dtype, keepdims=keepdims)
        require_all(total != 0, "The weights of this average sum to 0.", "Give other weights.")
        mean = np.multiply(x, w, dtype=dtype).sum(axis, keepdims=keepdims) / total
    mean = called("average", mean)
    return (mean, as_ufunc_result(full(mean.shape, total, mean.dtype))) if returned else mean


def _lined_up(weights: Tracer, x: Tracer, axis: Any) -> Any:
    """Make the weights broadcast against x. They have x's shape, or that of the averaged axes."""
    if weights.extents == x.extents:
        return weights
    axes = axes_of(axis, x.ndim)
    rule(
        weights.extents == tuple(x.extents[n] for n in axes),
        f"Weights of shape {shape_text(weights.extents)} do not fit shape {shape_text(x.extents)}.",
        "Give a weight for each cell, or name with axis= the axes that the weights run along.",
    )
    ascending = weights.transpose(np.argsort(axes).tolist()) if len(axes) > 1 else weights
    return ascending[tuple(slice(None) if n in axes else None for n in range(x.ndim))]


def _variables(tables: list[Tracer], rowvar: bool, dtype: Any) -> Any:
    """Join cov's inputs into a matrix: a row for each variable, a column for each observation."""
    rule(all(x.ndim <= 2 for x in tables), "cov takes at most two axes.", "Reshape to two.")
    wanted = dtype or np.result_type(*(x.dtype for x in tables), np.float64)
    first, *more = (np.atleast_2d(x.astype(wanted, copy=False)) for x in tables)
    if not rowvar:
        first = first if tables[0].ndim == 1 else first.T
        more = [y if y.shape[0] == 1 else y.T for y in more]
    return np.concatenate([first, *more]) if more else first


def _observation_weights(weights: Any, rows: Tracer, name: str) -> Any:
    w = without_weakness(weights).astype(np.float64, copy=False)
    if w.extents != rows.extents[1:]:
        raise ShapeError(
            f"{name} has shape {shape_text(w.extents)}, for {rows.extents[1]} observations.",
            "Give one weight for each.",
        )
    require_all(~(w < 0), f"One of the {name} is negative.", "Give weights of 0 or more.")
    if name == "fweights":
        require_all(w == np.rint(w), "One of the fweights is not whole.", "Use aweights.")
    return w


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    ddof = int(not bias) if ddof is None else ddof
    rule(ddof == int(ddof), f"ddof is {ddof}.", "Give a whole number.")
    rows = _variables([without_weakness(x) for x in (m, y) if x is not None], rowvar, dtype)
    given = {"fweights": fweights, "aweights": aweights}
    each = {name: _observation_weights(w, rows, name) for name, w in given.items() if w is not None}
    factors = list(each.values())
    weights = factors[0] * factors[1] if len(factors) == 2 else next(iter(factors), None)

    centred = (rows - average(rows, 1, weights, keepdims=True)).astype(rows.dtype, copy=False)
    if weights is None:
        weighted, freedom = centred, rows.shape[1] - ddof
    else:
        total = weights.sum()
        lost = ddof * (weights * each["aweights"]).sum() / total if "aweights" in each else ddof
        weighted, freedom = centred * weights, total - lost
    products = np.dot(centred, weighted.T.conj())
    with np.errstate(divide="ignore"):
        scaled = products * np.divide(1, np.maximum(freedom, 0))
    matrix = called("cov", scaled.astype(products.dtype, copy=False))
    if not rows.extents[0].is_Integer:
        recording.require(rows.extents[0] - 2, "The cov of one variable has no axes.")
    return matrix.squeeze() if rows.extents[0] == 1 else matrix


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    deviation = np.sqrt(c.diagonal().real)
    ratio = c / deviation[:, None] / deviation
    return called("corrcoef", on_each_part(lambda part: part.clip(-1, 1), ratio))


def _register_skipping_nan(function: Any, plain: Callable[..., Any]) -> None:
    @implements(function)
    def skipping_nan(
        a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, **options: Any
    ) -> Any:
        x = without_weakness(a)
        kept = ~np.isnan(x) & options.pop("where", True)
        result = plain(x, axis, dtype, keepdims=keepdims, where=kept, **options)
        if ddof := x.dtype.kind in "fc" and (options.get("ddof") or options.get("correction")):
            has_freedom = kept.sum(axis, keepdims=keepdims) > ddof
            result = as_ufunc_result(np.where(has_freedom, result, np.nan))
        return called(function.__name__, result)


def _register_extreme_skipping_nan(function: Any, plain: Callable[..., Any], worst: float) -> None:
    @implements(function)
    def skipping_nan(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        x = without_weakness(a)
        if x.dtype.kind != "f":
            return plain(x, axis, keepdims=keepdims)
        missing = np.isnan(x)
        best = plain(np.where(missing, worst, x), axis, keepdims=keepdims)
        result = np.where(missing.all(axis, keepdims=keepdims), np.nan, best)
        return called(function.__name__, as_ufunc_result(result))


for _name in ("sum", "prod", "mean", "var", "std"):
    _register_skipping_nan(getattr(np, f"nan{_name}"), getattr(np, _name))
_register_extreme_skipping_nan(np.nanmax, np.max, -np.inf)
_register_extreme_skipping_nan(np.nanmin, np.min, np.inf)
