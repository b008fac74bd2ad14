"""Trace a function, as often as it takes.

Plain tracing comes first, and is enough for most array code. If it is refused, the source is
rewritten. That attempt is hopeful: every argument is an input, every loop is kept, and every plain
array stays plain. A refusal names its obstacle, and the next attempt gives way on just that point:

    range(n), where n is an argument            n is fixed
    y[i] = v, where y is a plain np.zeros       y is traced from where it is made
    rows.append(v) in a loop                    that loop is unrolled

The learner sees a refusal only when nothing is left to give.
"""

from __future__ import annotations

import dis
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from explorer import limits
from explorer.core.signature import Decision
from explorer.errors import ExplorerError, OutOfBounds, ShapeError, UnsupportedError
from explorer.graph.dependence import sources_of
from explorer.graph.integers import SymbolicInt
from explorer.graph.recording import TooManyOps, Trace
from explorer.graph.tracer import Tracer
from explorer.graph.tracing import Examples, Recording, trace
from explorer.source import arrays, objects
from explorer.source.calls import callee
from explorer.source.choices import ATTEMPT, Attempt, Choices, Construct, TraceAgain, Unkeepable
from explorer.source.hooks import HOOKS

QUESTIONS = {"isinstance", "type", "hasattr", "isscalar"}
IS = dis.opmap["IS_OP"]
LOOPS = ("auto", "keep", "unroll")


def record(fn: Callable[..., Any], given: Sequence[Any], loops: str) -> Recording:
    if not isinstance(loops, str) or loops not in LOOPS:
        raise UnsupportedError(f"loops cannot be {loops!r}.", 'Use "auto", "keep" or "unroll".')
    examples = Examples(fn, given, stacks=loops == "auto")
    while loops != "keep":
        current = Trace(most_ops=limits.UNROLLED_OPS if loops == "auto" else limits.OPS)
        try:
            plain = trace(fn, examples, (), current)
        except Exception as error:
            may_be_misled = current.held or examples.has_numbers or _asks_questions(fn, current)
            if examples.has_stacks:
                examples = Examples(fn, given, stacks=False)
            elif isinstance(error, UnsupportedError) or may_be_misled:
                break
            else:
                raise
        else:
            is_sure = not (current.was_formatted or _asks_questions(fn, current))
            return plain if is_sure else _unless_misled(plain, fn, examples)
    return _rewritten(fn, examples, Choices(loops != "unroll", HOOKS))


def _asks_questions(fn: Callable[..., Any], current: Trace) -> bool:
    """Whether the function may test a type, or use `is` as in `flag is True`.

    A stand-in would give the wrong answer to these without raising any error.
    """
    questions = QUESTIONS | {"str"} if current.showed_data else QUESTIONS
    for code in objects.codes_in(fn):
        has_flag = any(isinstance(constant, bool) for constant in code.co_consts)
        if questions.intersection(code.co_names) or (has_flag and IS in code.co_code[::2]):
            return True
    return False


def _unless_misled(plain: Recording, fn: Callable[..., Any], examples: Examples) -> Recording:
    """Trace the rewritten source too, in case stand-ins led plain tracing down the wrong path.

    The plain recording is kept unless a test such as isinstance got a different answer, or an
    argument had to be fixed.
    """
    choices = Choices(False, HOOKS, prints=False)
    try:
        made = _rewritten(fn, examples, choices)
    except Exception:
        if choices.has_seen_through:
            raise
        return plain
    return made if choices.has_seen_through or choices.fixed else plain


def _rewritten(fn: Callable[..., Any], examples: Examples, choices: Choices) -> Recording:
    outside = {id(array) for array in objects.arrays_in(fn, examples.parts)}
    reason: Exception | None = None
    while True:
        attempt = Attempt(choices, outside)
        current = Trace(is_imperative=True, takes_whole_windows=choices.takes_whole_windows)
        token = ATTEMPT.set(attempt)
        try:
            made = trace(callee(fn), examples, choices.fixed, current)
            objects.require_copies_unchanged()
        except TraceAgain:
            continue
        except TooManyOps as error:
            raise _explained(reason or error, attempt, was_too_long=bool(reason)) from None
        except Exception as error:
            unrolled = len(choices.unrolled)
            if not _gives_way(error, attempt, current):
                attempt.print()
                raise _explained(error, attempt) from error.__cause__
            reason = error if len(choices.unrolled) > unrolled else reason
            continue
        finally:
            ATTEMPT.reset(token)
        attempt.print()
        notes = [*attempt.notes.values(), *map(_unread, attempt.unreadable.items())]
        decisions = tuple(Decision("", False, note) for note in notes)
        return replace(made, graph=replace(made.graph, decisions=decisions))


def _gives_way(error: Exception, attempt: Attempt, current: Trace) -> bool:
    """Change the choices so that the next attempt may get past this error. False if none would."""
    choices, obstacle = attempt.choices, getattr(error, "obstacle", None)
    if isinstance(obstacle, np.ndarray):
        return arrays.trace_from_the_start(obstacle, attempt)
    if isinstance(obstacle, Unkeepable):
        return choices.give_way(obstacle)
    if isinstance(obstacle, Tracer | SymbolicInt):
        return _make_plain(obstacle, attempt, current, f"{_place(error)} needs a plain number")
    if isinstance(error, OutOfBounds):
        return False
    if isinstance(error, ShapeError) and current.held and not choices.takes_whole_windows:
        choices.takes_whole_windows = True
        return True

    # The error may come from tracing one trip for all, or both arms of a branch.
    because = f"{_place(error)} cannot be traced for all trips at once"
    if isinstance(error, UnsupportedError):
        because += f" ({error.cause.rstrip('.')})"
    for region in reversed(attempt.open):
        if isinstance(region, Construct):
            if choices.give_way(Unkeepable(region, because)):
                return True
        elif _make_plain(region, attempt, current, because):
            return True
    return _fix_the_rest(error, current, choices)


def _make_plain(value: Tracer | SymbolicInt, attempt: Attempt, current: Trace, why: str) -> bool:
    """Change the choices so that the next attempt may see this traced number as a plain one.

    That fixes the arguments that it comes from or, if there are none, unrolls the loops that it
    comes from. Returns False if it depends on data, or if nothing is left to change.
    """
    choices, sources = attempt.choices, sources_of(value, current)
    if sources.has_data:
        return False
    if sources.arguments:  # They may be all that is needed.
        choices.fixed |= sources.arguments
        return True
    keys: list[Hashable] = [*sources.counters, *sources.carried]
    found = map(attempt.loops.get, keys)
    sites = [site for site in found if site and site not in choices.unrolled]
    choices.unrolled |= dict.fromkeys(sites, why)
    return bool(sites)


def _fix_the_rest(error: Exception, current: Trace, choices: Choices) -> bool:
    """As a last resort, fix every argument that is a number. Returns False if that cannot help.

    An error from Python itself may be caused by a stand-in for a number, as in shape + (1,).
    """
    if isinstance(error, ExplorerError) or not current.numbers:
        return False
    choices.fixed.update(current.numbers.values())
    return True


def _place(error: Exception) -> str:
    origin = getattr(error, "origin", None)
    return f"line {origin.line}" if origin else "its body"


def _unread(function: tuple[str, str]) -> str:
    name, why = function
    return f"The source of {name} cannot be read, because {why}, so any loop in it is unrolled."


def _explained(error: Exception, attempt: Attempt, was_too_long: bool = False) -> Exception:
    if not isinstance(error, ExplorerError):
        return error
    if was_too_long:
        error.cause += f" Unrolled, the loop would pass the limit of {limits.OPS:,} ops."
    is_about_source = isinstance(error, TooManyOps) or getattr(error, "obstacle", None) is not None
    for name, why in attempt.unreadable.items():
        if is_about_source and error.origin and error.origin.function == name:
            if isinstance(getattr(error, "obstacle", None), np.ndarray):
                error.cause = "This writes to a plain array, which takes the function's source."
            error.cause += f" The source of {name} cannot be read, because {why}."
            error.remedy = "Define it with def in a file or a notebook cell, and run that again."
    return error
