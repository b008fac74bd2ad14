"""Printing a scalar expression, as the stages' text and diagrams show it.

An op that has a sign is written with it, and any other as a call: max(a * b + c, 0.0). Diagrams
and C are subclasses that spell names, signs and calls in their own ways.
"""

from __future__ import annotations

from explorer.core.index.notation import Binding, IndexNotation, Printed, bracket
from explorer.core.scalar.expr import (
    Apply,
    Const,
    Expr,
    IfNonEmpty,
    IndexValue,
    InRange,
    Load,
    Named,
    Var,
    unnamed,
)
from explorer.core.scalar.table import CAST, TABLE, Operator

SHORT_NAMES = {
    "maximum": "max",
    "minimum": "min",
    "absolute": "abs",
    "logical_not": "not",
    "conjugate": "conj",
}


class Notation(IndexNotation):
    def value(self, expr: Expr) -> str:
        return self.printed(expr)[0]

    def assignment(self, target: Expr, value: Expr) -> str:
        """Print an assignment, shortened where possible: `acc += x` for `acc = acc + x`."""
        match unnamed(value):
            case Apply(operands=(left, right)) as node if left is target:
                operator = self.operator(node)
                if operator and operator.sign in ("+", "-", "*", "/"):
                    return f"{self.value(target)} {operator.sign}= {self.value(right)}"
        return f"{self.value(target)} = {self.value(value)}"

    def printed(self, expr: Expr) -> Printed:
        match expr:
            case Const():
                text = self.literal(expr)
                return text, Binding.PREFIX if text.startswith("-") else Binding.ATOM
            case Var():
                return self.symbol(expr.symbol), Binding.ATOM
            case Load():
                return self.element(expr.tensor, expr.subscripts), Binding.ATOM
            case IndexValue():
                return self.printed_index(expr.index)
            case InRange():
                return self.in_range(expr)
            case Named():
                return self.printed(expr.value)
            case IfNonEmpty():
                return self.if_non_empty(expr)
        operator = self.operator(expr)
        if operator is None:
            return self.applied(expr)
        return self.joined(operator, [self.printed(operand) for operand in expr.operands])

    def literal(self, const: Const) -> str:
        return str(const.value)

    def in_range(self, test: InRange) -> Printed:
        index = self.index(test.index)
        if test.is_divisibility:
            return f"{index} {self.sign('==')} 0", Binding.COMPARISON
        if test.high is None:
            return f"{index} {self.sign('>=')} {self.index(test.low)}", Binding.COMPARISON
        low = "" if test.low is None else f"{self.index(test.low)} {self.sign('<=')} "
        return f"{low}{index} {self.sign('<')} {self.index(test.high)}", Binding.COMPARISON

    def if_non_empty(self, node: IfNonEmpty) -> Printed:
        test = f"{self.index(node.extent)} {self.sign('>')} 0"
        return f"({self.value(node.value)} if {test} else 0)", Binding.ATOM

    def operator(self, node: Apply) -> Operator | None:
        return TABLE[node.op].written if node.op in TABLE else None

    def applied(self, node: Apply) -> Printed:
        name = node.dtype.name if node.op == CAST else SHORT_NAMES.get(node.op, node.op)
        return self.call(name, map(self.value, node.operands)), Binding.ATOM

    def joined(self, operator: Operator, operands: list[Printed]) -> Printed:
        """Print an operator with its operands.

        Brackets keep the tree's exact shape, since a + (b + c) is not (a + b) + c in floats.
        """
        sign, binding = self.sign(operator.sign), operator.binding
        if binding is Binding.PREFIX:
            return sign + bracket(operands[0], Binding.ATOM), binding
        if binding >= Binding.SUM:
            left = bracket(operands[0], binding)
            right = bracket(operands[1], binding + 1)
        else:
            if operator.sign in ("and", "or", "&&", "||"):
                needed = Binding.COMPARISON
            elif binding is Binding.LOGIC:  # Few readers know how tightly & or << binds.
                needed = Binding.ATOM
            else:
                needed = Binding.SUM
            left, right = (bracket(operand, needed) for operand in operands)
        return f"{left} {sign} {right}", binding
