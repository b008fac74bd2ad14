"""Exercises for notebook 12: three passes, each with more cases to leave alone than the last."""

from dataclasses import replace
from typing import Any

import numpy as np

import explorer as ex
from explorer.course.cases import Case
from explorer.course.rewrites import PassTest, rewrite
from explorer.course.rules import Rule
from explorer.rewriting import Apply, Const, Slot, Var, apply, depends_on, each_expression

FLOATS = np.array([-7.5, -1, 0, 2, 9])
INTEGERS = np.array([-9, -8, -1, 0, 5, 16, 23])
BYTES = np.array([[2, 128]], "uint8")
MATRIX, SCALES = np.arange(12).reshape(3, 4) - 5, np.array([2, -3, 7])


def _runs(op: str, most: int) -> Rule:
    def rule(low: ex.Lowering, case: Case) -> str | None:
        count = low.cost(*case).ops.get(op, 0)
        return f"{op} runs {count} times here, and {most} would do" if count > most else None

    return rule


@rewrite(
    trials=[
        PassTest(lambda x: x**3, [FLOATS], [_runs("power", 0)]),
        PassTest(lambda x: (x + 1) ** 3 - x**3, [INTEGERS], [_runs("power", 0)]),
        PassTest(lambda x: x**4 + x * 3, [FLOATS]),
        PassTest(lambda x: 3**x, [FLOATS]),
    ],
    hints=[
        'Print the nest\'s expression, as above. x ** 3 is Apply("power", [x, Const(3)]).',
        'apply("multiply", a, b) takes two operands, so use it twice.',
    ],
)
def cubes(nest: Any) -> Any:
    """The rule never asks what x is, so it serves a load and a whole formula alike."""

    def rule(expression: Any) -> Any:
        match expression:
            case Apply("power", [x, Const(3)]):
                return apply("multiply", apply("multiply", x, x), x)

    return each_expression(nest, rule)


@rewrite(
    trials=[
        PassTest(lambda x: x // 8, [INTEGERS], [_runs("floor_divide", 0)]),
        PassTest(lambda x: x % 4, [INTEGERS], [_runs("remainder", 0)]),
        PassTest(lambda x: x // 6 + x % 12, [INTEGERS]),
        PassTest(lambda x: x // -4 + x % -4, [INTEGERS]),
        PassTest(lambda x: x // 0 + x % 0, [INTEGERS]),
        PassTest(lambda x: 8 // x + x % x, [INTEGERS]),
        PassTest(lambda x: x // 2 + x % 2, [FLOATS]),
        PassTest(lambda x: x // 128, [INTEGERS.astype("uint8")], [_runs("floor_divide", 0)]),
    ],
    hints=[
        'The ops are "floor_divide", "remainder", "right_shift" and "bitwise_and".',
        "Leave floats alone, and every divisor but 1, 2, 4, 8 and so on. Think of -4, and of 0.",
        "If c is a power of two, then k is int(c).bit_length() - 1.",
    ],
)
def shifts(nest: Any) -> Any:
    """A shift rounds down, as NumPy's // does. C's / does not, so a C compiler must add a fix."""

    def rule(expression: Any) -> Any:
        match expression:
            case Apply(op, [x, Const(c)]) if x.dtype.kind in "iu":
                k = int(c).bit_length() - 1
                if op == "floor_divide" and c == 2**k:
                    return apply("right_shift", x, k)
                if op == "remainder" and c == 2**k:
                    return apply("bitwise_and", x, 2**k - 1)

    return each_expression(nest, rule)


def _from_five(x: Any, s: Any) -> Any:
    reads = [(x, lambda i, j: (i, j)), (s, lambda i, j: (i,))]
    return ex.map_reduce(
        lambda acc, a, b: acc + a * b, 5, reads=reads, output={"i": 3}, reduce={"j": 4}
    )


@rewrite(
    trials=[
        PassTest(lambda x, s: (x * s[:, None]).sum(1), [MATRIX, SCALES], [_runs("multiply", 3)]),
        PassTest(
            lambda x, s: (s[:, None] * x).sum(1) + 1, [MATRIX, SCALES], [_runs("multiply", 3)]
        ),
        PassTest(lambda x, s: s @ x, [MATRIX, SCALES]),
        PassTest(lambda x, s: (x * s[:, None]).max(1), [MATRIX, SCALES]),
        PassTest(lambda x, s: (x * s[:, None]).max(1), [BYTES, BYTES[:, 0]]),
        PassTest(lambda x, s: (x * s[:, None]).sum(), [MATRIX, SCALES]),
        PassTest(_from_five, [MATRIX, SCALES]),
        PassTest(lambda x: np.cumsum(x * x, axis=1), [MATRIX]),
        PassTest(lambda x, s: (x * s[:, None]).sum(1), [MATRIX * 1.0, np.array([2, np.inf, 7])]),
    ],
    hints=[
        "Start from root_last. The step to match is acc + term * factor, and either operand of "
        "the product may be the factor.",
        "The factor may depend only on output loops. And is (5 + a + b) * s equal to "
        "5 + a * s + b * s?",
        "In floats, (1 - 2) * inf is not 1 * inf - 2 * inf. Test acc.dtype.kind.",
    ],
)
def factored(nest: Any) -> Any:
    """Integers distribute even when they overflow. Floats do not, so C compilers need a flag."""
    inner = [loop for loop in nest.loops if loop.role != "output"]

    def is_shared(factor: Any) -> Any:
        return factor.dtype.kind in "iu" and not any(depends_on(factor, x) for x in inner)

    match nest.slots:
        case [Slot(acc, Const(0), Apply("add", [Var(), Apply("multiply", [a, b])])) as slot]:
            term, factor = (b, a) if is_shared(a) else (a, b)
            if is_shared(factor):
                scaled = apply("multiply", acc, factor)
                nest = each_expression(nest, lambda x: scaled if x is acc else None)
                return replace(nest, slots=[replace(slot, step=apply("add", acc, term))])
    return nest
