"""A small model of a cache: whole lines, and the least recently used one leaves first.

With lines of 16 bytes, a float32 row x[0], x[1], … misses once in four reads. A column of a wide
matrix misses on every read, unless its lines are still there from the column before.
"""

from __future__ import annotations

import math
from collections import OrderedDict, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

from explorer.core.index.arithmetic import concrete
from explorer.core.signature import Call, TensorRole
from explorer.errors import UnsupportedError
from explorer.loops import interpret
from explorer.loops.ir import LoopProgram, Statement, Swap


@dataclass(frozen=True)
class Cache:
    """The geometry of a cache.

    `size` and `line` are in bytes, and `ways` is the number of lines in a set. If `ways` is None,
    the cache is fully associative.
    """

    size: int = 4096
    line: int = 64
    ways: int | None = None

    def __post_init__(self) -> None:
        ways = 1 if self.ways is None else self.ways
        are_whole = all(isinstance(n, Integral) and n > 0 for n in (self.size, self.line, ways))
        if not are_whole or self.size % (self.line * ways):
            raise UnsupportedError(
                f"{self} is not a possible cache.",
                "All three are positive whole numbers, and size is a multiple of line times ways.",
            )


class Simulation:
    """The state of a cache during one run.

    It starts empty. Buffers are laid end to end, each from the start of a line, and a write brings
    its line in as a read does. A rank-0 accumulator is taken to be a register, so it never uses the
    cache.
    """

    def __init__(
        self, program: LoopProgram, shapes: Mapping[str, tuple[int, ...]], cache: Cache
    ) -> None:
        self.line = cache.line
        self.ways = cache.ways or cache.size // cache.line
        self.set_count = cache.size // cache.line // self.ways
        self.sets: dict[int, OrderedDict[int, None]] = defaultdict(OrderedDict)
        """The lines that each set holds, the least recently used first."""
        self.misses = 0
        self.layout: dict[str, tuple[int, list[int]]] = {}
        """Each buffer's address and its strides, in bytes."""
        address = 0
        for name, buffer in program.buffers.items():
            if buffer.shape or buffer.role is not TensorRole.ACCUMULATOR:
                shape = shapes[name]
                strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
                self.layout[name] = address, [stride * buffer.dtype.itemsize for stride in strides]
                size = math.prod(shape) * buffer.dtype.itemsize
                address += math.ceil(size / cache.line) * cache.line

    def touch(self, name: str, cell: tuple[int, ...]) -> bool:
        """Simulate one access to a cell, and return whether it misses."""
        if name not in self.layout:
            return False
        start, strides = self.layout[name]
        address = start + sum(s * stride for s, stride in zip(cell, strides, strict=True))
        line = address // self.line
        held = self.sets[line % self.set_count]
        is_miss = line not in held
        if is_miss:
            self.misses += 1
            held[line] = None
        held.move_to_end(line)
        if len(held) > self.ways:
            held.popitem(last=False)
        return is_miss

    def swap(self, statement: Swap) -> None:
        a, b = statement.first, statement.second
        self.layout[a], self.layout[b] = self.layout[b], self.layout[a]


def misses(program: LoopProgram, call: Call, cache: Cache, visit: interpret.Visitor) -> int:
    shapes = {name: concrete(x.shape, call.sizes) for name, x in program.buffers.items()}
    simulation = Simulation(program, shapes, cache)

    def observe(_: interpret.Use, name: str, cell: tuple[int, ...]) -> None:
        simulation.touch(name, cell)

    def follow_swaps(statement: Statement, threads: list[interpret.Thread]) -> None:
        visit(statement, threads)
        if isinstance(statement, Swap):
            simulation.swap(statement)

    interpret.run(program, call, observe, lockstep=(), visit=follow_swaps)
    return simulation.misses
