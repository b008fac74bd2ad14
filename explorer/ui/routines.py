"""Run a reduction routine in the interpreter, and note what each worker and lane does.

The pictures must show the compiler's values, so none is worked out a second time here. Each
store of the real loops is filed under the nest and the iteration that made it:

    ("partial", worker=1, lane=0, step=2)  →  read x[9], and then held 17
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from explorer.draw.grids import CellPicture, Point
from explorer.draw.routines import Fold, Merge, Owner, Slot, Units
from explorer.errors import UnsupportedError
from explorer.loops.interpret import Interpreter, Thread
from explorer.loops.ir import For, LoopProgram, Nest, Statement
from explorer.lowering import Lowering
from explorer.names import counted, listed
from explorer.scalar.expr import Array
from explorer.structured.ir import Mode
from explorer.ui.program import Program, Value

INSTRUCTIONS = ("sum", "prod", "mean", "max", "min", "argmax", "argmin")
ARITHMETIC = {"sum": operator.add, "mean": operator.add, "prod": operator.mul}
MOST_VALUES = 64
MOST_SHARES = 32


@dataclass
class Iteration:
    nest: str
    positions: dict[str, int]
    elements: list[Point] = field(default_factory=list)
    """The cells of x that it read."""
    stores: list[tuple[str, Point, Any]] = field(default_factory=list)

    @property
    def state(self) -> tuple[Any, ...]:
        return tuple(value for _, _, value in self.stores)


class Run(Interpreter):
    """One run of a lowering's loops on x, a lane at a time."""

    def __init__(self, lowering: Lowering, x: Array) -> None:
        program = lowering["loops"]._ir
        assert isinstance(program, LoopProgram)
        super().__init__(program, {}, lockstep=False)
        self._nests: list[str] = []
        self._loops: list[For] = []
        self._seen: dict[object, Iteration] = {}
        (self.output,) = program.results
        memory = {"x": self.memory("x", x), self.output: self.memory(self.output)}
        self._thread = _Watched(self, memory)
        with np.errstate(all="ignore"):
            self.block(program.body, [self._thread])
        self.result = memory[self.output].cells[()]
        self.iterations = list(self._seen.values())

    def statement(self, statement: Statement, threads: list[Thread]) -> None:
        nests, loops = self._nests, self._loops
        if isinstance(statement, Nest):
            self._nests = [*nests, statement.name]
        if isinstance(statement, For):
            self._loops = [*loops, statement]
        super().statement(statement, threads)
        self._nests, self._loops = nests, loops

    @property
    def now(self) -> Iteration:
        positions = {loop.symbol.name: self._thread.env[loop.symbol] for loop in self._loops}
        nest = self._nests[-1].partition("_")[0]  # argmax's partial is named partial_best.
        return self._seen.setdefault((nest, *positions.items()), Iteration(nest, positions))


class _Watched(Thread):
    def __init__(self, run: Run, memory: dict[str, Any]) -> None:
        super().__init__(memory, {}, lambda *event: None)
        self._run = run

    def read(self, name: str, subscripts: tuple[Any, ...]) -> Any:
        if name == "x":
            self._run.now.elements.append(tuple(map(int, subscripts)))
        return super().read(name, subscripts)

    def write(self, name: str, subscripts: tuple[Any, ...], value: Any) -> None:
        super().write(name, subscripts, value)
        cell = tuple(map(int, subscripts))
        self._run.now.stores.append((name, cell, self.memory[name].cells[cell]))


def as_values(values: Any) -> Array:
    remedy = f"Give a list of 1 to {MOST_VALUES} numbers, such as [1e8, 1, -1e8, 1]."
    try:
        with np.errstate(over="ignore"):
            x = np.array(values, "float32")
    except (TypeError, ValueError, OverflowError):
        raise UnsupportedError("The values are not a list of real numbers.", remedy) from None
    if x.ndim != 1 or not 1 <= x.size <= MOST_VALUES:
        raise UnsupportedError(f"Values of shape {x.shape} cannot be drawn.", remedy)
    return x


@cache
def reduction(instruction: str, shape: Point, axis: int | None = None) -> Lowering:
    """One instruction on a float32 x, before any routine."""
    if instruction not in INSTRUCTIONS:
        raise UnsupportedError(
            f"There is no instruction {instruction!r}.", f"Choose {listed(INSTRUCTIONS, 'or')}."
        )

    along = "" if axis is None else f"axis={axis}"
    program = Program("reduction", (Value("x", shape),))
    lowering = program.with_step("y", f"x.{instruction}({along})").lowering
    assert lowering
    return lowering


def fold_of(lowering: Lowering, x: Array, instruction: str) -> Fold:
    """What the routine of a lowering with one output does with x."""
    (routine,) = lowering._plan.routines.values()
    workers, lanes = routine.workers, routine.lanes
    if workers * lanes > MOST_SHARES:
        raise UnsupportedError(
            f"{counted(workers, 'worker')} of {counted(lanes, 'lane')} are too many to draw.",
            f"Keep workers times vector at {MOST_SHARES} or less.",
        )
    run, seen, held = Run(lowering, x), set[int](), dict[int, Any]()

    def absorb(column: int, operand: Any, after: Any) -> bool:
        """Note what the column holds now, and say whether it differs from the exact result."""
        before, held[column] = held.get(column), after
        if before is None or instruction not in ARITHMETIC:
            return False
        if not np.isfinite([before, operand, after]).all():
            return False
        a, b, c = (Fraction(float(value)) for value in (before, operand, after))
        return bool(ARITHMETIC[instruction](a, b) != c)

    steps: dict[int, list[Slot]] = defaultdict(lambda: [Slot(None)] * (workers * lanes))
    for iteration in (each for each in run.iterations if each.elements):
        at, ((element,), *_) = iteration.positions, iteration.elements
        column = at.get("worker", 0) * lanes + at.get("lane", 0)
        state = iteration.state
        steps[at.get("step", element)][column] = (
            Slot(element, masked=True)
            if element in seen
            else Slot(element, state, rounded=absorb(column, x[element], state[0]))
        )
        seen.add(element)
    rounds = defaultdict(list)
    for label, merge in _merges(run, lanes):
        if merge.absorbed != merge.into and merge.absorbed in held:
            rounded = absorb(merge.into, held[merge.absorbed], merge.state[0])
            rounds[label].append(replace(merge, rounded=rounded))
    heading = f"{instruction}, {lowering._plan.steps[-1].call},"
    return Fold(heading, x, workers, lanes, list(steps.values()), dict(rounds), run.result)


def _merges(run: Run, lanes: int) -> Iterator[tuple[str, Merge]]:
    """The iterations that may merge two shares. Some only pass one on, for want of a partner."""
    for iteration in run.iterations:
        at, nest, state = iteration.positions, iteration.nest, iteration.state
        worker, lane = at.get("worker", 0), at.get("lane", 0)
        if nest.startswith("round"):
            depth = int(nest.removeprefix("round"))
            into = worker * 2**depth * lanes + lane
            yield f"round {depth}", Merge(into, into + 2 ** (depth - 1) * lanes, state)
        elif nest != "partial" and "worker" in at:
            yield f"+ worker {worker}", Merge(lane, worker * lanes + lane, state)
        elif nest == run.output:
            yield f"+ lane {lane}", Merge(0, lane, state)


def units_of(lowering: Lowering, shape: Point, workers: int, heading: str) -> Units:
    """Who reads and writes what, when the unit routine reduces one axis of a matrix."""
    run = Run(lowering, np.zeros(shape, "float32"))
    outputs = [loop for loop in lowering.nests[-1]._op.loops if not loop.carries]
    launch, *worker = (loop for loop in outputs if loop.mode is not Mode.VECTOR)
    held = [loop.name for loop in outputs if loop.mode is Mode.VECTOR]

    def owner(at: dict[str, int]) -> Owner:
        lane = next((at[name] for name in ("lane", *held) if name in at), None)
        return Owner(at[launch.name], at[worker[0].name] if worker else 0, lane)

    readers: dict[Point, Owner] = {}
    writers: dict[Point, Owner] = {}
    for iteration in run.iterations:
        for cell in iteration.elements:
            readers.setdefault(cell, owner(iteration.positions))  # A masked read comes later.
        for name, cell, _ in iteration.stores:
            if name == run.output:
                writers[cell] = owner(iteration.positions)
    return Units(heading, shape, int(launch.extent), workers, readers, writers)


def routine_picture(
    values: Any,
    routine: str,
    vector: int = 1,
    workers: int = 1,
    bounds: str = "mask",
    *,
    instruction: str = "sum",
) -> CellPicture:
    """Which float32 value goes to which worker and lane, and how their shares are merged."""
    x = as_values(values)
    lowering = reduction(instruction, x.shape).reduce_by(
        routine, vector=vector, workers=workers, bounds=bounds
    )
    return fold_of(lowering, x, instruction).picture()
