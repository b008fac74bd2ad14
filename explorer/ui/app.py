"""The explorer: a toolbar, one tool at a time, and the stage viewer beneath whichever it is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import ipywidgets as widgets

from explorer import gallery
from explorer.api.lowering import Lowering, compilation_of
from explorer.compilation.record import Compilation
from explorer.draw import html
from explorer.errors import UnsupportedError
from explorer.ui.builder import InputAdder, OpAdder, ProgramPanel, ValueList
from explorer.ui.compare import ComparePanel
from explorer.ui.history import History, rescheduled
from explorer.ui.indexed import GatherPanel, ScatterPanel
from explorer.ui.memory import MemoryTab
from explorer.ui.panels import Page, Panel, Panels
from explorer.ui.parts import Message, button, make_root, on_change, row, set_class, styled
from explorer.ui.playback import PlaybackPanel
from explorer.ui.program import Draft, passes_of
from explorer.ui.reductions import ReductionPanel
from explorer.ui.results import RunPanel
from explorer.ui.schedule import SchedulePanel
from explorer.ui.sparse import SparsePanel
from explorer.ui.stages import StagePanel

PANELS: tuple[type[Panel], ...] = (SchedulePanel, PlaybackPanel, MemoryTab, RunPanel)
"""The tools between Program and Compare."""
DEMOS: tuple[type[Panel], ...] = (ReductionPanel, ScatterPanel, GatherPanel, SparsePanel)
STAGE_FOR = {"Schedule": "loops", "Play": "loops", "Memory": "buffered"}
"""Opening one of these tools moves the viewer on, if it is too early to show the tool's effect."""
WELCOME = "Step through the stages below, then try an edit."
DROPPED = "These schedule steps no longer apply, and were dropped: {}. Undo brings them back."


class Explorer(widgets.VBox):
    """Build a program by clicking, or open any lowering. `.lowering` is the current one."""

    def __init__(self, low: Lowering | None = None) -> None:
        if not isinstance(low, Lowering | None):
            raise UnsupportedError(
                f"The explorer opens a lowering, not a {type(low).__name__}.",
                "Write ex.explore(ex.lower(fn, *examples)), or ex.explore() to build one.",
            )
        self._history = history = History(self._show)
        self._is_showing = False
        examples = [("choose…", ""), *((name, name) for name in gallery.examples)]
        self.example = widgets.Dropdown(options=examples, description="example")
        on_change(self.example, self._action(self._load_example))
        start_again = partial(history.start, Draft(), "started a new program")
        self.clear = button("New", self._action(start_again), tooltip="Start from nothing")
        self.undo = button("Undo", self._action(history.undo))
        self.redo = button("Redo", self._action(history.redo))
        self.fold, self.fuse = (
            on_change(
                widgets.Checkbox(True, description=x, indent=False), self._action(self._passes)
            )
            for x in ("fold", "fuse")
        )
        self.status = styled(widgets.HTML(), "status")
        self.taller = widgets.ToggleButton(description="Taller", tooltip="Show all of the tool")
        on_change(self.taller, lambda: set_class(self.panels, "taller", self.taller.value))
        self.message, self.notice = Message(), styled(widgets.HTML(), "message")
        self.python = styled(widgets.HTML(), "python", "source")

        viewer = Page(StagePanel, history.open)
        tools: list[Page | Panels] = [
            Page(ProgramPanel, history),
            *(Page(panel, history.open) for panel in PANELS),
            Page(ComparePanel, history),
            Panels([Page(demo, history.open) for demo in DEMOS], "Demos"),
        ]
        self.panels = styled(Panels(tools, always=viewer), "tools")
        self.panels.observe(lambda _: self._follow_tool(), "selected_index")
        controls = self.example, self.clear, self.undo, self.redo, self.fold, self.fuse
        toolbar = styled(row(*controls, self.status, self.taller), "toolbar")
        source = widgets.Accordion([self.python], titles=["The Python that rebuilds this"])
        super().__init__([toolbar, self.message, self.notice, self.panels, viewer, source])
        make_root(self)
        if low is None:
            start_again()
        else:
            history.open(low)

    @property
    def lowering(self) -> Lowering | None:
        """The current lowering, or None until the program has a step."""
        return self._history.now.lowering

    @property
    def source(self) -> str:
        """The Python that is shown."""
        return self._history.now.python

    @property
    def values(self) -> ValueList:
        return self._builder().values

    @property
    def inputs(self) -> InputAdder:
        return self._builder().inputs

    @property
    def ops(self) -> OpAdder:
        return self._builder().ops

    def _builder(self) -> ProgramPanel:
        """Select the Program tab, which brings it up to date, and return its panel."""
        panel = self.panels.select(ProgramPanel.title)
        assert isinstance(panel, ProgramPanel)
        return panel

    def _action(self, act: Callable[[], None]) -> Callable[[], None]:
        """Wrap a control's action so that its errors are shown, and so that it does not run when
        `_show_toolbar` sets the control's value.
        """

        def guarded() -> None:
            if not self._is_showing:
                with self.message.catching():
                    act()
                self._show_toolbar()

        return guarded

    def _follow_tool(self) -> None:
        tool = self.panels.titles[self.panels.selected_index]
        set_class(self, "playing", tool == PlaybackPanel.title)
        if (wanted := STAGE_FOR.get(tool)) and self.lowering:
            panel = self.panels.select(StagePanel.title)
            assert isinstance(panel, StagePanel)
            order = [stage.name for stage in self.lowering.stages]
            panel.viewer.stage = max(panel.viewer.stage, wanted, key=order.index)

    def _load_example(self) -> None:
        if name := self.example.value:
            self._history.start(Draft.from_gallery(name), f"opened {name}")

    def _passes(self) -> None:
        if self.lowering:
            old = compilation_of(self.lowering)
            pipeline = replace(old.pipeline, folding=self.fold.value, fusing=self.fuse.value)
            new = Compilation.of(old.traced, pipeline)
            new.require_a_loop_order()  # Without the pass, sparse formats may allow none.
            self._history.open(rescheduled(new, old.steps)[0])

    def _show(self) -> None:
        state = self._history.now
        self.panels.show(state)
        self._show_toolbar()
        self.message.report(None)
        dropped = html.escape(DROPPED.format(", ".join(map(str, state.dropped))))
        self.notice.value = f'<div role="status">{dropped}</div>' if state.dropped else ""
        self.python.value = html.listing(state.python, "python")

    def _show_toolbar(self) -> None:
        past, undone, state = self._history.past, self._history.undone, self._history.now
        self._is_showing = True
        self.example.value = state.example
        self.fold.value, self.fuse.value = (
            passes_of(self.lowering) if self.lowering else (True, True)
        )
        self._is_showing = False
        self.fold.disabled = self.fuse.disabled = self.lowering is None
        # A disabled button would lose the keyboard's focus, so these only look it.
        set_class(self.undo, "idle", len(past) == 1)
        set_class(self.redo, "idle", not undone)
        self.undo.tooltip = f"Undo: {state.change}" if len(past) > 1 else "Nothing to undo"
        self.redo.tooltip = f"Redo: {undone[-1].change}" if undone else "Nothing to redo"
        is_new = len(past) == 1 and self.lowering
        self.status.value = html.escape(WELCOME if is_new else f"You {state.change}.")

    def __repr__(self) -> str:
        return "<explorer>"


class Welcome(Explorer):
    """An explorer that starts from an example instead of an empty program, with nothing to undo."""

    def __init__(self) -> None:
        super().__init__()
        self._history.past.clear()
        self._history.start(Draft.from_gallery("layer"), "opened layer")
