"""Seeded inputs that tend to expose a wrong lowering.

Random floats have no ties, no zeros and no NaN, and the examples have one size. So the examples are
followed by small integers, by extreme values, and by sizes that are empty or leave a tail. Further
inputs are then on offer, of which `check()` takes those that would show something new.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np

from explorer import limits
from explorer.checking import values as kinds
from explorer.checking.coverage import ancestors
from explorer.checking.values import Values, extremes, ordinary, small_integers
from explorer.compilation.traced import Traced
from explorer.core.index.arithmetic import Sizes, concrete, evaluator
from explorer.core.index.sets import Space
from explorer.core.scalar.expr import Array, DType
from explorer.core.signature import Call, Guard, InBounds, Signature, Tensor
from explorer.core.storage.arrays import SparseArray
from explorer.core.storage.formats import Format
from explorer.core.storage.importing import sparse
from explorer.errors import BeyondLimit, ExplorerError, ShapeError
from explorer.graph.ir import Graph, map_leaves
from explorer.graph.tracing import Spec
from explorer.runtime.arguments import bind, require_memory
from explorer.runtime.running import calls_in_loops, run, runs_as_c
from explorer.structured.evaluate import work

PRIMES = (5, 7, 3, 11, 2, 13)
LARGEST_INVENTED_VOLUME = 3_000_000
SHORT_AXIS = 7
FURTHER_WORK = 500_000
"""The budget of work for further inputs, in iterations. A NumPy call counts as 2,000."""
Case = tuple[str, Sequence[Any]]
"""An input's label, and its arguments."""


def sizes_near(signature: Signature, wanted: Sequence[int]) -> dict[Any, int]:
    """The smallest sizes, from the wanted ones up, that satisfy the program's conditions."""
    sizes = dict(zip(signature.sizes, cycle(wanted), strict=False))
    facts = [condition.nonnegative for condition in signature.conditions]
    if all(evaluator(fact)(sizes) >= 0 for fact in facts):
        return sizes
    space = Space(signature.sizes, facts)
    allowed = space.nonnegative(*facts)
    large_enough = space.nonnegative(*(size - n for size, n in sizes.items()))
    found = space.smallest(allowed & large_enough) or space.smallest(allowed)
    if found is None:
        needs = " and ".join(condition.text for condition in signature.conditions)
        raise ShapeError(f"No sizes satisfy {needs}.", "Use literal sizes.")
    return found


def example_sizes(signature: Signature) -> dict[Any, int]:
    """The value of each symbolic size in the examples. Different primes expose a mix-up of axes."""
    return sizes_near(signature, PRIMES)


def made(signature: Signature, sizes: Sizes, values: Values, seed: int = 0) -> list[Any]:
    require_memory((tensor for tensor in signature.inputs if not tensor.format), sizes)
    rng = np.random.default_rng(seed)

    def array(tensor: Tensor) -> Any:
        shape = concrete(tensor.shape, sizes)
        if tensor.format and math.prod(shape) > limits.DENSIFIED_ELEMENTS:
            count = min(max(shape), limits.DENSIFIED_ELEMENTS)
            cells = [rng.integers(extent, size=count) for extent in shape]
            return SparseArray(shape, tensor.format, cells, values(rng, (count,), tensor.dtype))
        dense = np.asarray(values(rng, shape, tensor.dtype))
        return _thinned(rng, dense, tensor.format) if tensor.format else dense

    return list(map(array, signature.inputs))


def _thinned(rng: np.random.Generator, array: Array, format: Format) -> SparseArray:
    """A sparse copy with about half the entries, and an empty slice on each axis longer than 2."""
    keep = rng.random(array.shape) < 0.6
    for axis in (axis for axis, extent in enumerate(array.shape) if extent > 2):
        keep.swapaxes(0, axis)[rng.integers(array.shape[axis])] = False
    return sparse(np.where(keep, array, array.dtype.type(0)), format)


def index_bounds(graph: Graph, sizes: Sizes) -> dict[str, int]:
    """For each integer argument that an index is made from, the shortest axis that it indexes."""
    integers = {tensor.name for tensor in graph.signature.inputs if tensor.dtype.kind in "iu"}
    checked: dict[int, list[str]] = {}
    for check in (check for node in graph.nodes for check in node.checks):
        rule = check.requirement
        if isinstance(rule, InBounds) and rule.high.free_symbols <= sizes.keys():
            checked.setdefault(concrete((rule.high,), sizes)[0] + 1, []).append(check.tensor)
    longest_first = sorted(checked.items(), reverse=True)
    return {x: n for n, names in longest_first for x in ancestors(graph, names) & integers}


def with_valid_indices(
    graph: Graph,
    sizes: Sizes,
    arguments: Sequence[Any],
    margin: int = 0,
    rng: np.random.Generator | None = None,
) -> list[Any]:
    """The arguments, with those that are used as indices wrapped into the axis that they index.

    A `margin` makes them non-negative and halves their range that many times, to leave room for a
    read such as x[i + 1]. Given `rng`, the indices into a long axis are drawn anew, so that they
    reach all of it.
    """
    bounds = index_bounds(graph, sizes)

    def valid(tensor: Tensor, array: Any) -> Any:
        if tensor.name not in bounds or tensor.format:
            return array
        extent = min(max(bounds[tensor.name] >> margin, 1), np.iinfo(tensor.dtype).max)
        if rng and extent > SHORT_AXIS:
            array = rng.integers(-extent, extent, array.shape).astype(tensor.dtype)
        is_valid = (array >= (0 if margin else -extent)) & (array < extent)
        return np.where(is_valid, array, array % extent)

    return list(map(valid, graph.signature.inputs, arguments))


def example_arguments(graph: Graph, examples: Sequence[Any]) -> list[Any]:
    """The examples, with seeded values wherever only a spec was given."""
    if not any(isinstance(example, Spec) for example in examples):
        return list(examples)
    sizes = example_sizes(graph.signature)
    invented = with_valid_indices(graph, sizes, made(graph.signature, sizes, ordinary))
    return [new if isinstance(x, Spec) else x for x, new in zip(examples, invented, strict=True)]


def example_call(traced: Traced) -> Call:
    return bind(traced.signature, example_arguments(traced.graph, traced.examples))


def _sizes_to_try(count: int, block: int) -> Iterator[Sequence[int]]:
    """Values for `count` symbolic sizes: 0, 1, odd, and two blocks of a schedule plus a tail."""
    if not count:
        return
    yield from ([0], [1], [2, 9, 4])
    if count > 1:  # An empty reduction shows only if the result is not empty too.
        yield from ([0 if n == one else 2 for n in range(count)] for one in range(count))
    long = [2 * block + 1 + n for n in range(count)]
    if block > 1 and math.prod(long) <= LARGEST_INVENTED_VOLUME:
        yield long
    elif block > 1:
        yield from ([long[n] if n == one else 3 for n in range(count)] for one in range(count))


def is_beyond_a_limit(graph: Graph, call: Call) -> bool:
    """Whether the program rightly refuses this input, although NumPy might take it."""
    requirements = (check.requirement for node in graph.nodes for check in node.checks)
    if not any(isinstance(one, Guard) and one.error is BeyondLimit for one in requirements):
        return False
    try:
        run(graph, call)
    except ExplorerError as error:
        return isinstance(error, BeyondLimit)
    return False


def cases(graph: Graph, examples: Sequence[Any], block: int) -> Iterator[Case]:
    """The inputs that are always checked."""
    signature, first = graph.signature, example_arguments(graph, examples)
    yield "the examples", first
    sizes = example_sizes(signature)
    named = {"small integers": small_integers, "extreme values": extremes}
    if any(tensor.format for tensor in signature.inputs):
        # An absent entry times NaN or infinity differs from NumPy by design.
        named = {"small integers": small_integers, "another pattern": ordinary}
    for label, values in named.items():
        # A Python integer does not overflow, so it has no extremes to try.
        pairs = zip(first, made(signature, sizes, values, seed=1), strict=True)
        awkward = [np.asarray(x) if type(x) is int else a for x, a in pairs]
        yield label, awkward
        # Integers may be indices, which are only sure to be valid in the examples.
        floats_only = [
            a if a.dtype.kind in "fc" else x for a, x in zip(awkward, first, strict=True)
        ]
        if len({a.dtype.kind in "fc" for a in awkward}) > 1:
            yield f"{label} in the floats", floats_only
    for wanted in _sizes_to_try(len(signature.sizes), block):
        sizes = sizes_near(signature, wanted)
        label = ", ".join(f"{size.name} = {value}" for size, value in sizes.items())
        invented = with_valid_indices(graph, sizes, made(signature, sizes, small_integers, seed=2))
        yield label, _with_given_integers(examples, invented)


def _with_given_integers(examples: Sequence[Any], invented: Sequence[Any]) -> list[Any]:
    """The invented arguments, but with the example's value wherever that is a Python int."""
    return [x if type(x) is int else new for x, new in zip(examples, invented, strict=True)]


def further_cases(graph: Graph, examples: Sequence[Any], block: int) -> Iterator[Case]:
    """The optional inputs, of which `check()` takes those that show something new.

    Each round uses every kind of value for all the arguments, and then mixtures. The cheaper the
    program is to run, the more rounds it gets.
    """
    signature = graph.signature
    short, long = (sizes_near(signature, wanted) for wanted in (PRIMES, [2 * block + 1]))
    named: dict[str, Values] = {
        "values near the function's constants": kinds.near(_numbers_in(graph, examples)),
        "values near 1": kinds.nearly_all_ones,
        "equal values": kinds.never_one,
        "positive values": kinds.positive,
        "values of another size": kinds.scaled,
        "values of many sizes": kinds.spread,
        "values that are mostly 0": kinds.nearly_all_zeros,
        "other small integers": small_integers,
    }
    if not signature.is_sparse:
        named["other extreme values"] = kinds.many_extremes

    def mixed(rng: np.random.Generator, shape: tuple[int, ...], dtype: DType) -> Array:
        return list(named.values())[rng.integers(len(named))](rng, shape, dtype)

    def affordable_rounds(sizes: Sizes) -> int:
        calls = len(graph.nodes) + calls_in_loops(graph, sizes)
        return FURTHER_WORK // (work(graph.form, sizes)[1] + 2_000 * calls + 1)

    rounds = 0 if runs_as_c(graph, short) else min(max(affordable_rounds(short), 1), 12)
    long_rounds = range(1, 2 * affordable_rounds(long), 2)
    # A result such as a comparison or a maximum says little each time, so most are plainly random.
    random = [("mixed values", mixed), ("values of many sizes", kinds.spread)] * min(rounds - 1, 3)
    offers = list(product(range(rounds), [*named.items(), *random]))
    cells = (math.prod(concrete(x.shape, short)) for x in signature.inputs if x.dtype.kind == "f")
    # An array this small has no room for all the special values at once, so each gets a turn.
    if rounds and not signature.is_sparse and any(n < 2 * len(kinds.SPECIAL_FLOATS) for n in cells):
        offers += [(0, ("other extreme values", kinds.holding(x))) for x in kinds.SPECIAL_FLOATS]
    for seed, (round_, (label, values)) in enumerate(offers, start=3):
        sizes = long if round_ in long_rounds else short
        arguments = with_valid_indices(
            graph,
            sizes,
            made(signature, sizes, values, seed),
            round_ % 4,
            np.random.default_rng(seed),
        )
        yield label, _with_given_integers(examples, arguments)


def _numbers_in(graph: Graph, examples: Sequence[Any]) -> list[float]:
    leaves: list[Any] = [*examples, *(x.item() for x in graph.constants.values() if x.size == 1)]
    for node in graph.nodes:
        map_leaves(node.arguments, leaves.append)
    numbers = (x for x in leaves if isinstance(x, int | float | np.integer | np.floating))
    return sorted({float(x) for x in numbers if -1e300 < float(x) < 1e300})
