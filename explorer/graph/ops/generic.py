"""ex.map_reduce: the generic op itself, in the learner's hands.

Their functions are called once, on elements. Their maps can be anything, so each is then proved:
a read must stay inside its tensor, and the write must reach each cell of the result exactly once.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from explorer import limits, reference
from explorer.core.index.arithmetic import Shape, Subscripts, loop_symbol
from explorer.core.index.notation import IndexNotation
from explorer.core.scalar import typing
from explorer.core.scalar.expr import DType, replaced
from explorer.core.scalar.reducers import recognise
from explorer.core.signature import Tensor
from explorer.errors import ShapeError, UnsupportedError
from explorer.graph import recording
from explorer.graph.build import record, without_weakness
from explorer.graph.elements import (
    Element,
    call_with,
    coordinates,
    operand_of,
    settled_dtypes,
    subscript_of,
)
from explorer.graph.forms import RESULT, accumulator
from explorer.graph.shapes import shape_of
from explorer.graph.symbolic import Symbolic
from explorer.graph.tracer import Tracer
from explorer.structured.ir import (
    Combiner,
    Loop,
    Nest,
    Role,
    Slot,
    Write,
    ranges_inside,
    symbols_of,
)
from explorer.structured.verify import escape, escapes, write_fault

Map = Callable[..., Any]
Reads = Sequence[tuple[Any, Map]]


def map_reduce(
    combine: Callable[..., Any],
    init: Any,
    *,
    reads: Reads,
    output: Mapping[str, Any],
    reduce: Mapping[str, Any] | None = None,
    write: Map | None = None,
    shape: Any = None,
    post: Callable[..., Any] | None = None,
    post_reads: Reads = (),
    dtype: Any = None,
) -> Any:
    """The generic op. For each point of the output loops:

        acc = init
        for each point of the reduction loops:
            acc = combine(acc, *(array[map(*loops)] for array, map in reads))
        cell = write(*loops)
        result[cell] = post(acc, *(array[map(*cell)] for array, map in post_reads))

    `output` and `reduce` give each loop's name and extent. The write map defaults to the output
    loops, and `shape` to their extents. `dtype` is the accumulator's; without it, it is whatever
    `combine` returns.
    """
    loops = _loops(output, reduce or {})
    outputs = [loop for loop in loops if loop.role is Role.OUTPUT]
    extents = tuple(loop.extent for loop in outputs) if shape is None else shape_of(shape)
    wanted = None if dtype is None else typing.supported(dtype)
    for what, pairs in (("reads", reads), ("post_reads", post_reads)):
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise ShapeError(
                f"{what} must be a list of (array, index map) pairs.",
                f"For example: {what}=[(a, lambda i, k: (i, k))].",
            )
    if post_reads and post is None:
        raise ShapeError("There are post_reads, but no post to read them.", "Give post=.")

    for index_map in (write, *(index_map for _, index_map in reads)):
        _require_loop_order(index_map, [loop.name for loop in loops])
    names = ", ".join(loop.name for loop in loops) or "no arguments"
    read_maps = [(array, _checked(m, "read map", f"the loops ({names})")) for array, m in reads]
    post_maps = [(a, _checked(m, "epilogue's map", "the write coordinates")) for a, m in post_reads]
    write_map = _write_map(write, len(outputs), names)

    def step(*arguments: Any) -> Any:
        return call_with(combine, arguments, "combiner", "acc and one element for each read")

    def finish(*arguments: Any) -> Any:
        given = "acc and one element for each of post_reads"
        return arguments[0] if post is None else call_with(post, arguments, "epilogue", given)

    if not recording.is_tracing():
        kept = {loop.name: int(loop.extent) for loop in outputs}
        reduced = {loop.name: int(loop.extent) for loop in loops if loop.carries}
        plain_shape = tuple(map(int, extents))
        return reference.map_reduce(
            step, init, read_maps, kept, reduced, write_map, plain_shape, finish, post_maps, wanted
        )
    return _traced(step, init, read_maps, loops, write_map, extents, finish, post_maps, wanted)


def _loops(output: Mapping[str, Any], reduce: Mapping[str, Any]) -> tuple[Loop, ...]:
    if not (isinstance(output, Mapping) and isinstance(reduce, Mapping)):
        raise ShapeError(
            "output and reduce must be dicts.", 'For example: output={"i": 4, "j": 5}.'
        )
    for name in (*output, *reduce):
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise ShapeError(f"{name!r} cannot name a loop.", 'Use text, such as "i".')
        if name in output and name in reduce:
            raise ShapeError(f"{name} is both an output and a reduction loop.", "Rename one.")
    if len(output) + len(reduce) > limits.LOOPS:
        raise UnsupportedError(f"This op has more than {limits.LOOPS} loops.", "Split it in two.")
    return tuple(
        Loop(loop_symbol(name), shape_of([extent])[0], role)
        for role, extents in ((Role.OUTPUT, output), (Role.REDUCTION, reduce))
        for name, extent in extents.items()
    )


def _require_loop_order(index_map: Map | None, loops: list[str]) -> None:
    code = getattr(index_map, "__code__", None)
    parameters = list(code.co_varnames[: code.co_argcount]) if code else loops
    if parameters != loops and sorted(parameters) == sorted(loops):
        raise ShapeError(
            f"A map takes ({', '.join(parameters)}), but is given the loops in their own order.",
            f"Write lambda {', '.join(loops)}: ..., and rearrange what it returns.",
        )


def _checked(index_map: Map, what: str, given: str) -> Map:
    def subscripts(*point: Any) -> tuple[Any, ...]:
        cell = call_with(index_map, point, what, given)
        return tuple(cell) if isinstance(cell, tuple | list) else (cell,)

    return subscripts


def _write_map(write: Map | None, outputs: int, names: str) -> Map:
    """The learner's write map, which may take just the output loops, as a map of all loops."""
    if write is None:
        return lambda *point: point[:outputs]
    checked = _checked(write, "write map", f"the loops ({names}), or the output loops alone")
    code = getattr(write, "__code__", None)
    takes_outputs = code and code.co_argcount - len(write.__defaults__ or ()) == outputs > 0
    return (lambda *point: checked(*point[:outputs])) if takes_outputs else checked


def _subscripts(index_map: Map, point: Subscripts) -> Subscripts:
    return tuple(map(subscript_of, index_map(*coordinates(point))))


def _elements(reads: Sequence[tuple[Tracer, Map]], point: Subscripts) -> list[Element]:
    return [Element(array.at(_subscripts(index_map, point))) for array, index_map in reads]


def _traced(
    step: Map,
    init: Any,
    reads: Reads,
    loops: tuple[Loop, ...],
    write: Map,
    shape: Shape,
    finish: Map,
    post_reads: Reads,
    dtype: DType | None,
) -> Tracer:
    inputs = [(without_weakness(array), index_map) for array, index_map in reads]
    post_inputs = [(without_weakness(array), index_map) for array, index_map in post_reads]
    elements = _elements(inputs, symbols_of(loops))
    start = operand_of(init)
    dtype = dtype or settled_dtypes([start], lambda state: [step(*state, *elements)])[0]
    acc = accumulator(dtype, loops)
    stepped = typing.cast(operand_of(step(Element(acc), *elements)), acc.dtype)
    slot = Slot(acc, typing.cast(start, acc.dtype), stepped)

    cell = _subscripts(write, symbols_of(loops))
    post_elements = _elements(post_inputs, cell)
    stored = operand_of(finish(Element(acc), *post_elements))
    value = typing.cast(stored, typing.common_dtype(stored))

    monoid = recognise(stepped, acc)
    combiner = Combiner.of(monoid) if monoid else Combiner("custom", commutes=False)
    nest = Nest(RESULT, loops, (Write(RESULT, cell, value),), (slot,), combiner)
    if nest.is_map:  # With no reduction loop, the combiner runs once, on init.
        once = replaced(value, {acc: replaced(stepped, {acc: slot.init})})
        nest = Nest(RESULT, loops, (Write(RESULT, cell, once),))
    _require_exact_cover(nest, Tensor("result", shape, value.dtype))
    for element in (*elements, *post_elements):  # Even a read that the combiner ignores.
        require_safe(replace(nest, slots=(Slot(acc, acc, element.expr),), writes=()))
    require_safe(nest)

    arguments: list[Any] = [array for array, _ in (*inputs, *post_inputs)]
    if isinstance(init, Symbolic):
        arguments.append(init)
    return record("map_reduce", None, arguments, {}, shape, nest)


def _require_exact_cover(nest: Nest, result: Tensor) -> None:
    outside = recording.current().ranges
    cell = nest.writes[0].subscripts
    fault = escape(result, cell, ranges_inside(nest.loops, outside))
    depends = any(s.has(loop.symbol) for s in cell for loop in nest.loops if loop.carries)
    if not fault or depends:
        fault = write_fault(nest, [cell], result.shape, outside)
    if fault:
        raise ShapeError(
            f"The write map ({IndexNotation().indices(cell)}) is not valid: {fault}.",
            "It must send the output loops to each cell of `shape` exactly once.",
        )


def require_safe(nest: Nest) -> None:
    """Refuse the nest if one of the learner's index maps can read outside its tensor."""
    trace = recording.current()
    names = trace.final_names()
    tensors = {
        names[working]: replace(t, name=names[working]) for working, t in trace.tensors.items()
    }
    for expr, ranges in nest.renamed(names).accesses(trace.ranges):
        if getattr(expr, "tensor", None) != RESULT:
            for fault in escapes(expr, ranges, tensors):
                raise ShapeError(
                    f"A read leaves its tensor: {fault}.",
                    "Change the map or the loops' extents, or pad the array first.",
                )
