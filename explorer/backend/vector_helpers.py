"""The types, macros and helpers of vector code. Each is defined in the file on first use.

    f32x8                        a vector of eight floats
    F32X8(x[i])                  the eight elements from x[i] on, as one vector
    SELECT_F32X8(holds, a, b)    a in the lanes where a comparison holds, and b in the others
    FMA_F32X8(a, b, c)           a * b + c, rounded once

`core/scalar/exponential.py` explains the exp.
"""

from __future__ import annotations

from string import Template

import numpy as np

from explorer.backend.literals import c_literal, c_type, short_type
from explorer.backend.multiply_add import vector_macro
from explorer.core.scalar.exponential import constants
from explorer.core.scalar.expr import DType

EXP = Template("""\
/* exp(x) = 2^n * exp(r), where x = n * ln 2 + r. It overflows and underflows as exp does. */
static inline void polynomial_exp_$T($T *lanes)
{
    $T x = *lanes;
    x = $SELECT(x < $LOWEST, $LOWEST - ($T){0}, x);
    x = $SELECT(*lanes > $HIGHEST, $HIGHEST - ($T){0}, x);
    const $T rounded = $ROUNDED;  /* n is now its lowest bits */
    const $T n = rounded - $ROUNDER;
    const $T r = $REST;
$SERIES
    const $U biased = ($U)rounded - $OFFSET;  /* n, plus twice the exponent's bias */
    const $U half = biased >> 1;
    *lanes = series * ($T)(half << $FRACTION) * ($T)((biased - half) << $FRACTION);
}""")


def integers_like(dtype: DType, kind: str = "i") -> DType:
    return np.dtype(f"{kind}{dtype.itemsize}")


class Vectors:
    """Defines the C types, macros and helpers for vectors of one width, and returns their names."""

    def __init__(self, width: int, definitions: dict[str, str]) -> None:
        self.width = width
        self.definitions = definitions

    def type(self, dtype: DType) -> str:
        element = np.dtype("uint8") if dtype.kind == "b" else dtype
        name = f"{short_type(element)}x{self.width}"
        size = element.itemsize
        layout = f"vector_size({self.width * size}), aligned({size}), may_alias"
        self.definitions[name] = f"typedef {c_type(element)} {name} __attribute__(({layout}));"
        return name

    def in_memory(self, dtype: DType) -> str:
        vector = self.type(dtype)
        self.definitions[vector.upper()] = (
            f"/* The {self.width} elements that start at a cell, as one vector. */\n"
            f"#define {vector.upper()}(cell) (*({vector} *)&(cell))"
        )
        return vector.upper()

    def select(self, dtype: DType) -> str:
        vector, mask = self.type(dtype), self.type(integers_like(dtype))
        macro = f"SELECT_{vector.upper()}"
        self.definitions[macro] = (
            "/* A comparison sets every bit of the lanes where it holds. */\n"
            f"#define {macro}(holds, a, b) \\\n"
            f"    (({vector})((({mask})(holds) & ({mask})(a)) | (~({mask})(holds) & ({mask})(b))))"
        )
        return macro

    def multiply_add(self, dtype: DType, *operands: str) -> str:
        vector = self.type(dtype)
        macro = f"FMA_{vector.upper()}"
        self.definitions[macro] = vector_macro(macro, vector, dtype, self.width)
        return f"{macro}({', '.join(operands)})"

    def exp(self, dtype: DType, fuses: bool) -> str:
        """Define the C function that replaces each lane by its exp, and return its name.

        It takes a pointer, since how a wide vector is passed depends on the processor.
        """
        known = constants(dtype)
        info = np.finfo(dtype)
        vector = self.type(dtype)

        def step(a: str, b: str, c: str) -> str:
            if fuses:
                return self.multiply_add(dtype, a, b, c)
            return f"{a} * {b} + ({c})" if " " in c else f"{a} * {b} + {c}"

        head, tail = map(c_literal, known.ln2)
        reduced = f"x - n * {head} - n * {tail}"
        if fuses:
            reduced = step("-n", tail, step("-n", head, "x"))
        first, *rest = (step(c_literal(odd), "r", c_literal(even)) for odd, even in known.pairs)
        series = [f"{vector} series = {first};"]
        series += [f"series = {step('series', '(r * r)', pair)};" for pair in rest]
        offset = int(known.rounder.view(integers_like(dtype))) - 2 * (info.maxexp - 1)
        text = EXP.substitute(
            T=vector,
            U=self.type(integers_like(dtype, "u")),
            SELECT=self.select(dtype),
            LOWEST=c_literal(known.lowest),
            HIGHEST=c_literal(known.highest),
            ROUNDED=step("x", c_literal(known.log2_e), c_literal(known.rounder)),
            ROUNDER=c_literal(known.rounder),
            REST=reduced,
            SERIES="\n".join(f"    {line}" for line in series),
            OFFSET=f"{offset:#x}u",
            FRACTION=info.nmant,
        )
        self.definitions[name := f"polynomial_exp_{vector}"] = text
        return name
