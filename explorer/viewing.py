"""Fill the stage viewer from a lowering's stages. One that fails shows its error in its place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from explorer import running
from explorer.backend.emit import CProgram
from explorer.draw import html, listings, viewer
from explorer.draw.diff import diff
from explorer.draw.render import linked_svg
from explorer.draw.source import python_listing
from explorer.errors import ExplorerError
from explorer.schedule.plan import ScheduledProgram, Step
from explorer.stage import Stage
from explorer.structured.ir import Program


def frame(fn: Callable[..., Any], stages: Sequence[Stage], with_sheets: bool = False) -> str:
    python = python_listing(fn, stages[0]._traced.graph)
    try:
        c = _listing(stages[-1])
    except ExplorerError as error:
        c = viewer.alert(f"There is no C. {error.cause}")
    sheets = [sheet(stage) for stage in stages if with_sheets]
    return viewer.frame([stage.name for stage in stages], python, c, sheets)


def sheet(stage: Stage) -> str:
    try:
        text = _listing(stage)
        views = {
            "diagram": linked_svg(stage._picture),
            "text": text,
            "changes": _changes(stage, text),
        }
        maps = listings.index_maps([nest._op for nest in stage.nests], stage._traced.colours)
        notes = html.bullets(stage.notes)
    except ExplorerError as error:
        failure = viewer.alert(f"This stage cannot be built. {error.cause} {error.remedy}".strip())
        views, maps, notes = dict.fromkeys(viewer.VIEWS, failure), "", ""
    return viewer.sheet(stage.name, stage.summary, views, maps, notes)


def _listing(stage: Stage) -> str:
    ir = stage._ir
    tensors = [tensor.name for tensor in running.tensors_of(ir)]
    language = "c" if isinstance(ir, CProgram) else "python"
    markup = html.highlighted(stage.text, language, stage._traced.colours, tensors)
    return listings.lines(markup, listings.line_links(ir, _steps(stage)))


def _steps(stage: Stage) -> Sequence[Step]:
    if isinstance(stage._ir, ScheduledProgram):
        return stage._ir.steps
    return _steps(stage._previous) if stage._previous else ()


def _changes(stage: Stage, listing: str) -> str:
    """Two different IRs have no line in common, so they stand side by side."""
    before = stage._previous
    if before is None:
        return html.paragraph("This is the first stage. It is traced from the Python.")
    kinds = {Program if isinstance(x._ir, Program) else type(x._ir) for x in (before, stage)}
    if len(kinds) > 1:
        return viewer.side_by_side({before.name: _listing(before), stage.name: listing})
    return diff(before.text, stage.text, f"Nothing changed: the text is as in {before.name}.")
