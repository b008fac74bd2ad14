"""top_k by sorting, a learner's reducer as a plain fold, and a test of that reducer's laws."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = Callable[..., Any]


def top_k(x: Array, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    """The k largest or smallest values along the axis, and their indices, with ties in order.

    A stable sort keeps ties in order. For the largest, the reversed array is sorted and the order
    reversed again.
    """
    if largest:
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
    else:
        order = np.argsort(x, axis, stable=True)
    indices = np.take(order, np.arange(k), axis).astype(np.int64)
    return np.take_along_axis(x, indices, axis), indices


def settle(start: Sequence[Any], step: Function) -> list[np.dtype[Any]]:
    """The dtypes that a state ends up in, as steps promote it."""
    state: Sequence[Any] = start
    dtypes: list[np.dtype[Any]] = []
    with np.errstate(all="ignore"):
        while dtypes != (promoted := list(map(np.result_type, state, step(state)))):
            dtypes = promoted
            state = [np.ones(1, dtype) for dtype in promoted]
    return dtypes


def _fold(elements: Array, start: Sequence[Any], step: Function) -> list[Array]:
    """Fold `step` along the first axis of the elements, and return the final state."""
    dtypes = settle(start, lambda state: step(state, np.ones(1, elements.dtype)))
    shape = elements.shape[1:]
    state = [np.full(shape, value, dtype) for value, dtype in zip(start, dtypes, strict=True)]
    for element in elements:
        state = _like(state, step(state, element))
    return state


def _like(state: Sequence[Array], values: Sequence[Any]) -> list[Array]:
    return [np.broadcast_to(v, s.shape).astype(s.dtype) for s, v in zip(state, values, strict=True)]


def reduce(
    x: Array, start: Sequence[Any], step: Function, finish: Function, axes: Sequence[int]
) -> Any:
    moved = np.moveaxis(x, axes, range(len(axes)))
    kept = moved.shape[len(axes) :]
    result = finish(
        _fold(moved.reshape(np.prod(moved.shape[: len(axes)], dtype=int), *kept), start, step)
    )
    if isinstance(result, tuple | list):
        return tuple(np.broadcast_to(value, kept).copy()[()] for value in result)
    return np.broadcast_to(result, kept).copy()[()]


def _samples(dtype: np.dtype[Any]) -> Iterator[tuple[Array, Array]]:
    """Pairs of short arrays to test the laws on, shortest first, for a simple counterexample."""
    rng = np.random.default_rng(0)
    low, high = {"b": (0, 2), "u": (0, 7)}.get(dtype.kind, (-4, 7))
    for lengths, _ in product([(1, 1), (1, 2), (2, 1), (3, 4)], range(6)):
        a, b = (
            rng.integers(low, high, n).astype(np.float64 if dtype.kind == "f" else dtype)
            for n in lengths
        )
        if dtype.kind == "c":
            a, b = (run + 1j * rng.integers(low, high, len(run)) for run in (a, b))
        yield a, b


def broken_law(
    start: Sequence[Any],
    step: Function,
    merge: Function,
    finish: Function,
    commutative: bool,
    dtype: np.dtype[Any],
) -> tuple[str, str] | None:
    """Test a reducer's laws on samples. Returns a counterexample and a remedy, or None if all hold.

    Two states are compared by the results that `finish` gives for them.
    """

    def folded(*runs: Array) -> list[Array]:
        return _fold(np.concatenate(runs), start, step)

    def merged(left: list[Array], right: list[Array]) -> list[Array]:
        return _like(left, merge(left, right))

    def shown(state: list[Array]) -> Any:
        return np.asarray(finish(state)).tolist()

    def laws(a: Array, b: Array) -> Iterator[tuple[str, list[Array], str, list[Array], str]]:
        """For each law, yield two ways to compute a state, and a remedy in case they differ.

        Each way is a description followed by the state that it gives.
        """
        first, second, empty = a.tolist(), b.tolist(), folded(a[:0])
        yield (
            f"folding {first + second}", folded(a, b),
            f"merging the folds of {first} and {second}", merged(folded(a), folded(b)),
            "merge(a, b) must give the state of a's elements followed by b's.",
        )  # fmt: skip
        neutral = "The identity must be the state of no elements, which merge leaves no trace of."
        for pair in ((empty, folded(a)), (folded(a), empty)):
            yield (
                f"folding {first}",
                folded(a),
                "merging that with the identity",
                merged(*pair),
                neutral,
            )
        if commutative:
            remedy = "If the order of the elements matters, say commutative=False."
            yield (
                f"folding {first + second}",
                folded(a, b),
                f"folding {second + first}",
                folded(b, a),
                remedy,
            )

    with np.errstate(all="ignore"):
        results = np.abs([shown(folded(a, b)) for a, b in _samples(dtype)]).astype(float)
        tiny = 1e-7 * np.max(results, axis=0, where=np.isfinite(results), initial=0)
        for a, b in _samples(dtype):
            for one, expected, other, got, remedy in laws(a, b):
                if not np.allclose(
                    shown(got), shown(expected), rtol=1e-5, atol=tiny, equal_nan=True
                ):
                    cause = f"{one} gives {shown(expected)}, but {other} gives {shown(got)}"
                    return f"This reducer breaks one of its laws: {cause}.", remedy
    return None
