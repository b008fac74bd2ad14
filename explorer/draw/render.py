"""From the model to DOT, and from DOT to SVG and PNG.

A nest is one Graphviz node made of nested HTML tables, because tables keep statements in
order and clusters do not. Layout uses the Graphviz inside pygraphviz, so no `dot` is needed.
"""

from __future__ import annotations

import os
import re
from functools import cache, lru_cache
from html import unescape
from itertools import accumulate, pairwise
from typing import Any

import graphviz

from explorer.draw import html
from explorer.draw.colours import ALARM, FAINT, INK, ROLES, RULE, tint
from explorer.draw.links import Links
from explorer.draw.model import Box, Card, Cluster, Picture, TextRow

ROW_WIDTH = 60
LABEL_WIDTH = 28
FONT = {"fontname": "monospace", "fontsize": "12", "fontcolor": INK}


@cache
def _graphviz() -> Any:
    """Import pygraphviz, and draw one graph with stderr silenced.

    Its Fontconfig warns once about newer system files, and that would show in a notebook.
    """
    import pygraphviz

    with open(os.devnull, "wb") as nowhere, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(nowhere.fileno(), 2)
        try:
            pygraphviz.AGraph(string="graph { a [fontname=monospace] }").draw(
                format="svg", prog="dot"
            )
        finally:
            os.dup2(stderr.fileno(), 2)
    return pygraphviz


@lru_cache(maxsize=128)
def layout(source: str, kind: str) -> bytes:
    graph = _graphviz().AGraph(string=source)
    if kind == "png":
        graph.graph_attr["dpi"] = "144"
    return bytes(graph.draw(format=kind, prog="dot"))


def _svg(source: str) -> str:
    document = layout(source, "svg").decode()
    return document[document.index("<svg") :]


class Diagram(graphviz.Digraph):
    """A Digraph that displays and pipes without a `dot` executable."""

    @property
    def svg(self) -> str:
        return _svg(self.source)

    def pipe(
        self, format: str | None = None, *args: Any, encoding: str | None = None, **kwargs: Any
    ) -> Any:
        data = layout(self.source, format or self.format)
        return data.decode(encoding) if encoding else data

    def _repr_mimebundle_(self, *args: Any, **kwargs: Any) -> dict[str, str]:
        return {"text/html": html.image(self.svg, "diagram")}

    def __repr__(self) -> str:
        return "<diagram>"


def _small(markup: str) -> str:
    return f'<font point-size="10" color="{FAINT}">{markup}</font>' if markup else " "


def _port(name: str) -> str:
    return f' port="{name}"' if name else ""


def _href(links: Links) -> str:
    """Put the links in an href, the only attribute of a table that Graphviz keeps in the SVG."""
    return f' href="#{" ".join(dict.fromkeys(links))}"' if links else ""


def _classes(links: Links) -> dict[str, str]:
    return {"class": " ".join(dict.fromkeys(links))} if links else {}


def _wrapped(markup: str, width: int) -> list[str]:
    """Break a long formula at the spaces that are inside the fewest brackets."""
    words = re.findall(r"(?:<s>.*?</s>|<font.*?</font>|<b>.*?</b>|\S)+", markup)
    shown = [unescape(re.sub("<[^>]*>", "", word)) for word in words]
    if len(" ".join(shown)) <= width or len(words) < 2:
        return [markup]
    depths = list(accumulate(sum(map(w.count, "([")) - sum(map(w.count, ")]")) for w in shown))

    def ugliness(cut: int) -> int:
        before = len(" ".join(shown[:cut]))
        after = len(" ".join(shown[cut:]))
        ends_well = shown[cut - 1][-1] in ",;" or shown[cut] in ("=", "+", "-", "↦", "⇒", "if")
        return abs(before - after) + 24 * depths[cut - 1] + (0 if ends_well else 40)

    cut = min(range(1, len(words)), key=ugliness)
    return [line for part in (words[:cut], words[cut:]) for line in _wrapped(" ".join(part), width)]


def _heading(text: str, remark: str, port: str = "") -> str:
    """Rows of two cells: the text, over as many lines as it needs, and a remark on the right."""
    first, *rest = _wrapped(text, ROW_WIDTH)
    rows = [_two_cells(first or " ", remark and f" {remark}", port)]
    return "".join([*rows, *(_two_cells(f"    {line}", "") for line in rest)])


def _two_cells(left: str, right: str, port: str = "") -> str:
    return (
        f'<tr><td align="left"{_port(port)}>{left}</td><td align="right">{_small(right)}</td></tr>'
    )


def _child(node: Box | TextRow, linked: bool) -> str:
    """A table row that holds one child of a box.

    A `TextRow` has its port on this row. A `Box` has its port on its heading instead, because an
    arrow to a loop stands for a read in its bounds.
    """
    port = _port(node.port) if isinstance(node, TextRow) else ""
    return f'<tr><td colspan="2" cellpadding="0"{port}>{_table(node, linked)}</td></tr>'


def _table(node: Box | TextRow, linked: bool) -> str:
    href = _href(node.links) if linked else ""
    if isinstance(node, TextRow):
        return (
            f'<table border="1" color="#C9CED4" bgcolor="white" cellborder="0" cellspacing="0" '
            f'cellpadding="3"{href}>{_heading(node.text, node.remark)}</table>'
        )
    rows = "".join(_child(child, linked) for child in node.children)
    colours = (
        f'color="{node.colour or RULE}" bgcolor="{tint(node.colour) if node.colour else "#FAFBFC"}"'
    )
    return (
        f'<table border="1" style="rounded" {colours} cellborder="0" cellspacing="4" '
        f'cellpadding="1"{href}>{_heading(node.title, node.remark, node.port)}{rows}</table>'
    )


def _card(card: Card, linked: bool) -> str:
    href = _href(card.links) if linked else ""
    first, *rest = card.lines
    lines = [f"<b>{card.title}</b>", first, *map(_small, rest)]
    rows = "".join(f"<tr><td> {line} </td></tr>" for line in lines)
    return (
        f'<table border="1" color="{RULE}" bgcolor="{ROLES[card.role]}" cellborder="0" '
        f'cellspacing="0" cellpadding="2"{href}>{rows}</table>'
    )


def _lines(lines: list[str], align: str = "center") -> str:
    rows = "".join(f'<tr><td align="{align}">{line}</td></tr>' for line in lines)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>'


def _add_frame(parent: Any, frame: Cluster, name: str, linked: bool) -> None:
    colour = frame.colour or RULE
    look = {"style": "rounded,filled", "color": colour, "fillcolor": tint(colour), "penwidth": "2"}
    label = {"label": _lines([frame.title]), "labelloc": "t", "margin": "12"}
    if linked:
        label |= _classes(frame.links)
    with parent.subgraph(name=name, graph_attr=look | label) as cluster:
        for number, member in enumerate(frame.members):
            if isinstance(member, Cluster):
                _add_frame(cluster, member, f"{name}_{number}", linked)
            else:
                cluster.node(member)


def linked_svg(picture: Picture) -> str:
    """SVG to put inline in a page, with each shape's links in `data-links`."""
    svg = _svg(render(picture, linked=True).source).replace("</a>", "</g>")
    svg = re.sub(r'<a xlink:href="#([^"]*)"[^>]*>', r'<g data-links="\1">', svg)
    svg = re.sub(r'(<g id="\w+" class="(?:edge|cluster)) ', r'\1" data-links="', svg)
    return re.sub(r'(?<=<g) id="[^"]*"|<title>.*?</title>|<!--.*?-->', "", svg)


def render(picture: Picture, linked: bool = False) -> Diagram:
    diagram = Diagram(
        graph_attr=FONT
        | {
            "rankdir": "LR" if picture.across else "TB",
            "bgcolor": "white",
            "pad": "0.15",
            "nodesep": "0.2",
            "ranksep": "0.3",
            "labeljust": "l",
            "label": _lines([" ", *map(_small, picture.legend)], "left"),
        },
        node_attr=FONT | {"shape": "plain"},
        edge_attr=FONT | {"color": FAINT, "arrowsize": "0.7"},
    )
    for key, node in picture.nodes.items():
        table = _card(node, linked) if isinstance(node, Card) else _table(node, linked)
        diagram.node(key, f"<{table}>")
    for number, frame in enumerate(picture.frames):
        _add_frame(diagram, frame, f"cluster{number}", linked)
    if len(picture.column) > 1:
        with diagram.subgraph(graph_attr={"rank": "same"}) as column:
            for above, below in pairwise(picture.column):
                column.edge(above, below, style="invis")
    for edge in picture.edges:
        label, remark = (
            _wrapped(text, LABEL_WIDTH) if text else [] for text in (edge.label, edge.remark)
        )
        lines = [*label, *map(_small, remark)]
        style = {"label": _lines(lines)} if lines else {}
        if edge.is_alarm:
            style |= {"color": ALARM, "penwidth": "2"}
        if linked:
            style |= _classes(edge.links)
        tail = f"{edge.tail}:e" if ":" in edge.tail else edge.tail  # Leave a port by its east side.
        head = f"{edge.head}:w" if ":" in edge.head else edge.head
        if edge.goes_back:  # Laid out as if it went forwards, so that the order of the rest holds.
            tail, head, style = head, tail, style | {"dir": "back", "style": "dashed"}
        diagram.edge(tail, head, **style)
    return diagram
