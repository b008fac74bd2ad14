"""Watch a NumPy function become C, one stage at a time.

    import numpy as np
    import explorer as ex

    def layer(x, w, b):
        return np.maximum(x @ w + b, 0)

    low = ex.lower(layer, np.ones((4, 3)), np.ones((3, 5)), np.ones(5))
    low["loops"]      # a stage: a notebook shows its diagram
    low.check()       # every stage against NumPy

A tour of the source, in the order that a program passes through it:

    pipeline.py    the passes, listed once
    source/        your loops and branches are rewritten, so that tracing can see them
    graph/         your function is called on stand-ins, which record each op; constants fold
    structured/    each op is a map-reduce over index maps; fusion merges them
    memory/        each value gets a home; updates are done in place, and copies explained
    sparsity/      the loop orders and merge lattices that sparse formats (`storage/`) call for
    schedule/      split, reorder and the rest; isl says which are legal
    tuning/        the steps that `optimize()` takes
    loops/         explicit loops and accumulators, then flat addresses
    backend/       the C text, the compiler, and the call

Beneath them, `index/` holds the sympy index maps and `scalar/` what one iteration computes.
Beside them, `checking/` compares with NumPy, `reference/` defines the ops that NumPy lacks,
`draw/` makes the pictures, `ui/` the widgets, and `course/` the exercises. `rewriting.py` is
for writing a pass of your own.
"""

from typing import Any

from explorer.checking.report import Report
from explorer.errors import (
    CompileError,
    ExplorerError,
    IllegalSchedule,
    OutOfBounds,
    ShapeError,
    UnsupportedError,
)
from explorer.gallery import examples
from explorer.graph.ops.creation import constant, generate, if_static, name
from explorer.graph.ops.custom import Reducer, reduce
from explorer.graph.ops.gather import gather, gather_along
from explorer.graph.ops.generic import map_reduce
from explorer.graph.ops.loop import loop
from explorer.graph.ops.ranking import top_k
from explorer.graph.ops.scatter import scatter, scatter_along
from explorer.graph.ops.updates import update
from explorer.graph.ops.windows import conv, pool
from explorer.graph.tracing import spec
from explorer.loops.cache import Cache
from explorer.lowering import Lowering, lower
from explorer.stage import Stage
from explorer.storage.importing import sparse
from explorer.storage.matrix_market import read_matrix


def explore(low: Lowering | None = None) -> Any:
    """The explorer widget, on this lowering or on an example to start from."""
    from explorer.ui import Explorer  # Widgets take a while to import, and scripts need none.

    app = Explorer(low)
    if low is None:
        app._welcome()
    return app


__all__ = [
    "Cache",
    "CompileError",
    "ExplorerError",
    "IllegalSchedule",
    "Lowering",
    "OutOfBounds",
    "Reducer",
    "Report",
    "ShapeError",
    "Stage",
    "UnsupportedError",
    "constant",
    "conv",
    "examples",
    "explore",
    "gather",
    "gather_along",
    "generate",
    "if_static",
    "loop",
    "lower",
    "map_reduce",
    "name",
    "pool",
    "read_matrix",
    "reduce",
    "scatter",
    "scatter_along",
    "sparse",
    "spec",
    "top_k",
    "update",
]
