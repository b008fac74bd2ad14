"""Pick a loop, apply a step, and watch the loops, the C and the costs change."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable
from functools import partial
from html import escape
from typing import Any

import ipywidgets as widgets

from explorer.draw import html
from explorer.errors import IllegalSchedule, UnsupportedError
from explorer.lowering import Lowering
from explorer.names import listed
from explorer.scalar.notation import Notation
from explorer.structured.notation import loops_text
from explorer.ui.attempts import Attempt, Choice, Lacking, Versions, attempts, nests_of
from explorer.ui.costs import Costs
from explorer.ui.panels import Panel
from explorer.ui.parts import (
    Message,
    button,
    full_size_box,
    make_root,
    offer,
    on_change,
    refill,
    row,
    sentence,
    set_visible,
    styled,
)

SHADES = {"-": "#FFE0E0", "+": "#DAF5DC"}
VIEWS: dict[str, Callable[[Lowering, Lowering], str]] = {
    "Loops": lambda _, now: now["loops"]._image(),
    "Substitutions": lambda _, now: now["scheduled"]._image(),
    "C": lambda _, now: now["c"]._listing(),
    "Changes to the C": lambda before, now: _difference(before.c, now.c),
}


def _difference(before: str, after: str) -> str:
    def shaded(line: str) -> str:
        shade = SHADES.get(line[0], "none")
        return f'<span style="background:{shade}">{escape(line)}</span>'

    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="")
    changes = ["⋮" if x.startswith("@@") else x for x in lines if not x.startswith(("---", "+++"))]
    if not changes:
        return html.paragraph("The C has not changed.")
    legend = html.paragraph("The last step removed the lines marked -, and added those with +.")
    listing = "\n".join(map(shaded, changes))
    return f'{legend}<pre style="{html.PAPER}">{listing}</pre>'


class Steps(widgets.VBox):
    """A button for each step that applies, and the reason for each that does not."""

    def __init__(self, apply: Callable[[Callable[[], Lowering]], None]) -> None:
        self._apply = apply
        self.buttons: dict[str, Any] = {}
        self.reasons: dict[str, str] = {}
        self.why: dict[str, Any] = {}
        self._allowed, self._refused = styled(row(), "steps"), widgets.VBox()
        self.witness = widgets.HTML()
        self.force = button("", self._force, button_style="danger")
        self._witnessed: Attempt | None = None
        self._evidence = styled(widgets.VBox([self.witness, row(self.force)]), "witness")
        super().__init__([self._allowed, self._refused, self._evidence])

    def show(self, tried: Iterable[Attempt | Lacking]) -> None:
        self.buttons, self.reasons, self.why = {}, {}, {}
        self._explain(None, None)
        for attempt in tried:
            if isinstance(attempt, Lacking):
                self.reasons[attempt.step] = attempt.reason
            elif isinstance(outcome := attempt.outcome(), Lowering):
                self.buttons[attempt.label] = button(
                    attempt.label,
                    partial(self._apply, attempt.made),
                    tooltip=" ".join(outcome._plan.steps[-1].notes),
                    button_style="primary",
                )
            elif outcome.witness:
                self.reasons[attempt.label] = outcome.cause
                self.why[attempt.label] = button("Why?", partial(self._toggle, attempt, outcome))
            else:
                self.reasons[attempt.label] = sentence(outcome)
        refill(self._allowed, self.buttons.values())
        refill(self._refused, map(self._refusal, sorted(self.reasons, key=self.why.__contains__)))

    def _refusal(self, label: str) -> Any:
        mark = html.BAD if label in self.why else html.UNKNOWN
        text = widgets.HTML(f"{mark} {html.code(label)} {html.escape(self.reasons[label])}")
        return styled(widgets.HBox([text, *filter(None, [self.why.get(label)])]), "refusal")

    def _toggle(self, attempt: Attempt, refusal: IllegalSchedule) -> None:
        self._explain(None if attempt is self._witnessed else attempt, refusal)

    def _explain(self, attempt: Attempt | None, refusal: IllegalSchedule | None) -> None:
        self._witnessed, self.witness.value = attempt, ""
        set_visible(self._evidence, attempt)
        if attempt and refusal:
            picture = html.image(refusal.diagram.svg, f"The conflict that forbids {attempt.label}")
            self.witness.value = picture + html.paragraph(refusal.remedy)
            self.force.description = f"Force {attempt.label} anyway"

    def _force(self) -> None:
        if self._witnessed:
            self._apply(partial(self._witnessed.made, force=True))


class SchedulePanel(Panel):
    """`.lowering` is the one on show."""

    title = "Schedule"

    def __init__(self, hand_back: Callable[[Lowering], None]) -> None:
        super().__init__(hand_back)
        self._versions: Versions | None = None
        self._undone: list[Lowering] = []
        self.nest = widgets.Dropdown(description="nest")
        self.loop = widgets.ToggleButtons(description="loop")
        self.second = widgets.Dropdown(description="second loop")
        self.factor = widgets.IntText(2, description="factor")
        self.second_factor = widgets.IntText(2, description="its factor")
        self.tail = widgets.Dropdown(options=["guard", "peel"], description="tail")
        self.vector = widgets.IntText(1, description="vector")
        self.workers = widgets.IntText(4, description="workers")
        self.bounds = widgets.Dropdown(options=["mask", "branch"], description="bounds")
        self._sharing = self.vector, self.workers, self.bounds
        for control in (self.factor, self.second_factor, self.tail, *self._sharing):
            on_change(control, self._show_steps)
        self.undo, self.redo = button("Undo step", self._undo), button("Redo step", self._redo)
        self.message, self.steps, self.costs = Message(), Steps(self._apply), Costs()
        self.loops, self.script, self.view = (widgets.HTML() for _ in range(3))
        self.shown = on_change(widgets.ToggleButtons(options=list(VIEWS)), self._show_view)
        self.view_message = Message()

        fields = [self.nest, self.loop, self.factor, self.tail, self.second, self.second_factor]
        top = styled(
            widgets.HBox([styled(row(*fields), "field"), self.undo, self.redo]),
            "adder",
        )
        self._routine = styled(row(*self._sharing), "field")
        self._chooser = widgets.VBox([top, self._routine, self.loops, self.steps])
        self.children = [
            *(self._chooser, self.message, styled(self.script, "script")),
            styled(row(self.shown, full_size_box(self.view)), "stepper"),
            *(self.view_message, styled(self.view, "view"), self.costs),
        ]
        styled(self, "schedule")

    def show(self, lowering: Lowering) -> None:
        if not (self._versions and self._versions.holds(lowering)):
            self._versions, self._undone = Versions(lowering), []
        self._versions.add(lowering)
        self.lowering, self._previous = lowering, self._versions.before(lowering)
        if self._undone and self._versions.before(self._undone[-1]).script != lowering.script:
            self._undone = []
        steps = lowering._plan.steps
        self.undo.disabled, self.redo.disabled = not steps, not self._undone
        self._show_script()
        self._show_view()
        versions = {"unscheduled": self._versions.unscheduled}
        versions |= {"previous": self._previous} if len(steps) > 1 else {}
        self.costs.show(versions | ({"now": lowering} if steps else {}))
        self._nests = nests_of(lowering)
        set_visible(self._chooser, self._nests)
        if self._nests:
            offer(self.nest, list(self._nests), self._show_nest, default=list(self._nests)[-1])

    def _show_script(self) -> None:
        steps = self.lowering._plan.steps
        if not steps:
            hint = "No steps yet. Pick a loop, and press one of the blue steps."
            nothing = "This program has no loop nest, so there is nothing to schedule."
            self.script.value = html.paragraph(hint if self.lowering.nests else nothing)
            return
        self.script.value = html.listing(self.lowering.script, "python")
        self.script.value += html.paragraph(" ".join(steps[-1].notes))
        if forced := [step.call for step in steps if step.forced]:
            warning = f"The result may be wrong, because of {listed(forced)}."
            self.script.value += html.paragraph(f"{warning} Check it against NumPy below.", True)

    def _show_view(self) -> None:
        drawn = ""
        with self.view_message.catching():
            drawn = VIEWS[self.shown.value](self._previous, self.lowering)
        self.view.value = drawn

    def _show_nest(self, _change: object = None) -> None:
        op = self._nests[self.nest.value]
        runs = "; ".join(f"{role} {bounds}" for role, bounds in loops_text(op, Notation()))
        self.loops.value = html.escape(f"Loops, outermost first: {runs or 'none'}.")
        names = [loop.name for loop in op.loops]
        offer(self.loop, names, self._show_loop, default=f"{self.loop.value}_i")

    def _show_loop(self, _change: object = None) -> None:
        """The second loop starts as the next one in, or else the next one out."""
        names, place = self.loop.options, self.loop.index or 0
        nearest = [*names[place + 1 :], *reversed(names[:place])]
        others = [name for name in names if name != self.loop.value]
        offer(self.second, others, self._show_steps, next(iter(nearest), None), keep=False)

    def _show_steps(self, _change: object = None) -> None:
        picked = self.nest, self.loop, self.second, self.factor, self.second_factor, self.tail
        choice = Choice(*(control.value for control in (*picked, *self._sharing)))
        with self.message.catching():
            try:
                self.steps.show(attempts(self.lowering, choice))
            except Exception:
                self.steps.show(())  # The buttons left over would act on an earlier lowering.
                raise
        set_visible(self._routine, "reduce_by" not in self.steps.reasons)

    def _apply(self, step: Callable[[], Lowering]) -> None:
        with self.message.catching():
            made, self._undone = step(), []
            self.hand_back(made)

    def _undo(self) -> None:
        if self.lowering._plan.steps:
            self._undone.append(self.lowering)
            with self.message.catching():
                self.hand_back(self._previous)

    def _redo(self) -> None:
        if self._undone:
            with self.message.catching():
                self.hand_back(self._undone.pop())

    def __repr__(self) -> str:
        return "<schedule panel>"


def schedule_panel(low: Lowering) -> SchedulePanel:
    """The explorer's Schedule tab on its own. Its `.lowering` has the steps applied so far."""
    if not isinstance(low, Lowering):
        raise UnsupportedError(
            f"The schedule panel opens a lowering, not a {type(low).__name__}.",
            "Write schedule_panel(ex.lower(fn, *examples)).",
        )
    panel: SchedulePanel = SchedulePanel(lambda lowering: panel.show(lowering))
    make_root(panel)
    panel.show(low)
    return panel
