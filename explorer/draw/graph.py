"""The graph as data flow: one box for each op, and an arrow for each use of a value."""

from __future__ import annotations

from explorer import limits
from explorer.draw.model import Box, Card, Edge, Picture, Row, card, escape, shortened
from explorer.graph.ir import Graph, Node, constant_text


def _box(node: Node, declined: list[str]) -> Box:
    rows = [Row(escape(shortened(node.call_text, 56)), f"line {node.origin.line}")]
    rows += [Row("", escape(shortened(text, 80))) for text in declined]
    return Box(f"<b>{escape(node.name)}</b>", escape(node.result.type_text), rows)


def graph_picture(graph: Graph) -> Picture:
    legend = ["A rounded box is one NumPy call. An arrow is a value that it uses."]
    picture = Picture(legend, across=len(graph.nodes) <= 2)
    tensors, shown = graph.tensors, graph.nodes[: limits.DRAWN_NODES]
    if len(shown) < len(graph.nodes):
        legend.append(
            f"These are the first {len(shown)} of {len(graph.nodes):,} ops. The text has all."
        )

    keys = {tensor.name: picture.add(card(tensor, "input")) for tensor in graph.signature.inputs}
    used = {name for node in shown for name in node.operands} | set(graph.results)
    for name, array in graph.constants.items():
        if name in used:
            values = escape(shortened(constant_text(array), 44))
            keys[name] = picture.add(card(tensors[name], "constant", values))
    for node in shown:
        declined = [d.text for d in graph.decisions if d.subject == node.name and not d.taken]
        keys[node.name] = picture.add(_box(node, declined))
        picture.edges += [Edge(keys[operand], keys[node.name]) for operand in node.operands]
    for position, name in enumerate(graph.results):
        if name in keys:
            title = f"result {position}" if len(graph.results) > 1 else "result"
            result = picture.add(Card(title, [escape(tensors[name].type_text)], "output"))
            picture.edges.append(Edge(keys[name], result))
    return picture
