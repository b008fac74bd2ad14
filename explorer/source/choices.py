"""What the attempts to trace a function have settled so far, and the attempt that is under way."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NoReturn

from explorer.errors import Origin
from explorer.graph.origins import current_origin
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer
from explorer.graph.trees import Path


@dataclass(frozen=True, eq=False)
class Construct:
    """One loop or branch of the source."""

    assigned: tuple[str, ...]
    """The variables that its body assigns to."""
    handed_on: tuple[str, ...]
    """The assigned variables that may be read afterwards, or on a later trip."""
    read_first: frozenset[str] = frozenset()
    """The variables that a trip may read before it assigns to them, or may leave as they were."""
    variables: tuple[str, ...] = ()
    """The targets of a for statement, such as i and v in `for i, v in ...`."""
    stop: str | None = None
    """The flag that a break or a return sets."""


@dataclass(frozen=True)
class Unkeepable:
    """Why a Python loop cannot be kept as it stands, and must be peeled or unrolled."""

    site: Construct
    because: str
    peeling_may_help: bool = True
    """Whether the trouble may be only that the first trip differs from the others."""


@dataclass
class Choices:
    keeps_loops: bool
    hooks: Mapping[str, Any]
    prints: bool = True
    has_seen_through: bool = False
    """Whether the rewritten code answered a test such as isinstance unlike plain tracing."""
    fixed: set[Path] = field(default_factory=set)
    peeled: dict[Construct, str] = field(default_factory=dict)
    """The loops whose first trip is taken out, each with the reason."""
    unrolled: dict[Construct, str] = field(default_factory=dict)
    kinds: dict[Hashable, Any] = field(default_factory=dict)
    """The type that a loop's variable settles on, where that is not the one it starts with."""
    moving: set[Hashable] = field(default_factory=set)
    """The carried Python integers whose values leave the range that they had before the loop."""
    traced_arrays: set[Hashable] = field(default_factory=set)
    """The places in the source whose plain arrays are written to."""
    takes_whole_windows: bool = False
    rewritten: dict[int, tuple[CodeType, CodeType, dict[str, Any]]] = field(default_factory=dict)
    """By the id of a function's code: that code, the new code, and its hooks and constants."""

    def give_way(self, problem: Unkeepable) -> bool:
        """Peel the loop, or else unroll it. False if it is unrolled already."""
        site = problem.site
        if site in self.unrolled:
            return False
        peels = problem.peeling_may_help and site not in self.peeled
        (self.peeled if peels else self.unrolled)[site] = problem.because
        return True


class TraceAgain(BaseException):
    """Raised to start a new attempt, because the choices have changed.

    It is not an Exception, so the learner's `except Exception` does not catch it.
    """


@dataclass
class Attempt:
    choices: Choices
    outside: set[int]
    """The ids of the arrays that existed before the function was called."""
    open: list[Construct | Tracer] = field(default_factory=list)
    """The kept loops, and the tests of the branches, that are being traced, outermost first.

    An error does not pop them, so afterwards they say where it was raised.
    """
    loops: dict[Hashable, Construct] = field(default_factory=dict)
    """The loop that each counter, and each carried variable's tensor and memory, belongs to."""
    made: dict[int, tuple[weakref.ref[Any], Hashable]] = field(default_factory=dict)
    """By id, each plain array that the function has made, and where."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """By name, the functions whose source could not be read, each with the reason."""
    printed: list[tuple[list[str], dict[str, Any]]] = field(default_factory=list)
    copied: list[tuple[Any, list[Any], object]] = field(default_factory=list)
    """Each list or dict that a region copied, its contents then, and the obstacle if it changes."""
    notes: dict[Hashable, str] = field(default_factory=dict)

    @contextmanager
    def within(self, region: Construct | Tracer) -> Iterator[None]:
        self.open.append(region)
        yield
        self.open.pop()

    def print(self) -> None:
        for values, options in self.printed if self.choices.prints else ():
            print(*values, **options)

    def note_loop(self, what: str, because: str) -> None:
        origin: Origin = current_origin()
        loop = f"the loop on {origin.place} ({origin.statement})"
        text = what.format(loop)
        self.notes[origin.place] = f"{text[0].upper()}{text[1:]}, because {because}."


ATTEMPT: ContextVar[Attempt] = ContextVar("attempt")


def cannot_keep(site: Construct, because: str, peeling_may_help: bool = True) -> NoReturn:
    refuse(
        f"This loop cannot be kept, because {because}.",
        "Keep what changes from trip to trip in numbers, and in arrays of one shape.",
        Unkeepable(site, because, peeling_may_help),
    )
