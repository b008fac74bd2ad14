"""Find a function's syntax tree, and make a new function from a rewritten one.

The source comes from where tracebacks get it, so a notebook cell works as a file does. The new
function shares the old one's globals and closure, and its instructions keep their lines.
"""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import linecache
import sys
import warnings
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any

from explorer.graph.origins import is_library

Definition = ast.FunctionDef | ast.Lambda
LAZY_ANNOTATIONS = __future__.annotations.compiler_flag
OURS = "#"
"""A mark in every name that the rewriting makes, so that none can clash with the learner's."""


class Unreadable(Exception):
    """Its text completes "The source cannot be read, because ..."."""


def definition_of(fn: FunctionType) -> Definition:
    """The function's syntax tree, as a copy that the caller may change. It may raise Unreadable."""
    code = fn.__code__
    text = "".join(linecache.getlines(code.co_filename, fn.__globals__))
    if not text:
        raise Unreadable("Python has not kept it, as after exec or %time")
    try:
        tree, whole = _parsed(text, code.co_filename, code.co_flags & LAZY_ANNOTATIONS)
    except SyntaxError:
        raise Unreadable("its file has changed since it was run") from None
    is_instrumented = any(name.startswith("@py") for x in codes_of(code) for name in x.co_names)
    if not is_instrumented and not any(_is_same(code, other) for other in codes_of(whole)):
        raise Unreadable("its file has changed since it was run")
    places = {place for inner in codes_of(code) for place in inner.co_positions()}
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=code.co_name, decorator_list=decorators):
                if min([node.lineno, *(x.lineno for x in decorators)]) == code.co_firstlineno:
                    return copy.deepcopy(node)
            case ast.Lambda(lineno=code.co_firstlineno) if code.co_name == "<lambda>":
                if _is_body_of(node, places):
                    return copy.deepcopy(node)
    raise Unreadable("it is not an ordinary def or lambda")


@lru_cache(maxsize=32)
def _parsed(text: str, filename: str, flags: int) -> tuple[ast.Module, CodeType]:
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text, filename)
        return tree, compile(tree, filename, "exec", flags, dont_inherit=True)


def codes_of(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_of(constant)


def _is_same(a: CodeType, b: CodeType) -> bool:
    """Whether two code objects seem to come from the same source.

    They must have the same name and first line, and use the same names, numbers and operators in
    the same order.
    """

    def outline(code: CodeType) -> list[str]:
        steps = (step for inner in codes_of(code) for step in dis.get_instructions(inner))
        return [
            step.argrepr if "_OP" in step.opname else repr(step.argval)
            for step in steps
            if step.opname.startswith(("LOAD_", "STORE_", "BINARY_OP", "COMPARE_OP"))
            and not isinstance(step.argval, CodeType | frozenset)
        ]

    is_at_its_place = (a.co_name, a.co_firstlineno) == (b.co_name, b.co_firstlineno)
    return is_at_its_place and (a == b or outline(a) == outline(b))


def _is_body_of(node: ast.Lambda, places: set[Any]) -> bool:
    """Whether this is the innermost lambda whose body covers all these instruction positions.

    That picks out the right one when a line holds several lambdas.
    """
    body = node.body
    spans = [(a, c, b, d) for a, b, c, d in places if a and c is not None and (c, d) != (0, 0)]
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    inside = all(start <= span[:2] and span[2:] <= end for span in spans)
    inner = (x for x in ast.walk(body) if isinstance(x, ast.Lambda))
    return inside and not any(_is_body_of(x, places) for x in inner)


def compiled(definition: ast.FunctionDef, like: CodeType, extra: Mapping[str, Any]) -> CodeType:
    """Compile the definition, with free variables taken from those of `like` and from `extra`."""
    names = [ast.arg(name) for name in (*like.co_freevars, *extra)]
    parameters = ast.arguments([], names, None, [], [], None, [])
    around = ast.FunctionDef(f"{OURS}around", parameters, [definition], [], None, None)
    module = ast.fix_missing_locations(ast.Module([ast.copy_location(around, definition)], []))
    with warnings.catch_warnings(action="ignore"):
        made = compile(module, like.co_filename, "exec", LAZY_ANNOTATIONS, dont_inherit=True)
    code = next(x for x in codes_of(made) if x.co_name == definition.name)
    return _named(code, like.co_name)


def _named(code: CodeType, around: str) -> CodeType:
    """Give each function that the rewriting made the name of the learner's function around it."""
    is_ours = OURS in code.co_name or OURS in code.co_varnames
    name = around if is_ours else code.co_name
    inner = (_named(x, name) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(co_name=name, co_qualname=name, co_consts=tuple(inner))


def function_from(code: CodeType, like: FunctionType, extra: Mapping[str, Any]) -> FunctionType:
    cells = dict(zip(like.__code__.co_freevars, like.__closure__ or (), strict=True))
    cells |= {name: CellType(value) for name, value in extra.items()}
    closure = tuple(cells[name] for name in code.co_freevars)
    made = FunctionType(code, like.__globals__, like.__name__, like.__defaults__, closure)
    made.__kwdefaults__ = like.__kwdefaults__
    return made


def is_learners(module: object) -> bool:
    """Whether the module is the learner's. Its code is rewritten; a library's runs as it is."""
    name = str(module)
    is_standard = name != "__main__" and name.partition(".")[0] in sys.stdlib_module_names
    return not is_standard and not is_library(name)
