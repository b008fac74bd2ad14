"""exp without a call to libm, so that all the lanes of a vector can take it at once.

    x = n * ln 2 + r            with n whole, so that |r| <= 0.35
    exp(x) = 2**n * exp(r)      a short Taylor series gives exp(r), and 2**n is only an exponent

x is first clamped to just beyond the range that the dtype can hold, and 2**n is applied in two
halves. So the last multiplication overflows, or underflows gradually, just as exp would. A NaN
passes every step untouched.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np

POLYNOMIAL_EXP = "polynomial_exp"


@dataclass(frozen=True)
class Constants:
    lowest: Any
    highest: Any
    log2_e: Any
    ln2: tuple[Any, Any]
    """ln 2 as the sum of two floats. The first has so few bits that n times it is exact."""
    rounder: Any
    """A number so large that adding it and then subtracting it rounds a float to a whole number."""
    pairs: tuple[tuple[Any, Any], ...]
    """The Taylor coefficients in pairs, from the highest power down.

    The pairs can be evaluated independently, which shortens the chain of dependent operations.
    """


@cache
def constants(dtype: np.dtype[Any]) -> Constants:
    info, number = np.finfo(dtype), dtype.type
    grain = 2.0 ** -(info.nmant - info.nexp - 1)
    head = round(math.log(2) / grain) * grain
    degree = next(
        n for n in range(1, 20, 2) if 0.35 ** (n + 1) / math.factorial(n + 1) < info.eps / 4
    )
    return Constants(
        number(math.floor(math.log(info.smallest_subnormal) - math.log(2))),
        number(math.ceil(math.log(info.max))),
        number(1 / math.log(2)),
        (number(head), number(Decimal(2).ln() - Decimal(head))),
        number(3 << (info.nmant - 1)),
        tuple(
            (number(1 / math.factorial(n)), number(1 / math.factorial(n - 1)))
            for n in range(degree, 0, -2)
        ),
    )


def polynomial_exp(x: Any) -> Any:
    """Compute exp(x) in NumPy, by the same steps as the generated C."""
    known = constants(x.dtype)
    x = np.clip(x, known.lowest, known.highest)
    n = (x * known.log2_e + known.rounder) - known.rounder
    r = x - n * known.ln2[0] - n * known.ln2[1]
    series, *rest = (odd * r + even for odd, even in known.pairs)
    for pair in rest:
        series = series * (r * r) + pair
    return np.ldexp(series, np.nan_to_num(n).astype(np.int32))
