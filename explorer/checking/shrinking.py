"""A small instance of a program that is too large for NumPy, or whose size would hide a fault.

A matrix of 100,000 by 100,000 and a vector of 100,000 become 11 by 11 and 11, and a million trips
become 17. The function and its schedule stay, so the check is of the same loops.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

from explorer import limits
from explorer.checking.report import Report
from explorer.core.index.arithmetic import Sizes, concrete
from explorer.graph.interface import Interface
from explorer.graph.ir import Graph
from explorer.graph.tracing import spec_of
from explorer.runtime.running import calls_in_loops, is_open_ended
from explorer.structured.evaluate import work
from explorer.structured.ir import Role
from explorer.structured.notation import header
from explorer.structured.regions import regions

SMALL_EXTENTS = (11, 7, 13, 5)
KEPT_EXTENT = 512
FEW_TRIPS = 17
LONG_SUM = 10_000
ONE_TERM_DECIDES = ("max", "min", "argmax", "argmin", "top_k", "any", "all")


def is_too_large_to_densify(graph: Graph, sizes: Sizes) -> bool:
    largest = max(math.prod(concrete(tensor.room, sizes)) for tensor in graph.tensors.values())
    iterations = work(graph.form, sizes)[1]
    return largest > limits.DENSIFIED_ELEMENTS or iterations > limits.DENSIFIED_ITERATIONS


def obstacle(graph: Graph, sizes: Sizes, most_calls: int = limits.SHRUNK_CALLS) -> str:
    """Why the program is too large to run in NumPy at these sizes, or "" if it is not."""
    if graph.signature.is_sparse and is_too_large_to_densify(graph, sizes):
        return "It is too large to densify"
    if calls_in_loops(graph, sizes) > most_calls and not is_open_ended(graph):
        return "Its loops take too many trips for Python"
    return ""


def could_hide_one_term(graph: Graph, sizes: Sizes) -> bool:
    """Whether a reduction is so long that a fault in one of its iterations would seldom show.

    In a long sum, one term is smaller than the rounding. In a maximum, only the winner counts.
    """
    for node in graph.nodes:
        for nest in node.nests:
            extents = tuple(loop.extent for loop in nest.loops if loop.role is Role.REDUCTION)
            if all(x.free_symbols <= sizes.keys() for x in [*extents, *node.result.shape]):
                terms = math.prod(concrete(extents, sizes))
                results = math.prod(concrete(node.result.shape, sizes))
                has_few_winners = node.kind in ONE_TERM_DECIDES and results < 4 * terms
                if terms > (max(SMALL_EXTENTS) if has_few_winners else LONG_SUM):
                    return True
    return False


def said_of(report: Report, small: Graph, obstacle: str) -> Report:
    trips = ", with fewer trips" if regions(small.body) else ""
    instance = f"a small instance, on other values: {header(small.signature)[0]}{trips}"
    return replace(report, caveat=f"{report.caveat} {obstacle}, so this was {instance}.".strip())


def small_arguments(examples: Sequence[Any], interface: Interface, graph: Graph) -> list[Any]:
    """Arguments like the examples, but with each large extent replaced by a small one.

    Extents that were equal stay equal, and one that a constant shares stays as it is, up to
    KEPT_EXTENT. A fixed argument that equals a replaced extent is taken to be that size, and any
    other large one to be a number of trips.
    """
    fixed = {n for array in graph.constants.values() for n in array.shape if n <= KEPT_EXTENT}
    specs = list(map(spec_of, examples))
    large = (
        n for spec in specs for n in spec.shape if isinstance(n, int) and n > max(SMALL_EXTENTS)
    )
    small: dict[Any, int] = dict(
        zip(dict.fromkeys(n for n in large if n not in fixed), cycle(SMALL_EXTENTS), strict=False)
    )
    inputs = [
        replace(spec, shape=tuple(small.get(n, n) for n in spec.shape)) if spec.shape else example
        for spec, example in zip(specs, examples, strict=True)
    ]
    sizes = {
        x: small.get(n, FEW_TRIPS if n > KEPT_EXTENT else n) if type(n) is int else n
        for x, n in interface.fixed.items()
    }
    return interface.nested(inputs, sizes)
