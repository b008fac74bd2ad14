"""`low.cost()`, which counts, and `low.time()`, which measures."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from explorer import limits
from explorer.arguments import contiguous, require_memory
from explorer.draw import html
from explorer.errors import UnsupportedError
from explorer.index.arithmetic import Sizes, concrete
from explorer.loops import interpret
from explorer.loops.cache import Cache, misses
from explorer.loops.cost import count
from explorer.loops.ir import LoopProgram
from explorer.signature import Call
from explorer.structured.evaluate import Evaluator, run_ops
from explorer.structured.ir import Program

TIMING_SECONDS = 0.2
TIMING_ROUNDS = 3, 200


class Cost:
    """Exact counts for one run. Accumulators are not counted as loads or stores."""

    def __init__(
        self,
        loops: LoopProgram,
        unscheduled: Program,
        sizes: Sizes,
        call: Callable[[], Call],
        cache: Cache,
    ) -> None:
        self._loops, self._unscheduled, self._sizes, self._call = loops, unscheduled, sizes, call
        counts = count(loops, sizes, self._updates_applied)
        self.cache = cache
        self.loads = counts.loads
        self.stores = counts.stores
        self.ops: Mapping[str, int] = counts.ops
        """How often each scalar op runs, by its NumPy name."""
        self.flops = sum(counts.ops.values())
        self.temporary_bytes = counts.temporary_bytes
        self.accumulator_bytes = counts.accumulator_bytes
        self.copied = counts.copied
        """Elements stored just as they were loaded."""

    def _run(self) -> Call:
        require_memory(self._loops.buffers.values(), self._sizes)
        return contiguous(self._call())

    def _updates_applied(self, name: str) -> int:
        scatter = next(op for op in self._unscheduled.nests if op.name == name)
        evaluator = Evaluator(run_ops(self._unscheduled, self._run(), until=name), self._sizes)
        extents = concrete(tuple(loop.extent for loop in scatter.loops), self._sizes)
        evaluator.env.update(zip(scatter.symbols, np.indices(extents, sparse=True), strict=True))
        return (
            0
            if 0 in extents
            else int(np.broadcast_to(evaluator.value(scatter.writes[0].when), extents).sum())
        )

    @cached_property
    def cache_misses(self) -> int:
        """Simulated on first use, by running the loops one access at a time."""
        if (work := interpret.work(self._loops, self._sizes)) > limits.SIMULATED_STATEMENTS:
            raise UnsupportedError(
                f"Simulating the cache would run {work:,} statements, past the limit of "
                f"{limits.SIMULATED_STATEMENTS:,}.",
                "Use smaller arrays, with a smaller cache to match: cost(cache=ex.Cache(1024)).",
            )
        return misses(self._loops, self._run(), self.cache)

    def _rows(self) -> dict[str, int]:
        names = ("loads", "stores", "flops", "temporary_bytes", "copied")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return f"Cost({', '.join(f'{name}={value:_}' for name, value in self._rows().items())})"

    def _repr_html_(self) -> str:
        rows = self._rows()
        return html.table(
            [name.replace("_", " ") for name in rows], [[f"{n:,}" for n in rows.values()]]
        )


@dataclass(frozen=True, repr=False)
class Timing:
    """The best of several calls of each, taken in turn. Both include making the result."""

    seconds: float
    numpy_seconds: float

    @property
    def speedup(self) -> float:
        """NumPy's time divided by ours."""
        return self.numpy_seconds / self.seconds

    def __repr__(self) -> str:
        ours, numpy = (f"{1e3 * seconds:.3g} ms" for seconds in (self.seconds, self.numpy_seconds))
        return f"C {ours}, NumPy {numpy}: {self.speedup:.2g} times NumPy's speed"


def race(ours: Callable[[], Any], numpy: Callable[[], Any]) -> Timing:
    best, began = [math.inf, math.inf], time.perf_counter()
    fewest, most = TIMING_ROUNDS
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for finished in range(most):
            if finished >= fewest and time.perf_counter() - began > TIMING_SECONDS:
                break
            for side, run in enumerate((ours, numpy)):
                start = time.perf_counter()
                run()
                best[side] = min(best[side], time.perf_counter() - start)
    return Timing(*best)
