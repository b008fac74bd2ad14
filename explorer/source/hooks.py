"""The functions that rewritten code calls. On plain values each does just what Python would."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np

from explorer.errors import DomainError, ExplorerError, UnsupportedError
from explorer.graph import recording
from explorer.graph.build import holds_traced, tensor_of
from explorer.graph.ops.guards import fail_if
from explorer.graph.symbolic import Symbolic, refuse
from explorer.graph.tracer import METHODS, Tracer
from explorer.source import arrays, branches, folds, iterables, loops, reading, rewrite
from explorer.source.branches import either, negated, truth
from explorer.source.choices import ATTEMPT
from explorer.source.functions import REPLACEMENTS, better_of
from explorer.source.iterables import Items, items_of
from explorer.source.objects import RANDOM

FOLDS = (sum, any, all, min, max)


def callee(function: Any) -> Any:
    """What to call in place of a function."""
    owner = getattr(function, "__self__", None)
    if isinstance(function, FunctionType) and reading.is_learners(
        function.__globals__.get("__name__")
    ):
        return _rewritten(function)
    if isinstance(owner, RANDOM) and recording.current().frames:
        refuse(
            "This draws a random number inside a loop or a branch, but is traced only once.",
            "Draw the numbers before the call, and pass them as an array.",
        )
    if isinstance(function, MethodType):
        return MethodType(callee(function.__func__), owner)
    if isinstance(function, partial):
        return partial(callee(function.func), *function.args, **function.keywords)
    if reading.is_learners(type(function).__module__) and callable(function):
        return MethodType(callee(type(function).__call__), function)
    if function is np.empty or function is np.ndarray:  # So that tracing twice gives the same.
        function = np.zeros
    elif function is np.empty_like:
        function = np.zeros_like
    if any(function is known for known in FOLDS):
        return partial(_builtin_fold, function)
    replacement = _replacement(function, owner)
    if replacement is None:
        return function

    def call(*arguments: Any, **options: Any) -> Any:
        given = [*arguments, *options.values()]
        is_traced = holds_traced(given) or any(isinstance(x, Items) for x in given)
        return (replacement if is_traced else function)(*arguments, **options)

    return call


def _replacement(function: Any, owner: Any) -> Callable[..., Any] | None:
    if isinstance(function, BuiltinMethodType) and type(owner) is np.ndarray:
        return lambda *args, **kwargs: getattr(tensor_of(owner), function.__name__)(*args, **kwargs)
    name = getattr(function, "__name__", "")
    if name and function in REPLACEMENTS:
        return REPLACEMENTS[function]
    takes_one_array = name in (*METHODS, "amax", "amin", "norm")
    if isinstance(function, np.ufunc) or (
        takes_one_array and function is getattr(np, name, np.linalg.norm)
    ):
        # NumPy does not look for stand-ins inside a list.
        return lambda first, *args, **kwargs: function(_as_one_array(first), *args, **kwargs)
    return None


def _as_one_array(value: Any) -> Any:
    return tensor_of(value) if isinstance(value, list | tuple) and holds_traced(value) else value


def _rewritten(function: Any) -> Any:
    code = function.__code__
    is_done = any(reading.OURS in name for name in code.co_freevars)
    if is_done or inspect.isgeneratorfunction(function):
        return function
    attempt = ATTEMPT.get()
    known = attempt.choices.rewritten
    if id(code) not in known:
        try:
            definition, constants = rewrite.rewritten(reading.definition_of(function))
        except reading.Unreadable as why:
            attempt.unreadable[code.co_name] = str(why)
            return function
        extra = {rewrite.HOOKS: HOOKS, rewrite.CONSTANTS: constants}
        known[id(code)] = code, reading.compiled(definition, code, extra), extra
    _, new, extra = known[id(code)]
    return reading.function_from(new, function, extra)


def _builtin_fold(function: Any, *arguments: Any, **options: Any) -> Any:
    if options or not arguments:
        return function(*arguments, **options)
    if function in (min, max) and len(arguments) > 1:
        traced = holds_traced(arguments)
        return reduce(partial(better_of, function), arguments) if traced else function(*arguments)
    items, *start = arguments
    if function in (min, max) and isinstance(items, list | tuple) and holds_traced(items):
        return reduce(partial(better_of, function), items)
    is_plain_sum = function is sum and not isinstance(items, Tracer | Items)
    if is_plain_sum or not (holds_traced(items) or isinstance(items, Items | Iterator)):
        return function(*arguments)
    return _folded(function, items, lambda item: True, lambda item: item, *start)


def fold(function: Any, iterable: Any, keeps: Any, term: Any, variable: str, unpacks: bool) -> Any:
    """function(term(v) for v in iterable if keeps(v))"""
    if unpacks:
        keeps, term = (partial(lambda f, item: f(*item), f) for f in (keeps, term))
    if not any(function is known for known in FOLDS):
        return callee(function)([term(item) for item in iterable if keeps(item)])
    items = items_of(iterable)
    return _folded(
        function, iterable if items is None else replace(items, variable=variable), keeps, term
    )


def _folded(function: Any, *arguments: Any) -> Any:
    if function in (min, max):
        return _rewritten(folds.extreme)(function, *arguments)
    loop: Any = {sum: folds.total, any: folds.some, all: folds.every}[function]
    return _rewritten(loop)(*arguments)


def is_among(value: Any, container: Any) -> Any:
    if isinstance(container, Tracer) or (isinstance(container, np.ndarray) and holds_traced(value)):
        return truth(np.any(container == value))
    is_listed = isinstance(container, list | tuple | set | frozenset)
    if not (is_listed and (isinstance(value, Symbolic) or holds_traced(container))):
        return value in container
    found: Any = False
    for item in container:
        found = either(found, partial(lambda item: item is value or truth(item == value), item))
    return found


def outside_regions(action: Callable[[], Any]) -> None:
    """For print, which in a region would run once, and show only stand-ins."""
    if not recording.current().frames:
        _describing(action)


def _describing(action: Callable[[], Any]) -> Any:
    trace = recording.current()
    trace.is_describing = True
    try:
        return action()
    finally:
        trace.is_describing = False


def require(flag: Any, message: Callable[[], Any] | None = None) -> None:
    """assert flag, message"""
    if flag is not True:
        throw(lambda: AssertionError(message()) if message else AssertionError(), negated(flag))


def throw(error: Callable[[], Any], when: Any = True) -> None:
    """raise error. If only the run can tell whether it gets here, the program raises instead."""
    trace, raised = recording.current(), _describing(error)
    raised = raised() if isinstance(raised, type) else raised
    if when is True and not trace.frames:
        raise raised
    name = type(raised).__name__
    cause = f"The function raises {name}{f': {raised}' if str(raised) else ''}"
    remedy = "Call it with arguments that it accepts."
    fail_if(
        when, f"the function's own {name}", f"{cause.rstrip('.')}.", remedy, _also(type(raised))
    )


def _also(kind: type) -> type[ExplorerError]:
    """An error of ours that `except kind` catches too."""
    if kind.__module__ != "builtins" or issubclass(DomainError, kind):
        return DomainError
    return type(kind.__name__, (DomainError, kind), {})


HOOKS: dict[str, Callable[..., Any]] = {
    hook.__name__: hook
    for hook in (
        *(loops.for_loop, loops.while_loop, iterables.iterating, fold),
        *(branches.branch, branches.choose, branches.both, either, negated, truth, is_among),
        *(arrays.made, arrays.indexed, callee, outside_regions, require, throw),
    )
} | {"refusals": lambda: UnsupportedError}
