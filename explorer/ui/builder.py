"""The program's inputs and steps, and the forms that add to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets as widgets

from explorer.draw import html
from explorer.names import fresh, listed
from explorer.scalar.typing import DTYPES
from explorer.storage.formats import DENSE
from explorer.ui import syntax
from explorer.ui.editor import last_step_pictures
from explorer.ui.entries import Field, blaming
from explorer.ui.forms import Form
from explorer.ui.palette import PALETTE
from explorer.ui.parts import Message, button, on_change, refill, row, styled
from explorer.ui.program import FORMATS, Program, Value
from explorer.ui.syntax import BadEntry

Propose = Callable[[Program], None]
"""Makes a program the current one, or raises and changes nothing."""
RESULT = "result format"


class ValueList(widgets.VBox):
    def __init__(self, propose: Propose) -> None:
        self._propose = propose
        self._rows = widgets.VBox()
        self.removers: dict[str, Any] = {}
        self.formats: dict[str, Any] = {}
        """A choice for each input that is not a scalar, and under RESULT one for the results."""
        self.message = Message()
        super().__init__([self._rows, self.message])

    def show(self, program: Program) -> None:
        self.message.report(None)
        self.removers = {
            name: button("✕", partial(self._remove, program, name), tooltip=f"Remove {name}")
            for name in program.names
        }

        self.formats = {
            x.name: self._choice(x.formats, x.format, partial(program.with_format, x.name))
            for x in program.inputs
            if x.rank
        }
        for name, choice in self.formats.items():
            choice.tooltip = f"Format of {name}"

        def line(value: Value) -> Any:
            role = "input" if value in program.inputs else f"as {value.traced_name}"
            text = (
                f"<b>{html.escape(value.name)}</b>: {html.escape(value.type_text)} "
                f"<i>{html.escape(role)}</i>"
            )
            parts = [self.removers[value.name], widgets.HTML(text), self.formats.get(value.name)]
            return styled(widgets.HBox(list(filter(None, parts))), "value")

        rows = [line(value) for value in program.values]
        if program.steps or program.out_format != DENSE:
            choice = self._choice(
                FORMATS, program.out_format, lambda x: replace(program, out_format=x)
            )
            choice.description, self.formats[RESULT] = RESULT, choice
            rows.append(styled(row(choice), "result-format"))
        refill(self._rows, rows)

    def _choice(self, formats: Sequence[str], now: Any, changed: Callable[[Any], Program]) -> Any:
        """A format that is refused springs back, and the reason stays."""
        options = [(str(x), x) for x in dict.fromkeys([*formats, now])]
        choice = widgets.Dropdown(options=options, value=now)

        def choose() -> None:
            if choice.value != now:
                with self.message.catching():
                    try:
                        self._propose(changed(choice.value))
                    except Exception:
                        choice.value = now
                        raise

        return on_change(choice, choose)

    def _remove(self, program: Program, name: str) -> None:
        with self.message.catching():
            self._propose(program.without(name))


class InputAdder(widgets.VBox):
    def __init__(self, propose: Propose) -> None:
        self._propose = propose
        self._program = Program()
        self.form = Form()
        self.add = button("Add input", self._add)
        super().__init__([styled(widgets.HBox([self.form, self.add]), "adder")])

    def show(self, program: Program) -> None:
        self._program = program
        name = next((name for name in "xwbcd" if name not in program.names), "x")
        typed = {"shape": "3, 4", "dtype": "float32", "format": DENSE} | self.form.typed
        self.form.show(
            [
                Field("input name", fresh(name, program.names)),
                Field("shape", typed["shape"]),
                Field("dtype", typed["dtype"], tuple(zip(DTYPES, DTYPES, strict=True))),
                Field("format", typed["format"], tuple(zip(FORMATS, FORMATS, strict=True))),
            ]
        )

    def _add(self) -> None:
        typed = self.form.typed
        with self.form.catching():
            with blaming("input name"):
                name = syntax.identifier(typed["input name"], self._program.names)
            with blaming("shape"):
                shape = syntax.shape(typed["shape"])
            value = Value(name, shape, typed["dtype"], format=typed["format"])
            with blaming("format"):
                if value.format not in value.formats:
                    raise BadEntry(
                        f"{value.format} does not fit a tensor of rank {value.rank}.",
                        f"Choose {listed(value.formats, 'or')}.",
                    )
            self._propose(self._program.with_input(value))


class OpAdder(widgets.VBox):
    def __init__(self, propose: Propose) -> None:
        self._propose = propose
        self._program = Program()
        self.op = on_change(widgets.Dropdown(options=list(PALETTE), description="op"), self._reset)
        self.form = Form(self._changed)
        self.add = button("Add step", self._add, button_style="primary")
        self.picture = styled(widgets.HTML(), "pictures")
        controls = widgets.HBox([styled(row(self.op), "field"), self.form, self.add])
        super().__init__([styled(controls, "adder"), self.picture])

    def show(self, program: Program) -> None:
        self._program = program
        self._reset()

    def _reset(self, operand: str | None = None) -> None:
        self.form.show(PALETTE[self.op.value].fields(self._program, operand))
        self._preview()

    def _changed(self, label: str) -> None:
        if label == "operand":
            self._reset(self.form.typed[label])
        else:
            self._preview()

    def _candidate(self) -> Program:
        return PALETTE[self.op.value].applied(self._program, self.form.typed)

    def _preview(self) -> None:
        """Where the learner writes the index maps, draw them before the step is added."""
        if "output loops" not in self.form.controls:
            self.picture.value = ""
            return
        styled(self.picture, "stale")
        with self.form.catching():
            self.picture.value = last_step_pictures(self._candidate())
            self.picture.remove_class("lx-stale")

    def _add(self) -> None:
        with self.form.catching():
            self._propose(self._candidate())
