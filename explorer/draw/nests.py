"""The layout that every stage after the graph shares.

Nests stand in a column, in program order. What a nest reads is on its left and what it writes
on its right, and each access is an edge to the very statement that makes it. A large program
shrinks to one box for each nest.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from explorer import limits
from explorer.draw.model import Box, Edge, Picture, Row, card, escape, shortened
from explorer.errors import Origin
from explorer.signature import Tensor


@dataclass(frozen=True)
class Access:
    tensor: str
    port: str
    label: str
    remark: str
    writes: bool = False


@dataclass
class NestView:
    name: str
    origins: Sequence[Origin]
    summary: str
    children: list[Box | Row] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    ports: int = 0

    def new_port(self) -> str:
        self.ports += 1
        return f"p{self.ports}"

    def box(self, number: str, children: Sequence[Box | Row]) -> Box:
        source = max((origin.expression for origin in self.origins), key=len, default="")
        return Box(f"{number}<b>{escape(self.name)}</b>", escape(shortened(source, 44)), children)

    def tensors(self, written: bool) -> list[str]:
        return list(dict.fromkeys(a.tensor for a in self.accesses if a.writes == written))


def nests_picture(
    views: Sequence[NestView],
    tensors: Mapping[str, Tensor],
    role_of: Callable[[str], str],
    legend: list[str],
    describe: Callable[[Tensor], Tensor] = lambda tensor: tensor,
) -> Picture:
    if len(views) > limits.DRAWN_NESTS:
        return _collapsed(views, tensors, role_of)
    picture = Picture(legend)
    writers: dict[str, int] = {}
    for number, view in enumerate(views, start=1):
        nest = picture.add(view.box(f"{number}. " if len(views) > 1 else "", view.children))
        picture.column.append(nest)
        for written in (False, True):
            for name in view.tensors(written):
                remarks = [role_of(name)]
                readers = [
                    str(n)
                    for n, v in enumerate(views, 1)
                    if n > number and name in v.tensors(False)
                ]
                remarks += [f"read in {', '.join(readers)}"] if written and readers else []
                remarks += [f"from {writers[name]}"] if name in writers else []
                key = picture.add(card(describe(tensors[name]), role_of(name), ", ".join(remarks)))
                for access in (a for a in view.accesses if (a.tensor, a.writes) == (name, written)):
                    ends = (key, f"{nest}:{access.port}")
                    picture.edges.append(
                        Edge(*(ends[::-1] if written else ends), access.label, access.remark)
                    )
        writers |= dict.fromkeys(view.tensors(written=True), number)
    if not views:
        picture.legend = ["There are no loops: nothing is left to compute."]
        for name, tensor in tensors.items():
            if role_of(name) in ("input", "constant", "output"):
                picture.add(card(describe(tensor), role_of(name)))
    return picture


def _collapsed(
    views: Sequence[NestView], tensors: Mapping[str, Tensor], role_of: Callable[[str], str]
) -> Picture:
    shown = views[: limits.DRAWN_NODES]
    which = f"The first {len(shown)} of " if len(shown) < len(views) else ""
    picture = Picture(
        [f"{which}{len(views):,} nests, one box each. The text has their statements."], across=False
    )
    sources: dict[str, str] = {}
    for number, view in enumerate(shown, start=1):
        nest = picture.add(view.box(f"{number}. ", [Row(view.summary)]))
        for name in view.tensors(written=False):
            if name not in sources:
                sources[name] = picture.add(card(tensors[name], role_of(name)))
            label = next(access.label for access in view.accesses if access.tensor == name)
            picture.edges.append(Edge(sources[name], nest, label))
        for name in view.tensors(written=True):
            sources[name] = nest
            if role_of(name) == "output":
                picture.edges.append(Edge(nest, picture.add(card(tensors[name], "output"))))
    return picture
