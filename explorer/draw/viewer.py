"""The HTML of the stage viewer, which viewer.css lays out and viewer.js brings to life.

A frame holds what every stage shares: the stepper, the Python and the C. A sheet holds what is one
stage's own. The widget sends one sheet at a time, and a saved page has them all.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.resources import files

from explorer.draw.html import escape

VIEWS = {"diagram": "Diagram", "text": "Text", "changes": "What changed"}
TOOLS = {
    "out": ("−", "Zoom out"),
    "in": ("+", "Zoom in"),
    "fit": ("Fit", "Fit the whole diagram"),
    "svg": ("SVG", "Download as SVG"),
    "png": ("PNG", "Download as PNG"),
}
HINT = (
    "Point at anything to see it in every pane. Click to pin it. "
    "In a pane, the arrow keys move, Enter pins and Esc lets go."
)


def asset(name: str) -> str:
    return files("explorer.draw").joinpath(name).read_text(encoding="utf-8")


def _button(action: str, text: str, label: str = "") -> str:
    described = f' aria-label="{label}" title="{label}"' if label else ""
    return f'<button type="button" {action}{described}>{text}</button>'


def _paper(label: str, content: str, kind: str = "") -> str:
    named = f'role="group" aria-label="{label}"'
    return f'<div class="lv-paper {kind}" tabindex="0" {named}>{content}</div>'


def _pane(kind: str, title: str, content: str) -> str:
    return f'<div class="lv-pane lv-{kind}"><h4>{title}</h4>{_paper(title, content)}</div>'


def alert(sentence: str) -> str:
    return f'<p role="alert">{escape(sentence)}</p>'


def side_by_side(columns: Mapping[str, str]) -> str:
    """Lay out columns side by side. `columns` maps each title to its HTML."""
    shown = "".join(f"<div><h5>{escape(title)}</h5>{x}</div>" for title, x in columns.items())
    return f'<div class="lv-columns">{shown}</div>'


def sheet(name: str, summary: str, views: Mapping[str, str], maps: str, notes: str) -> str:
    """The HTML for one stage. `views` maps each key of VIEWS to the HTML of that view."""
    papers = "".join(_paper(VIEWS[view], views[view], f"lv-{view}") for view in VIEWS)
    return (
        f'<section class="lv-sheet" data-sheet="{name}">'
        f'<p class="lv-summary"><b>{name}</b> · {escape(summary)}</p>'
        f'<div class="lv-pane lv-stage">{papers}</div>{_pane("maps", "Index maps", maps)}'
        f'<div class="lv-notes">{notes}</div></section>'
    )


def frame(stages: Sequence[str], python: str, c: str, sheets: Sequence[str] = ()) -> str:
    stepper = [
        _button('data-step="-1"', "◀", "Previous stage"),
        *(_button(f'data-stage="{name}"', name) for name in stages),
        _button('data-step="1"', "▶", "Next stage"),
    ]
    views = "".join(_button(f'data-view="{view}"', text) for view, text in VIEWS.items())
    tools = "".join(_button(f'data-tool="{tool}"', *words) for tool, words in TOOLS.items())
    return (
        f'<div class="lv-stepper" role="group" aria-label="Stages">{"".join(stepper)}</div>'
        f'<div class="lv-bar">{views}<span class="lv-more"></span>'
        f'<span class="lv-tools">{tools}</span></div>'
        f"{_pane('python', 'Python', python)}{''.join(sheets)}{_pane('c', 'C', c)}"
        f'<p class="lv-hint">{HINT}</p>'
    )
