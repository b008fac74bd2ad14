"""Loops as nested boxes. Each edge is an access, with its stride and how often it happens."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby

from explorer.backend.emit import CProgram
from explorer.core.index.arithmetic import (
    Index,
    counters_in,
    depends_on_data,
    linearize,
    loaded_in,
    substitute,
)
from explorer.core.index.ranges import Ranges, over_all_trips
from explorer.core.index.simplify import simplify
from explorer.core.scalar.expr import TRUE, Load, loads
from explorer.core.signature import Tensor, TensorRole
from explorer.draw.colours import AxisColours
from explorer.draw.model import Box, Markup, Picture, TextRow, coloured, escape
from explorer.draw.nests import HEADING, Arrow, LoopView, NestView, View, nests_picture
from explorer.draw.provenance import Statements
from explorer.loops.ir import (
    Alloc,
    Block,
    Context,
    Copy,
    For,
    If,
    Let,
    LoopProgram,
    Section,
    Statement,
    Store,
    Swap,
    While,
    blocks,
    evaluated,
    everywhere,
    statements,
)
from explorer.loops.notation import headline
from explorer.structured.ir import Mode

Region = For | While | If
LEGEND = [
    "A rounded box is a loop, in its variable's colour. An arrow is a load or a store.",
    "Its stride is how many elements it moves in memory for one step of the innermost loop.",
]


SPARSE_LEGEND = [
    "A rounded box is a loop or a branch. A cursor (a_p) is a position in crd and values.",
    "One load and one store of each array are drawn, since a merge repeats them.",
]


def _one_for_each_tensor(accesses: list[Arrow]) -> list[Arrow]:
    """Keep one load and one store of each tensor, since a sparse merge repeats them.

    The load is the first. To avoid the initial fill, the store is the first inside a data-dependent
    loop (such arrows have no remark), or else the last.
    """
    stores = [access for access in accesses if access.writes]
    preferred = [access for access in accesses if not (access.writes and access.remark)]
    first: dict[tuple[str, bool], Arrow] = {}
    for access in (*preferred, *reversed(stores)):
        first.setdefault((access.tensor, access.writes), replace(access, remark=""))
    return list(first.values())


def _varies(loop: For) -> bool:
    """Whether the trip count can vary: it uses a sequential loop's counter, or has a condition."""
    return bool(counters_in(loop.range.length)) or loop.condition is not TRUE


class LoopsView:
    def __init__(
        self, program: LoopProgram, markup: Markup, spell: Callable[[Statement], str]
    ) -> None:
        self.program = program
        self.markup = markup
        self.spell = spell
        self.links = Statements(program)
        self.has_own_loops = program.signature.is_imperative
        scalars = (x.name for x in program.buffers.values() if not x.shape and not x.role.is_given)
        self.variables = set(scalars) if self.has_own_loops else set()
        """The scalars in a function with loops of the learner's own. They get no card or arrow."""
        self.contexts = {id(statement): context for statement, context in everywhere(program)}

    def picture(self) -> Picture:
        program = self.program
        views = list(self.views(tuple(s for s in program.body if not isinstance(s, Alloc))))

        def in_memory(tensor: Tensor) -> Tensor:
            return (
                replace(tensor, shape=(tensor.size,))
                if program.is_flat and tensor.shape
                else tensor
            )

        def role_of(name: str) -> TensorRole:
            return program.buffers[name].role

        return nests_picture(
            views,
            program.buffers,
            role_of,
            list(SPARSE_LEGEND if program.sparse else LEGEND),
            in_memory,
            {s.buffer: s.host for s in program.body if isinstance(s, Alloc) and s.host},
        )

    def views(self, block: Block) -> Iterator[View]:
        """The views for the body of the program, or of a sequential loop or branch."""
        for stands_alone, run in groupby(block, lambda s: isinstance(s, Section | Copy | Region)):
            if not stands_alone:
                yield self.between_nests(tuple(run))
                continue
            for statement in run:
                if isinstance(statement, Region):
                    yield from self.region(statement)
                elif isinstance(statement, Section) and statement.is_region:
                    yield from self.views(statement.body)
                elif isinstance(statement, Section | Copy):
                    yield self.nest_view(statement)

    def region(self, region: Region) -> Iterator[LoopView]:
        reads = self.accesses(region, HEADING, set())
        view = LoopView(
            self.spell(region),
            "",
            None,
            list(self.views(region.body)),
            self.links[region],
            repeats=not isinstance(region, If),
            test=NestView("", (), "", accesses=reads) if reads else None,
        )
        if isinstance(region, For):
            view.remark = self.loop_remark(region)
            view.colour = self.markup.colours.of(region.symbol.name)
        yield view
        if isinstance(region, If) and region.otherwise:
            yield LoopView("else", "", None, list(self.views(region.otherwise)), view.links, False)

    def between_nests(self, block: Block) -> NestView:
        swaps = [(s.first, s.second) for s in block if isinstance(s, Swap)]
        view = NestView("", (), "", hands_over=swaps)
        view.children = self.block(block, view, set())
        return view

    def loop_remark(self, loop: For) -> str:
        span = loop.range.length
        if depends_on_data(span):
            return escape(loop.kind)
        most = self.markup.index(over_all_trips(self.contexts[id(loop)].ranges.bounds(span)[1])[1])
        trips = f"≤ {most}" if _varies(loop) else most
        return f"{escape(loop.kind)}, {trips}×"

    def copy_accesses(self, copy: Copy, port: str) -> list[Arrow]:
        moved = self.markup.count(self.program.buffers[copy.target].size, "element")
        ends = (copy.source, "", False), (copy.target, moved, True)
        return [
            Arrow(name, port, "", remark, writes, self.links.of_access(copy, name, writes))
            for name, remark, writes in ends
        ]

    def nest_view(self, nest: Section | Copy) -> NestView:
        if isinstance(nest, Copy):
            accesses = self.copy_accesses(nest, "p1")
            return NestView(
                nest.target,
                (),
                "a copy",
                [TextRow(self.spell(nest) or " ", "", "p1", self.links[nest])],
                accesses,
            )
        inside = list(statements(nest.body))
        loops = dict.fromkeys(self.markup.symbol(s.symbol) for s in inside if isinstance(s, For))
        view = NestView(nest.name, nest.origins, f"for {', '.join(loops)}" if loops else "no loops")
        local = {s.buffer for s in inside if isinstance(s, Alloc)}
        view.children = self.block(nest.body, view, local)
        view.is_statement = self.has_own_loops and [type(x) for x in view.children] == [TextRow]
        if nest.is_sparse:
            view.accesses = _one_for_each_tensor(view.accesses)
        return view

    def block(self, block: Block, view: NestView, local: set[str]) -> list[Box | TextRow]:
        children: list[Box | TextRow] = []
        for statement in block:
            text = self.spell(statement)
            port = view.new_port()
            view.accesses += self.accesses(statement, port, local)
            if isinstance(statement, Copy):
                view.accesses += self.copy_accesses(statement, port)
            inner = [self.block(body, view, local) for body in blocks(statement)]
            own = self.links[statement]
            match statement:
                case For(symbol):
                    colour = self.markup.colours.of(symbol.name)
                    children.append(
                        Box(text, self.loop_remark(statement), inner[0], colour, port, own)
                    )
                case While():
                    children.append(
                        Box(text, escape(statement.kind), inner[0], port=port, links=own)
                    )
                case If(otherwise=otherwise):
                    children.append(Box(text, "", inner[0], port=port, links=own))
                    first = inner[1][0] if inner[1] else None
                    if (
                        isinstance(first, Box)
                        and len(otherwise) == 1
                        and isinstance(otherwise[0], If)
                    ):
                        title = "else " + first.title.removeprefix("} else ")
                        children += [replace(first, title=title), *inner[1][1:]]
                    elif first:
                        children.append(Box("else", "", inner[1]))
                case Section():
                    title = f"<b>{escape(statement.name)}</b>"
                    children.append(Box(title, "computed here", inner[0], links=own))
                case Alloc(name) if not self.program.buffers[name].shape:
                    pass
                case Swap():
                    children.append(TextRow(text, "no copy", port, own))
                case Let(is_hoisted=True) if text:
                    children.append(TextRow(text, "hoisted", port, own))
                case _ if text:
                    children.append(TextRow(text, "", port, own))
        return children

    def accesses(self, statement: Statement, port: str, local: set[str]) -> list[Arrow]:
        cells = [(read, False) for read in loads(*evaluated(statement))]
        if isinstance(statement, Store):
            cells.append((statement.cell, True))
        return [
            replace(
                self.access(cell, writes, port, self.contexts[id(statement)]),
                links=self.links.of_access(statement, cell.tensor, writes),
            )
            for cell, writes in cells
            if cell.tensor not in local and cell.tensor not in self.variables
        ]

    def access(self, cell: Load, writes: bool, port: str, context: Context) -> Arrow:
        if context.depends_on_data:
            return Arrow(cell.tensor, port, self.markup.value(cell), "", writes)
        count = self.markup.count(context.most_trips, "store" if writes else "load")
        is_conditional = any(isinstance(around, If | While) for around in context.around)
        is_conditional |= any(map(_varies, context.loops))
        remark = ", ".join(
            filter(None, (self.stride(cell, context), ("≤ " if is_conditional else "") + count))
        )
        label = self.markup.value(cell)
        return Arrow(cell.tensor, port, label, remark, writes)

    def stride(self, cell: Load, context: Context) -> str:
        moving = [loop for loop in context.loops if loop.range.length != 1]
        if not moving or not cell.subscripts:
            return ""
        shape, innermost = self.program.buffers[cell.tensor].shape, moving[-1].symbol
        address: Index = (
            cell.subscripts[0] if self.program.is_flat else linearize(cell.subscripts, shape)
        )
        if any(loaded.has(innermost) for loaded in loaded_in(address)):
            return "stride set by data"
        address = simplify(address, Ranges())
        step = (substitute(address, {innermost: innermost + moving[-1].step}) - address).expand()
        return "stride varies" if step.has(innermost) else f"stride {self.markup.index(step)}"


def loops_picture(program: LoopProgram, colours: AxisColours) -> Picture:
    markup = Markup(colours)
    return LoopsView(
        program, markup, lambda statement: headline(statement, program, markup)
    ).picture()


def c_picture(program: CProgram, colours: AxisColours) -> Picture:
    """Draw the flat stage's loops, with each statement labelled by its C code."""
    code: dict[int, list[str]] = {}
    for line in program.lines:
        code.setdefault(id(line.statement), []).append(line.text.strip().removesuffix(" {"))

    def spell(statement: Statement) -> str:
        is_vector = isinstance(statement, For) and statement.mode is Mode.VECTOR
        written = " ".join(code.get(id(statement), []))
        pieces = re.split(r"(\w+)", "as vectors" if is_vector else written.split("  /*")[0])
        names = {read.tensor for read in loads(*evaluated(statement))}
        return "".join(
            coloured(escape(p), colours.of(p) if p and p not in names else None) for p in pieces
        )

    return LoopsView(program.loops, Markup(colours), spell).picture()
