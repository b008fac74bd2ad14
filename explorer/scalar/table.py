"""The scalar ops, one row each.

A row's name is its NumPy function, which is both its meaning and its type rule. Its C is
given per kind of dtype: b(ool), i(nteger), u(nsigned), f(loat). Where C's own operator means
something else (signed overflow, division by zero, NaN in a maximum) the C is a small helper.

In C text, $T is the C type, $U an unsigned type at least as wide as both it and int, $BITS its
width, and $F the suffix of its libm functions.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from explorer.index.notation import Binding


@dataclass(frozen=True)
class Operator:
    sign: str
    binding: Binding


@dataclass(frozen=True)
class Libm:
    function: str


@dataclass(frozen=True)
class Helper:
    """The body of a static C function of a and b, and why it is needed."""

    why: str
    body: str


@dataclass(frozen=True)
class Unchanged:
    """The result is the operand."""


CText = Operator | Libm | Helper | Unchanged


@dataclass(frozen=True)
class ScalarOp:
    name: str
    c: Mapping[str, CText]
    written: Operator | None = None
    ulps: int = 0
    """How many last places libm and NumPy may differ by."""

    @property
    def ufunc(self) -> np.ufunc:
        function: np.ufunc = getattr(np, self.name)
        return function

    def c_for(self, kind: str) -> CText:
        return next(text for kinds, text in self.c.items() if kind in kinds)


def _arithmetic(name: str, sign: str, binding: Binding, on_bools: str = "") -> ScalarOp:
    operator = Operator(sign, binding)
    wrapping = Helper("wraps around on overflow", f"return ($T)(($U)a {sign} ($U)b);")
    bools = {"b": Operator(on_bools, Binding.LOGIC)} if on_bools else {}
    return ScalarOp(name, {"f": operator, "iu": wrapping, **bools}, operator)


def _infix(name: str, sign: str, binding: Binding, written: str = "") -> ScalarOp:
    return ScalarOp(name, {"biuf": Operator(sign, binding)}, Operator(written or sign, binding))


def _bitwise(name: str, sign: str, on_bools: str) -> ScalarOp:
    operator = Operator(sign, Binding.LOGIC)
    return ScalarOp(name, {"iu": operator, "b": Operator(on_bools, Binding.LOGIC)}, operator)


def _extreme(name: str, sign: str, on_bools: str, ignores_nan: bool = False) -> ScalarOp:
    why, nan = (
        ("ignores a NaN", "b")
        if ignores_nan
        else ("lets a NaN win, which alone differs from itself", "a")
    )
    return ScalarOp(
        name,
        {
            "f": Helper(why, f"return a {sign} b || {nan} != {nan} ? a : b;"),
            "iu": Helper("", f"return a {sign} b ? a : b;"),
            "b": Operator(on_bools, Binding.LOGIC),
        },
    )


def _libm(name: str, function: str = "", ulps: int = 8) -> ScalarOp:
    return ScalarOp(name, {"f": Libm(function or name), "biu": Unchanged()}, ulps=ulps)


def _classify(name: str, for_integers: str) -> ScalarOp:
    return ScalarOp(
        name,
        {
            "f": Helper("", f"return {name}(a);"),
            "biu": Helper("never depends on an integer", f"(void)a;\nreturn {for_integers};"),
        },
    )


FLOOR_DIVIDE = {
    "i": Helper(
        "rounds down, gives 0 for a zero divisor, and wraps",
        "if (b == 0) return 0;\n"
        "if (b == -1) return ($T)(0 - ($U)a);\n"
        "return ($T)(a / b - (a % b != 0 && (a < 0) != (b < 0)));",
    ),
    "u": Helper("gives 0 for a zero divisor", "return b == 0 ? 0 : ($T)(a / b);"),
    "f": Helper(
        "starts from the exact remainder, so 1.0 // 0.1 is 9",
        "if (b == 0) return a / b;\n"
        "const $T rest = fmod$F(a, b);\n"
        "const $T quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));\n"
        "const $T whole = floor$F(quotient);\n"
        "return quotient - whole > 0.5$F ? whole + 1 : whole;",
    ),
}
TAKE_DIVISORS_SIGN = "return rest != 0 && (rest < 0) != (b < 0) ? ($T)(rest + b) : rest;"
REMAINDER = {
    "i": Helper(
        "has the divisor's sign, and is 0 for a zero divisor",
        f"if (b == 0 || b == -1) return 0;\nconst $T rest = ($T)(a % b);\n{TAKE_DIVISORS_SIGN}",
    ),
    "u": Helper("gives 0 for a zero divisor", "return b == 0 ? 0 : ($T)(a % b);"),
    "f": Helper("has the divisor's sign", f"const $T rest = fmod$F(a, b);\n{TAKE_DIVISORS_SIGN}"),
}
INTEGER_POWER = Helper(
    "wraps around on overflow",
    "$U result = 1, base = ($U)a;\n"
    "for (; b > 0; b /= 2, base *= base)\n"
    "    if (b % 2) result *= base;\n"
    "return ($T)result;",
)
LOGADDEXP = Helper(
    "does not overflow",
    "if (a == b) return a + log$F(2);\nreturn (a > b ? a : b) + log1p$F(exp$F(-fabs$F(a - b)));",
)
SHIFTS_OUT = "shifts every bit out when b is too large"
MINUS = Operator("-", Binding.PREFIX)
NOT = Operator("!", Binding.PREFIX)

ROWS = [
    _arithmetic("add", "+", Binding.SUM, on_bools="||"),
    _arithmetic("subtract", "-", Binding.SUM),
    _arithmetic("multiply", "*", Binding.PRODUCT, on_bools="&&"),
    _infix("divide", "/", Binding.PRODUCT),
    ScalarOp("floor_divide", FLOOR_DIVIDE, Operator("//", Binding.PRODUCT)),
    ScalarOp("remainder", REMAINDER, Operator("%", Binding.PRODUCT)),
    ScalarOp("power", {"f": Libm("pow"), "iu": INTEGER_POWER}, ulps=8),
    ScalarOp(
        "negative",
        {"f": MINUS, "iu": Helper("wraps around on overflow", "return ($T)(0 - ($U)a);")},
        MINUS,
    ),
    ScalarOp("positive", {"iuf": Unchanged()}),
    ScalarOp(
        "absolute",
        {
            "f": Libm("fabs"),
            "i": Helper("wraps around on overflow", "return a < 0 ? ($T)(0 - ($U)a) : a;"),
            "bu": Unchanged(),
        },
    ),
    ScalarOp(
        "sign",
        {
            "if": Helper("", "return a > 0 ? 1 : a < 0 ? -1 : a;"),
            "u": Helper("", "return a != 0;"),
        },
    ),
    _extreme("maximum", ">", on_bools="||"),
    _extreme("minimum", "<", on_bools="&&"),
    _extreme("fmax", ">", on_bools="||", ignores_nan=True),
    _extreme("fmin", "<", on_bools="&&", ignores_nan=True),
    _infix("less", "<", Binding.COMPARISON),
    _infix("less_equal", "<=", Binding.COMPARISON),
    _infix("greater", ">", Binding.COMPARISON),
    _infix("greater_equal", ">=", Binding.COMPARISON),
    _infix("equal", "==", Binding.COMPARISON),
    _infix("not_equal", "!=", Binding.COMPARISON),
    _infix("logical_and", "&&", Binding.LOGIC, written="and"),
    _infix("logical_or", "||", Binding.LOGIC, written="or"),
    _infix("logical_xor", "!=", Binding.LOGIC, written="xor"),
    ScalarOp("logical_not", {"b": NOT}),
    _bitwise("bitwise_and", "&", on_bools="&&"),
    _bitwise("bitwise_or", "|", on_bools="||"),
    _bitwise("bitwise_xor", "^", on_bools="!="),
    ScalarOp(
        "invert", {"iu": Helper("", "return ($T)~a;"), "b": NOT}, Operator("~", Binding.PREFIX)
    ),
    ScalarOp(
        "left_shift",
        {"iu": Helper(SHIFTS_OUT, "return ($U)b < $BITS ? ($T)(($U)a << b) : 0;")},
        Operator("<<", Binding.LOGIC),
    ),
    ScalarOp(
        "right_shift",
        {
            "i": Helper(SHIFTS_OUT, "return ($T)(a >> (($U)b < $BITS ? b : $BITS - 1));"),
            "u": Helper(SHIFTS_OUT, "return b < $BITS ? ($T)(a >> b) : 0;"),
        },
        Operator(">>", Binding.LOGIC),
    ),
    _classify("isnan", for_integers="false"),
    _classify("isinf", for_integers="false"),
    _classify("isfinite", for_integers="true"),
    *(_libm(name, ulps=0) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "fabs")),
    *map(_libm, ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "hypot")),
    *map(_libm, ("sin", "cos", "tan", "sinh", "cosh", "tanh")),
    *(_libm(f"arc{name}", f"a{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "tanh")),
    ScalarOp("logaddexp", {"f": LOGADDEXP}, ulps=8),
]
TABLE = {row.name: row for row in ROWS}

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")

# Two ops are not ufuncs: cast(x), and select(condition, a, b), which evaluates both a and b.
CAST = "cast"
SELECT = "select"
