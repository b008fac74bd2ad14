"""The tabs under the program. To add one, subclass `Panel` and list it in `app.PANELS`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import ipywidgets as widgets

from explorer.draw import html
from explorer.lowering import Lowering
from explorer.ui.parts import Message, set_visible


class Panel(widgets.VBox):
    title = ""
    needs_lowering = True

    def __init__(self, hand_back: Callable[[Lowering], None]) -> None:
        """The panel calls `hand_back` to make another lowering the explorer's current one."""
        super().__init__()
        self.hand_back = hand_back

    def show(self, lowering: Lowering) -> None:
        """Called when the panel is in view and the lowering is not the one that it last showed."""

    def show_nothing(self) -> None:
        """Called instead, on a panel that does not need a lowering, when there is none."""


class Panels(widgets.Tab):
    def __init__(self, panels: Sequence[Panel]) -> None:
        self._panels = panels
        self._lowering: Lowering | None = None
        self._shown: dict[Panel, Lowering | None] = {}
        self._messages = [Message() for _ in panels]
        pages = [widgets.VBox(pair) for pair in zip(self._messages, panels, strict=True)]
        super().__init__(pages, titles=[panel.title for panel in panels])
        self.observe(lambda _: self._refresh(), "selected_index")

    def select(self, title: str) -> Panel:
        """Bring a panel into view."""
        self.selected_index = self.titles.index(title)
        return self._panels[self.titles.index(title)]  # type: ignore[no-any-return]

    def show(self, lowering: Lowering | None) -> None:
        self._lowering = lowering
        self._refresh()

    def _refresh(self) -> None:
        panel, message = self._panels[self.selected_index], self._messages[self.selected_index]
        if self._lowering is None and panel.needs_lowering:
            set_visible(panel, False)
            message.value = html.paragraph("Choose an example, or add a step, to see it lowered.")
            return
        set_visible(panel, True)
        with message.catching():
            if panel not in self._shown or self._shown[panel] is not self._lowering:
                if self._lowering is None:
                    panel.show_nothing()
                else:
                    panel.show(self._lowering)
                self._shown[panel] = self._lowering
