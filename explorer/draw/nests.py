"""The layout that every stage after the graph shares.

Nests stand in a column, in program order. What a nest reads is on its left and what it writes
on its right, and each access is an edge to the very statement that makes it. A sequential loop
is a box around its nests. A large program shrinks to one box for each nest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product, takewhile
from typing import cast

from explorer import limits
from explorer.core.signature import Tensor, TensorRole
from explorer.draw.links import Links
from explorer.draw.model import Box, Cluster, Edge, Picture, TextRow, card, escape, shortened
from explorer.draw.provenance import of_nest
from explorer.errors import Origin

HEADING = "p0"
"""The port of a region's heading."""
LOOP_LEGEND = "The nests inside a sequential loop run in order, once on each trip."


@dataclass(frozen=True)
class Arrow:
    tensor: str
    port: str
    label: str
    remark: str
    writes: bool = False
    links: Links = ()


@dataclass(eq=False)
class NestView:
    """What is drawn for one nest: its boxes and rows, and an arrow for each access.

    A view with no name holds a few statements between nests, such as the swap that ends a trip.
    """

    name: str
    origins: Sequence[Origin]
    summary: str
    children: list[Box | TextRow] = field(default_factory=list)
    accesses: list[Arrow] = field(default_factory=list)
    ports: int = 0
    hands_over: Sequence[tuple[str, str]] = ()
    """Pairs (tensor, source), for each tensor that takes the source's value here with no store."""
    is_statement: bool = False
    """Whether it is one line among the learner's own loops, and so needs no box."""

    def new_port(self) -> str:
        self.ports += 1
        return f"p{self.ports}"

    def box(self, number: str, children: Sequence[Box | TextRow]) -> Box:
        source = max((origin.expression for origin in self.origins), key=len, default="")
        title = f"{number}<b>{escape(self.name)}</b>"
        remark = escape(shortened(source, 44))
        return Box(title, remark, children, links=of_nest(self.name, self.origins))

    def tensors(self, written: bool) -> list[str]:
        return list(dict.fromkeys(a.tensor for a in self.accesses if a.writes == written))

    @property
    def changed(self) -> list[str]:
        return [*self.tensors(written=True), *dict(self.hands_over)]


@dataclass(eq=False)
class LoopView:
    """A sequential loop, or one arm of a branch."""

    title: str
    remark: str
    colour: str | None
    body: Sequence[View]
    links: Links = ()
    repeats: bool = True
    test: NestView | None = None
    """An unnamed view that holds the reads made by the loop's bounds or condition."""


View = NestView | LoopView


def _in_order(
    views: Sequence[View], around: tuple[LoopView, ...] = ()
) -> Iterator[tuple[NestView, tuple[LoopView, ...]]]:
    for view in views:
        if isinstance(view, LoopView):
            heading = [view.test] if view.test else []
            yield from _in_order([*heading, *view.body], (*around, view))
        else:
            yield view, around


def _with_ports_after(prefix: str, node: Box | TextRow) -> Box | TextRow:
    """Prefix every port name in the node. The nests of one loop share a Graphviz node, so their
    ports must differ.
    """
    if isinstance(node, Box):
        node = replace(node, children=[_with_ports_after(prefix, x) for x in node.children])
    return replace(node, port=node.port and prefix + node.port)


class Dataflow:
    """The nests in program order, and which of them pass a tensor to which."""

    def __init__(self, views: Sequence[View]) -> None:
        self.loops = dict(_in_order(views))
        self.views = list(self.loops)
        self.numbers = {view: n for n, view in enumerate((x for x in self.views if x.name), 1)}

    def prefix(self, view: NestView) -> str:
        return f"s{self.views.index(view)}" if self.loops[view] else ""

    def boxes(self, view: View) -> list[Box | TextRow]:
        if isinstance(view, LoopView):
            inside = [box for inner in view.body for box in self.boxes(inner)]
            port = f"{self.prefix(view.test)}{HEADING}" if view.test else ""
            return [Box(view.title, view.remark, inside, view.colour, port, view.links)]
        children = [_with_ports_after(self.prefix(view), child) for child in view.children]
        if not view.name:
            return children
        number = f"{self.numbers[view]}. " if len(self.numbers) > 1 else ""
        if view.is_statement and self.loops[view]:
            own = of_nest(view.name, view.origins)
            title = f"{number}{escape(view.name)}"
            return [replace(x, remark=title, links=(*x.links, *own)) for x in children]
        return [view.box(number, children)]

    def is_repeated(self, view: NestView) -> bool:
        return any(region.repeats for region in self.loops[view])

    def share_a_loop(self, a: NestView, b: NestView) -> bool:
        return bool(self.loops[a]) and self.loops[a][:1] == self.loops[b][:1]

    def readers(self, view: NestView, name: str) -> list[str]:
        later = self.views[self.views.index(view) + 1 :]
        found = [str(self.numbers[x]) for x in later if x.name and name in x.tensors(False)]
        is_handed = any(name == value for x in later for _, value in x.hands_over)
        is_again = self.loops[view] and any(
            name in x.tensors(False) and self.is_carried(x, name)
            for x in self.views
            if x not in later and self.share_a_loop(x, view)
        )
        if (is_again or is_handed) and self.is_repeated(view):
            found.append("the next trip")
        return [f"read in {', '.join(found)}"] if found else []

    def writers(self, name: str) -> list[NestView]:
        return [x for x in self.views if name in x.changed]

    def is_carried(self, view: NestView, name: str) -> bool:
        """Whether the nest may read a value of the tensor that was written on an earlier trip.

        That is so if a loop around the nest writes the tensor, and is not certain to have done so
        earlier in the same trip.
        """
        now = self.views.index(view)

        def is_sure(writer: NestView) -> bool:
            return all(x.repeats or x in self.loops[view] for x in self.loops[writer])

        writers = self.writers(name)
        times = (
            [self.views.index(x) if is_sure(x) else now for x in writers if loop in self.loops[x]]
            for loop in self.loops[view]
            if loop.repeats
        )
        return any(inside and min(inside) >= now for inside in times)

    def sources(self, view: NestView, name: str) -> list[str]:
        earlier = [x for x in self.writers(name) if self.views.index(x) < self.views.index(view)]
        found = [str(self.numbers.get(x, "the loop")) for x in earlier[-1:]]
        if self.is_carried(view, name):
            found = [*(found or ["the call"]), "the trip before"]
        return [f"from {' or '.join(found)}"] if found else []


def nests_picture(
    views: Sequence[View],
    tensors: Mapping[str, Tensor],
    role_of: Callable[[str], TensorRole],
    legend: list[str],
    describe: Callable[[Tensor], Tensor] = lambda tensor: tensor,
    hosts: Mapping[str, str] | None = None,
) -> Picture:
    """Lay the views out in a column, with cards for the tensors that each reads and writes.

    `hosts` maps a tensor with no memory of its own to the one whose memory it uses.
    """
    flow, hosts = Dataflow(views), hosts or {}
    if sum(1 / 3 if view.is_statement else 1 for view in flow.numbers) > limits.DRAWN_NESTS:
        return _collapsed(views, flow, tensors, role_of)
    picture = Picture([*legend, LOOP_LEGEND] if any(map(flow.is_repeated, flow.views)) else legend)

    def add_card(view: NestView, name: str, written: bool) -> str:
        others = flow.readers(view, name) if written else flow.sources(view, name)
        lines = [str(role_of(name)), *others]
        lines = lines if flow.loops[view] else [", ".join(lines)]
        if name in view.tensors(not written):
            lines.append("the same memory that it reads" if written else "overwritten here")
        if name in hosts:
            lines.append(f"in the memory of {escape(hosts[name])}")
        return picture.add(card(describe(tensors[name]), role_of(name), *lines))

    for top in views:
        if not (boxes := flow.boxes(top)):
            continue
        is_bare = isinstance(top, NestView) and not top.name
        node = picture.add(Box("", "", boxes) if is_bare else cast(Box, boxes[0]))
        picture.column.append(node)
        for (view, _), written in product(_in_order([top]), (False, True)):
            for name in view.tensors(written):
                key = add_card(view, name, written)
                for access in (a for a in view.accesses if (a.tensor, a.writes) == (name, written)):
                    ends = (key, f"{node}:{flow.prefix(view)}{access.port}")
                    tail, head = ends[::-1] if written else ends
                    picture.edges.append(
                        Edge(tail, head, access.label, access.remark, links=access.links)
                    )
    if not views:
        picture.legend = ["There are no loops: nothing is left to compute."]
        for name, tensor in tensors.items():
            if role_of(name).is_given:
                picture.add(card(describe(tensor), role_of(name)))
    return picture


def _collapsed(
    views: Sequence[View],
    flow: Dataflow,
    tensors: Mapping[str, Tensor],
    role_of: Callable[[str], TensorRole],
) -> Picture:
    shown = min(len(flow.numbers), limits.DRAWN_NODES)
    total = len(flow.numbers)
    which = f"The first {shown} of " if shown < total else ""
    picture = Picture(
        [f"{which}{total:,} nests, one box each. The text has their statements."], across=False
    )
    drawn = set(takewhile(lambda view: flow.numbers.get(view, 0) <= shown, flow.views))
    last_writers = {name: view for view in flow.views for name in view.changed}
    sources: dict[str, str] = {}
    keys: list[str] = []

    def add_nest(view: NestView) -> str:
        box = view.box(f"{flow.numbers.get(view)}. ", [TextRow(view.summary)])
        keys.append(nest := picture.add(box if view.name else Box("", "", view.children)))
        for name in view.tensors(written=False):
            if name not in sources:
                sources[name] = picture.add(card(tensors[name], role_of(name)))
            access = next(access for access in view.accesses if access.tensor == name)
            picture.edges.append(Edge(sources[name], nest, access.label, links=access.links))
        handed = dict.fromkeys(sources[x] for _, x in view.hands_over if x in sources)
        picture.edges += [Edge(key, nest) for key in handed]
        for name in view.changed:
            if view.name and name in sources and name not in view.tensors(written=False):
                picture.edges.append(Edge(sources[name], nest, "", "then overwritten"))
            sources[name] = nest
            if role_of(name).is_returned and last_writers[name] is view:
                picture.edges.append(Edge(nest, picture.add(card(tensors[name], role_of(name)))))
        return nest

    def block(body: Sequence[View]) -> Iterator[str | Cluster]:
        for view in body:
            if isinstance(view, LoopView):
                start, members = len(keys), list(block(view.body))
                if members:
                    back = Edge(keys[-1], keys[start], "", "next trip", goes_back=True)
                    picture.edges += [back] if view.repeats else []
                    yield Cluster(view.title, view.colour, members, view.links)
            elif view in drawn and (view.name or view.hands_over):
                yield add_nest(view)

    picture.frames = [member for member in block(views) if isinstance(member, Cluster)]
    return picture
