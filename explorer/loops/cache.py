"""A small model of a cache: whole lines, and the least recently used one leaves first."""

from __future__ import annotations

import math
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from numbers import Integral

from explorer.errors import UnsupportedError
from explorer.index.arithmetic import concrete, row_major_strides
from explorer.loops import interpret
from explorer.loops.ir import LoopProgram, Statement, Swap
from explorer.signature import Call


@dataclass(frozen=True)
class Cache:
    """`size` and `line` are in bytes. Without `ways`, any line can go anywhere."""

    size: int = 4096
    line: int = 64
    ways: int | None = None

    def __post_init__(self) -> None:
        numbers = (self.size, self.line, 1 if self.ways is None else self.ways)
        if not all(isinstance(n, Integral) and n > 0 for n in numbers) or self.size % (
            numbers[1] * numbers[2]
        ):
            raise UnsupportedError(
                f"{self} is not a possible cache.",
                "All three are positive whole numbers, and size is a multiple of line times ways.",
            )


def misses(program: LoopProgram, call: Call, cache: Cache, visit: interpret.Visitor) -> int:
    """The cache starts empty. Buffers lie end to end, each from the start of a line, and a
    write brings its line in as a read does. A rank-0 accumulator is a register."""
    ways = cache.ways or cache.size // cache.line
    sets: dict[int, OrderedDict[int, None]] = defaultdict(OrderedDict)
    layout, end, missed = {}, 0, 0
    for name, buffer in program.buffers.items():
        if buffer.shape or buffer.role != "accumulator":
            strides = concrete(row_major_strides(buffer.shape), call.sizes)
            layout[name] = end, [stride * buffer.dtype.itemsize for stride in strides]
            size = math.prod(concrete(buffer.shape, call.sizes)) * buffer.dtype.itemsize
            end += -(-size // cache.line) * cache.line

    def touch(event: str, name: str, cell: tuple[int, ...]) -> None:
        nonlocal missed
        if event != "iteration" and name in layout:
            start, strides = layout[name]
            line = (start + sum(s * n for s, n in zip(cell, strides, strict=True))) // cache.line
            held = sets[line % (cache.size // cache.line // ways)]
            missed += line not in held
            held[line] = None
            held.move_to_end(line)
            if len(held) > ways:
                held.popitem(last=False)

    def follow_swaps(statement: Statement, threads: list[interpret.Thread]) -> None:
        visit(statement, threads)
        if isinstance(statement, Swap):
            a, b = statement.first, statement.second
            layout[a], layout[b] = layout[b], layout[a]

    interpret.run(program, call, touch, lockstep=False, visit=follow_swaps)
    return missed
