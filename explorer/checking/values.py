"""Seeded arrays, each kind made to expose what random floats do not."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from explorer.core.scalar.expr import Array, DType
from explorer.core.scalar.parts import from_parts

BEYOND_EXP = 1000, -1000
"""Finite, but exp overflows on one and underflows on the other."""
SPECIAL_FLOATS = (*BEYOND_EXP, np.nan, np.inf, -np.inf)
Shape = tuple[int, ...]
Values = Callable[[np.random.Generator, Shape, DType], Array]


def _complex(values: Values, rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    """A complex array whose real and imaginary parts are each drawn from `values` as floats."""
    real, imag = (values(rng, shape, np.finfo(dtype).dtype) for _ in range(2))
    return np.asarray(from_parts(real, imag))


def ordinary(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    if dtype.kind == "c":
        return _complex(ordinary, rng, shape, dtype)
    if dtype.kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(0, 2 if dtype.kind == "b" else 3, shape).astype(dtype)


def small_integers(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    """Integers between -3 and 3: full of ties and zeros, and exact, so rounding hides no fault."""
    if dtype.kind == "c":
        return _complex(small_integers, rng, shape, dtype)
    low, high = {"b": (0, 2), "u": (0, 4)}.get(dtype.kind, (-3, 4))
    return rng.integers(low, high, shape).astype(dtype)


def extremes(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    """A few special values among ordinary ones, so that some results are still numbers."""
    if dtype.kind == "c":
        return _complex(extremes, rng, shape, dtype)
    values = small_integers(rng, shape, dtype)
    if dtype.kind != "b" and values.size:
        special = (
            SPECIAL_FLOATS if dtype.kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
        )
        count = min(len(special), (values.size + 1) // 2)
        chosen = rng.permutation(np.array(special, dtype))[:count]
        values.flat[rng.choice(values.size, count, replace=False)] = chosen
    return values


def holding(special: float) -> Values:
    """Makes small integers, with this value in one cell of a float array."""

    def values(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
        array = small_integers(rng, shape, dtype)
        if dtype.kind == "f" and array.size:
            array.flat[rng.integers(array.size)] = special
        return array

    return values


def many_extremes(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    """As `extremes`, but with special values all through, as a function may read only a part."""
    size = math.prod(shape)
    pieces = np.array_split(np.arange(size), math.isqrt(size) // 16 + 1)
    return np.concatenate([extremes(rng, piece.shape, dtype) for piece in pieces]).reshape(shape)


def _converted(values: Array, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        if dtype.kind in "iu":  # Halved, because float64 rounds the largest 64-bit integers up.
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            values = np.clip(np.rint(values), low, high if dtype.itemsize < 8 else high // 2)
        return np.asarray(values > 0 if dtype.kind == "b" else values).astype(dtype)


def nearly_all_ones(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    """1 or -1, with up to three 2s, so a long product neither vanishes nor overflows."""
    values = rng.choice([-1.0, 1.0], shape) if dtype.kind in "ifc" else np.ones(shape)
    values.flat[rng.integers(max(values.size, 1), size=min(values.size, 3))] = 2
    return _converted(values, dtype)


def never_one(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    """All -1 for floats and all 3 for integers, so a product changes if one factor is left out."""
    return np.full(shape, -1 if dtype.kind in "fc" else 3).astype(dtype)


def nearly_all_zeros(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    values = np.zeros(shape)
    values.flat[rng.integers(max(values.size, 1), size=min(values.size, int(rng.integers(3))))] = 1
    return _converted(values, dtype)


def positive(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    """Floats from 0.1 to 1, where log, sqrt and arcsin are all defined, or integers from 1 to 9."""
    return _converted(rng.uniform(0.1, 1, shape) * (9 if dtype.kind in "iu" else 1), dtype)


def scaled(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    """Values around one random centre, so that a sum or a mean is far from zero too."""
    centre = rng.choice([-1, 1]) * 10 ** rng.uniform(-2 if dtype.kind in "fc" else 0, 3)
    return _converted(centre * rng.normal(1, 0.5, shape), dtype)


def spread(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    """Values of both signs, scaled by one random magnitude or by a different one for each cell."""
    sizes = 10 ** rng.uniform(-1 if dtype.kind in "fc" else 0, 2, shape if rng.integers(2) else ())
    return _converted(sizes * rng.standard_normal(shape), dtype)


def near(constants: Sequence[float]) -> Values:
    """Makes values at and on both sides of each of the constants, since any may be a threshold."""
    with np.errstate(all="ignore"):
        c = np.array([1.0, *constants])
        pool = np.concatenate([c, c - 1, c + 1, c / 2, c * 2, c * 1.001, c * 0.999, -c])
    return lambda rng, shape, dtype: _converted(rng.choice(pool, shape), dtype)
