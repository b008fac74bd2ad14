"""Run the program: every stage against NumPy, then the C's values beside NumPy's."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
import numpy as np

from explorer.api.lowering import Lowering, compilation_of
from explorer.checking.inputs import example_arguments, example_call
from explorer.compilation.traced import Traced
from explorer.core.storage.arrays import SparseArray
from explorer.draw import html
from explorer.graph.trees import leaves
from explorer.runtime.arguments import densified
from explorer.ui.panels import Panel
from explorer.ui.parts import button, row, sentence, side_by_side, styled
from explorer.ui.waiting import Progress, seconds_to_check, seconds_to_run


class RunPanel(Panel):
    title = "Run"

    def __init__(self, hand_back: Callable[[Lowering], None]) -> None:
        super().__init__(hand_back)
        self.run = button("Run and compare with NumPy", self._check, button_style="primary")
        self.run.tooltip = "Check every stage, on the examples and on awkward inputs"
        self.run_c = button("Run only the C", self._run_c, tooltip="Once, on the examples")
        self.progress = Progress()
        self.report = styled(widgets.HTML(), "report")
        self.values = widgets.HTML()
        self.verdict = widgets.HTML()
        controls = styled(row(self.run, self.run_c, self.verdict), "toolbar")
        self.children = [controls, self.progress, self.values, self.report]

    def show(self, lowering: Lowering) -> None:
        self._lowering = lowering
        self.report.value = self.values.value = self.verdict.value = ""
        self.progress.clear()

    def _run_c(self) -> None:
        self.show(self._lowering)
        self.progress.start(self._show_values, lambda: seconds_to_run(self._lowering))

    def _check(self) -> None:
        self.show(self._lowering)
        self.progress.start(self._show_report, lambda: seconds_to_check(self._lowering))

    def _show_values(self) -> None:
        self.progress.report("Compiling and running the C")
        self.values.value = _values(self._lowering)

    def _show_report(self) -> None:
        report = self.progress.check(self._lowering)
        self.report.value = report._repr_html_()
        mark = html.BAD if not report else html.UNKNOWN if report.caveat else html.GOOD
        self.verdict.value = f"{mark} {html.escape(report.summary)}"
        self._show_values()


def _values(lowering: Lowering) -> str:
    traced = compilation_of(lowering).traced
    given = example_arguments(traced.graph, traced.examples)
    names = [tensor.name for tensor in traced.signature.inputs]
    inputs = {name: _printed(value) for name, value in zip(names, given, strict=True)}
    dense = traced.for_numpy(densified(example_call(traced)))
    results = {
        "C": _outcome(traced, lowering, copy.deepcopy(given)),
        "NumPy": _outcome(traced, traced.fn, dense),
    }
    folded_away = f"<details><summary>Inputs</summary>{side_by_side(inputs)}</details>"
    return side_by_side(results) + folded_away


def _outcome(traced: Traced, function: Callable[..., Any], inputs: list[Any]) -> str:
    """Call the function, and show as HTML its results and the arguments that it writes to."""
    interface = traced.interface
    try:
        with np.errstate(all="ignore"):
            returned = function(*interface.nested(inputs))
    except Exception as error:
        return html.paragraph(sentence(error))
    parts = [_printed(value) for value in leaves(returned).values() if value is not None]
    for name, position in zip(traced.signature.written, interface.written, strict=True):
        parts += [html.paragraph(f"{name}, afterwards"), _printed(inputs[position])]
    return "".join(parts)


def _printed(value: Any) -> str:
    if isinstance(value, SparseArray):
        return f'<div class="lx-stored">{value._repr_html_()}</div>'
    array = np.asarray(value)
    text = np.array2string(
        array, max_line_width=56, precision=4, threshold=200, suppress_small=True
    )
    return html.listing(f"{array.dtype.name}{list(array.shape)}\n{text}")
