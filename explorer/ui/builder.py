"""The Program tab: the inputs and steps, and the forms that add to them or change them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets as widgets

from explorer.api.lowering import Lowering
from explorer.core.names import fresh, listed
from explorer.core.scalar.typing import DTYPES
from explorer.core.storage.formats import DENSE
from explorer.draw import html
from explorer.ui import editing, syntax
from explorer.ui.editor import last_step_pictures
from explorer.ui.entries import Field, blaming, commas
from explorer.ui.forms import Form
from explorer.ui.history import History
from explorer.ui.palette import PALETTE
from explorer.ui.panels import Panel
from explorer.ui.parts import Message, Pool, button, on_change, row, set_class, set_visible, styled
from explorer.ui.program import FORMATS, Draft, Variable
from explorer.ui.syntax import BadEntry

Propose = Callable[[Draft, str], None]
"""Makes a program the current one and says what changed, or raises and changes nothing."""
RESULT = "result format"
NOT_EDITABLE = (
    "This function was written in code, so change it there. The other tabs work on it. "
    "To build one by clicking, choose an example or press New."
)


class FormatChoice(widgets.Dropdown):
    """A dropdown of storage formats. If a choice is refused, it goes back to the previous one."""

    options: tuple[tuple[str, Any], ...]

    def __init__(self, choose: Callable[[Any], None]) -> None:
        super().__init__()
        self._now, self._is_showing = DENSE, False
        on_change(self, lambda: self._chosen(choose))

    def show(self, label: str, formats: Sequence[str], now: Any) -> None:
        options = tuple((str(x), x) for x in dict.fromkeys([*formats, now]))
        self._now, self._is_showing = now, True
        with self.hold_sync():
            if options != self.options:
                self.options = options
            self.description, self.value = label, now
        self._is_showing = False

    def _chosen(self, choose: Callable[[Any], None]) -> None:
        if not self._is_showing and self.value != self._now:
            choose(self.value)
            self.value = self._now


class ValueRow(widgets.HBox):
    def __init__(self, owner: ValueList) -> None:
        self.name = ""
        self.edit = styled(button("", lambda: owner.edit(self.name)), "icon", "edit")
        self.remove = styled(button("", lambda: owner.remove(self.name)), "icon", "remove")
        self.text = widgets.HTML()
        self.format = FormatChoice(lambda format: owner.store_as(self.name, format))
        super().__init__([self.edit, self.remove, self.text, self.format])
        styled(self, "value")

    def show(self, value: Variable, expression: str | None) -> None:
        self.name = name = value.name
        self.edit.description = self.edit.tooltip = f"Edit {name}"
        self.remove.description = self.remove.tooltip = f"Remove {name}"
        about = f"{value.type_text}, as {value.traced_name}" if expression else "input"
        text = f" = {expression}" if expression else f": {value.type_text}"
        self.text.value = (
            f"<b>{html.escape(name)}</b>{html.escape(text)} <i>{html.escape(about)}</i>"
        )
        self.text.tooltip = f"{name}{text} ({about})"
        set_visible(self.format, value.rank and not expression)
        self.format.show(f"format of {name}", value.formats, value.format)


class ValueList(widgets.VBox):
    def __init__(self, propose: Propose, edit: Callable[[str], None]) -> None:
        self._propose, self.edit = propose, edit
        self._program, self._doomed = Draft(), [""]
        self._rows = Pool(widgets.VBox(), partial(ValueRow, self))
        self._result = styled(FormatChoice(partial(self.store_as, RESULT)), "result-format")
        self.editors: dict[str, Any] = {}
        self.removers: dict[str, Any] = {}
        self.formats: dict[str, Any] = {}
        """A choice for each input that is not a scalar, and under RESULT one for the results."""
        self.message = Message()
        self.remove_all = button("", self._remove_all, button_style="danger")
        super().__init__([self._rows.box, self.message, row(self.remove_all), self._result])

    def show(self, program: Draft) -> None:
        self._program = program
        self.message.report(None)
        set_visible(self.remove_all, False)
        expressions = {name: step.expression for step in program.steps for name in step.names}
        rows = dict(zip(program.names, self._rows.take(len(program.names)), strict=True))
        for value in program.values:
            rows[value.name].show(value, expressions.get(value.name))
        self.editors = {name: line.edit for name, line in rows.items()}
        self.removers = {name: line.remove for name, line in rows.items()}
        self.formats = {x.name: rows[x.name].format for x in program.inputs if x.rank}
        self.formats[RESULT] = self._result
        self._result.show(RESULT, FORMATS, program.out_format)
        set_visible(self._result, program.steps or program.out_format != DENSE)

    def mark(self, names: Sequence[str]) -> None:
        """Show which values are being edited."""
        for line in self._rows.box.children:
            set_class(line, "editing", line.name in names)

    def store_as(self, name: str, format: Any) -> None:
        set_visible(self.remove_all, False)
        with self.message.catching():
            if name == RESULT:
                self._propose(
                    replace(self._program, out_format=format), f"made the result {format}"
                )
            else:
                self._propose(self._program.with_format(name, format), f"made {name} {format}")

    def remove(self, name: str) -> None:
        self._doomed = [name, *self._program.dependents(name)]
        self.remove_all.description = f"Remove {listed(self._doomed)}"
        set_visible(self.remove_all, len(self._doomed) > 1)
        with self.message.catching():
            self._propose(self._program.without(name), f"removed {name}")

    def _remove_all(self) -> None:
        with self.message.catching():
            program = self._program
            for name in reversed(self._doomed):
                program = program.without(name)
            self._propose(program, f"removed {listed(self._doomed)}")
            for last in self._rows.box.children[-1:]:
                last.edit.focus()


class InputAdder(widgets.VBox):
    def __init__(self, propose: Propose, cancel: Callable[[], None]) -> None:
        self._propose = propose
        self._program = Draft()
        self._edited: Variable | None = None
        self.form = Form(lambda _: set_visible(self.follow, False))
        self.add = button("Add input", self._add)
        self.cancel = button("Cancel", cancel)
        self.follow = button("", self._follow, button_style="primary")
        self._followed: Draft | None = None
        controls = styled(widgets.HBox([self.form, self.add, self.cancel]), "adder")
        super().__init__([controls, row(self.follow)])

    def show(self, program: Draft, edited: Variable | None = None) -> None:
        self._program, self._edited = program, edited
        name = fresh(
            next((name for name in "xwbcd" if name not in program.names), "x"), program.names
        )
        typed = {"shape": "3, 4", "dtype": "float32", "format": DENSE} | self.form.typed
        if edited:
            name = edited.name
            typed = {"shape": commas(edited.shape), "dtype": edited.dtype, "format": edited.format}
        formats = dict.fromkeys([*FORMATS, typed["format"]])
        self.form.show(
            [
                Field("input name", name),
                Field("shape", typed["shape"]),
                Field("dtype", typed["dtype"], tuple(zip(DTYPES, DTYPES, strict=True))),
                Field("format", typed["format"], tuple(zip(formats, formats, strict=True))),
            ]
        )
        self.add.description = "Save input" if edited else "Add input"
        set_visible(self.cancel, edited)
        set_visible(self.follow, False)

    def _add(self) -> None:
        typed, program, old = self.form.typed, self._program, self._edited
        with self.form.catching():
            with blaming("input name"):
                taken = [name for name in program.names if not old or name != old.name]
                name = syntax.identifier(typed["input name"], taken)
            with blaming("shape"):
                shape = syntax.shape(typed["shape"])
            value = Variable(name, shape, typed["dtype"], format=typed["format"])
            with blaming("format"):
                if value.format not in value.formats:
                    raise BadEntry(
                        f"{value.format} does not fit a tensor of rank {value.rank}.",
                        f"Choose {listed(value.formats, 'or')}.",
                    )
            if old:
                self._change(old, value)
            else:
                self._propose(program.with_input(value), f"added {name}")

    def _change(self, old: Variable, new: Variable) -> None:
        try:
            changed = editing.with_input_changed(self._program, old.name, new)
        except BadEntry:
            self._followed = editing.with_extents_following(self._program, old, new)
            if self._followed:
                others = [x for x in self._followed.inputs if x not in (*self._program.inputs, new)]
                shapes = listed([f"{x.name} to [{commas(x.shape)}]" for x in others])
                self.follow.description = f"Also change {shapes}"
            set_visible(self.follow, self._followed)
            raise
        self._propose(changed, f"changed {new.name}")

    def _follow(self) -> None:
        if self._followed:
            with self.form.catching():
                self._propose(self._followed, "changed the inputs' shapes")
                self.add.focus()


class OpAdder(widgets.VBox):
    def __init__(self, propose: Propose, cancel: Callable[[], None]) -> None:
        self._propose = propose
        self._program = self._start = Draft()
        """The form may use the values of `_start`, which ends before a step that is edited."""
        self._position: int | None = None
        self.op = on_change(widgets.Dropdown(options=list(PALETTE), description="op"), self._reset)
        self.form = Form(self._changed)
        self.add = button("Add step", self._add, button_style="primary")
        self.cancel = button("Cancel", cancel)
        self.picture = styled(widgets.HTML(), "pictures")
        controls = widgets.HBox([styled(row(self.op), "field"), self.form, self.add, self.cancel])
        super().__init__([styled(controls, "adder"), self.picture])

    def show(self, program: Draft, position: int | None = None) -> None:
        """Show the form that adds a step, or with a position, the form that edits that step."""
        self._program, self._position = program, position
        self._start = program if position is None else editing.before(program, position)
        self.add.description = "Add step" if position is None else "Save step"
        set_visible(self.cancel, position is not None)
        typed: Mapping[str, str] = {}
        if position is not None:
            self.op.value, typed = editing.form_of(program, position)
        self._reset(typed)

    def _reset(self, typed: Mapping[str, str] | None = None) -> None:
        """Fill the form from `typed`. The other fields get defaults that suit those values."""
        fields = PALETTE[self.op.value].fields(self._start, typed or {})
        if self._position is not None:
            names = self._program.steps[self._position].names
            if len(names) > fields[-1].default.count(","):
                fields[-1] = replace(fields[-1], default=commas(names))
        self.form.show(fields)
        self._preview()

    def _changed(self, label: str) -> None:
        if label == "operand":
            self._reset({label: self.form.typed[label]})
        else:
            self._preview()

    def _candidate(self) -> Draft:
        return PALETTE[self.op.value].applied(self._start, self.form.typed)

    def _preview(self) -> None:
        """If the form has fields for index maps, draw the maps before the step is added."""
        if "output loops" not in self.form.controls:
            self.picture.value = ""
            return
        styled(self.picture, "stale")
        with self.form.catching():
            self.picture.value = last_step_pictures(self._candidate())
            self.picture.remove_class("lx-stale")

    def _add(self) -> None:
        with self.form.catching():
            program = self._candidate()
            names = listed(program.steps[-1].names)
            if self._position is None:
                self._propose(program, f"added {names}")
            else:
                changed = editing.with_step_changed(self._program, self._position, program)
                self._propose(changed, f"changed {names}")


class ProgramPanel(Panel):
    title = "Program"
    needs_lowering = False

    def __init__(self, history: History) -> None:
        super().__init__(history.open)
        self._history = history
        self._program: Draft | None = None
        self.values = ValueList(self._propose, self._edit)
        self.inputs = InputAdder(self._propose, self._cancel)
        self.ops = OpAdder(self._propose, self._cancel)
        self._not_editable = widgets.HTML(html.paragraph(NOT_EDITABLE))
        forms = widgets.VBox([self.ops, self.inputs])
        self.parts = styled(widgets.Box([self.values, forms]), "program")
        self.children = [self._not_editable, self.parts]

    def show(self, lowering: Lowering | None) -> None:
        program = self._history.now.program
        set_visible(self._not_editable, not program)
        set_visible(self.parts, program)
        if program and program != self._program:  # A schedule step leaves a half-filled form alone.
            self._program = program
            self.values.show(program)
            self._edit()

    def show_nothing(self) -> None:
        self.show(None)

    def _propose(self, program: Draft, change: str) -> None:
        if program == self._program:
            self._edit()
        else:
            self._history.edit(program, change)

    def _cancel(self) -> None:
        self._edit()
        self.ops.op.focus()

    def _edit(self, name: str = "") -> None:
        """Open the form that edits the named value, or with no name, the forms that add values."""
        program = self._program or Draft()
        value = next((x for x in program.inputs if x.name == name), None)
        position = next((n for n, step in enumerate(program.steps) if name in step.names), None)
        with self.values.message.catching():
            self.inputs.show(program, value)
            self.ops.show(program, position)
        set_visible(self.ops, not value)
        set_visible(self.inputs, position is None)
        self.values.mark([name] if position is None else program.steps[position].names)
        if name:
            (self.inputs.form.controls["shape"] if value else self.ops.op).focus()
