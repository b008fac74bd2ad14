"""What a map-reduce means, with no loop nest in sight.

Output cells do not depend on one another, so they are computed all at once, as NumPy arrays.
Reduction steps and a scatter's updates do, so they are taken one at a time, in order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import numpy as np

from explorer.core.index.arithmetic import Sizes, concrete, evaluator, loop_symbol
from explorer.core.index.ranges import largest
from explorer.core.scalar.evaluate import evaluate, numpy_arithmetic, reading
from explorer.core.scalar.expr import Apply, Array, Expr, Var
from explorer.core.scalar.typing import apply
from explorer.core.signature import Call, Tensor
from explorer.structured.ir import Check, Loop, Nest, Op, Program, Role
from explorer.structured.regions import Region, executed, most_trips, scoped
from explorer.structured.summation import compensated_slots, compensation, left_behind

POISON = 0x7B
"""The byte that fills memory before it is written: a huge number in every dtype."""


def poisoned(shape: tuple[int, ...], dtype: Any) -> Array:
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8).fill(POISON)
    return array


class Evaluator:
    def __init__(self, arrays: dict[str, Any], sizes: Sizes) -> None:
        self.arrays = arrays
        self.env: dict[Any, Any] = {**sizes, **reading(self.read)}

    def read(self, tensor: str, cell: tuple[Any, ...]) -> Any:
        return self.arrays[tensor][cell]

    def write(self, tensor: str, cell: tuple[Any, ...], value: Any) -> None:
        *cell_grid, value = np.broadcast_arrays(*cell, value)
        self.arrays[tensor][tuple(cell_grid)] = value if cell else value.reshape(())

    def arithmetic(self, node: Apply, operands: Sequence[Any]) -> Any:
        return numpy_arithmetic(node, operands)

    def value(self, expr: Expr) -> Any:
        return evaluate(expr, self.env, self.arithmetic)

    def iterations(self, loops: Sequence[Loop]) -> Iterator[None]:
        for point in np.ndindex(*concrete(tuple(loop.extent for loop in loops), self.env)):
            self.env.update(zip((loop.symbol for loop in loops), point, strict=True))
            yield

    def reduction_steps(self, nest: Nest) -> Iterator[None]:
        """Yield once for each iteration of the reduction loops, with their variables set.

        Between iterations, a long sum flushes its accumulator into a total: see `summation`.
        """
        loops = [loop for loop in nest.loops if loop.role is Role.REDUCTION]
        flushing = compensation(nest, loops)
        if not flushing:
            yield from self.iterations(loops)
            return
        sums = [nest.slots[n].variable for n in compensated_slots(nest)]
        totals = {acc: Var(loop_symbol(f"total of {acc.symbol.name}"), acc.dtype) for acc in sums}
        self.env.update({total.symbol: total.dtype.type(0) for total in totals.values()})
        depth = loops.index(flushing.loop) + 1
        for _ in self.iterations(loops[:depth]):
            if self.env[flushing.loop.symbol] % flushing.period == 0:
                for acc, total in totals.items():
                    moved = apply("add", total, acc)
                    after = self.value(left_behind(acc, total, moved)), self.value(moved)
                    self.env[acc.symbol], self.env[total.symbol] = after
            yield from self.iterations(loops[depth:])
        for acc, total in totals.items():
            self.env[acc.symbol] = self.env[acc.symbol] + self.env[total.symbol]

    def run(self, nest: Nest) -> None:
        at_once = [loop for loop in nest.loops if loop.role is Role.OUTPUT]
        extents = concrete(tuple(loop.extent for loop in at_once), self.env)
        if 0 in extents:
            return
        grid = np.indices(extents, sparse=True)
        self.env.update(zip((loop.symbol for loop in at_once), grid, strict=True))

        variables = [slot.variable.symbol for slot in nest.slots]
        self.env.update(zip(variables, [self.value(slot.init) for slot in nest.slots], strict=True))
        for _ in self.iterations([loop for loop in nest.write_loops if loop not in at_once]):
            for _ in self.reduction_steps(nest):
                stepped = [self.value(slot.step) for slot in nest.slots]
                self.env.update(zip(variables, stepped, strict=True))
            for write in nest.writes:
                if evaluate(write.when, self.env):
                    cell = tuple(evaluator(s)(self.env) for s in write.subscripts)
                    self.write(write.tensor, cell, self.value(write.value))


Observer = Callable[[Nest, Evaluator], None]


def allocate(tensor: Tensor, sizes: Sizes) -> Array:
    return poisoned(concrete(tensor.shape, sizes), tensor.dtype)


def run(program: Program, call: Call, finished: Observer = lambda *step: None) -> list[Array]:
    arrays = {**program.constants, **call.arrays}
    with np.errstate(all="ignore"):
        for op, sizes in executed(program.ops, arrays, call.sizes):
            if isinstance(op, Check):
                op.enforce(arrays[op.tensor], sizes)
                continue
            if not op.is_update:
                for name in op.outputs:
                    arrays[name] = allocate(program.tensors[name], sizes)
            machine = Evaluator(arrays, sizes)
            machine.run(op)
            finished(op, machine)
    return [arrays[name].copy() for name in program.results]


def work(
    ops: Sequence[Op | Region[Op]], sizes: Sizes, free: Container[str] = ()
) -> tuple[int, int]:
    """Estimate the evaluator's work: the most steps taken one at a time, and iterations in all.

    The nests in `free` are not counted.
    """
    steps = iterations = 0
    for op, scope in scoped(ops):
        if isinstance(op, Nest) and op.name not in free:
            shape = (most_trips(scope), *largest(tuple(loop.extent for loop in op.loops)))
            trips, *extents = concrete(shape, sizes)
            in_order = zip(op.loops, extents, strict=True)
            steps += trips * math.prod(n for loop, n in in_order if loop.role is not Role.OUTPUT)
            iterations += trips * math.prod(extents)
    return steps, iterations
