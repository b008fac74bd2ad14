"""How far each float may differ from NumPy's and still be right.

A fixed tolerance is either too tight for a long sum or too loose for a short one. So every
value of the graph gets a radius, cell by cell, within which any honest order of evaluation
must fall:

- Arguments, and + - * / and sqrt of exact values, have radius 0.
- A sum of n terms has radius n * eps * (the sum of their magnitudes), unless the terms are
  small whole numbers, which add exactly in any order.
- exp and its kin add a few last places.
- Any op spreads its operands' radii: it is tried at both ends of each.

An infinite radius marks a cell that NumPy itself leaves unspecified, such as NaN cast to int.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from explorer.graph.ir import Graph, Node, run_nodes
from explorer.index.arithmetic import Loaded, Sizes, evaluator
from explorer.scalar.evaluate import numpy_arithmetic
from explorer.scalar.expr import Apply, Array, DType, walk
from explorer.scalar.table import CAST, SELECT, TABLE
from explorer.signature import Call
from explorer.structured.evaluate import Evaluator, allocate

FEELS_SIGN_OF_ZERO = ("divide", "floor_divide", "power", "arctan2")


@dataclass
class Ball:
    value: Any
    radius: Any


def radii(graph: Graph, call: Call) -> list[Array]:
    """The radius of each cell of each result."""
    values = run_nodes(graph, call)
    balls = {name: Ball(value, np.broadcast_to(0.0, value.shape)) for name, value in values.items()}
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            balls[node.name].radius = _radius(node, balls, call.sizes)
    return [balls[name].radius for name in graph.results]


def _radius(node: Node, balls: Mapping[str, Ball], sizes: Sizes) -> Any:
    operands = {name: balls[name] for name in node.operands}
    exact = not any(np.any(ball.radius) for ball in operands.values())
    result = balls[node.name]
    converts = any(
        _may_differ(e, casts_only=True) for nest in node.nests for e in walk(*nest.expressions)
    )
    if node.terms is not None and not converts:
        if result.value.dtype.kind != "f":
            return result.radius if exact else _unless_exact(node, operands, sizes)
        return _sum_of_products(node, operands, result.value, sizes)
    reorders = any(nest.combiner and nest.combiner.commutes for nest in node.nests)
    inexact = any(_may_differ(e) for nest in node.nests for e in walk(*nest.expressions))
    if (
        exact
        and not inexact
        and (not reorders or node.kind in ("max", "min", "any", "all", "pool"))
    ):
        return result.radius
    operands[node.name] = Ball(allocate(node.result, sizes), np.zeros(result.value.shape))
    for nest in node.nests:
        BallEvaluator(operands, sizes, reorders).run(nest)
    return operands[node.name].radius


def _may_differ(node: Any, casts_only: bool = False) -> bool:
    if not isinstance(node, Apply) or node.op == SELECT or node.operands[0].dtype.kind != "f":
        return False
    if node.op == CAST or casts_only:
        return node.op == CAST and node.dtype.kind in "iu"
    return bool(TABLE[node.op].ulps) or node.op in FEELS_SIGN_OF_ZERO


def _in_float64(node: Node, arrays: Mapping[str, Any], sizes: Sizes) -> Array:
    """The op itself, on magnitudes."""
    overrides: dict[str, Any] = {"dtype": np.float64} if "dtype" in node.options else {}
    if isinstance(initial := node.options.get("initial"), int | float | np.generic):
        overrides["initial"] = abs(float(initial))
    return node.call({k: np.asarray(v, np.float64) for k, v in arrays.items()}, sizes, **overrides)


def _unless_exact(node: Node, operands: Mapping[str, Ball], sizes: Sizes) -> Array:
    """Integers wrap, so a result that any uncertain integer reaches is wholly uncertain."""
    marked = {name: np.where(ball.radius > 0, np.nan, 1) for name, ball in operands.items()}
    return np.where(np.isnan(_in_float64(node, marked, sizes)), np.inf, 0)


def _sum_of_products(node: Node, operands: Mapping[str, Ball], value: Array, sizes: Sizes) -> Array:
    limits = np.finfo(value.dtype)
    finite = {
        name: np.nan_to_num(np.abs(b.value, dtype=np.float64), posinf=0)
        for name, b in operands.items()
    }
    size = _in_float64(node, finite, sizes)
    reach = _in_float64(
        node, {name: finite[name] + b.radius for name, b in operands.items()}, sizes
    )
    terms = int(evaluator(node.terms)(sizes))
    radius = reach - size + terms * (float(limits.eps) * reach + float(limits.smallest_subnormal))
    # Partial results can overflow in one order and not in another.
    largest = _in_float64(node, {name: np.maximum(x, 1) for name, x in finite.items()}, sizes)
    total = largest * (terms if node.kind == "mean" else 1)
    if node.kind == "prod":
        small = {name: np.where(x == 0, 1, np.minimum(x, 1)) for name, x in finite.items()}
        total = np.where(_in_float64(node, small, sizes) < limits.tiny, np.inf, total)
    parts = [*finite.values(), *([] if node.kind == "mean" else [size])]
    whole = all(np.all(part % 1 == 0) for part in parts)
    radius = np.where(whole & (reach == size) & (total * float(limits.eps) < 1), 0, radius)
    if node.kind == "einsum":  # NumPy factors some of these, so inf - inf may become inf.
        marked = {name: np.where(np.isinf(b.value), np.nan, 1) for name, b in operands.items()}
        total = total + _in_float64(node, marked, sizes)
    return np.where((total < limits.max) & ~np.isnan(radius), radius, np.inf)


class BallEvaluator(Evaluator):
    """Evaluates an op's own form, with a radius beside every value."""

    def __init__(self, balls: dict[str, Ball], sizes: Sizes, reorders: bool) -> None:
        super().__init__(balls, sizes)
        self.env[Loaded] = self.read_index
        self.reorders = reorders
        self.index_is_uncertain = False

    def read(self, tensor: str, cell: tuple[Any, ...]) -> Ball:
        return Ball(self.arrays[tensor].value[cell], self.arrays[tensor].radius[cell])

    def read_index(self, tensor: str, cell: tuple[Any, ...]) -> Any:
        index = self.read(tensor, cell)
        self.index_is_uncertain |= bool(np.any(index.radius))
        return index.value

    def write(self, tensor: str, cell: tuple[Any, ...], value: Any) -> None:
        ball, target = _ball(value), self.arrays[tensor]
        Evaluator({tensor: target.value}, {}).write(tensor, cell, ball.value)
        Evaluator({tensor: target.radius}, {}).write(tensor, cell, ball.radius)
        if self.index_is_uncertain:
            target.radius[...] = np.inf

    def arithmetic(self, node: Apply, operands: Sequence[Any]) -> Ball:
        balls = [_ball(operand) for operand in operands]
        value = numpy_arithmetic(node, [ball.value for ball in balls])
        if node.op == SELECT:
            return Ball(value, _select_radius(*balls))
        uncertain = sum(ball.radius for ball in balls) > 0
        radius = _spread(node, balls, value) if np.any(uncertain) else np.float64(0)
        if node.dtype.kind == "f":
            limits = np.finfo(node.dtype)
            ulps = (TABLE[node.op].ulps if node.op in TABLE else 0) + uncertain
            scale = np.abs(value, dtype=np.float64)
            if self.reorders and node.op in ("add", "multiply"):
                scale = np.fmax(scale, sum(_magnitude(b) for b in balls) * (node.op == "add"))
                exact = all(np.all(_magnitude(b) % 1 == 0) for b in balls) & (
                    scale * limits.eps < 1e-3
                )
                ulps = ulps + 4 * ~exact
            last_place = float(limits.eps) * np.nan_to_num(scale, posinf=0) + float(
                limits.smallest_subnormal
            ) * (scale < np.inf)
            radius = radius + ulps * last_place
        return Ball(value, np.where(_unspecified(node, balls), np.inf, radius))


def _ball(value: Any) -> Ball:
    return value if isinstance(value, Ball) else Ball(value, np.float64(0))


def _magnitude(ball: Ball) -> Any:
    return np.nan_to_num(np.abs(ball.value, dtype=np.float64), posinf=0)


def _distance(a: Any, b: Any) -> Any:
    """0 between two NaNs or two equal infinities; infinite between either and a number."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))


def _select_radius(condition: Ball, a: Ball, b: Ball) -> Any:
    either = _distance(a.value, b.value) + np.maximum(a.radius, b.radius)
    return np.where(condition.radius > 0, either, np.where(condition.value, a.radius, b.radius))


def _ends(ball: Ball, dtype: DType) -> list[Any]:
    """Both ends of the ball, and zero if it lies between them."""
    if not np.any(ball.radius):
        return [ball.value]
    if dtype.kind != "f":
        return [ball.value, np.where(ball.radius > 0, ~ball.value, ball.value)]
    low, high = ((np.float64(ball.value) + sign * ball.radius).astype(dtype) for sign in (-1, 1))
    return [low, high, np.where((low <= 0) & (high >= 0), dtype.type(0), ball.value)]


def _spread(node: Apply, balls: list[Ball], value: Any) -> Any:
    corners = product(*(_ends(ball, x.dtype) for ball, x in zip(balls, node.operands, strict=True)))
    radius: Any = 0
    for corner in corners if node.op != "power" or node.dtype.kind == "f" else ():
        radius = np.maximum(radius, _distance(numpy_arithmetic(node, corner), value))
    total = sum(ball.radius for ball in balls)
    if node.op in ("sin", "cos"):
        radius = np.maximum(radius, total)
    if node.operands[0].dtype.kind in "iu":
        return np.where(total > 0, np.inf, 0)
    if node.op in ("equal", "not_equal"):
        return np.where((total > 0) & (_distance(*(b.value for b in balls)) <= total), 1, radius)
    return np.where(np.isinf(total), np.inf, radius)


def _unspecified(node: Apply, balls: list[Ball]) -> Any:
    if node.operands[0].dtype.kind != "f":
        return False
    if node.op == CAST and node.dtype.kind in "iu":
        limits, x = np.iinfo(node.dtype), np.trunc(np.float64(balls[0].value))
        return ~((x >= limits.min) & (x < limits.max + 1))
    if node.op == "power":  # NumPy takes a square root here for some memory layouts.
        return (balls[0].value == 0) & (balls[1].value < 0) | np.isneginf(balls[0].value) & (
            balls[1].value == 0.5
        )
    if node.op == "arctan2":
        return balls[0].value == 0
    return node.op in FEELS_SIGN_OF_ZERO and (balls[1].value == 0) & (balls[0].value != 0)
