"""What is called in place of a function: its rewritten form, a replacement, or just itself.

The learner's own functions, methods and constructors are rewritten when they are first called. A
library's run as they are, except for those in `functions` and `folds`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial, reduce
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np

from explorer.errors import UnsupportedError
from explorer.graph import recording
from explorer.graph.build import holds_traced, tensor_of
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import METHODS, Tracer
from explorer.source import folds, reading, rewrite
from explorer.source.choices import ATTEMPT
from explorer.source.functions import REPLACEMENTS, better_of
from explorer.source.iterables import Items, items_of
from explorer.source.questions import asked_of_its_like
from explorer.source.reading import is_learners

FOLDS = (sum, any, all, min, max)


def callee(function: Any) -> Any:
    """What to call in place of a function."""
    owner = getattr(function, "__self__", None)
    if isinstance(function, FunctionType) and is_learners(function.__globals__.get("__name__")):
        return _rewritten(function)
    if type(function) is type and is_learners(function.__module__):
        is_ordinary = not any("__new__" in vars(base) for base in function.__mro__[:-1])
        return partial(_constructed, function) if is_ordinary else function
    if function is next and recording.current().frames:
        refuse("An iterator cannot advance inside a loop or a branch.", "Index an array instead.")
    if isinstance(function, MethodType):
        return MethodType(callee(function.__func__), owner)
    if isinstance(function, partial):
        return partial(callee(function.func), *function.args, **function.keywords)
    if is_learners(type(function).__module__) and callable(function):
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


def _constructed(kind: Any, /, *arguments: Any, **options: Any) -> Any:
    made = object.__new__(kind)
    callee(made.__init__)(*arguments, **options)
    return made


def _replacement(function: Any, owner: Any) -> Callable[..., Any] | None:
    if isinstance(function, BuiltinMethodType) and type(owner) is np.ndarray:
        return lambda *args, **kwargs: getattr(tensor_of(owner), function.__name__)(*args, **kwargs)
    name = getattr(function, "__name__", "")
    if any(function is known for known in (isinstance, type, hasattr, np.isscalar)):
        return partial(asked_of_its_like, function)
    if name and isinstance(function, Hashable) and function in REPLACEMENTS:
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
    is_done = any(reading.OURS in name for name in (*code.co_freevars, *code.co_varnames))
    is_generated = code.co_name == "__init__" and code.co_filename == "<string>"  # By @dataclass.
    if is_done or is_generated or inspect.isgeneratorfunction(function):
        return function
    attempt = ATTEMPT.get()
    known = attempt.choices.rewritten
    if id(code) not in known:
        try:
            definition, constants = rewrite.rewritten(
                reading.definition_of(function), code.co_qualname
            )
        except reading.Unreadable as why:
            attempt.unreadable[code.co_name] = str(why)
            return function
        extra = {rewrite.HOOKS: attempt.choices.hooks, rewrite.CONSTANTS: constants}
        known[id(code)] = code, reading.compiled(definition, code, extra), extra
    _, new, extra = known[id(code)]
    return reading.function_from(new, function, extra)


def _builtin_fold(function: Any, *arguments: Any, **options: Any) -> Any:
    if options and function is not sum:
        return _with_options(function, *arguments, **options)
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


def _with_options(function: Any, *arguments: Any, **options: Any) -> Any:
    try:
        return function(*arguments, **options)
    except UnsupportedError as error:
        error.remedy = (
            f"Write {function.__name__} as a loop with an `if`, or use np.arg{function.__name__}."
        )
        raise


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
