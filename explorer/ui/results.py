"""Run the program: every stage against NumPy, then the C's values beside NumPy's."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
import numpy as np

from explorer.draw import html
from explorer.lowering import Lowering
from explorer.storage.arrays import SparseArray
from explorer.ui.panels import Panel
from explorer.ui.parts import Message, button, row, sentence, styled


class RunPanel(Panel):
    title = "Run"

    def __init__(self, hand_back: Callable[[Lowering], None]) -> None:
        super().__init__(hand_back)
        self.run = button("Run and compare with NumPy", self._run, button_style="primary")
        self.message = Message()
        self.report, self.values = styled(widgets.HTML(), "report"), widgets.HTML()
        self.children = [row(self.run), self.message, self.report, self.values]

    def show(self, lowering: Lowering) -> None:
        self._lowering = lowering
        self.report.value = self.values.value = ""
        self.message.report(None)

    def _run(self) -> None:
        lowering = self._lowering
        self.show(lowering)
        self.report.value = html.paragraph("Running…")
        with self.message.catching():
            self.report.value = lowering.check()._repr_html_()
            self.values.value = _values(lowering)
        if not self.values.value:
            self.report.value = ""


def _values(lowering: Lowering) -> str:
    arguments = lowering.arguments
    names = [tensor.name for tensor in lowering._signature.inputs]
    inputs = {name: _printed(value) for name, value in zip(names, arguments, strict=True)}
    dense = tuple(x.to_dense() if isinstance(x, SparseArray) else x for x in arguments)
    results = {"C": _outcome(lowering, arguments), "NumPy": _outcome(lowering._fn, dense)}
    folded_away = f"<details><summary>Inputs</summary>{_side_by_side(inputs)}</details>"
    return _side_by_side(results) + folded_away


def _outcome(function: Callable[..., Any], arguments: tuple[Any, ...]) -> str:
    try:
        with np.errstate(all="ignore"):
            returned = function(*copy.deepcopy(arguments))
    except Exception as error:
        return html.paragraph(sentence(error))
    return "".join(map(_printed, returned if isinstance(returned, tuple | list) else [returned]))


def _printed(value: Any) -> str:
    if isinstance(value, SparseArray):
        return f'<div class="lx-stored">{value._repr_html_()}</div>'
    array = np.asarray(value)
    text = np.array2string(
        array, max_line_width=56, precision=4, threshold=200, suppress_small=True
    )
    return html.listing(f"{array.dtype.name}{list(array.shape)}\n{text}")


def _side_by_side(columns: dict[str, str]) -> str:
    cells = (
        f"<div>{html.paragraph(name, bold=True)}{body}</div>" for name, body in columns.items()
    )
    return f'<div class="lx-columns">{"".join(cells)}</div>'
