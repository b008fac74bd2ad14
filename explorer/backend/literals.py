"""Dtypes and numbers as C.

A float32 0.5 is 0.5f, since a bare 0.5 would make C compute in double. The least int64 is
INT64_MIN, since C reads its digits as a number that is too large, and only then negates it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from explorer.scalar.expr import DType


def c_type(dtype: DType) -> str:
    return {"bool": "bool", "float32": "float", "float64": "double"}.get(
        dtype.name, f"{dtype.name}_t"
    )


def short_type(dtype: DType) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def c_literal(value: Any) -> str:
    dtype: DType = value.dtype
    if dtype.kind == "b":
        return str(bool(value)).lower()
    if dtype.kind == "f":
        special = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}
        return special.get(str(value), str(value) + ("f" if dtype.itemsize == 4 else ""))
    if dtype.kind == "i" and dtype.itemsize >= 4 and value == np.iinfo(dtype).min:
        return f"{dtype.name.upper()}_MIN"
    if dtype.kind == "i" and dtype.itemsize >= 4 and value == np.iinfo(dtype).max:
        return f"{dtype.name.upper()}_MAX"
    return str(value) + ("u" if dtype.kind == "u" and dtype.itemsize >= 4 else "")
