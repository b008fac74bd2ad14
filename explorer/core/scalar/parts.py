"""Complex numbers as their two real parts, on NumPy's scalars and arrays alike.

`x + 1j * y` is not the number with the parts x and y: it multiplies, and 0 * inf is NaN.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np


def from_parts(real: Any, imag: Any) -> Any:
    shape = np.broadcast_shapes(np.shape(real), np.shape(imag))
    number = np.empty(shape, np.result_type(real, imag, 1j))
    number.real, number.imag = real, imag
    return number[()]


def by_parts(function: Callable[..., Any], *values: Any) -> Any:
    """A function of real numbers, applied to the real parts and to the imaginary ones."""
    if not np.iscomplexobj(values[0]):
        return function(*values)
    return from_parts(function(*map(np.real, values)), function(*map(np.imag, values)))


def unfused_multiply(a: Any, b: Any) -> Any:
    """Multiply complex numbers with no fused multiply-add.

    Each of the four real products is rounded, as when NumPy multiplies two scalars.
    """
    return from_parts(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)
