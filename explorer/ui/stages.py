"""Step through the stages in the linked viewer, and see an index map cell by cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import anywidget
import ipywidgets as widgets
import traitlets

from explorer.api.lowering import Lowering, compilation_of
from explorer.api.nest import NestInfo
from explorer.core.index.notation import IndexNotation
from explorer.draw import panes
from explorer.draw.viewer import asset
from explorer.errors import ExplorerError
from explorer.ui.panels import Panel
from explorer.ui.parts import Message, offer, row, set_visible, styled


class Viewer(anywidget.AnyWidget):
    """The widget for the linked stage viewer.

    Only the selected stage's sheet is built. The browser keeps each one until `edition` changes.
    """

    _esm = asset("viewer.js")
    _css = asset("viewer.css")
    stage = traitlets.Unicode("graph").tag(sync=True)
    edition = traitlets.Int(0).tag(sync=True)
    """How many lowerings it has shown."""
    frame = traitlets.Unicode().tag(sync=True)
    sheet = traitlets.Unicode().tag(sync=True)

    def __repr__(self) -> str:
        return "<stage viewer>"


class Maps(widgets.VBox):
    """One nest's index maps, typeset, and a picture of one of its reads."""

    def __init__(self) -> None:
        self._nests: dict[str, NestInfo] = {}
        self.nest = widgets.Dropdown(description="index maps of")
        self.read = widgets.Dropdown(description="picture of")
        self.formulas = widgets.HTMLMath()
        self.picture = styled(widgets.HTML(), "pictures")
        choices = styled(row(self.nest, self.read), "field")
        super().__init__([choices, styled(row(self.formulas, self.picture), "maps")])

    def show(self, nests: Sequence[NestInfo]) -> None:
        self._nests = {nest.name: nest for nest in nests}
        set_visible(self, nests)
        if nests:
            offer(self.nest, list(self._nests), self._show_nest)

    def _show_nest(self, _change: object = None) -> None:
        nest = self._nests[self.nest.value]
        self.formulas.value = nest._repr_latex_()
        offer(self.read, [IndexNotation().element(*read) for read in nest.reads], self._show_read)

    def _show_read(self, _change: object = None) -> None:
        picture = self._nests[self.nest.value].picture(self.read.index or 0)
        self.picture.value = picture._repr_html_()


class StagePanel(Panel):
    title = "Stages"

    def __init__(self, hand_back: Callable[[Lowering], None]) -> None:
        super().__init__(hand_back)
        self.viewer, self.message, self.maps = Viewer(), Message(), Maps()
        self.cells = widgets.Accordion([self.maps], titles=["An index map, cell by cell"])
        self.viewer.observe(self._show_stage, "stage")
        self.cells.observe(self._show_stage, "selected_index")
        self.children = [self.message, self.viewer, self.cells]

    def show(self, lowering: Lowering) -> None:
        self._lowering = lowering
        with self.viewer.hold_sync():
            self.viewer.frame = panes.frame(compilation_of(lowering))
            self.viewer.edition += 1
            if self.viewer.stage not in lowering:  # It was a pass of the learner's.
                self.viewer.stage = "fused"
            self.viewer.sheet = ""
            self._show_stage()

    def _show_stage(self, _change: object = None) -> None:
        with self.message.catching():
            stage = self._lowering[self.viewer.stage]
            self.viewer.sheet = panes.sheet(compilation_of(self._lowering)[stage.name])
            if self.cells.selected_index is not None:
                try:
                    self.maps.show(stage.nests)
                except ExplorerError:  # The sheet says why.
                    self.maps.show(())
