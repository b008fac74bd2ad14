"""`low.time()`: the C and NumPy, timed in turn."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from explorer.checking.shrinking import is_too_large_to_densify
from explorer.checking.trials import require_small_enough
from explorer.compilation.traced import Traced
from explorer.core.signature import Call
from explorer.runtime.arguments import contiguous, densified, with_copies_of

TIMING_SECONDS = 0.2
TIMING_ROUNDS = 3, 200


@dataclass(frozen=True, repr=False)
class Timing:
    """The best times of the C and of NumPy, called in turn. Both include making the result."""

    seconds: float
    numpy_seconds: float

    @property
    def speedup(self) -> float:
        """NumPy's time divided by ours."""
        return self.numpy_seconds / self.seconds

    def __repr__(self) -> str:
        ours, numpy = (f"{1e3 * seconds:.3g} ms" for seconds in (self.seconds, self.numpy_seconds))
        if math.isnan(self.numpy_seconds):
            return f"C {ours}; the dense form is too large for NumPy"
        return f"C {ours}, NumPy {numpy}: {self.speedup:.2g} times NumPy's speed"


def _race(*sides: Callable[[], Callable[[], Any]]) -> Timing:
    """Time two sides in turn, ours and then NumPy's, and keep the best time of each.

    A side is a function that returns the call to time, so that setting it up is not timed.
    """
    best, began = [math.inf, math.inf], time.perf_counter()
    fewest, most = TIMING_ROUNDS
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for finished in range(most):
            if finished >= fewest and time.perf_counter() - began > TIMING_SECONDS:
                break
            for side, run in enumerate([next_call() for next_call in sides]):
                start = time.perf_counter()
                run()
                best[side] = min(best[side], time.perf_counter() - start)
    return Timing(*best)


def timed(kernel: Callable[..., Any], traced: Traced, call: Call) -> Timing:
    """Time the kernel against NumPy. Each call gets its own copy of the arguments it overwrites."""
    signature, nested = traced.signature, traced.interface.nested

    def next_kernel_call() -> Callable[[], Any]:
        own = with_copies_of(call, signature.overwritten).arrays.values()
        return partial(kernel, *nested(list(own)))

    if signature.is_sparse and is_too_large_to_densify(traced.graph, call.sizes):
        return replace(_race(next_kernel_call, lambda: lambda: None), numpy_seconds=math.nan)
    require_small_enough(traced.graph, call)
    dense, call = densified(call), contiguous(call)
    shared = traced.for_numpy(dense)

    def next_numpy_call() -> Callable[[], Any]:
        return partial(traced.fn, *nested(traced.for_numpy(dense) if signature.written else shared))

    return _race(next_kernel_call, next_numpy_call)
