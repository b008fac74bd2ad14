"""A memory plan's two programs side by side, one line to a nest.

y_start   y[i] = x[i]          for i < 5       (struck out)
y         y[i] = x[i + 1] * 2  for i < 4       x[i] = x[i + 1] * 2  for i < 4
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

from explorer.core.scalar.notation import Notation
from explorer.draw import html
from explorer.draw.colours import ALARM, FAINT, INK, AxisColours, tint
from explorer.draw.model import shortened
from explorer.memory.records import SWAP, BufferedProgram
from explorer.structured.ir import Check, Nest, Op
from explorer.structured.notation import check_text, clauses, loops_text
from explorer.structured.regions import Body, Region

LONGEST_LINE = 160


@dataclass(frozen=True)
class PlanLine:
    key: tuple[str, str]
    """The kind of line and the name of its subject. It matches lines across the two programs."""
    depth: int
    text: str
    loops: str = ""

    @property
    def nest(self) -> str:
        return self.key[1] if self.key[0] == "nest" else ""

    def __str__(self) -> str:
        return "  " * self.depth + "  ".join(filter(None, (self.text, self.loops)))


Pair = tuple[PlanLine | None, PlanLine | None]


def removed_nests(program: BufferedProgram) -> list[Nest]:
    left = {nest.name for nest in program.nests}
    return [nest for nest in program.memory.before.nests if nest.name not in left]


def _lines(ops: Body[Op], depth: int = 0) -> Iterator[PlanLine]:
    notation = Notation()
    for op in ops:
        if isinstance(op, Region):
            yield PlanLine(("loop", op.name), depth, f"{op.heading(notation)}:")
            yield from _lines(op.body, depth + 1)
            swaps = (pair for pair in op.carried.items() if pair[0] != pair[1])
            yield from (PlanLine(("swap", a), depth + 1, SWAP.format(a, b)) for a, b in swaps)
        elif isinstance(op, Check):
            yield PlanLine(("nest", op.name), depth, check_text(op, notation))
        else:
            text = shortened("; ".join(x.text(notation) for x in clauses(op)), LONGEST_LINE)
            loops = ", ".join(bounds for _, bounds in loops_text(op, notation))
            yield PlanLine(("nest", op.name), depth, text, loops and f"for {loops}")


class PlanListing:
    def __init__(self, program: BufferedProgram, colours: AxisColours) -> None:
        self.colours, self.tensors = colours, {*program.tensors, *program.memory.before.tensors}
        self.removed = {nest.name for nest in removed_nests(program)}
        self.before, self.after = (
            [*_lines(x.ops), PlanLine(("return", ""), 0, f"return {', '.join(x.results)}")]
            for x in (program.memory.before, program)
        )

    @property
    def pairs(self) -> Iterator[Pair]:
        """Pair each line before the pass with its line after. A missing partner is None, as for a
        nest that was moved or added.
        """
        was, now = ([line.key for line in side] for side in (self.before, self.after))
        for tag, a, b, c, d in SequenceMatcher(None, was, now, autojunk=False).get_opcodes():
            old, new = self.before[a:b], self.after[c:d]
            if tag == "equal" or not any(line.nest for line in new):
                yield from zip_longest(old, new)
            else:
                yield from [*zip_longest(old, []), *zip_longest([], new)]

    def text(self, side: list[PlanLine]) -> list[str]:
        width = max(len(line.nest) for line in side)
        return [f"{'-' if x.nest in self.removed else ' '} {x.nest:<{width}}  {x}" for x in side]

    def row(self, pair: Pair) -> str:
        name = next((line.nest for line in pair if line and line.nest), "")
        label = _cell(f'<span style="color:{FAINT}">{html.escape(name)}</span>', wraps=False)
        return f"<tr>{label}{''.join(map(self.cell, pair))}</tr>"

    def cell(self, line: PlanLine | None) -> str:
        if line is None:
            return _cell("")
        text, loops = (
            html.highlighted(part, "python", self.colours, self.tensors).rstrip("\n")
            for part in (line.text, line.loops)
        )
        markup = f'{text}  <span style="white-space:pre">{loops}</span>' if line.loops else text
        if line.nest in self.removed:
            return _cell(f"<s>{markup}</s>", line.depth, tint(ALARM))
        return _cell(markup, line.depth)

    @property
    def heading(self) -> str:
        titles = ("nest", "before: every copy written out", "after: in buffers")
        return f"<tr>{''.join(_cell(f'<b>{title}</b>') for title in titles)}</tr>"


def _cell(markup: str, depth: int = 0, ground: str = "#FFFFFF", wraps: bool = True) -> str:
    paper = f"background-color:{ground};color:{INK}"
    return (
        f'<td style="{paper};text-align:left;vertical-align:top;border:1px solid #E3E6EA;'
        f'max-width:none;padding:3px 8px 3px {8 + 20 * depth}px">'
        f'<pre style="{paper};margin:0;padding:0;font-size:12px;'
        f'white-space:{"pre-wrap" if wraps else "pre"}">{markup}</pre></td>'
    )
