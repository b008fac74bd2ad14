"""A vector loop as C: one statement on all its lanes, with GCC's and Clang's vector types.

    for j in 0..8:  acc[j] += x[k] * w[8*k + j]

    F32X8(acc[0]) += x[k] * F32X8(w[8 * k]);

What has no vector form, such as libm's exp or a strided read, fills a vector one lane at a time.
All of a statement's loads come before its stores, exactly as in the interpreter.
"""

from __future__ import annotations

import numpy as np

from explorer.backend.complex_vectors import ComplexLanes
from explorer.backend.expressions import CNotation
from explorer.backend.lanes import Lanes
from explorer.backend.literals import c_type
from explorer.backend.vector_helpers import Vectors, integers_like
from explorer.core.index.arithmetic import Index
from explorer.core.index.notation import Binding, Printed, bracket
from explorer.core.scalar.exponential import POLYNOMIAL_EXP
from explorer.core.scalar.expr import (
    BOOL,
    Apply,
    DType,
    Expr,
    IndexValue,
    Load,
    Var,
    free_symbols,
)
from explorer.core.scalar.table import CAST, COMPARISONS, SELECT, TABLE
from explorer.loops.ir import For, Let, Statement, Store

ARITHMETIC = ("add", "subtract", "multiply", "divide", "negative")
BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
LOGIC = {"logical_and": "&", "logical_or": "|", "logical_xor": "^", "logical_not": "~"}


class VectorWriter(Lanes):
    def __init__(self, c: CNotation, loop: For) -> None:
        super().__init__(c, loop)
        self.vectors = Vectors(self.width, c.definitions)
        self.type = self.vectors.type

    def statement(self, statement: Statement) -> list[str]:
        self.lines = []
        match statement:
            case Let(variable, value) if value.dtype.kind == "c":
                ComplexLanes(self, value.dtype).array(value, variable.symbol)
                self.varying.add(variable.symbol)
                self.c.lanes[variable.symbol] = self.loop.symbol
            case Let(variable, value):
                held = self.mask_dtype(value) if value.dtype == BOOL else None
                text = (self.mask(value, held) if held else self.vector(value))[0]
                name = self.c.identifiers.declare(variable.symbol, variable.symbol.name)
                self.lines.append(f"const {self.type(held or value.dtype)} {name} = {text};")
                if held:
                    self.c.masks[variable.symbol] = held
                self.varying.add(variable.symbol)
                self.c.lanes[variable.symbol] = self.loop.symbol
            case Store(cell, value) if cell.dtype.kind == "c":
                ComplexLanes(self, cell.dtype).store(cell, value)
            case Store(cell, value):
                self.store(cell, value, self.c.factors_to_fuse(statement))
        return self.lines

    def store(self, cell: Load, value: Expr, fused_factors: tuple[Expr, ...] | None) -> None:
        def text() -> str:
            if not fused_factors:
                return self.vector(value)[0]
            operands = [self.operand(x)[0] for x in (*fused_factors, cell)]
            return self.vectors.multiply_add(cell.dtype, *operands)

        if not self.is_contiguous(cell):
            name = self.name_for(cell.dtype, text())
            self.each_lane(f"{self.c.value(cell)} = {name}[{self.lane}];")
        elif self.lanes < self.width:
            name = self.name_for(cell.dtype, text())
            self.lines.append(f"memcpy(&{self.first(cell)}, &{name}, {self.bytes(cell)});")
        elif (
            not fused_factors
            and isinstance(value, Apply)
            and value.op == "add"
            and value.operands[0] is cell
            and cell.dtype.kind == "f"
        ):
            added = self.operand(value.operands[1])[0]
            self.lines.append(f"{self.in_place(cell)} += {added};")
        else:
            stored = text()
            self.lines.append(f"{self.in_place(cell)} = {stored};")

    def bytes(self, cell: Load) -> str:
        return f"{self.lanes} * sizeof({c_type(cell.dtype)})"

    def in_place(self, cell: Load) -> str:
        return f"{self.vectors.in_memory(cell.dtype)}({self.first(cell)})"

    def temporary(self, dtype: DType, value: str = "{0}") -> str:
        name = self.c.identifiers.declare(object(), f"v{next(self.numbers)}")
        self.lines.append(f"{self.type(dtype)} {name} = {value};")
        return name

    def named(self, expr: Expr) -> str:
        return self.name_for(expr.dtype, self.vector(expr)[0])

    def name_for(self, dtype: DType, text: str) -> str:
        return text if text.isidentifier() else self.temporary(dtype, text)

    def operand(self, expr: Expr) -> Printed:
        """The C for an operand of a vector op.

        A float that is the same in all lanes stays a scalar, because C itself broadcasts it.
        """
        is_scalar = expr.dtype.kind == "f" and not free_symbols(expr) & self.varying
        return self.c.printed(expr) if is_scalar else self.vector(expr)

    def vector(self, expr: Expr) -> Printed:
        vector = self.type(expr.dtype)
        if not free_symbols(expr) & self.varying:
            scalar = bracket(self.c.printed(expr), Binding.PREFIX)
            if scalar in ("0", "0.0f", "0.0"):
                return f"({vector}){{0}}", Binding.PREFIX
            if expr.dtype.kind != "f":
                scalar = f"({c_type(expr.dtype).replace('bool', 'uint8_t')}){scalar}"
            return f"{scalar} - ({vector}){{0}}", Binding.SUM  # C spreads it over the lanes.
        match expr:
            case Load() if self.is_contiguous(expr) and self.lanes == self.width:
                return self.in_place(expr), Binding.ATOM
            case Load() if self.is_contiguous(expr):
                name = self.temporary(expr.dtype)
                self.lines.append(f"memcpy(&{name}, &{self.first(expr)}, {self.bytes(expr)});")
                return name, Binding.ATOM
            case Apply() if native := self.native(expr):
                return native
            case Var(symbol) if symbol in self.c.lanes and symbol not in self.c.masks:
                return self.c.identifiers[symbol], Binding.ATOM
            case IndexValue(index) if counting := self.counting(index, expr.dtype):
                return counting
        name = self.temporary(expr.dtype)
        self.each_lane(f"{name}[{self.lane}] = {self.c.value(expr)};")
        return name, Binding.ATOM

    def counting(self, index: Index, dtype: DType) -> Printed | None:
        """The C vector {n, n + 1, …} for an index that rises by one per lane, or else None."""
        if (first := index - self.loop.symbol).has(*self.varying):
            return None
        unsigned = integers_like(dtype, "u")  # A spare lane may wrap around.
        steps = f"({self.type(unsigned)}){{{', '.join(map(str, range(self.width)))}}}"
        start = f"({c_type(unsigned)}){self.c.operand(first)}"
        return f"({self.type(dtype)})({start} + {steps})", Binding.PREFIX

    def native(self, node: Apply) -> Printed | None:
        """The C for the op on whole vectors, or None if it has no vector form."""
        kinds = node.operands[0].dtype.kind + node.dtype.kind
        if "c" in kinds:
            return None
        vector = self.type(node.dtype)
        if node.op == SELECT and node.dtype != BOOL:
            condition, *choices = node.operands
            if self.mask_dtype(condition) or not free_symbols(condition) & self.varying:
                holds = self.mask(condition, integers_like(node.dtype))[0]
                a, b = (self.vector(choice)[0] for choice in choices)
                return f"{self.vectors.select(node.dtype)}(({holds}), ({a}), ({b}))", Binding.ATOM
        if "b" in kinds:
            return None
        if node.op == POLYNOMIAL_EXP:
            name = self.temporary(node.dtype, self.vector(node.operands[0])[0])
            self.lines.append(f"{self.vectors.exp(node.dtype, self.c.writes_fusions)}(&{name});")
            return name, Binding.ATOM
        first, is_narrowing = node.operands[0], node.op == CAST and node.dtype == np.int32
        if is_narrowing and isinstance(first, IndexValue):
            return self.counting(first.index, node.dtype)
        if node.op == CAST and kinds not in ("fi", "fu"):
            return (
                f"__builtin_convertvector({self.vector(node.operands[0])[0]}, {vector})",
                Binding.ATOM,
            )
        if node.op in ("maximum", "minimum"):
            return self.extreme(node), Binding.ATOM
        operator = TABLE[node.op].written if node.op in (*ARITHMETIC, *BITWISE) else None
        if operator is None:
            return None
        operands = [self.operand(operand) for operand in node.operands]
        if kinds != "ii" or node.op in BITWISE:
            return self.c.joined(operator, operands)
        unsigned = self.type(np.dtype(f"u{node.dtype.itemsize}"))  # Only unsigned lanes may wrap.
        wrapping = [(f"({unsigned}){bracket(x, Binding.PREFIX)}", Binding.PREFIX) for x in operands]
        return f"({vector})({self.c.joined(operator, wrapping)[0]})", Binding.PREFIX

    def extreme(self, node: Apply) -> str:
        macro = self.vectors.select(node.dtype)
        a, b = map(self.named, node.operands)
        wins = f"{a} {'>' if node.op == 'maximum' else '<'} {b}"
        holds = f"({wins}) | ({a} != {a})" if node.dtype.kind == "f" else wins
        return a if a == b else f"{macro}({holds}, {a}, {b})"

    def mask_dtype(self, condition: Expr) -> DType | None:
        """The integer dtype for a condition's mask: the narrowest that its comparisons give.

        None if some part of the condition has no vector form.
        """
        match condition:
            case Var(symbol):
                return self.c.masks.get(symbol)
            case Apply(op, operands) if op in LOGIC:
                varying = [x for x in operands if free_symbols(x) & self.varying]
                found = [dtype for dtype in map(self.mask_dtype, varying) if dtype]
                is_known = found and len(found) == len(varying)
                return min(found, key=lambda dtype: dtype.itemsize) if is_known else None
            case Apply("isfinite", (a,)) if a.dtype.kind == "f":
                return integers_like(a.dtype)
            case Apply(op, (a, *_)) if op in (*COMPARISONS, "isnan") and a.dtype.kind not in "bc":
                is_plain = a.dtype.kind == "f" or (op != "isnan" and self.c.operator(condition))
                return integers_like(a.dtype) if is_plain else None
        return None

    def mask(self, condition: Expr, dtype: DType) -> Printed:
        """The C for a mask: a vector of integers with every bit set where the condition holds."""
        vector, own = self.type(dtype), self.mask_dtype(condition)
        if not free_symbols(condition) & self.varying:
            holds = bracket(self.c.printed(condition), Binding.PREFIX)
            return f"({vector}){{0}} - ({c_type(dtype)}){holds}", Binding.SUM
        assert own
        match condition:
            case Var(symbol):
                printed = self.c.identifiers[symbol], Binding.ATOM
            case Apply(op, operands) if op in LOGIC:
                parts = [bracket(self.mask(x, own), Binding.PREFIX) for x in operands]
                printed = (
                    f" {LOGIC[op]} ".join(parts) if parts[1:] else f"~{parts[0]}",
                    Binding.LOGIC,
                )
            case Apply("isfinite", (a,)):
                name = self.named(a)  # Infinity minus itself is NaN.
                printed = f"({self.type(own)})({name} - {name} == 0)", Binding.PREFIX
            case Apply(op, operands):
                names = [self.named(operand) for operand in operands]
                operator = TABLE[op].written
                sign = operator.sign if operator else "!="  # isnan(a) is a != a.
                printed = f"({self.type(own)})({names[0]} {sign} {names[-1]})", Binding.PREFIX
        if own != dtype:
            return f"__builtin_convertvector({printed[0]}, {vector})", Binding.ATOM
        return printed
