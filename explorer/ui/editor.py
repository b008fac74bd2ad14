"""The fields of `ex.map_reduce` on their own, with a picture that follows each edit."""

from __future__ import annotations

from dataclasses import replace

import ipywidgets as widgets

from explorer.api.lowering import Lowering
from explorer.draw import html
from explorer.errors import ExplorerError
from explorer.ui.forms import Form
from explorer.ui.palette import PALETTE
from explorer.ui.parts import make_root, styled
from explorer.ui.program import Draft, Variable

KEYWORDS = {
    "output": "output loops",
    "reduce": "reduction loops",
    "read": "read map of a",
    "init": "init",
    "combine": "combine",
    "write": "write map",
    "result_shape": "result shape",
    "epilogue": "epilogue",
}


def last_step_pictures(program: Draft) -> str:
    """The map picture of each read of the step that was added last."""
    assert program.lowering
    nest = program.lowering.stages[0].nests[-1]
    return "".join(nest.picture(read)._repr_html_() for read in range(len(nest.reads) or 1))


class MapEditor(widgets.VBox):
    """A map-reduce's form beside its picture. `.lowering` is the last one that was valid."""

    def __init__(self, shape: tuple[int, ...], typed: dict[str, str]) -> None:
        self._op = PALETTE["generic: map_reduce"]
        self._start = Draft(inputs=(Variable("x", shape),))
        self.lowering: Lowering | None = None
        self.form = Form(lambda _: self._update())
        self.picture = styled(widgets.HTML(), "pictures")
        self.python = widgets.HTML()
        self.form.show(
            replace(field, default=typed.get(field.label, field.default))
            for field in self._op.fields(self._start)
            if field.label in KEYWORDS.values()
        )
        about = f"Each iteration reads one element, a, of x: {self._start.inputs[0].type_text}."
        heading = widgets.HTML(html.paragraph(f"{about} Change a field and press Enter."))
        super().__init__([heading, self.form, self.picture, self.python])
        make_root(self)
        self._update()

    def _update(self) -> None:
        styled(self.picture, "stale")
        with self.form.catching():
            program = self._op.applied(self._start, self.form.typed)
            self.picture.value = last_step_pictures(program)
            self.python.value = html.listing("\n".join(program.steps[-1].lines), "python")
            self.lowering = program.lowering
            self.picture.remove_class("lx-stale")

    def __repr__(self) -> str:
        return "<map editor>"


def map_editor(shape: tuple[int, ...] = (3, 4), **fields: str) -> MapEditor:
    """Edit a map-reduce over one tensor of this shape. It starts as a sum over the last axis.

    Each keyword is the text that a field starts with: output, reduce, read, init, combine, write,
    result_shape or epilogue. A transpose is map_editor(output="i=4, j=3", reduce="", read="j, i").
    """
    for name in fields:
        if name not in KEYWORDS:
            known = ", ".join(KEYWORDS)
            raise ExplorerError(f"The map editor has no field {name}.", f"Use {known}.")
    return MapEditor(tuple(shape), {KEYWORDS[name]: str(text) for name, text in fields.items()})
