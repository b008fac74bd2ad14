"""Turn break, continue and return into flags, so that every block runs to its end.

    for v in x:                     stop = False
        if v < 0:                   for v in x:                 (tests stop before each trip)
            break                       if v < 0:
        total += v                          stop = True
                                        else:
                                            total += v

Where an arm always jumps, the rest of the block moves into the other arm, as here. Where it only
may, the rest goes under `if not stop`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from explorer.source.reading import OURS

RESULT, RETURNED = f"result{OURS}", f"returned{OURS}"
Loop = ast.For | ast.While
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


def blocks_of(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    if isinstance(statement, SCOPES):
        return
    clauses = (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ()))
    for part in (statement, *clauses):
        yield from filter(None, (getattr(part, x, None) for x in ("body", "orelse", "finalbody")))


def _jumps(block: Sequence[ast.stmt]) -> set[type]:
    """The kinds of jump that can leave the block."""
    found: set[type] = set()
    for statement in block:
        if isinstance(statement, ast.Break | ast.Continue | ast.Return):
            found.add(type(statement))
        elif isinstance(statement, Loop):
            found |= (_jumps(statement.body) & {ast.Return}) | _jumps(statement.orelse)
        else:
            found.update(*map(_jumps, blocks_of(statement)))
    return found


def _never_ends(block: Sequence[ast.stmt]) -> bool:
    """Whether every path through the block leaves it by a jump, or raises."""
    match block[-1:]:
        case [ast.Break() | ast.Continue() | ast.Return() | ast.Raise()]:
            return True
        case [ast.If(body=body, orelse=orelse)]:
            return _never_ends(body) and _never_ends(orelse)
        case [ast.With(body=body)]:
            return _never_ends(body)
        case [ast.While(test=ast.Constant(value=value), body=body)]:
            return bool(value) and ast.Break not in _jumps(body)
    return False


def _always_jumps(block: Sequence[ast.stmt]) -> bool:
    return _never_ends(block) and bool(_jumps(block))


def _set(flag: str, value: ast.expr | bool, at: ast.AST) -> ast.stmt:
    new = ast.Constant(value) if isinstance(value, bool) else value
    return ast.copy_location(ast.Assign([ast.Name(flag, ast.Store())], new), at)


def _unless(flag: str, block: list[ast.stmt]) -> list[ast.stmt]:
    test = ast.UnaryOp(ast.Not(), ast.Name(flag, ast.Load()))
    if not block:
        return []
    return [ast.copy_location(ast.If(ast.copy_location(test, block[0]), block, []), block[0])]


@dataclass(frozen=True)
class Flags:
    stop: str
    """The name of the flag that is set when no further trip may run."""
    skip: str
    """The name of the flag that skips the rest of a trip. It is `stop` if there is no continue."""


class Jumps:
    def __init__(self) -> None:
        self.numbers = count()
        self.stops: dict[ast.AST, str] = {}
        """The flag that ends each loop early, if it has one."""

    def function(self, body: list[ast.stmt]) -> list[ast.stmt]:
        ending = [] if _never_ends(body) else [ast.copy_location(ast.Return(None), body[-1])]
        if ast.Return not in _jumps([x for x in body if not isinstance(x, ast.Return)]):
            return self.block(body, (), keeps_returns=True)
        result = ast.copy_location(ast.Return(ast.Name(RESULT, ast.Load())), body[-1])
        return [_set(RETURNED, False, body[0]), *self.block([*body, *ending], ()), result]

    def block(
        self, block: list[ast.stmt], around: tuple[Flags, ...], keeps_returns: bool = False
    ) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for place, statement in enumerate(block):
            rest = block[place + 1 :]
            if isinstance(statement, ast.Return) and keeps_returns:
                return [*done, statement]
            if isinstance(statement, ast.Break | ast.Continue | ast.Return):
                return [*done, *self.jump(statement, around)]
            if isinstance(statement, ast.If) and _always_jumps(statement.body):
                statement.orelse, rest = [*statement.orelse, *rest], []
            elif isinstance(statement, ast.If) and _always_jumps(statement.orelse):
                statement.body, rest = [*statement.body, *rest], []
            may_jump = bool(_jumps([statement]))
            done += self.statement(statement, around)
            if may_jump or not rest:
                return done + _unless(
                    around[-1].skip if around else RETURNED, self.block(rest, around)
                )
        return done

    def jump(self, statement: ast.stmt, around: tuple[Flags, ...]) -> list[ast.stmt]:
        if isinstance(statement, ast.Return):
            flags = [RETURNED, *(flag for loop in around for flag in (loop.stop, loop.skip))]
            result = [_set(RESULT, statement.value or ast.Constant(None), statement)]
        else:
            stops = isinstance(statement, ast.Break)
            flags, result = [around[-1].skip, *[around[-1].stop] * stops], []
        return [*result, *(_set(flag, True, statement) for flag in dict.fromkeys(flags))]

    def statement(self, statement: ast.stmt, around: tuple[Flags, ...]) -> list[ast.stmt]:
        if isinstance(statement, Loop):
            return self.loop(statement, around)
        jumps_from_try = isinstance(statement, ast.Try) and _jumps(statement.body)
        for block in blocks_of(statement):
            block[:] = self.block(block, around)
        if isinstance(statement, ast.Try) and jumps_from_try:
            statement.orelse = _unless(around[-1].skip if around else RETURNED, statement.orelse)
        return [statement]

    def loop(self, loop: Loop, around: tuple[Flags, ...]) -> list[ast.stmt]:
        jumps, number = _jumps(loop.body), next(self.numbers)
        stop = f"stop{OURS}{number}" if ast.Break in jumps else RETURNED
        flags = Flags(stop, f"skip{OURS}{number}" if ast.Continue in jumps else stop)
        each_trip = [_set(flags.skip, False, loop)] if ast.Continue in jumps else []
        loop.body = each_trip + self.block(loop.body, (*around, flags))
        otherwise, loop.orelse = self.block(loop.orelse, around), []
        if not jumps - {ast.Continue}:
            return [loop, *otherwise]
        self.stops[loop] = stop
        before = [_set(stop, False, loop)] if ast.Break in jumps else []
        return [*before, loop, *_unless(stop, otherwise)]
