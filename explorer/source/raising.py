"""raise, assert and try, and the text of messages.

    if x[i] < 0:
        raise ValueError("negative")        the program stops there, and the call raises

The program can raise an error, but it cannot catch one. So a `try` around anything that may fail
when the program runs is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from explorer.errors import DomainError, ExplorerError, UnsupportedError
from explorer.graph import recording
from explorer.graph.ops.guards import fail_if
from explorer.graph.symbolic import Symbolic, refuse
from explorer.source.branches import negated
from explorer.source.choices import ATTEMPT

TEST_FIRST = "Test for the bad case with `if`, in place of try and except."


def require(flag: Any, message: Callable[[], Any] | None = None) -> None:
    """The hook for `assert flag, message`."""
    if flag is not True:
        throw(AssertionError(message()) if message else AssertionError, negated(flag))


def throw(error: Any, when: Any = True) -> None:
    """The hook for `raise error`.

    Inside a kept loop or a branch, or if `when` is traced, it records a check that raises when the
    program runs. Otherwise it raises at once.
    """
    raised = error() if isinstance(error, type) else error
    if when is True and not recording.current().frames:
        raise raised
    name = type(raised).__name__
    cause = f"The function raises {name}{f': {raised}' if str(raised) else ''}".rstrip(".")
    remedy = "Call it with arguments that it accepts."
    fail_if(when, f"the function's own {name}", f"{cause}.", remedy, _also(type(raised)))


def _also(kind: type) -> type[ExplorerError]:
    """A DomainError class that `except kind` catches too, provided that `kind` is built in."""
    if kind.__module__ != "builtins" or issubclass(DomainError, kind):
        return DomainError
    return type(kind.__name__, (DomainError, kind), {})


@contextmanager
def trying() -> Iterator[None]:
    """Wrap the body of a try, and refuse it if the program would have to catch an error."""
    trace = recording.current()
    before = trace.may_raise
    try:
        yield
    except Exception as error:
        if ATTEMPT.get().open and not isinstance(error, UnsupportedError):
            refuse("This catches an error from inside a loop or a branch.", TEST_FIRST)
        raise
    if trace.may_raise > before:
        refuse("The program cannot catch an error that comes up when it runs.", TEST_FIRST)


def refusals() -> type[Exception]:
    """The class of error that a rewritten try re-raises, so that the learner's handlers miss it."""
    return UnsupportedError


class Shown:
    """Formats a stand-in as its repr, so that a message can show it without needing its value."""

    def __init__(self, value: Symbolic) -> None:
        self.text = repr(value)

    def __format__(self, specification: str) -> str:
        return self.text

    def __repr__(self) -> str:
        return self.text


def shown(value: Any) -> Any:
    return Shown(value) if isinstance(value, Symbolic) else value


def filled(template: str, values: Any) -> str:
    """The hook for `template % values`. If any value is traced, the template is left unfilled."""
    parts = values if isinstance(values, tuple) else (values,)
    return template if any(isinstance(part, Symbolic) for part in parts) else template % values


def printing(*values: Any, **options: Any) -> None:
    """The hook for print. It saves the line, so that only the last attempt's lines are printed."""
    ATTEMPT.get().printed.append(([str(shown(value)) for value in values], options))
