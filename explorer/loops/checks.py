"""The loops of a check, which find the first element that is out of range.

    for i in 0..n:
        if index[i] < low or index[i] > high: fail

A loop that may stop early cannot be a vector loop. So a long row is first screened by one that
never stops, and is searched only if some lane saw a bad element.
"""

from __future__ import annotations

from collections.abc import Container
from functools import reduce

from explorer.core.index.arithmetic import ZERO, Index, as_index, linearize, loop_symbol
from explorer.core.names import loop_names
from explorer.core.scalar import typing
from explorer.core.scalar.expr import BOOL, FALSE, INT64, Const, Expr, IndexValue, Load, at, const
from explorer.core.signature import Requirement, Tensor
from explorer.loops.ir import Alloc, Block, Buffer, Fail, For, If, Store, new_accumulator
from explorer.structured.ir import Loop, Mode, symbols_of

LONG_ROW = 4096
SCREEN_BYTES = 32


def check_loops(
    number: int,
    requirement: Requirement,
    tensor: Tensor,
    buffers: dict[str, Buffer],
    taken: Container[str],
) -> Block:
    letters = map(loop_symbol, loop_names(taken))
    loops = list(map(Loop, letters, tensor.shape))
    element = tensor[symbols_of(loops)]

    def bound(index: Index) -> typing.Operand:
        return int(index) if index.is_Integer else IndexValue(index)

    is_flag = requirement.tests_a_flag
    tests = [element if is_flag else typing.apply("greater", element, bound(requirement.high))]
    if tensor.dtype.kind == "i":
        tests.insert(0, typing.apply("less", element, bound(requirement.low)))
    possible = [test for test in tests if not isinstance(test, Const) or test.value]
    if not possible:
        return ()
    found = const(1, INT64) if is_flag else typing.cast(element, INT64)
    fail = Fail(number, linearize(element.subscripts, tensor.room), found)
    is_bad = reduce(lambda a, b: typing.apply("logical_or", a, b), possible)
    block: Block = (If(is_bad, (fail,)),)
    if loops and loops[-1].extent.is_Integer and loops[-1].extent >= LONG_ROW:
        block = _screened(loops.pop(), element, possible, block, buffers)
    for loop in reversed(loops):
        block = (For(loop.symbol, ZERO, loop.extent, block, "check"),)
    return block


def _screened(
    row: Loop, element: Load, faults: list[Expr], test: Block, buffers: dict[str, Buffer]
) -> Block:
    lanes = as_index(SCREEN_BYTES // element.dtype.itemsize)
    block = loop_symbol("block")
    lane = loop_symbol("lane")
    whole = row.extent // lanes
    flags = new_accumulator(buffers, "bad", element.dtype, (lanes,))
    found = new_accumulator(buffers, "any_bad", BOOL)
    flag, any_flag = flags[(lane,)], found[()]

    def each_lane(cell: Load, value: Expr, mode: Mode = Mode.VECTOR) -> For:
        return For(lane, ZERO, lanes, (Store(cell, value),), "screen", mode)

    seen: Expr = flag
    for fault in faults:
        seen = typing.select(
            at(fault, {row.symbol: lanes * block + lane}), const(1, flag.dtype), seen
        )
    return (
        Alloc(flags.name),
        each_lane(flag, const(0, flag.dtype)),
        For(block, ZERO, whole, (each_lane(flag, seen),), "screen"),
        Alloc(found.name),
        Store(any_flag, FALSE),
        each_lane(any_flag, typing.apply("logical_or", any_flag, flag), Mode.SERIAL),
        If(any_flag, (For(row.symbol, ZERO, whole * lanes, test, "check"),)),
        For(row.symbol, whole * lanes, row.extent, test, "check"),
    )
