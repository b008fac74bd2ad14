"""What the explorer holds, and all that it has held. Undo and redo move along one list.

A state is a program and its lowering. Neither ever changes, so going back recomputes nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from explorer import gallery
from explorer.api.lowering import Lowering, compilation_of
from explorer.compilation.record import Compilation
from explorer.errors import IllegalSchedule
from explorer.schedule.steps import Step, script
from explorer.ui import rebuild
from explorer.ui.program import Draft, options_of


def steps_of(lowering: Lowering | None) -> tuple[Step, ...]:
    return compilation_of(lowering).steps if lowering else ()


def rescheduled(
    compilation: Compilation, steps: Sequence[Step], nests: Sequence[str] = ()
) -> tuple[Lowering, tuple[Step, ...]]:
    """Apply schedule steps until one is refused. Return the lowering, and the steps not applied.

    A new nest can make a loop's name ambiguous, so a step that names no nest is also tried on each
    of `nests`.
    """
    for done, step in enumerate(steps):
        for nest in [step.nest] if step.nest else [None, *nests]:
            with suppress(IllegalSchedule):
                compilation = compilation.after(replace(step, nest=nest))
                break
        else:
            return Lowering(compilation), tuple(steps[done:])
    return Lowering(compilation), ()


def _shipped_name(lowering: Lowering | None) -> str | None:
    """The lowering's name in `ex.examples`, if it differs from that example only in schedule."""
    if lowering is None:
        return None
    compilation = compilation_of(lowering)
    if (name := compilation.signature.name) not in gallery.PROGRAMS:
        return None
    shipped = compilation_of(gallery.examples[name])
    return name if compilation.differs_only_in_schedule(shipped) else None


def _is_same_function(before: Lowering, now: Lowering) -> bool:
    old, new = compilation_of(before).traced, compilation_of(now).traced
    is_same_code = old.fn is new.fn or _shipped_name(before) is not None
    return is_same_code and old.signature.name == new.signature.name


@dataclass(frozen=True, eq=False)
class State:
    program: Draft | None
    """The program built by clicking, or None for a function that the learner wrote in code."""
    lowering: Lowering | None
    change: str
    """What led here, such as "added product"."""
    dropped: tuple[Step, ...] = ()
    """The schedule steps that did not survive that change."""

    @property
    def python(self) -> str:
        steps = steps_of(self.lowering)
        if name := _shipped_name(self.lowering):
            source = f"import explorer as ex\n\nlow = ex.examples.{name}\n"
        elif self.program:
            source = self.program.source
        else:
            assert self.lowering
            source = rebuild.python_of(self.lowering)
        return f"{source}low = {script(steps)}\n" if steps else source

    @property
    def example(self) -> str:
        """The name of the gallery example that this program is, unedited, or else ""."""
        name = self.program.name if self.program else ""
        is_unedited = name in gallery.PROGRAMS and self.program == Draft.from_gallery(name)
        return name if is_unedited else ""


class History:
    """The states that undo and redo move through.

    A method that moves to another state then calls `changed`. One that raises changes nothing.
    """

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self.past: list[State] = []
        """Oldest first. The last is the current state."""
        self.undone: list[State] = []

    @property
    def now(self) -> State:
        return self.past[-1]

    def start(self, program: Draft, change: str) -> None:
        self._enter(State(program, program.lowering, change))

    def edit(self, program: Draft, change: str) -> None:
        """Move to an edited program, keeping the schedule's steps as far as they still apply."""
        lowering, before = program.lowering, self.now.lowering
        _ = program.values  # Traced before anything changes, in case it fails.
        left = steps_of(before)
        if lowering and before and left:
            nests = list(compilation_of(before).plan.nests)
            lowering, left = rescheduled(compilation_of(lowering), left, nests)
        self._enter(State(program, lowering, change, left))

    def open(self, lowering: Lowering) -> None:
        """Make this lowering the current one, and describe how it differs from the one before.

        A gallery example with changed options is lowered again, from the Python that is shown.
        """
        program, steps = Draft.behind(lowering), steps_of(lowering)
        is_built_here = hasattr(compilation_of(lowering).traced.fn, "built_from")
        if program and program.lowering and not (is_built_here or _shipped_name(lowering)):
            lowering, _ = rescheduled(compilation_of(program.lowering), steps)
        before = self.now.lowering if self.past else None
        change, dropped = f"opened {compilation_of(lowering).signature.name}", list[Step]()
        if before and _is_same_function(before, lowering):
            earlier = steps_of(before)
            gone = [step for step in earlier if step not in steps] or list(earlier[len(steps) :])
            if options_of(before) != options_of(lowering):
                change = f"set {', '.join(options_of(lowering)) or 'the default options'}"
                is_revisited = any(state.lowering is lowering for state in self.past)
                dropped = [] if is_revisited else gone
            elif len(steps) > len(earlier) + 1:
                change = f"applied {len(steps) - len(earlier)} steps"
            elif len(steps) > len(earlier):
                change = f"applied {steps[-1]}"
            elif gone:
                change = f"removed {'.'.join(map(str, gone))}"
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
