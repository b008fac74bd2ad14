"""The structured IR as text, and its index maps as LaTeX."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby

from explorer.errors import Origin
from explorer.index.notation import LatexIndexNotation
from explorer.names import fresh
from explorer.scalar.expr import TRUE, Expr, Load
from explorer.scalar.notation import Notation
from explorer.scalar.sharing import share
from explorer.signature import Signature
from explorer.structured.ir import Check, MapReduce, Program


@dataclass(frozen=True)
class Clause:
    """One line of an op: `target = value`, in one of its parts."""

    part: str
    target: Expr
    value: Expr
    origins: tuple[Origin, ...]
    when: Expr = TRUE

    def text(self, notation: Notation) -> str:
        guard = "" if self.when is TRUE else f"  if {notation.value(self.when)}"
        return notation.assignment(self.target, self.value) + guard


def clauses(op: MapReduce) -> list[Clause]:
    taken = {loop.name for loop in op.loops} | {slot.variable.symbol.name for slot in op.slots}

    def new_name(wanted: str) -> str:
        taken.add(name := fresh(wanted, taken))
        return name

    found = [Clause("init", slot.variable, slot.init, op.step_origins) for slot in op.slots]
    definitions, steps = share([slot.step for slot in op.slots], new_name)
    assigned = [*definitions, *zip((slot.variable for slot in op.slots), steps, strict=True)]
    found += [Clause("combine", target, value, op.step_origins) for target, value in assigned]

    part = "update" if op.is_update else "epilogue" if op.slots else "body"
    definitions, values = share([write.value for write in op.writes], new_name)
    found += [Clause(part, target, value, op.origins) for target, value in definitions]
    for write, value in zip(op.writes, values, strict=True):
        found.append(Clause(part, write.cell, value, op.origins, write.when))
    return found


def loops_text(op: MapReduce, notation: Notation) -> list[tuple[str, str]]:
    """The loops in runs of one role: [("output", "i < 4, j < 5"), ("reduction", "k < 3")]."""
    less = notation.sign("<")
    return [
        (
            role,
            ", ".join(
                f"{notation.symbol(x.symbol)} {less} {notation.index(x.extent)}" for x in run
            ),
        )
        for role, run in groupby(op.loops, key=lambda loop: loop.role)
    ]


def check_text(check: Check, notation: Notation) -> str:
    low, high = map(notation.index, (check.requirement.low, check.requirement.high))
    at_most = notation.sign("<=")
    return f"require {low} {at_most} {notation.name(check.tensor)}[...] {at_most} {high}"


def header(signature: Signature) -> list[str]:
    parameters = ", ".join(f"{tensor.name}: {tensor.type_text}" for tensor in signature.inputs)
    conditions = [f"  given {condition.text}" for condition in signature.conditions]
    return [f"{signature.name}({parameters})", *conditions]


def text(program: Program) -> str:
    notation = Notation()
    lines = header(program.signature)
    lines += [
        f"  {name}: {program.tensors[name].type_text} = constant" for name in program.constants
    ]
    for op in program.ops:
        if isinstance(op, Check):
            lines.append(f"  {check_text(op, notation)}")
            continue
        lines.append(f"  {op.name}: {program.tensors[op.writes[0].tensor].type_text} = map_reduce")
        rows = loops_text(op, notation) + [(c.part, c.text(notation)) for c in clauses(op)]
        lines += [f"    {label:<10} {row}" for label, row in rows]
    return "\n".join([*lines, f"  return {', '.join(program.results)}"])


def maps_latex(op: MapReduce) -> str:
    """One aligned row for each access: (i, j, k) ↦ x[i, k]."""
    notation = LatexIndexNotation()
    point = f"({notation.indices(op.symbols)})"
    accesses: list[tuple[str, Load]] = [("reads", read) for read in op.reads]
    accesses += [("writes", write.cell) for write in op.writes]
    rows = [
        rf"\text{{{verb}}} & {point} \mapsto {notation.element(cell.tensor, cell.subscripts)}"
        for verb, cell in accesses
    ]
    bounds = r",\; ".join(
        rf"0 \le {notation.symbol(x.symbol)} \lt {notation.index(x.extent)}" for x in op.loops
    )
    body = r" \\ ".join([f"{notation.name(op.name)}: & {bounds}", *rows])
    return rf"\begin{{array}}{{rl}} {body} \end{{array}}"


def maps_text(op: MapReduce) -> str:
    notation = Notation()
    rows = [f"  reads  {notation.value(read)}" for read in op.reads]
    rows += [f"  writes {notation.value(write.cell)}" for write in op.writes]
    return "\n".join(
        [f"{op.name}: {', '.join(text for _, text in loops_text(op, notation))}", *rows]
    )
