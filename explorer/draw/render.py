"""From the model to DOT, and from DOT to SVG and PNG.

A nest is one Graphviz node made of nested HTML tables, because tables keep statements in
order and clusters do not. Layout uses the Graphviz inside pygraphviz, so no `dot` is needed.
"""

from __future__ import annotations

import os
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import graphviz

from explorer.draw import html
from explorer.draw.colours import ALARM, FAINT, INK, ROLES, RULE, tint
from explorer.draw.model import Box, Card, Picture, Row

FONT = {"fontname": "monospace", "fontsize": "12", "fontcolor": INK}


@cache
def _graphviz() -> Any:
    """Its Fontconfig complains once about newer system files, which would land in a notebook."""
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


class Diagram(graphviz.Digraph):
    """A Digraph that displays and pipes without a `dot` executable."""

    @property
    def svg(self) -> str:
        document = layout(self.source, "svg").decode()
        return document[document.index("<svg") :]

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


def _heading(text: str, remark: str) -> str:
    right = _small(remark and f" {remark}")
    return f'<td align="left">{text or " "}</td><td align="right">{right}</td>'


def _table(node: Box | Row) -> str:
    if isinstance(node, Row):
        return (
            f'<table border="1" color="#C9CED4" bgcolor="white" cellborder="0" cellspacing="0" '
            f'cellpadding="3"><tr>{_heading(node.text, node.remark)}</tr></table>'
        )
    rows = "".join(
        f'<tr><td colspan="2" cellpadding="0"{_port(child.port)}>{_table(child)}</td></tr>'
        for child in node.children
    )
    colours = (
        f'color="{node.colour or RULE}" bgcolor="{tint(node.colour) if node.colour else "#FAFBFC"}"'
    )
    return (
        f'<table border="1" style="rounded" {colours} cellborder="0" cellspacing="4" '
        f'cellpadding="1"><tr>{_heading(node.title, node.remark)}</tr>{rows}</table>'
    )


def _card(card: Card) -> str:
    first, *rest = card.lines
    lines = [f"<b>{card.title}</b>", first, *map(_small, rest)]
    rows = "".join(f"<tr><td> {line} </td></tr>" for line in lines)
    return (
        f'<table border="1" color="{RULE}" bgcolor="{ROLES[card.role]}" cellborder="0" '
        f'cellspacing="0" cellpadding="2">{rows}</table>'
    )


def _lines(lines: list[str], align: str = "center") -> str:
    rows = "".join(f'<tr><td align="{align}">{line}</td></tr>' for line in lines)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>'


def render(picture: Picture) -> Diagram:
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
        diagram.node(key, f"<{_card(node) if isinstance(node, Card) else _table(node)}>")
    if len(picture.column) > 1:
        with diagram.subgraph(graph_attr={"rank": "same"}) as column:
            for above, below in pairwise(picture.column):
                column.edge(above, below, style="invis")
    for edge in picture.edges:
        lines = [line for line in (edge.label, edge.remark and _small(edge.remark)) if line]
        style = {"label": _lines(lines)} if lines else {}
        style |= {"color": ALARM, "penwidth": "2"} if edge.is_alarm else {}
        tail, head = (
            end + side * (":" in end) for end, side in ((edge.tail, ":e"), (edge.head, ":w"))
        )
        diagram.edge(tail, head, **style)
    return diagram
