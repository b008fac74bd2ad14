"""What the explorer holds, and all that it has held. Undo and redo move along one list.

A state is a program and its lowering. Neither ever changes, so going back recomputes nothing.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from explorer import gallery
from explorer.errors import IllegalSchedule
from explorer.lowering import Lowering
from explorer.ui import rebuild
from explorer.ui.program import Program, options_of


def calls_of(lowering: Lowering | None) -> list[str]:
    """The steps of its schedule, as Python."""
    plan = lowering._applied if lowering else None
    return [step.call for step in plan.steps] if plan else []


def rescheduled(
    lowering: Lowering, calls: Sequence[str], nests: Sequence[str] = ()
) -> tuple[Lowering, list[str]]:
    """Apply the calls until one is refused, and give back those that are left.

    A new nest can make a loop's name ambiguous, so each call is also tried on each of `nests`.
    """
    for done, call in enumerate(calls):
        named = [f"{call[:-1]}, nest={json.dumps(x)})" for x in nests if "nest=" not in call]
        for wording in (call, *named * (not call.startswith("miscompile"))):
            with suppress(IllegalSchedule):
                lowering = eval(f"low.{wording}", {"low": lowering})
                break
        else:
            return lowering, list(calls[done:])
    return lowering, []


def _shipped_name(lowering: Lowering | None) -> str | None:
    """Its name in `ex.examples`, if it is one of those under some schedule."""
    if lowering is None or (name := lowering._signature.name) not in gallery.PROGRAMS:
        return None
    return name if lowering.stages[0] is gallery.examples[name].stages[0] else None


@dataclass(frozen=True, eq=False)
class State:
    program: Program | None
    """None for a function that the learner wrote in code."""
    lowering: Lowering | None
    change: str
    """What led here, such as "added product"."""
    dropped: tuple[str, ...] = ()
    """The schedule steps that did not survive that change."""

    @property
    def python(self) -> str:
        calls = calls_of(self.lowering)
        if name := _shipped_name(self.lowering):
            source = f"import explorer as ex\n\nlow = ex.examples.{name}\n"
        elif self.program:
            source = self.program.source
        else:
            assert self.lowering
            source = rebuild.python_of(self.lowering)
        return f"{source}low = low.{'.'.join(calls)}\n" if calls else source

    @property
    def example(self) -> str:
        """The name of the example that this is, until it is edited."""
        name = self.program.name if self.program else ""
        is_unedited = name in gallery.PROGRAMS and self.program == Program.from_gallery(name)
        return name if is_unedited else ""


class History:
    """Each method either moves to another state and calls `changed`, or raises and stays put."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self.past: list[State] = []
        """Oldest first. The last is the current state."""
        self.undone: list[State] = []

    @property
    def now(self) -> State:
        return self.past[-1]

    def start(self, program: Program, change: str) -> None:
        self._enter(State(program, program.lowering, change))

    def edit(self, program: Program, change: str) -> None:
        """The schedule is kept as far as it still applies."""
        lowering, before = program.lowering, self.now.lowering
        _ = program.values  # Traced before anything changes, in case it fails.
        left = calls_of(before)
        if lowering and before and left:
            lowering, left = rescheduled(lowering, left, list(before._plan.nests))
        self._enter(State(program, lowering, change, tuple(left)))

    def open(self, lowering: Lowering) -> None:
        """An example with other options is lowered again from the Python on show."""
        program, calls = Program.behind(lowering), calls_of(lowering)
        is_rebuilt_by_python = hasattr(lowering._fn, "built_from") or _shipped_name(lowering)
        if program and program.lowering and not is_rebuilt_by_python:
            lowering, _ = rescheduled(program.lowering, calls)
        before = self.now.lowering if self.past else None
        change, dropped = f"opened {lowering._signature.name}", []
        if (
            before
            and before._signature.name == lowering._signature.name
            and (before._fn is lowering._fn or _shipped_name(before))
        ):
            earlier = calls_of(before)
            gone = [call for call in earlier if call not in calls] or earlier[len(calls) :]
            if options_of(before) != options_of(lowering):
                change = f"set {', '.join(options_of(lowering)) or 'the default options'}"
                is_revisited = any(state.lowering is lowering for state in self.past)
                dropped = [] if is_revisited else gone
            elif len(calls) > len(earlier) + 1:
                change = f"applied {len(calls) - len(earlier)} steps"
            elif len(calls) > len(earlier):
                change = f"applied {calls[-1]}"
            elif gone:
                change = f"removed {'.'.join(gone)}"
        self._enter(State(program, lowering, change, tuple(dropped)))

    def undo(self) -> None:
        if len(self.past) > 1:
            self.undone.append(self.past.pop())
            self._changed()

    def redo(self) -> None:
        if self.undone:
            self.past.append(self.undone.pop())
            self._changed()

    def _enter(self, state: State) -> None:
        self.past.append(state)
        self.undone.clear()
        self._changed()
