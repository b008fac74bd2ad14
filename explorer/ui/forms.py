"""Fields as widgets, each with a place for a sentence about it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import ipywidgets as widgets

from explorer.ui.entries import Field
from explorer.ui.parts import Message, on_change, refill, row, styled


class Form(widgets.VBox):
    def __init__(self, changed: Callable[[str], object] = lambda label: None) -> None:
        """`changed` is given the label of each field that the learner changes."""
        self._changed = changed
        self._row = row()
        self.controls: dict[str, Any] = {}
        self.messages: dict[str, Message] = {}
        self.message = Message()
        """For a fault that is no one field's."""
        super().__init__([self._row, self.message])

    @property
    def typed(self) -> dict[str, str]:
        return {label: control.value for label, control in self.controls.items()}

    def show(self, fields: Iterable[Field]) -> None:
        self.controls, self.messages = {}, {}
        self.message.report(None)
        refill(self._row, map(self._widget, fields))

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Put an error beside the field that it blames, and leave every field as it is."""
        for message in (self.message, *self.messages.values()):
            message.report(None)
        try:
            yield
        except Exception as error:
            self.messages.get(getattr(error, "field", ""), self.message).report(error)

    def _widget(self, field: Field) -> Any:
        if field.choices:
            control = widgets.Dropdown(options=field.choices, value=field.default)
        else:
            control = widgets.Text(field.default, placeholder="none", continuous_update=False)
            control.layout.min_width = f"{min(max(len(field.default) + 5, 11), 48)}ch"
        control.description = field.label
        self.controls[field.label] = on_change(control, lambda: self._changed(field.label))
        self.messages[field.label] = Message()
        return styled(widgets.VBox([control, self.messages[field.label]]), "field")
