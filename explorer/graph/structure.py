"""From the graph to the structured IR: put each op's form in its place.

    y = x @ w        becomes        y[i, j] += x[i, k] * w[k, j]

Every op brought its form along when it was traced. What is left to do is to simplify the index
maps by the loops' ranges, and to write a constant that has one value as that number.
"""

from __future__ import annotations

from explorer.core.index.notation import IndexNotation
from explorer.core.names import counted, listed
from explorer.core.scalar.expr import Array, Const, Expr, Load
from explorer.core.scalar.notation import Notation
from explorer.core.signature import Decision
from explorer.graph.ir import Graph
from explorer.structured.ir import Bind, Check, Op, Program, Role
from explorer.structured.regions import Region, rewritten, scoped


def structure(graph: Graph) -> Program:
    uniform = {name: array for name, array in graph.constants.items() if _has_one_value(array)}

    def literal(read: Load) -> Expr:
        return Const(uniform[read.tensor].flat[0]) if read.tensor in uniform else read

    def simplified(op: Op) -> list[Op]:
        if isinstance(op, Check):
            return [op]
        return [(op.with_reads(literal) if uniform else op).simplified(graph.signature.ranges)]

    ops = rewritten(graph.form, simplified)
    live = Program(graph.signature, graph.tensors, graph.constants, ops, graph.results).pruned()
    decisions = tuple(Decision(op.name, True, _describe(op)) for op, _ in scoped(live.ops))
    return Program(live.signature, live.tensors, live.constants, live.ops, live.results, decisions)


def _has_one_value(array: Array) -> bool:
    return array.size > 0 and array.tobytes() == array.flat[0].tobytes() * array.size


def _describe(op: Op | Region[Op]) -> str:
    if isinstance(op, Region):
        carried = listed(list(op.carried)) or "nothing"
        what = "loop" if op.flow.is_loop else "branch"
        return f"{op.name} stays a {what}, {op.heading(Notation())}, which carries {carried}."
    if isinstance(op, Bind):
        return f"{op.symbol.name} is read from {op.tensor}, and is a size from then on."
    if isinstance(op, Check) and op.requirement.tests_a_flag:
        return f"The run stops on {op.requirement.subject}, which {op.tensor} tests for."
    if isinstance(op, Check):
        return f"Every {op.requirement.subject} in {op.tensor} is checked before it is used."
    names = {role: ", ".join(x.name for x in op.loops if x.role is role) for role in Role}
    combiner = op.combiner.name if op.combiner else ""
    each = f" for each ({names[Role.OUTPUT]})" if names[Role.OUTPUT] else ""
    if op.is_update and op.is_map:
        cell = IndexNotation().element(op.name, op.writes[0].subscripts)
        return f"{op.name} overwrites {cell}{each}, in a copy of its operand."
    if op.is_update:
        return f"{op.name} applies its updates one at a time, in row-major order, by {combiner}."
    if names[Role.SCAN]:
        return (
            f"{op.name} carries a {combiner} along {names[Role.SCAN]} and stores every step{each}."
        )
    if op.slots:
        return f"{op.name} folds a {combiner} over {names[Role.REDUCTION]}{each}."
    value = op.writes[0].value
    if isinstance(value, Load):
        source = IndexNotation().element(value.tensor, value.subscripts)
        return f"{op.name} computes nothing: it copies {source}{each}."
    return f"{op.name} is a map with {counted(len(op.reads), 'read')}{each}."
