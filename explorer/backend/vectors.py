"""A vector loop as C: one statement on all its lanes, with GCC's and Clang's vector types.

    for j in 0..8:  acc[j] += x[k] * w[8*k + j]

    F32X8(acc[0]) += x[k] * F32X8(w[8 * k]);

What has no vector form, such as exp or a strided read, fills a vector one lane at a time. All
of a statement's loads come before its stores, exactly as in the interpreter.
"""

from __future__ import annotations

from itertools import count

import numpy as np

from explorer.backend.expressions import CNotation, c_type, short_type
from explorer.index.notation import Binding, Printed, bracket
from explorer.loops.ir import For, Let, Statement, Store
from explorer.scalar.expr import Apply, DType, Expr, Load, at, free_symbols
from explorer.scalar.table import CAST, TABLE

ARITHMETIC = ("add", "subtract", "multiply", "divide", "negative")
BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")


class VectorWriter:
    def __init__(self, c: CNotation, loop: For) -> None:
        self.c = c
        self.loop = loop
        self.lanes = int(loop.stop)
        self.width = 1 << (self.lanes - 1).bit_length()
        self.varying = {loop.symbol}
        self.lines: list[str] = []
        self.numbers = count()
        c.identifiers.declare(loop.symbol, loop.symbol.name)

    def statement(self, statement: Statement) -> list[str]:
        self.lines = []
        match statement:
            case Let(variable, value):
                text = self.vector(value)[0]
                name = self.c.identifiers.declare(variable.symbol, variable.symbol.name)
                self.lines.append(f"const {self.type(variable.dtype)} {name} = {text};")
                self.varying.add(variable.symbol)
                self.c.lanes[variable.symbol] = self.loop.symbol
            case Store(cell, value):
                self.store(cell, value)
        return self.lines

    def store(self, cell: Load, value: Expr) -> None:
        if not self.is_contiguous(cell):
            self.each_lane(f"{self.c.value(cell)} = {self.named(value)}[{self.lane}];")
        elif self.lanes < self.width:
            self.lines.append(
                f"memcpy(&{self.first(cell)}, &{self.named(value)}, {self.bytes(cell)});"
            )
        elif (
            isinstance(value, Apply)
            and value.op == "add"
            and value.operands[0] is cell
            and cell.dtype.kind == "f"
        ):
            added = self.operand(value.operands[1])[0]
            self.lines.append(f"{self.in_place(cell)} += {added};")
        else:
            text = self.vector(value)[0]
            self.lines.append(f"{self.in_place(cell)} = {text};")

    @property
    def lane(self) -> str:
        return self.c.symbol(self.loop.symbol)

    def each_lane(self, body: str) -> None:
        lane = self.lane
        self.lines.append(f"for (int64_t {lane} = 0; {lane} < {self.lanes}; {lane}++) {body}")

    def type(self, dtype: DType) -> str:
        element = np.dtype("uint8") if dtype.kind == "b" else dtype
        name = f"{short_type(element)}x{self.width}"
        layout = (
            f"vector_size({self.width * element.itemsize}), aligned({element.itemsize}), may_alias"
        )
        self.c.definitions[name] = f"typedef {c_type(element)} {name} __attribute__(({layout}));"
        return name

    def is_contiguous(self, cell: Load) -> bool:
        return bool(cell.subscripts) and not (cell.subscripts[0] - self.loop.symbol).has(
            *self.varying
        )

    def first(self, cell: Load) -> str:
        return self.c.value(at(cell, {self.loop.symbol: self.loop.start}))

    def bytes(self, cell: Load) -> str:
        return f"{self.lanes} * sizeof({c_type(cell.dtype)})"

    def in_place(self, cell: Load) -> str:
        vector = self.type(cell.dtype)
        self.c.definitions[vector.upper()] = (
            f"/* The {self.width} elements that start at a cell, as one vector. */\n"
            f"#define {vector.upper()}(cell) (*({vector} *)&(cell))"
        )
        return f"{vector.upper()}({self.first(cell)})"

    def temporary(self, dtype: DType, value: str = "{0}") -> str:
        name = self.c.identifiers.declare(object(), f"v{next(self.numbers)}")
        self.lines.append(f"{self.type(dtype)} {name} = {value};")
        return name

    def named(self, expr: Expr) -> str:
        text = self.vector(expr)[0]
        return text if text.isidentifier() else self.temporary(expr.dtype, text)

    def operand(self, expr: Expr) -> Printed:
        """C itself spreads a float over the lanes of the vector that it meets."""
        is_scalar = expr.dtype.kind == "f" and not free_symbols(expr) & self.varying
        return self.c.printed(expr) if is_scalar else self.vector(expr)

    def vector(self, expr: Expr) -> Printed:
        vector = self.type(expr.dtype)
        if not free_symbols(expr) & self.varying:
            scalar = bracket(self.c.printed(expr), Binding.PREFIX)
            narrowed = (
                ""
                if expr.dtype.kind == "f"
                else f"({c_type(expr.dtype).replace('bool', 'uint8_t')})"
            )
            return (
                (f"({vector}){{0}}", Binding.PREFIX)
                if scalar in ("0", "0.0f", "0.0")
                else (f"{narrowed}{scalar} - ({vector}){{0}}", Binding.SUM)
            )
        match expr:
            case Load() if self.is_contiguous(expr) and self.lanes == self.width:
                return self.in_place(expr), Binding.ATOM
            case Load() if self.is_contiguous(expr):
                name = self.temporary(expr.dtype)
                self.lines.append(f"memcpy(&{name}, &{self.first(expr)}, {self.bytes(expr)});")
                return name, Binding.ATOM
            case Apply() if native := self.native(expr):
                return native
            case _ if getattr(expr, "symbol", None) in self.c.lanes:
                return self.c.identifiers[expr.symbol], Binding.ATOM  # type: ignore[union-attr]
        name = self.temporary(expr.dtype)
        self.each_lane(f"{name}[{self.lane}] = {self.c.value(expr)};")
        return name, Binding.ATOM

    def native(self, node: Apply) -> Printed | None:
        """The op on whole vectors, if C has it."""
        kinds, vector = node.operands[0].dtype.kind + node.dtype.kind, self.type(node.dtype)
        if "b" in kinds:
            return None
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
        vector, mask = self.type(node.dtype), self.type(np.dtype(f"i{node.dtype.itemsize}"))
        macro = f"SELECT_{vector.upper()}"
        self.c.definitions[macro] = (
            "/* A comparison sets every bit of the lanes where it holds. */\n"
            f"#define {macro}(holds, a, b) \\\n"
            f"    (({vector})((({mask})(holds) & ({mask})(a)) | (~({mask})(holds) & ({mask})(b))))"
        )
        a, b = map(self.named, node.operands)
        wins = f"{a} {'>' if node.op == 'maximum' else '<'} {b}"
        holds = f"({wins}) | ({a} != {a})" if node.dtype.kind == "f" else wins
        return a if a == b else f"{macro}({holds}, {a}, {b})"
