"""An index that a learner has made with sympy's operators, in our own functions.

(i + 1) % 4    is sympy's Mod,     and becomes Rem(i + 1, 4)
i // 2         is floor(i/2),      and becomes FloorDiv(i, 2)
"""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
import sympy

from explorer.core.index.arithmetic import (
    FloorDiv,
    Index,
    IndexFunction,
    Loaded,
    Max,
    Min,
    Rem,
    as_index,
    is_quasi_affine,
)
from explorer.errors import UnsupportedError


def imported(value: Any) -> Index:
    def converted(part: Any) -> Index:
        match part:
            case int() | np.integer() | sympy.Integer() | sympy.Symbol():
                return as_index(part)
            case Loaded():
                return Loaded.of(part.tensor, map(converted, part.subscripts))
            case sympy.Add() | sympy.Mul() | IndexFunction():
                return part.func(*map(converted, part.args))
            case sympy.Min() | sympy.Max():
                return reduce(Min if part.func is sympy.Min else Max, map(converted, part.args))
            case sympy.Mod(args=(x, divisor)) if divisor.is_positive:
                return Rem(converted(x), converted(divisor))
            case sympy.floor(args=(fraction,)):
                return FloorDiv(*map(converted, fraction.as_numer_denom()))
        raise refusal

    refusal = UnsupportedError(
        f"{value} cannot be a subscript or an extent.",
        "Add and subtract loop variables and sizes, and use *, // and % with whole numbers.",
    )
    if not is_quasi_affine(index := converted(value)):
        raise refusal
    return index
