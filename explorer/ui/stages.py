"""Step through the stages: each one's diagram, notes, index maps and text."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import ipywidgets as widgets

from explorer.draw import html
from explorer.draw.cells import map_picture
from explorer.index.notation import IndexNotation
from explorer.lowering import Lowering
from explorer.nest import Nest
from explorer.ui.panels import Panel
from explorer.ui.parts import Message, button, full_size_box, offer, row, set_visible, styled


class Maps(widgets.VBox):
    """One nest's index maps, typeset, and a picture of one of its reads."""

    def __init__(self) -> None:
        self._nests: dict[str, Nest] = {}
        self.nest = widgets.Dropdown(description="index maps of")
        self.read = widgets.Dropdown(description="picture of")
        self.formulas = widgets.HTMLMath()
        self.picture = styled(widgets.HTML(), "pictures")
        choices = styled(row(self.nest, self.read), "field")
        super().__init__([choices, styled(row(self.formulas, self.picture), "maps")])

    def show(self, nests: Sequence[Nest]) -> None:
        self._nests = {nest.name: nest for nest in nests}
        set_visible(self, nests)
        if nests:
            offer(self.nest, list(self._nests), self._show_nest)

    def _show_nest(self, _change: object = None) -> None:
        nest = self._nests[self.nest.value]
        self.formulas.value = nest._repr_latex_()
        offer(self.read, [IndexNotation().element(*read) for read in nest.reads], self._show_read)

    def _show_read(self, _change: object = None) -> None:
        picture = map_picture(self._nests[self.nest.value], self.read.index or 0)
        self.picture.value = picture._repr_html_()


class StagePanel(Panel):
    title = "Stages"

    def __init__(self, hand_back: Callable[[Lowering], None]) -> None:
        super().__init__(hand_back)
        self.stage = widgets.ToggleButtons()
        self.previous = button("◀ Previous", lambda: self._move(-1))
        self.next = button("Next ▶", lambda: self._move(1))
        self.message, self.maps = Message(), Maps()
        self.view, self.other_view = styled(widgets.HTML(), "stage"), widgets.HTML()
        self.full_size = full_size_box(self)
        stepper = styled(row(self.previous, self.stage, self.next, self.full_size), "stepper")
        self.children = [stepper, self.message, self.view, self.maps, self.other_view]

    def show(self, lowering: Lowering) -> None:
        self._lowering = lowering
        offer(self.stage, [stage.name for stage in lowering.stages], self._show_stage)

    def _move(self, by: int) -> None:
        self.stage.index = min(max(self.stage.index + by, 0), len(self.stage.options) - 1)

    def _show_stage(self, _change: object = None) -> None:
        stage = self._lowering[self.stage.value]
        is_c = stage is self._lowering.stages[-1]
        self.previous.disabled, self.next.disabled = self.stage.index == 0, is_c
        with self.message.catching():
            try:
                self.view.value = stage._repr_html_()
            except Exception:
                self.view.value = self.other_view.value = ""
                self.maps.show(())
                raise
            title, other = ("Diagram", stage._image()) if is_c else ("Text", stage._listing())
            self.other_view.value = html.paragraph(title, bold=True) + other
            self.maps.show(stage.nests)
