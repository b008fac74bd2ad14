"""Seeded inputs that tend to expose a wrong lowering.

Random floats have no ties, no zeros and no NaN, and the examples have one size. So the examples are
followed by small integers, by extreme values, and by sizes that are empty or leave a tail.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from explorer import limits
from explorer.arguments import require_memory
from explorer.errors import BeyondLimit, ExplorerError, ShapeError
from explorer.graph.ir import Graph, run_nodes
from explorer.graph.tracing import Spec
from explorer.index.arithmetic import Sizes, concrete, evaluator
from explorer.index.sets import Space
from explorer.scalar.expr import Array, DType
from explorer.scalar.parts import from_parts
from explorer.signature import Call, Guard, Signature, Tensor
from explorer.storage.arrays import SparseArray
from explorer.storage.formats import Format
from explorer.storage.importing import sparse

PRIMES = (5, 7, 3, 11, 2, 13)
LARGEST_INVENTED_VOLUME = 3_000_000
BEYOND_EXP = 1000, -1000
"""Finite, but exp overflows on one and underflows on the other."""
Shape = tuple[int, ...]


def _complex(
    values: Callable[..., Array], rng: np.random.Generator, shape: Shape, dtype: DType
) -> Array:
    """Each part is made on its own, as a float would be."""
    real, imag = (values(rng, shape, np.finfo(dtype).dtype) for _ in range(2))
    return np.asarray(from_parts(real, imag))


def ordinary(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    if dtype.kind == "c":
        return _complex(ordinary, rng, shape, dtype)
    if dtype.kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(0, 2 if dtype.kind == "b" else 3, shape).astype(dtype)


def small_integers(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    """Full of ties and zeros, and exact in floating point, so no tolerance hides a fault."""
    if dtype.kind == "c":
        return _complex(small_integers, rng, shape, dtype)
    low, high = {"b": (0, 2), "u": (0, 4)}.get(dtype.kind, (-3, 4))
    return rng.integers(low, high, shape).astype(dtype)


def extremes(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    """A few special values among ordinary ones, so that some results are still numbers."""
    if dtype.kind == "c":
        return _complex(extremes, rng, shape, dtype)
    values = small_integers(rng, shape, dtype)
    if dtype.kind != "b" and values.size:
        special = (
            [*BEYOND_EXP, np.nan, np.inf, -np.inf]
            if dtype.kind == "f"
            else [np.iinfo(dtype).min, np.iinfo(dtype).max]
        )
        for value in special:
            values.flat[rng.integers(values.size)] = value
    return values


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


def made(signature: Signature, sizes: Sizes, values: Any, seed: int = 0) -> list[Any]:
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
    """About half of the entries, and none at all in one slice of each longer axis."""
    keep = rng.random(array.shape) < 0.6
    for axis in (axis for axis, extent in enumerate(array.shape) if extent > 2):
        keep.swapaxes(0, axis)[rng.integers(array.shape[axis])] = False
    return sparse(np.where(keep, array, array.dtype.type(0)), format)


def example_arguments(signature: Signature, examples: Sequence[Any]) -> list[Any]:
    """The examples, with seeded values wherever only a spec was given."""
    if not any(isinstance(example, Spec) for example in examples):
        return list(examples)
    invented = made(signature, sizes_near(signature, PRIMES), ordinary)
    return [new if isinstance(x, Spec) else x for x, new in zip(examples, invented, strict=True)]


def _sizes_to_try(count: int, block: int) -> Iterator[Sequence[int]]:
    """Empty, one, odd, and long enough for two whole blocks of a schedule and a tail."""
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
        run_nodes(graph, call)
    except ExplorerError as error:
        return isinstance(error, BeyondLimit)
    return False


def cases(
    signature: Signature, examples: Sequence[Any], block: int
) -> Iterator[tuple[str, list[Any]]]:
    """Each input to check, and what to call it."""
    first = example_arguments(signature, examples)
    yield "the examples", first
    sizes = sizes_near(signature, PRIMES)
    kinds = {"small integers": small_integers, "extreme values": extremes}
    if any(tensor.format for tensor in signature.inputs):
        # An absent entry times NaN or infinity differs from NumPy by design.
        kinds = {"small integers": small_integers, "another pattern": ordinary}
    for label, values in kinds.items():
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
        pairs = zip(first, made(signature, sizes, small_integers, seed=2), strict=True)
        yield label, [x if type(x) is int else a for x, a in pairs]
