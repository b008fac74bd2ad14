"""Variables that may have no value, where Python would raise UnboundLocalError.

    for i in range(n):                     for i in range(n):
        if x[i] > 0:                           if x[i] > 0:
            last = i                               last = i; has_last = True
    return last                            require_assigned(has_last); return last

A variable of the program always holds something. So each that might be read too soon gets a flag.
The flag is nearly always a plain True, and then leaves no trace.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection
from typing import Any, TypeGuard

from explorer.graph.ops.guards import fail_if
from explorer.graph.tracer import Tracer
from explorer.source.branches import negated
from explorer.source.jumps import SCOPES, blocks_of
from explorer.source.liveness import assigned_in
from explorer.source.reading import OURS

Checked = Callable[[ast.expr, str, ast.expr], ast.expr]
"""Makes the call of `require_assigned`, from the flag, the name and the variable."""


def require_assigned(flag: Any, name: str, value: Any) -> Any:
    if isinstance(flag, Tracer):
        fail_if(
            negated(flag),
            "a variable with no value",
            f"The variable {name} is read before it has a value.",
            "Give it one before the loop or the branch.",
        )
    return value


def _flag(name: str) -> str:
    return f"has_{name}{OURS}"


def _set_flags(names: Collection[str], value: bool, at: ast.stmt) -> list[ast.stmt]:
    flags = (ast.Name(_flag(name), ast.Store()) for name in names)
    return [ast.copy_location(ast.Assign([flag], ast.Constant(value)), at) for flag in flags]


def with_flags(body: list[ast.stmt], doubtful: set[str], checked: Checked) -> list[ast.stmt]:
    """Give each `doubtful` variable a flag that is set on assignment and checked on each read.

    A variable is left out if anything but = or a for statement binds it, or if it is deleted.
    """
    for node in (node for statement in body for node in ast.walk(statement)):
        if isinstance(node, ast.NamedExpr | ast.withitem | ast.comprehension | ast.Delete):
            doubtful = doubtful - {x.id for x in ast.walk(node) if _is_target(x)}
        elif not isinstance(node, ast.Name) and (name := getattr(node, "name", None)):
            doubtful = doubtful - {name, getattr(node, "asname", None)}

    class Reads(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if isinstance(node, ast.Name) and node.id in doubtful and type(node.ctx) is ast.Load:
                return checked(ast.Name(_flag(node.id), ast.Load()), node.id, node)
            return node if isinstance(node, SCOPES) else self.generic_visit(node)

    def flagged(block: list[ast.stmt]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for statement in block:
            for inner in blocks_of(statement):
                inner[:] = flagged(inner)
            done.append(statement)
            if isinstance(statement, ast.For):
                names = [x for x in assigned_in(statement.target) if x in doubtful]
                statement.body[:0] = _set_flags(names, True, statement)
            elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
                names = [x for x in assigned_in(statement) if x in doubtful]
                done += _set_flags(names, True, statement)
        return done

    if not doubtful:
        return body
    return [*_set_flags(sorted(doubtful), False, body[0]), *flagged(list(map(Reads().visit, body)))]


def _is_target(node: ast.AST) -> TypeGuard[ast.Name]:
    return isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)
