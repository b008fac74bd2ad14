"""Which variables a loop or a branch must hand on: those that it assigns, and that are read later.

    for i in range(n):
        t = x[i] * 2           t is assigned before it is read, and is not read afterwards
        total += t             so only total is carried

A variable is live where some path from there reads it before assigning to it. That is worked out
backwards, over code that has no jumps left.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence

from explorer.source.choices import Construct
from explorer.source.jumps import SCOPES, blocks_of


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Walk the tree, skipping the inside of nested scopes and the targets of comprehensions."""
    yield node
    if not isinstance(node, SCOPES):
        for child in ast.iter_child_nodes(node):
            if not (isinstance(node, ast.comprehension) and child is node.target):
                yield from _own_nodes(child)


def assigned_in(*nodes: ast.AST) -> list[str]:
    names = []
    for node in (inner for outer in nodes for inner in _own_nodes(outer)):
        match node:
            case ast.Name(ctx=ast.Store() | ast.Del()):
                names.append(node.id)
            case ast.alias():
                names.append((node.asname or node.name).partition(".")[0])
            case _ if isinstance(name := getattr(node, "name", None), str):  # def, class, except
                names.append(name)
    return list(dict.fromkeys(names))


def _read_in(node: ast.AST) -> set[str]:
    names = (x for x in ast.walk(node) if isinstance(x, ast.Name))
    read = {x.id for x in names if not isinstance(x.ctx, ast.Store)}
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        read.add(node.target.id)
    return read


def _free_in(node: ast.AST) -> set[str]:
    """The free variables of a nested function or class: those it takes from the scope around it."""
    inner = [x for x in ast.walk(node) if isinstance(x, ast.Nonlocal)]
    own = {x.arg for x in ast.walk(getattr(node, "args", node)) if isinstance(x, ast.arg)}
    if isinstance(node, ast.FunctionDef):
        own.update(assigned_in(*node.body))
    defaults = _read_in(node.args) if isinstance(node, ast.FunctionDef | ast.Lambda) else set()
    return (_read_in(node) - own) | defaults | {name for x in inner for name in x.names}


def _reads(node: ast.AST) -> set[str]:
    """The variables that a statement or an expression reads, except a comprehension's own."""
    if isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
        own = assigned_in(*(clause.target for clause in node.generators))
        return (_read_in(node) - set(own)) | _reads(node.generators[0].iter)
    if isinstance(node, SCOPES):
        return _free_in(node)
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    found = set().union(*map(_reads, ast.iter_child_nodes(node)))
    is_update = isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name)
    return found | (set(assigned_in(node)) if is_update else set())


class Liveness:
    def __init__(self, body: list[ast.stmt], stops: Mapping[ast.AST, str]) -> None:
        nodes = [node for statement in body for node in _own_nodes(statement)]
        self.stops = stops
        self.globals = {name for x in nodes if isinstance(x, ast.Global) for name in x.names}
        self.nonlocals = {name for x in nodes if isinstance(x, ast.Nonlocal) for name in x.names}
        self.always = self.nonlocals.union(*(_free_in(x) for x in nodes if isinstance(x, SCOPES)))
        """The variables that are always live, since another function may read them at any time."""
        self.sites: dict[ast.AST, Construct] = {}
        self.at_the_start = self.block(body, set())

    def block(self, block: Sequence[ast.stmt], live: set[str]) -> set[str]:
        """What is live before the block, given what is live after it."""
        for statement in reversed(block):
            live = self.statement(statement, live)
        return live

    def statement(self, statement: ast.stmt, live: set[str]) -> set[str]:
        match statement:
            case ast.If(test, body, orelse):
                self.note(statement, [*body, *orelse], live, set())
                return _reads(test) | self.block(body, live) | self.block(orelse, live)
            case ast.For(target, items, body):
                first = (self.block(body, set()) - set(assigned_in(target))) | _reads(target)
                return _reads(items) | self.loop(statement, [target, *body], first, live)
            case ast.While(test, body):
                first = _reads(test) | self.block(body, set())
                return self.loop(statement, [test, *body], first, live)
            case ast.With(items, body):
                return self.block(body, live).union(*map(_reads, items))
            case ast.Try() | ast.TryStar() | ast.Match():  # Any part may be skipped, or cut short.
                live = live | _reads(statement)
                for block in blocks_of(statement):
                    self.block(block, live)
                return live
        is_certain = not any(isinstance(node, ast.NamedExpr) for node in ast.walk(statement))
        return (live - set(assigned_in(statement) if is_certain else ())) | _reads(statement)

    def loop(
        self, loop: ast.For | ast.While, parts: list[ast.AST], first: set[str], after: set[str]
    ) -> set[str]:
        """Record the loop's `Construct`, and return the variables that are live before it.

        `first` holds those that a trip may read before assigning, and `after` those live after the
        loop.
        """
        first = first | {self.stops[loop]} if loop in self.stops else first
        target = assigned_in(loop.target) if isinstance(loop, ast.For) else []
        needed = self.block(loop.body, after | first | self.always).difference(target)
        self.note(loop, parts, after | first, needed | first)
        return after | first

    def note(
        self, statement: ast.stmt, parts: Sequence[ast.AST], live: set[str], first: set[str]
    ) -> None:
        assigned = tuple(name for name in assigned_in(*parts) if name not in self.globals)
        target = assigned_in(statement.target) if isinstance(statement, ast.For) else []
        self.sites[statement] = Construct(
            assigned,
            tuple(name for name in assigned if name in live or name in self.always),
            frozenset(first),
            tuple(target),
            self.stops.get(statement),
        )
