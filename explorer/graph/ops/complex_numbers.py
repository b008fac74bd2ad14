"""Taking complex numbers apart, and putting them together.

    z.real           y[i] = real(z[i])
    np.angle(z)      y[i] = arctan2(imag(z[i]), real(z[i]))

Arithmetic needs nothing here: complex is one more kind of dtype in the scalar table.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from explorer.core.scalar import typing
from explorer.core.scalar.parts import from_parts
from explorer.graph.build import called, tensor_of, without_weakness
from explorer.graph.ops.elementwise import astype, elementwise
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer, implements


def _part(function: Callable[..., Any], z: Tracer) -> Tracer:
    name = function.__name__
    result = elementwise(name, function, [z], partial(typing.apply, name))
    result.weak = z.weak
    return result if z.is_scalar else result.perhaps_viewing(z)


@implements(np.real)
def real(val: Any) -> Tracer:
    z = tensor_of(val)
    return _part(np.real, z) if z.dtype.kind == "c" else z


@implements(np.imag)
def imag(val: Any) -> Tracer:
    z = tensor_of(val)
    if z.dtype.kind == "c":
        return _part(np.imag, z)
    zeros = called("imag", np.zeros_like(z))
    zeros.weak, zeros.is_scalar = z.weak, z.is_scalar
    zeros.read_only = "" if z.is_scalar else "imag"
    return zeros


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Tracer:
    x = without_weakness(z)
    radians = np.arctan2(imag(x) if x.dtype.kind == "c" else 0, real(x))
    return called("angle", radians * (180 / math.pi) if deg else radians)


@implements(np.iscomplexobj)
def iscomplexobj(x: Any) -> bool:
    return tensor_of(x).dtype.kind == "c"


@implements(np.isrealobj)
def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


def joined(real: Any, imag: Any) -> Tracer:
    """The complex numbers that have these floats as their parts."""
    return elementwise("complex", from_parts, [real, imag], partial(typing.apply, "complex"))


@implements(complex)
def python_complex(real: Any = 0, imag: Any = None) -> Tracer:
    """complex(x) and complex(x, y), which give a Python number."""
    parts = [tensor_of(x) for x in (real, imag) if x is not None]
    if any(x.ndim or (x.dtype.kind == "c" and len(parts) > 1) for x in parts):
        refuse("complex() takes one number, or two real ones.", "Write x + 1j * y.")
    if imag is None:
        number = astype(parts[0], np.complex128)
    else:
        number = joined(*(astype(x, np.float64, copy=False) for x in parts))
    number.weak = number.is_scalar = True
    return number


def on_each_part(function: Callable[[Tracer], Any], z: Tracer) -> Any:
    """A function of floats, applied to a real array or to both parts of a complex one."""
    return joined(function(real(z)), function(imag(z))) if z.dtype.kind == "c" else function(z)


def squared_magnitude(z: Any) -> Any:
    """abs(z) ** 2, without a square root."""
    return np.square(z.real) + np.square(z.imag) if z.dtype.kind == "c" else z * z
