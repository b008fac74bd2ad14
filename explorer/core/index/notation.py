"""Printing an index. Plain text, LaTeX, diagrams and C differ only in a few methods.

Each piece of text comes with how tightly it binds, so that brackets go only where they are needed:
`i + 1` binds as a sum, and so is bracketed inside the product `4*(i + 1)`.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum

import sympy

from explorer.core.index.arithmetic import (
    ONE,
    FloorDiv,
    Index,
    IndexFunction,
    Loaded,
    Offset,
    Rem,
    Symbol,
    linear_terms,
)


class Binding(IntEnum):
    """The precedence of a printed expression, from the loosest to the tightest."""

    CHOICE = 0
    LOGIC = 1
    COMPARISON = 2
    SUM = 3
    PRODUCT = 4
    PREFIX = 5
    ATOM = 6


Printed = tuple[str, Binding]


def bracket(printed: Printed, needed: int) -> str:
    text, binding = printed
    return text if binding >= needed else f"({text})"


def _place_in_sum(term: Index, factor: int) -> tuple[object, ...]:
    is_offset = isinstance(term, Offset)
    return factor < 0, not is_offset, not term.is_Mul, -abs(factor), sympy.default_sort_key(term)


class IndexNotation:
    """Prints an index as plain text, which is also valid Python."""

    times = "*"

    def sign(self, text: str) -> str:
        """Print an operator or other fixed text. A subclass may escape or respell it."""
        return text

    def name(self, text: str) -> str:
        """Print a name that the learner chose. A subclass may escape or respell it."""
        return text

    def symbol(self, symbol: Symbol) -> str:
        return self.name(symbol.name)

    def call(self, function: str, arguments: Iterable[str]) -> str:
        return f"{function}({', '.join(arguments)})"

    def element(self, tensor: str, subscripts: Iterable[Index]) -> str:
        inside = self.indices(subscripts)
        return f"{self.name(tensor)}[{inside}]" if inside else self.name(tensor)

    def indices(self, indices: Iterable[Index]) -> str:
        return ", ".join(map(self.index, indices))

    def index(self, index: Index) -> str:
        return self.printed_index(index)[0]

    def operand(self, index: Index) -> str:
        return bracket(self.printed_index(index), Binding.ATOM)

    def division(self, index: FloorDiv | Rem) -> Printed:
        sign = "//" if isinstance(index, FloorDiv) else "%"
        return f" {sign} ".join(map(self.operand, index.args)), Binding.PRODUCT

    def function(self, index: Index) -> str:
        return self.call(type(index).__name__.lower(), map(self.index, index.args))

    def printed_index(self, index: Index) -> Printed:
        match index:
            case sympy.Integer():
                return str(index), Binding.ATOM if index >= 0 else Binding.PREFIX
            case sympy.Symbol():
                return self.symbol(index), Binding.ATOM
            case sympy.Add():
                return self._sum(index), Binding.SUM
            case sympy.Mul() if index.args[0] == -1:
                return "-" + self.times.join(map(self._factor, index.args[1:])), Binding.PRODUCT
            case sympy.Mul():
                return self.times.join(map(self._factor, index.args)), Binding.PRODUCT
            case sympy.Pow():
                return self._factor(index), Binding.PRODUCT
            case FloorDiv() | Rem():
                return self.division(index)
            case Loaded():
                return self.element(index.tensor, index.subscripts), Binding.ATOM
        return self.function(index), Binding.ATOM

    def _factor(self, index: Index) -> str:
        if index.is_Pow:
            return self.times.join([self.operand(index.base)] * int(index.exp))
        return bracket(self.printed_index(index), Binding.PREFIX)

    def _sum(self, index: Index) -> str:
        """Print a sum with added terms first, and big strides before small: 8*i + j - k + 1."""
        terms, constant = linear_terms(index)
        ordered = sorted(terms.items(), key=lambda pair: _place_in_sum(*pair))
        is_all_subtracted = ordered[0][1] < 0
        if constant > 0 and is_all_subtracted:  # 3 - i, and not -i + 3.
            ordered.insert(0, (ONE, constant))
        elif constant:
            ordered.append((ONE, constant))
        (term, factor), *rest = ordered
        text = self.index(factor * term)
        for term, factor in rest:
            text += f" {'+' if factor > 0 else '-'} {self.index(abs(factor) * term)}"
        return text


LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{} "}
    | {"\\": r"\backslash ", "^": r"\wedge ", "~": r"\sim ", "<": r"\lt ", ">": r"\gt "}
)


class LatexIndexNotation(IndexNotation):
    times = r"\,"

    def name(self, text: str) -> str:
        return rf"\mathit{{{text.translate(LATEX_ESCAPES)}}}"

    def call(self, function: str, arguments: Iterable[str]) -> str:
        return super().call(rf"\operatorname{{{function.translate(LATEX_ESCAPES)}}}", arguments)

    def division(self, index: FloorDiv | Rem) -> Printed:
        x, divisor = map(self.operand, index.args)
        if isinstance(index, FloorDiv):
            return rf"\lfloor {x} / {divisor} \rfloor", Binding.ATOM
        return rf"{x} \bmod {divisor}", Binding.PRODUCT


# sympy's str() and latex() ask a function how it prints, so that 3*(i // 4) looks like ours.
IndexFunction._sympystr = lambda index, _: f"({IndexNotation().index(index)})"  # noqa: SLF001
IndexFunction._latex = lambda index, _: LatexIndexNotation().operand(index)  # noqa: SLF001


def shape_text(shape: Iterable[Index | int]) -> str:
    """(3, M), as NumPy writes a shape."""
    extents = [IndexNotation().index(sympy.sympify(extent)) for extent in shape]
    return f"({', '.join(extents)}{',' if len(extents) == 1 else ''})"
