"""Prove that a map-reduce is safe, or name an iteration that is not.

The same proofs judge a learner's `ex.map_reduce`, and the work of every pass.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import sympy

from explorer.core.index.arithmetic import Shape, Subscripts, concrete, substitute
from explorer.core.index.notation import IndexNotation, shape_text
from explorer.core.index.ranges import Ranges
from explorer.core.index.sets import Space, constraints, counterexample, describe_point
from explorer.core.scalar.expr import (
    Expr,
    IfNonEmpty,
    Load,
    eager_children,
    index_loads,
    own_indices,
    walk,
)
from explorer.core.signature import Tensor
from explorer.errors import BrokenStage
from explorer.structured.ir import (
    Loop,
    Nest,
    Program,
    Role,
    ranges_inside,
    tensors_used,
    tensors_written,
)
from explorer.structured.regions import first_undefined, ranges_in_scope, scoped


def escape(tensor: Tensor, subscripts: Subscripts, ranges: Ranges) -> str | None:
    """Describe an iteration in which the access is out of bounds, or return None if it never is."""
    access = IndexNotation().element(tensor.name, subscripts)
    if len(subscripts) != len(tensor.shape):
        return f"{access} does not have one subscript for each axis of {shape_text(tensor.shape)}"
    gaps = [gap for s, n in zip(subscripts, tensor.shape, strict=True) for gap in (s, n - 1 - s)]
    point = counterexample(ranges, *gaps)
    if point is None:
        return None
    cell = [substitute(s, point) for s in subscripts]
    return (
        f"in iteration {describe_point(point)}, {access} is "
        f"{IndexNotation().element(tensor.name, cell)}, outside shape {shape_text(tensor.shape)}"
    )


def escapes(expr: Expr, ranges: Ranges, tensors: Mapping[str, Tensor]) -> Iterator[str]:
    for node in walk(expr, into=eager_children):
        if isinstance(node, IfNonEmpty):
            yield from escapes(node.value, ranges.assuming(node.extent - 1), tensors)
        for read in [*index_loads(own_indices(node)), node]:
            if isinstance(read, Load):
                yield from filter(None, [escape(tensors[read.tensor], read.subscripts, ranges)])


def collision(loops: tuple[Loop, ...], subscripts: Subscripts, outside: Ranges) -> str | None:
    """Two iterations that write one cell, if there are any."""
    first = [loop.symbol for loop in loops]
    second = [sympy.Dummy(loop.name, integer=True) for loop in loops]
    other = dict(zip(first, second, strict=True))
    known = constraints(ranges_inside(loops, outside))
    space = Space([*first, *second], [*known, *subscripts])
    point = space.smallest(
        space.nonnegative(*known, *(substitute(fact, other) for fact in known))
        & space.equal(subscripts, [substitute(s, other) for s in subscripts])
        & space.precedes(first, second)
    )
    if point is None:
        return None
    a, b = (describe_point({s: point[s] for s in symbols}) for symbols in (first, second))
    return f"iterations {a} and {b} both write cell {list(concrete(subscripts, point))}"


def gap(
    loops: tuple[Loop, ...], subscripts: Subscripts, shape: Shape, outside: Ranges
) -> str | None:
    """A cell that no iteration writes, if there is one."""
    symbols = [loop.symbol for loop in loops]
    cell = [Loop(sympy.Dummy(integer=True), extent) for extent in shape]
    coordinates = tuple(axis.symbol for axis in cell)
    in_loops = constraints(ranges_inside(loops, outside))
    in_shape = constraints(ranges_inside(cell, outside))
    space = Space([*coordinates, *symbols], [*in_loops, *in_shape, *subscripts])
    written = space.nonnegative(*in_loops) & space.equal(coordinates, subscripts)
    unwritten = space.nonnegative(*in_shape) - space.for_some(written, symbols)
    point = space.smallest(unwritten & space.equal(symbols, [sympy.Integer(0)] * len(symbols)))
    return None if point is None else f"no iteration writes cell {[point[c] for c in coordinates]}"


def write_fault(
    nest: Nest, cells: Sequence[Subscripts], shape: Shape, outside: Ranges
) -> str | None:
    """Why the nest's writes to one tensor do not fill it exactly once, or None if they do."""
    loops, subscripts = nest.write_loops, cells[0]
    if len(cells) > 1:  # Cells 0, 1, 2, … of one axis are as good as a loop over it.
        axis = next((n for n, s in enumerate(subscripts) if s != cells[1][n]), 0)
        if list(cells) != [
            (*subscripts[:axis], n, *subscripts[axis + 1 :]) for n in range(len(cells))
        ]:
            return "its writes to one tensor are not consecutive cells"
        slot = Loop(sympy.Dummy("slot", integer=True), sympy.Integer(len(cells)))
        loops, subscripts = (
            (*loops, slot),
            (*subscripts[:axis], slot.symbol, *subscripts[axis + 1 :]),
        )
    for loop in nest.loops:
        if loop.role is Role.REDUCTION and any(s.has(loop.symbol) for s in subscripts):
            return f"it depends on the reduction loop {loop.name}"
    moving = [(loop.symbol, loop.extent) for loop in loops if loop.extent != 1]
    if moving == [(s, n) for s, n in zip(subscripts, shape, strict=False) if n != 1]:
        return None
    return collision(loops, subscripts, outside) or gap(loops, subscripts, shape, outside)


def faults(nest: Nest, tensors: Mapping[str, Tensor], outside: Ranges) -> Iterator[str]:
    for write in nest.writes:
        tensor = tensors[write.tensor]
        if write.value.dtype != tensor.dtype:
            yield f"it stores {write.value.dtype} in {tensor.name}, which is {tensor.type_text}"
    for name in () if nest.is_update else nest.outputs:
        cells = [write.subscripts for write in nest.writes if write.tensor == name]
        yield from filter(None, [write_fault(nest, cells, tensors[name].shape, outside)])
    for expr, ranges in nest.accesses(outside):
        yield from escapes(expr, ranges, tensors)


def nests_with_ranges(program: Program) -> Iterator[tuple[Nest, Ranges]]:
    """Each nest, with the index ranges that hold inside the regions around it."""
    for op, scope in scoped(program.ops):
        for nest in op.with_producers() if isinstance(op, Nest) else ():
            yield nest, ranges_in_scope(scope, program.signature.ranges)


def verify(program: Program) -> None:
    defined = {argument.name for argument in program.signature.inputs} | set(program.constants)
    if found := first_undefined(program.ops, defined, tensors_used, tensors_written):
        raise BrokenStage(f"{found[0].name} reads {found[1]} before anything has written it.")
    for nest, ranges in nests_with_ranges(program):
        for fault in faults(nest, program.tensors, ranges):
            raise BrokenStage(f"{nest.name} is unsafe: {fault}.")
    for name in program.results:
        if name not in defined:
            raise BrokenStage(f"Nothing writes the result {name}.")
