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
from explorer.ui.panels import Panels
from explorer.ui.parts import button, on_change, row, set_visible, style_sheet, styled
from explorer.ui.program import Program
from explorer.ui.results import RunPanel
from explorer.ui.stages import StagePanel

PANELS = (StagePanel, RunPanel, ScatterPanel, GatherPanel)
NOT_EDITABLE = (
    "This function was written in code, so change it there. "
    "To build one by clicking, choose an example or press New."
)


@dataclass(frozen=True)
class State:
    program: Program | None
    """None for a function that the learner wrote in code."""
    lowering: Lowering | None
    python: str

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
        super().__init__([style_sheet(), self._fold, self.panels])
        styled(self, "root")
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
        state = State(program, program.lowering, program.source)
        _ = program.values  # Traced before anything changes, in case it fails.
        self._enter(state)

    def _open(self, lowering: Lowering) -> None:
        program = Program.behind(lowering)
        self._enter(State(program, lowering, program.source if program else lowering._source()))

    def _load_example(self) -> None:
        if self.example.value not in ("", self._history[-1].example):
            self._propose(Program.from_gallery(self.example.value))

    def _undo(self) -> None:
        if len(self._history) > 1:
            self._history.pop()
            self._enter(self._history.pop())

    def _enter(self, state: State) -> None:
        self._history.append(state)
        self.example.value = state.example
        self.undo.disabled = len(self._history) == 1
        self.python.value = html.listing(state.python, "python")
        set_visible(self._not_editable, state.program is None)
        for part in (self.values, self.inputs, self.ops):
            set_visible(part, state.program)
            part.show(state.program or Program())
        self.panels.show(state.lowering)

    def __repr__(self) -> str:
        return "<explorer>"
