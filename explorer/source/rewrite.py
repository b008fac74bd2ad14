"""Rewrite a function, so that whatever tracing could not see becomes a call of one of the hooks.

    if c: A else: B        branch(site, c, def: A, def: B)
    for v in x: A          for_loop(site, x, def(item): v = item; A)
    while c: A             while_loop(site, def: return c, def: A)
    a if c else b          choose(c, lambda: a, lambda: b)
    a and b                both(a, lambda: b)
    f(x)                   callee(f)(x)                 so that f is rewritten too
    x[k]                   indexed(x)[k]                so that a plain x can take a traced k

A body reaches the function's variables by `nonlocal`, and the hooks reach them through its closure.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any, TypeVar, cast

from explorer.source.jumps import Jumps
from explorer.source.liveness import Liveness, assigned_in
from explorer.source.reading import OURS, Definition
from explorer.source.unbound import with_flags

HOOKS, CONSTANTS, ITEM = f"{OURS}hooks", f"{OURS}constants", f"{OURS}item"
WRAPPERS = ("enumerate", "zip", "reversed", "product", "ndindex", "ndenumerate")
QUESTIONS: dict[type, str] = {
    **dict.fromkeys((ast.In, ast.NotIn), "is_among"),
    **dict.fromkeys((ast.Is, ast.IsNot), "is_identical"),
}
FOLDS = ("sum", "any", "all", "min", "max")
Node = TypeVar("Node", bound=ast.AST)


def rewritten(definition: Definition, qualified_name: str) -> tuple[ast.FunctionDef, list[Any]]:
    """The new function, and the objects that it refers to as CONSTANTS[n]."""
    _spell_out_method(definition, qualified_name)
    body = definition.body
    block: list[ast.stmt] = body if isinstance(body, list) else [_at(body, ast.Return(body))]
    parameters = definition.args
    parameters.defaults, parameters.kw_defaults = [], [None] * len(parameters.kwonlyargs)
    constants: list[Any] = []
    function = _at(
        definition, ast.FunctionDef(f"{OURS}function", parameters, block, [], None, None)
    )
    function.body = Rewriter(block, parameters, constants).body
    return function, constants


def _spell_out_method(definition: Definition, qualified_name: str) -> None:
    """Write out `super()` and private names like `self.__x` in full, in place.

    Python does that only inside a class, and the rewritten method is compiled outside its own.
    """
    owner = next(iter(qualified_name.split(".")[-2:-1]), "<locals>").lstrip("_")
    first = [*definition.args.posonlyargs, *definition.args.args][:1]
    for node in ast.walk(definition) if owner.isidentifier() else ():
        match node:
            case ast.Call(ast.Name("super"), []) if first:
                node.args = [_name("__class__"), _name(first[0].arg)]
            case ast.Attribute(attr=name) if name.startswith("__") and not name.endswith("__"):
                node.attr = f"_{owner}{name}"


def _at(place: ast.AST, node: Node) -> Node:
    return ast.copy_location(node, place)


def _name(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _hook(place: ast.AST, name: str, *arguments: ast.expr) -> ast.expr:
    hook = ast.Subscript(_name(HOOKS), ast.Constant(name), ast.Load())
    return _at(place, ast.Call(hook, list(arguments), []))


def _assigned(flag: ast.expr, name: str, variable: ast.expr) -> ast.expr:
    return _hook(variable, "require_assigned", flag, ast.Constant(name), variable)


def _parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def _later(value: ast.expr, *names: str) -> ast.expr:
    """Build `lambda *names: value`, with an extra keyword parameter that marks it as generated."""
    parameters = _parameters(*names)
    parameters.kwonlyargs, parameters.kw_defaults = [ast.arg(OURS)], [ast.Constant(None)]
    return _at(value, ast.Lambda(parameters, value))


def _assigns(*values: ast.AST) -> bool:
    """Whether any holds a `:=`. It cannot move into a lambda, where it would assign to a local."""
    return any(isinstance(node, ast.NamedExpr) for value in values for node in ast.walk(value))


def _heading(statement: ast.stmt, last: ast.expr) -> ast.AST:
    """The place of a statement's first line, up to the colon."""
    place = _at(statement, ast.Pass())
    place.end_lineno, place.end_col_offset = last.end_lineno, last.end_col_offset
    return place


def _is_text(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name("str") | ast.Attribute(ast.Constant(str()), "format")):
            return True
        case ast.BinOp(left, ast.Add(), right):
            return _is_text(left) or _is_text(right)
    return isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", None), str)


def _is_error(call: ast.Call) -> bool:
    return isinstance(call.func, ast.Name) and call.func.id.endswith(("Error", "Exception"))


def is_generator(body: Sequence[ast.stmt]) -> bool:
    return any(isinstance(x, ast.Yield | ast.YieldFrom) for part in body for x in ast.walk(part))


class Rewriter(ast.NodeTransformer):
    """Rewrites the body of one function, and leaves the result in `self.body`."""

    def __init__(
        self, body: list[ast.stmt], parameters: ast.arguments, constants: list[Any]
    ) -> None:
        self.constants = constants
        if is_generator(body):  # A yield cannot move into another function.
            self.body = body
            return
        jumps = Jumps()
        body = jumps.function(body)
        facts = Liveness(body, jumps.stops)
        given = {x.arg for x in ast.walk(parameters) if isinstance(x, ast.arg)} | facts.always
        doubtful = {x for x in assigned_in(*body) if x in facts.at_the_start and OURS not in x}
        body = with_flags(body, doubtful - given - facts.globals, _assigned)
        self.facts = facts = Liveness(body, jumps.stops)
        own = (x for x in assigned_in(*body) if x not in facts.globals | facts.nonlocals)
        # An annotation makes a variable local, as `nonlocal` needs, without giving it a value.
        declared = [ast.AnnAssign(ast.Name(x, ast.Store()), _name("object"), None, 1) for x in own]
        self.body = [*self.declarations(sorted(facts.nonlocals)), *declared, *self.block(body)]

    def declarations(self, nonlocals: Sequence[str]) -> list[ast.stmt]:
        names = {ast.Global: sorted(self.facts.globals), ast.Nonlocal: list(nonlocals)}
        return [kind(listed) for kind, listed in names.items() if listed]

    def constant(self, value: object) -> ast.expr:
        self.constants.append(value)
        return ast.Subscript(_name(CONSTANTS), ast.Constant(len(self.constants) - 1), ast.Load())

    def block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        visited = (self.visit(statement) for statement in block)
        return [x for made in visited for x in (made if isinstance(made, list) else [made])]

    def region(
        self,
        statement: ast.stmt,
        place: ast.AST,
        hook: str,
        operands: list[ast.expr],
        *bodies: tuple[Sequence[str], list[ast.stmt]],
    ) -> list[ast.stmt]:
        """What replaces a loop or a branch: a def for each body, then a call of the hook."""
        site, names = self.facts.sites[statement], [f"{OURS}body{n}" for n in range(len(bodies))]
        functions: list[ast.stmt] = []
        for name, (parameters, body) in zip(names, bodies, strict=True):
            block = [*self.declarations(site.assigned), *body, ast.Pass()]
            function = ast.FunctionDef(name, _parameters(*parameters), block, [], None, None)
            functions.append(_at(statement, function))
        call = _hook(place, hook, self.constant(site), *operands, *map(_name, names))
        return [*functions, _at(place, ast.Expr(call))]

    # Statements

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        place, arms = _heading(node, node.test), (node.body, node.orelse)
        bodies = (((), self.block(arm)) for arm in arms)
        return self.region(node, place, "branch", [self.test(node.test)], *bodies)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        place = _heading(node, node.iter)
        body = self.block([_at(place, ast.Assign([node.target], _name(ITEM))), *node.body])
        return self.region(node, place, "for_loop", [self.items(node.iter)], ([ITEM], body))

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        place = _heading(node, node.test)
        test: list[ast.stmt] = [_at(place, ast.Return(self.test(node.test)))]
        return self.region(node, place, "while_loop", [], ((), test), ((), self.block(node.body)))

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        message = [_later(self.message(node.msg))] if node.msg else []
        return _at(node, ast.Expr(_hook(node, "require", self.test(node.test), *message)))

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        if node.exc is None or node.cause:
            return node
        return _at(node, ast.Expr(_hook(node, "throw", self.message(node.exc))))

    def visit_Try(self, node: ast.Try) -> ast.AST:
        self.generic_visit(node)
        if node.handlers:
            ours = ast.ExceptHandler(_hook(node, "refusals"), None, [ast.Raise()])
            node.handlers.insert(0, _at(node, ours))
            place = _at(node.body[0], ast.Pass())
            node.body = [_at(place, ast.With([ast.withitem(_hook(place, "trying"))], node.body))]
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        match node.value:
            case ast.Call(ast.Name("print"), arguments, keywords):
                printing = _hook(node, "printing", *map(self.message, arguments))
                cast(ast.Call, printing).keywords = list(map(self.visit, keywords))
                node.value = printing
                return node
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        """Drop the annotation, because Python forbids one on a nonlocal variable."""
        bare = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        visited: ast.stmt = self.visit(_at(node, bare))
        return visited

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return _at(node, ast.Pass())  # They have moved to the top.

    visit_Nonlocal = visit_Global

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        node.body = Rewriter(node.body, node.args, self.constants).body
        return node

    def visit_ClassDef(self, node: ast.stmt) -> ast.stmt:
        return node

    visit_AsyncFunctionDef = visit_ClassDef

    def visit_Match(self, node: ast.Match) -> ast.AST:
        self.generic_visit(node)
        node.subject = _hook(node.subject, "matched", node.subject)
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.body = self.block(node.body)
        return node

    # Expressions

    def test(self, node: ast.expr) -> ast.expr:
        """Rewrite a condition. Only its truth matters, so in `a and b` the types may differ."""
        if isinstance(node, ast.BoolOp) and not _assigns(node):
            return self.joined(node, list(map(self.test, node.values)))
        return _hook(node, "truth", self.visit(node))

    def message(self, node: ast.expr) -> ast.expr:
        """Rewrite the text of a print, assert or raise, so that it can show a stand-in."""
        match node:
            case ast.JoinedStr(parts):
                for part in (x for x in parts if isinstance(x, ast.FormattedValue)):
                    part.value = _hook(part, "shown", self.message(part.value))
                return node
            case ast.BinOp(ast.Constant(str()) as template, ast.Mod(), values):
                return _hook(node, "filled", template, self.visit(values))
            case ast.BinOp(left, ast.Add(), right) if _is_text(left) or _is_text(right):
                node.left, node.right = self.message(left), self.message(right)
                return node
            case ast.Call(ast.Name("round"), [number, _]):
                return self.message(number)
            case ast.Call(args=arguments) if _is_text(node) or _is_error(node):
                node.args = [
                    x if isinstance(x, ast.Starred) else _hook(x, "shown", self.message(x))
                    for x in arguments
                ]
                return node
        visited: ast.expr = self.visit(node)
        return visited

    def joined(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        hook = "both" if isinstance(node.op, ast.And) else "either"
        first, *rest = values
        return _hook(node, hook, first, _later(self.joined(node, rest))) if rest else first

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if _assigns(node):
            return self.generic_visit(node)
        return self.joined(node, list(map(self.visit, node.values)))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if _assigns(node.body, node.orelse):
            return self.generic_visit(node)
        arms = (_later(self.visit(arm)) for arm in (node.body, node.orelse))
        return _hook(node, "choose", self.test(node.test), *arms)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return _hook(node, "negated", self.test(node.operand))
        return self.made(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """a < b < c is a < b and b < c, with b evaluated once."""
        kind = type(node.ops[0])
        if kind in QUESTIONS and len(node.ops) == 1:
            operands = self.visit(node.left), self.visit(node.comparators[0])
            found = _hook(node, QUESTIONS[kind], *operands)
            return found if kind in (ast.In, ast.Is) else _hook(node, "negated", found)
        if len(node.ops) == 1 or _assigns(node):
            return self.made(node)
        left, right = f"{OURS}left", f"{OURS}right{len(node.ops)}"
        first = _at(node, ast.Compare(_name(left), node.ops[:1], [_name(right)]))
        rest = _at(node, ast.Compare(_name(right), node.ops[1:], node.comparators[1:]))
        chained = _later(_hook(node, "both", first, _later(self.visit(rest))), left, right)
        operands = self.visit(node.left), self.visit(node.comparators[0])
        return _at(node, ast.Call(chained, list(operands), []))

    def made(self, node: ast.expr) -> ast.expr:
        """Wrap an expression in the `made` hook, which notes where each plain array is made."""
        self.generic_visit(node)
        return _hook(node, "made", node, self.constant(object()))

    visit_BinOp = made

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        is_read = isinstance(node.ctx, ast.Load)
        result = self.made(node) if is_read else self.generic_visit(node)
        node.value = _hook(node.value, "indexed", node.value)
        return result

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name(name), [ast.GeneratorExp() | ast.ListComp() as terms], []):
                if name in FOLDS and (folded := self.fold(node, terms)):
                    return folded
            case ast.Call(ast.Subscript(ast.Name(id=hooks))) if hooks == HOOKS:
                return node  # One of ours, from `unbound`.
        result = self.made(node)
        node.func = _hook(node.func, "callee", node.func)
        return result

    def fold(self, node: ast.Call, terms: ast.GeneratorExp | ast.ListComp) -> ast.expr | None:
        """Rewrite sum(f(v) for v in x if g(v)) as fold(sum, x, g, f), which can be a kept loop.

        Returns None if the comprehension has to be left for Python to run.
        """
        clause, *others = terms.generators
        targets = clause.target.elts if isinstance(clause.target, ast.Tuple) else [clause.target]
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        has_calls = any(isinstance(x, ast.Call) for x in ast.walk(terms.elt))
        must_come_first = isinstance(terms, ast.ListComp) and has_calls  # They may write to arrays.
        if others or len(names) < len(targets) or _assigns(terms) or must_come_first:
            return None
        test = _at(terms, ast.BoolOp(ast.And(), [ast.Constant(True), *clause.ifs]))
        functions = (_later(x, *names) for x in (self.test(test), self.visit(terms.elt)))
        shape = ast.Constant(names[0]), ast.Constant(isinstance(clause.target, ast.Tuple))
        return _hook(node, "fold", node.func, self.items(clause.iter), *functions, *shape)

    def items(self, node: ast.expr) -> ast.expr:
        """Rewrite a loop's iterable. Only here are enumerate, zip and the like replaced."""
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments, keywords) if (
                name in WRAPPERS
            ):
                inner = list(map(self.items, arguments)), list(map(self.visit, keywords))
                return _at(node, ast.Call(_hook(node, "iterating", node.func), *inner))
        visited: ast.expr = self.visit(node)
        return visited
