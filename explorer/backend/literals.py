"""Dtypes and numbers as C.

A float32 0.5 is 0.5f, since a bare 0.5 would make C compute in double. The least int64 is
INT64_MIN, since C reads its digits as a number that is too large, and only then negates it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from explorer.core.scalar.expr import DType


def part_dtype(dtype: DType) -> DType:
    """The dtype of a complex dtype's real and imaginary parts.

    A real dtype is returned as it is.
    """
    part: DType = dtype.type(0).real.dtype
    return part


def libm_suffix(dtype: DType) -> str:
    return "f" if part_dtype(dtype).itemsize == 4 else ""


def complex_maker(dtype: DType) -> str:
    """The name of the C macro that makes a complex number from its two parts.

    Writing x + y * I would not keep an infinity or the sign of a zero.
    """
    return f"CMPLX{libm_suffix(dtype).upper()}"


def c_type(dtype: DType) -> str:
    if dtype.kind == "c":
        return f"{c_type(part_dtype(dtype))} complex"
    return {"bool": "bool", "float32": "float", "float64": "double"}.get(
        dtype.name, f"{dtype.name}_t"
    )


def short_type(dtype: DType) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def c_literal(value: Any) -> str:
    dtype: DType = value.dtype
    if dtype.kind == "b":
        return str(bool(value)).lower()
    if dtype.kind == "c":
        return f"{complex_maker(dtype)}({c_literal(value.real)}, {c_literal(value.imag)})"
    if dtype.kind == "f":
        special = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}
        return special.get(str(value), str(value) + ("f" if dtype.itemsize == 4 else ""))
    if dtype.kind == "i" and dtype.itemsize >= 4 and value == np.iinfo(dtype).min:
        return f"{dtype.name.upper()}_MIN"
    if dtype.kind == "i" and dtype.itemsize >= 4 and value == np.iinfo(dtype).max:
        return f"{dtype.name.upper()}_MAX"
    return str(value) + ("u" if dtype.kind == "u" and dtype.itemsize >= 4 else "")
