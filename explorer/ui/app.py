"""The explorer: a program at the top, and panels that show its lowering beneath."""

from __future__ import annotations

from dataclasses import dataclass

import ipywidgets as widgets

from explorer import gallery
from explorer.draw import html
from explorer.errors import UnsupportedError
from explorer.lowering import Lowering
from explorer.ui.builder import InputAdder, OpAdder, ValueList
from explorer.ui.indexed import GatherPanel, ScatterPanel
from explorer.ui.memory import MemoryTab
from explorer.ui.panels import Panels
from explorer.ui.parts import button, make_root, on_change, row, set_visible, styled
from explorer.ui.program import Program, options_of
from explorer.ui.reductions import ReductionPanel
from explorer.ui.results import RunPanel
from explorer.ui.schedule import SchedulePanel
from explorer.ui.sparse import SparsePanel
from explorer.ui.stages import StagePanel

PANELS = (
    StagePanel,
    SchedulePanel,
    MemoryTab,
    RunPanel,
    ReductionPanel,
    ScatterPanel,
    GatherPanel,
    SparsePanel,
)
NOT_EDITABLE = (
    "This function was written in code, so change it there. "
    "To build one by clicking, choose an example or press New."
)
DROPPED = "The program changed, so its schedule was dropped: {}. Undo brings both back."


@dataclass(frozen=True)
class State:
    program: Program | None
    """None for a function that the learner wrote in code."""
    lowering: Lowering | None

    @property
    def script(self) -> str:
        """The schedule, if there is one."""
        return self.lowering.script if self.lowering and self.lowering._plan.steps else ""

    @property
    def python(self) -> str:
        if self.program:
            source = self.program.source
        else:
            assert self.lowering
            options = ", ".join(options_of(self.lowering))
            how = f"with {options}" if options else "as you lowered it"
            where = f"\n\n# Lowered {how}." * bool(options)
            if self.script:
                where = f"\n\n# Where low is this function, lowered {how}:"
            source = f"{self.lowering._source()}{where}\n"
        return source + f"low = {self.script}\n" * bool(self.script)

    def drops_schedule_of(self, earlier: State) -> bool:
        traced = [state.lowering and state.lowering._traced for state in (self, earlier)]
        return earlier.script not in ("", self.script) and traced[0] is not traced[1]

    @property
    def example(self) -> str:
        """The name of the example that this is, until it is edited."""
        name = self.program.name if self.program else ""
        return (
            name if name in gallery.PROGRAMS and self.program == Program.from_gallery(name) else ""
        )


class Explorer(widgets.VBox):
    """Build a program by clicking, or open any lowering. `.lowering` is the current one."""

    def __init__(self, low: Lowering | None = None) -> None:
        if not isinstance(low, Lowering | None):
            raise UnsupportedError(
                f"The explorer opens a lowering, not a {type(low).__name__}.",
                "Write ex.explore(ex.lower(fn, *examples)), or ex.explore() to build one.",
            )
        self._history: list[State] = []
        self._in_forms: Program | None = None
        self.notice = styled(widgets.HTML(), "message")
        examples = [("Choose an example…", ""), *((name, name) for name in gallery.examples)]
        self.example = on_change(widgets.Dropdown(options=examples), self._load_example)
        self.clear = button("New", lambda: self._propose(Program()), tooltip="Start from nothing")
        self.undo = button("Undo", self._undo)
        self.values = ValueList(self._propose)
        self.inputs, self.ops = InputAdder(self._propose), OpAdder(self._propose)
        self.python = styled(widgets.HTML(), "python")
        self.panels = Panels([panel(self._open) for panel in PANELS])

        self._not_editable = widgets.HTML(html.paragraph(NOT_EDITABLE))
        listing = widgets.VBox(
            [row(self.example, self.clear, self.undo), self._not_editable, self.values]
        )
        program = widgets.VBox(
            [styled(widgets.Box([listing, self.python]), "program"), self.inputs, self.ops]
        )
        self._fold = widgets.Accordion([program], titles=["Program"], selected_index=0)
        super().__init__([self._fold, self.notice, self.panels])
        make_root(self)
        if low is None:
            self._propose(Program())
        else:
            self._open(low)

    @property
    def lowering(self) -> Lowering | None:
        """None until the program has a step."""
        return self._history[-1].lowering

    @property
    def source(self) -> str:
        """The Python that is shown."""
        return self._history[-1].python

    def _propose(self, program: Program) -> None:
        state = State(program, program.lowering)
        _ = program.values  # Traced before anything changes, in case it fails.
        self._enter(state)

    def _open(self, lowering: Lowering) -> None:
        self._enter(State(Program.behind(lowering), lowering))

    def _load_example(self) -> None:
        if self.example.value not in ("", self._history[-1].example):
            self._propose(Program.from_gallery(self.example.value))

    def _undo(self) -> None:
        if len(self._history) > 1:
            self._history.pop()
            self._enter(self._history.pop())

    def _enter(self, state: State) -> None:
        earlier = self._history[-1] if self._history else state
        self._history.append(state)
        dropped = html.escape(DROPPED.format(earlier.script))
        self.notice.value = f'<div role="status">{dropped}</div>' * state.drops_schedule_of(earlier)
        self.example.value = state.example
        self.undo.disabled = len(self._history) == 1
        self.python.value = html.listing(state.python, "python")
        set_visible(self._not_editable, state.program is None)
        program = state.program or Program()
        for part in (self.values, self.inputs, self.ops):
            set_visible(part, state.program)
            if program != self._in_forms:  # A schedule step leaves a half-filled form alone.
                part.show(program)
        self._in_forms = program
        self.panels.show(state.lowering)

    def __repr__(self) -> str:
        return "<explorer>"
