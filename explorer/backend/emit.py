"""Write flat loops as one self-contained C file.

The function takes the symbolic sizes, the arguments, any very large constants, and the
results, in that order. It returns a status only if it can fail.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from explorer import limits
from explorer.backend.expressions import CNotation, c_literal, c_type
from explorer.backend.identifiers import LIBM, comment, legal
from explorer.errors import Origin
from explorer.index.arithmetic import Symbol
from explorer.loops.ir import (
    Alloc,
    Block,
    Buffer,
    Copy,
    Fail,
    For,
    If,
    Let,
    LoopProgram,
    Nest,
    Statement,
    Store,
    While,
    ranges_after,
    ranges_in,
    statements,
)
from explorer.names import counted
from explorer.scalar.expr import Array
from explorer.signature import Decision

OUT_OF_MEMORY = -1
HEADERS = {
    "math.h": rf"\b(INFINITY|NAN)\b|\b(isnan|isinf|isfinite|{'|'.join(sorted(LIBM))})f?\(",
    "stdbool.h": r"\b(bool|true|false)\b",
    "stdint.h": r"\bu?int\d+_t\b|INT\d+_MIN",
    "stdlib.h": r"\bmalloc\(",
    "string.h": r"\bmemcpy\(",
}
ALLOCATE = """\
/* Never asks for 0 bytes, for which malloc may return NULL. */
static inline void *allocate(int64_t bytes) { return malloc(bytes > 0 ? (size_t)bytes : 1); }"""


@dataclass(frozen=True)
class Line:
    text: str
    statement: Statement | None = None
    """What the line was written for, and so which of the learner's ops it came from."""


@dataclass(frozen=True, eq=False)
class CProgram:
    loops: LoopProgram
    function: str
    lines: tuple[Line, ...]
    pointers: tuple[str, ...]
    """The buffers that the function takes after the sizes, in order."""
    returns_status: bool
    decisions: tuple[Decision, ...]

    @property
    def source(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)


def emit(program: LoopProgram) -> CProgram:
    return Emitter(program).file()


def _indented(lines: list[Line]) -> list[Line]:
    return [Line(line.text and f"    {line.text}", line.statement) for line in lines]


def _origin_comment(name: str, origins: tuple[Origin, ...]) -> list[str]:
    """The learner's code behind a nest. An expression inside another is not repeated."""
    by_line: dict[str, list[str]] = {}
    for origin in origins:
        by_line.setdefault(origin.place, []).append(origin.expression or origin.value)
    rows = []
    for place, expressions in by_line.items():
        distinct = list(dict.fromkeys(expressions))
        outer = [e for e in distinct if not any(e != other and e in other for other in distinct)]
        code = textwrap.shorten("; ".join(outer), 68, placeholder=" ...")
        rows.append(comment(f"{code}  ({place})"))
    if len(rows) == 1 and len(name + rows[0]) < 88:
        return [f"/* {comment(name)}: {rows[0]} */"]
    return [f"/* {comment(name)}:", *(f" *   {row}" for row in rows), " */"]


class Emitter:
    def __init__(self, program: LoopProgram) -> None:
        self.program = program
        self.c = CNotation(program.buffers)
        self.c.ranges = program.signature.ranges
        self.stack_bytes = 0
        self.heap: list[Buffer] = []
        self.notes: list[str] = []

    def file(self) -> CProgram:
        program = self.program
        passed = [
            name
            for name, array in program.constants.items()
            if array.size > limits.EMBEDDED_ELEMENTS
        ]
        pointers = (
            *(tensor.name for tensor in program.signature.inputs),
            *passed,
            *program.results,
        )
        for name in (*pointers, *(name for name in program.constants if name not in passed)):
            self.c.identifiers.declare(name, name)
        for size in program.signature.sizes:
            self.c.identifiers.declare(size, size.name)

        work = self.block(program.body)
        embedded = [
            name for name in program.constants if name in self.c.used and name not in passed
        ]
        parameters: list[str | Symbol] = [*program.signature.sizes, *pointers]
        sized = {size for buffer in self.heap for size in buffer.size.free_symbols}
        idle = [self.c.identifiers[p] for p in parameters if p not in self.c.used | sized]
        can_fail = any(isinstance(statement, Fail) for statement in statements(program.body))
        unused = [
            Line(f"(void){name};")
            for name in idle + ["fault"] * (bool(program.checks) and not can_fail)
        ]
        constants = [
            line for name in embedded for line in self.constant(name, program.constants[name])
        ]
        returns_status = bool(self.heap or program.checks)
        body = self.framed([*unused, *constants], work, returns_status)

        function = f"{legal(program.signature.name).rstrip('_')}_kernel"
        code = [*self.head(function, pointers, returns_status), Line("{"), *body, Line("}")]
        helpers = [*self.c.helpers.values(), *([ALLOCATE] if self.heap else [])]
        code = [Line(text) for helper in helpers for text in (*helper.splitlines(), "")] + code
        lines = [*map(Line, self.preamble(returns_status)), *self.includes(code), *code]
        if self.c.helpers:
            self.notes.append(f"Helpers do what C's operators do not: {', '.join(self.c.helpers)}.")
        self.notes += [
            f"The constant {name} is too large to write out, so it is a parameter."
            for name in passed
        ]
        self.notes.insert(
            0,
            f"{function} takes {counted(len(pointers), 'pointer')} to row-major arrays.",
        )
        decisions = tuple(Decision("", True, text) for text in self.notes)
        return CProgram(program, function, tuple(lines), pointers, returns_status, decisions)

    def preamble(self, returns_status: bool) -> list[str]:
        signature = self.program.signature
        rows = [f"{signature.name}, lowered from NumPy. Arrays are contiguous and row-major."]
        rows += [f"Requires {condition.text}." for condition in signature.conditions]
        if returns_status:
            out_of_memory = f", or {OUT_OF_MEMORY} if memory runs out" * bool(self.heap)
            rows.append(f"Returns 0 on success{out_of_memory}.")
        for number, (requirement, tensor) in enumerate(self.program.checks, start=1):
            rows.append(
                f"Returns {number} if {tensor.name} holds a bad {requirement.subject}: "
                "fault gets its position and value."
            )
        first, *rest = map(comment, rows)
        return (
            [f"/* {first}", *(f" * {row}" for row in rest), " */"] if rest else [f"/* {first} */"]
        )

    def includes(self, code: list[Line]) -> list[Line]:
        text = re.sub(r"/\*.*?\*/", "", "\n".join(line.text for line in code), flags=re.DOTALL)
        needed = [header for header, use in HEADERS.items() if re.search(use, text)]
        return [*(Line(f"#include <{header}>") for header in needed), Line("")]

    def head(
        self, function: str, pointers: tuple[str, ...], returns_status: bool
    ) -> Iterator[Line]:
        names = self.c.identifiers
        rows = [(f"int64_t {names[size]}", "a size") for size in self.program.signature.sizes]
        for buffer in (self.program.buffers[name] for name in pointers):
            constness = "" if buffer.role == "output" else "const "
            declaration = f"{constness}{c_type(buffer.dtype)} *restrict {names[buffer.name]}"
            rows.append((declaration, f"{buffer.role}, {buffer.type_text}"))
        rows += [("int64_t fault[2]", "set if a check fails")] if self.program.checks else []
        width = max(len(declaration) for declaration, _ in rows) + 2
        yield Line(f"{'int' if returns_status else 'void'} {function}(")
        for position, (declaration, remark) in enumerate(rows, start=1):
            ended = declaration + ("," if position < len(rows) else ")")
            yield Line(f"    {ended:<{width}}/* {comment(remark)} */")

    def framed(self, opening: list[Line], work: list[Line], returns_status: bool) -> list[Line]:
        """The body, with heap memory taken before the work and given back after it."""
        opening += [Line("")] * bool(opening)
        work = work[1:] if work and not work[0].text else work
        if not self.heap:
            return _indented([*opening, *work, *[Line("return 0;")] * returns_status])
        names = [self.c.identifiers[buffer.name] for buffer in self.heap]
        for buffer, name in zip(self.heap, names, strict=True):
            element = c_type(buffer.dtype)
            opening.append(
                Line(
                    f"{element} *restrict {name} = allocate({self.bytes(buffer)});",
                    Alloc(buffer.name),
                )
            )
        tests = textwrap.wrap(" && ".join(names), 70, break_long_words=False)
        opening += map(
            Line, ("int status = " + "\n    ".join(tests) + f" ? 0 : {OUT_OF_MEMORY};").splitlines()
        )
        opening += [Line("if (status != 0) goto done;"), Line("")]
        closing = [*(Line(f"free({name});") for name in names), Line("return status;")]
        return [*_indented([*opening, *work, Line("")]), Line("done:"), *_indented(closing)]

    def bytes(self, buffer: Buffer) -> str:
        return f"sizeof({c_type(buffer.dtype)}) * {self.c.operand(buffer.size)}"

    def constant(self, name: str, array: Array) -> Iterator[Line]:
        declaration = f"{c_type(array.dtype)} {self.c.name(name)}[{array.size or 1}]"
        head = f"static const {declaration} = {{"
        values = ", ".join(map(c_literal, array.flat)) if any(array.tobytes()) else "0"
        if len(head + values) < 90:
            yield Line(f"{head}{values}}};")
        else:
            yield from map(
                Line,
                [
                    head,
                    *(f"    {row}" for row in textwrap.wrap(values, 88, break_on_hyphens=False)),
                    "};",
                ],
            )

    def block(self, block: Block) -> list[Line]:
        lines: list[Line] = []
        outside, declared_late = self.c.ranges, None
        for statement, following in pairwise([*block, None]):
            assert statement is not None
            if isinstance(statement, Alloc) and self.starts_scalar(statement, following):
                declared_late = statement
                continue
            if declared_late and isinstance(statement, Store):
                value = self.c.value(statement.value)
                lines.append(
                    Line(
                        f"{self.declaration(self.program.buffers[declared_late.buffer])} = {value};",
                        statement,
                    )
                )
            else:
                lines += self.statement(statement)
            self.c.ranges, declared_late = ranges_after(statement, self.c.ranges), None
        self.c.ranges = outside
        return lines

    def starts_scalar(self, alloc: Alloc, following: Statement | None) -> bool:
        return (
            isinstance(following, Store)
            and following.cell is self.program.buffers[alloc.buffer][()]
        )

    def declaration(self, buffer: Buffer) -> str:
        wanted = re.sub(r"_\d+$", "", buffer.name) if buffer.role == "accumulator" else buffer.name
        name = self.c.identifiers.declare(buffer.name, wanted)
        return f"{c_type(buffer.dtype)} {name}" + (
            f"[{max(buffer.size, 1)}]" if buffer.shape else ""
        )

    def alloc(self, alloc: Alloc) -> list[Line]:
        buffer = self.program.buffers[alloc.buffer]
        size = buffer.size * buffer.dtype.itemsize
        room = min(limits.STACK_BYTES_EACH, limits.STACK_BYTES_TOTAL - self.stack_bytes)
        if not buffer.shape or (size.is_Integer and size <= room):
            self.stack_bytes += int(size)
            remark = f"  /* {comment(buffer.type_text)} */" * (len(buffer.shape) > 1)
            return [Line(f"{self.declaration(buffer)};{remark}", alloc)]
        self.c.identifiers.declare(buffer.name, buffer.name)
        self.heap.append(buffer)
        self.notes.append(f"{buffer.name} is on the heap, because it could overflow the stack.")
        return []

    def braced(self, head: str, statement: Statement, body: Block) -> list[Line]:
        outside, self.c.ranges = self.c.ranges, ranges_in(statement, self.c.ranges)
        with self.c.identifiers.scope():
            inside = self.block(body)
        self.c.ranges = outside
        return [Line(f"{head} {{".lstrip(), statement), *_indented(inside), Line("}")]

    def statement(self, statement: Statement) -> list[Line]:
        c = self.c
        match statement:
            case Let(variable, value):
                text = c.value(value)
                name = c.identifiers.declare(variable.symbol, variable.symbol.name)
                return [Line(f"const {c_type(variable.dtype)} {name} = {text};", statement)]
            case Alloc():
                return self.alloc(statement)
            case Store(cell, value):
                return [Line(f"{c.assignment(cell, value)};", statement)]
            case For(symbol, start, stop, body):
                with c.identifiers.scope():
                    first, last = c.index(start), c.index(stop)
                    i = c.identifiers.declare(symbol, symbol.name)
                    return self.braced(
                        f"for (int64_t {i} = {first}; {i} < {last}; {i}++)", statement, body
                    )
            case While(condition, body):
                return self.braced(f"while ({c.value(condition)})", statement, body)
            case If(condition, body, otherwise):
                lines = self.braced(f"if ({c.value(condition)})", statement, body)
                return (
                    lines[:-1] + self.braced("} else", Nest("", (), ()), otherwise)
                    if otherwise
                    else lines
                )
            case Copy(source, target):
                size = self.bytes(self.program.buffers[target])
                if self.program.buffers[target].size == 0:
                    return []
                return [
                    Line(""),
                    Line(f"memcpy({c.name(target)}, {c.name(source)}, {size});", statement),
                ]
            case Fail(check, position, value):
                leave = [f"status = {check};", "goto done;"] if self.heap else [f"return {check};"]
                report = [f"fault[0] = {c.index(position)};", f"fault[1] = {c.value(value)};"]
                return [Line(text, statement) for text in (*report, *leave)]
            case Nest(name, origins, body):
                declares = any(isinstance(inner, Let | Alloc) for inner in body)
                lines = self.braced("", statement, body) if declares else self.block(body)
                return [
                    Line(""),
                    *(Line(text, statement) for text in _origin_comment(name, origins)),
                    *lines,
                ]
