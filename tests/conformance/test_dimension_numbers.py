"""Gather and scatter on random valid dimension numbers, against the StableHLO specification.

The outside suites hold few layouts and only tame data. Here every stage meets an oracle that
follows the specification's index formulas in Python's unbounded integers.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sweeps import sweep

import explorer as ex

INDEX_DTYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NAMED_COMBINERS = {
    "replace": lambda current, update: update,
    "add": np.add,
    "multiply": np.multiply,
    "minimum": np.minimum,
    "maximum": np.maximum,
}
ORDER_DEPENDENT = [
    lambda current, update: update - current,
    lambda current, update: current + current + update,
    lambda current, update: np.where(current > 0, current, update),
]
ORDER_DEPENDENT_ON_BOOL = [lambda current, update: update & ~current]


@dataclass
class Layout:
    """The axes that gather and scatter share. `shape` is of the result, or of the updates."""

    operand: np.ndarray
    indices: np.ndarray
    sizes: list
    shape: list
    window: list
    dropped: list
    operand_batch: list
    index_batch: list
    starts: list
    vector_axis: int

    def start_and_offset(self, point):
        batch_index = [n for axis, n in enumerate(point) if axis not in self.window]
        if self.vector_axis < self.indices.ndim:
            where = [
                *batch_index[: self.vector_axis],
                slice(None),
                *batch_index[self.vector_axis :],
            ]
            vector = self.indices[tuple(where)].tolist()
        else:
            vector = [self.indices[tuple(batch_index)].item()]
        window_index = [point[axis] for axis in self.window]
        for axis in range(self.operand.ndim):
            start = vector[self.starts.index(axis)] if axis in self.starts else 0
            if axis in self.operand_batch:
                paired = self.index_batch[self.operand_batch.index(axis)]
                offset = batch_index[paired if paired < self.vector_axis else paired - 1]
            else:
                offset = 0 if axis in self.dropped else window_index.pop(0)
            yield start, offset

    def cell(self, point):
        return tuple(start + offset for start, offset in self.start_and_offset(point))

    def holds(self, cell):
        return all(n in range(extent) for n, extent in zip(cell, self.operand.shape, strict=True))


def specified_gather(layout):
    result = np.empty(layout.shape, layout.operand.dtype)
    for point in np.ndindex(result.shape):
        axes = zip(layout.start_and_offset(point), layout.operand.shape, layout.sizes, strict=True)
        cell = [sorted([0, start, n - size])[1] + offset for (start, offset), n, size in axes]
        result[point] = layout.operand[tuple(cell)]
    return result


def specified_scatter(layout, updates, combine):
    result = layout.operand.copy()
    for point in np.ndindex(updates.shape):
        if layout.holds(cell := layout.cell(point)):
            result[cell] = combine(result[cell], updates[point])
    return result


def extremes(dtype):
    limits = np.iinfo(dtype)
    wrap_to_small = [n for n in (2**8, 2**32, 2**63, -(2**32)) if limits.min <= n <= limits.max]
    return [limits.min, limits.min + 1, limits.max - 1, limits.max, *wrap_to_small]


def mostly(rng, usual, rare, dtype):
    values = [
        rare[rng.integers(len(rare))] if rng.random() < 0.15 else x for x in usual.ravel().tolist()
    ]
    return np.array(values, dtype).reshape(usual.shape)


def random_data(rng, shape, dtype):
    if dtype.kind == "b":
        return rng.integers(2, size=shape).astype(bool)
    if dtype.kind == "f":
        return mostly(rng, rng.normal(size=shape), [np.nan, np.inf, -np.inf], dtype)
    return mostly(rng, rng.integers(100, size=shape), extremes(dtype), dtype)


def random_layout(rng, is_gather):
    def extent(most):
        return 0 if most == 0 or rng.random() < 0.04 else int(rng.integers(1, most + 1))

    def some(items, count):
        return [items[n] for n in rng.permutation(len(items))[:count]]

    roles = rng.choice(
        ["window", "dropped", "batch"], rng.integers(5), p=[0.45, 0.3, 0.25]
    ).tolist()
    windowed, dropped, operand_batch = (
        [axis for axis, own in enumerate(roles) if own == role]
        for role in ("window", "dropped", "batch")
    )
    extents = [max(extent(4), int(is_gather and role == "dropped")) for role in roles]
    sizes = [extent(n) if axis in windowed else min(n, 1) for axis, n in enumerate(extents)]
    starts = some(windowed + dropped, rng.choice(4, p=[0.05, 0.45, 0.3, 0.2]))

    batch_shape = [extent(3) for _ in range(len(operand_batch) + rng.integers(3))]
    paired = some(range(len(batch_shape)), len(operand_batch))
    for axis, position in zip(operand_batch, paired, strict=True):
        batch_shape[position] = extents[axis]
    is_virtual = len(starts) == 1 and rng.random() < 0.5
    vector_axis = len(batch_shape) if is_virtual else int(rng.integers(len(batch_shape) + 1))
    index_shape = list(batch_shape)
    index_shape[vector_axis:vector_axis] = [] if is_virtual else [len(starts)]
    index_batch = [position + (position >= vector_axis) for position in paired]

    window = sorted(some(range(len(batch_shape) + len(windowed)), len(windowed)))
    shape = list(batch_shape)
    for position, axis in zip(window, windowed, strict=True):
        shape.insert(position, sizes[axis])

    index_dtype = np.dtype(rng.choice(INDEX_DTYPES))
    near = rng.choice([-2, -1, 0, 0, 0, 0, 1, 1, 1, 2, 3, 4], index_shape)
    near = np.abs(near) if index_dtype.kind == "u" else near
    indices = mostly(rng, np.asarray(near), extremes(index_dtype), index_dtype)
    dtype = np.dtype(rng.choice(["bool", "int8", "uint16", "int64", "float32", "float64"]))
    axes = window, dropped, operand_batch, index_batch, starts, vector_axis
    return Layout(random_data(rng, extents, dtype), indices, sizes, shape, *axes)


def random_scatter(rng):
    layout = random_layout(rng, is_gather=False)
    dtype = layout.operand.dtype
    custom = ORDER_DEPENDENT_ON_BOOL if dtype.kind == "b" else ORDER_DEPENDENT
    combiners = ["replace", *NAMED_COMBINERS, *custom]
    return layout, random_data(rng, layout.shape, dtype), combiners[rng.integers(len(combiners))]


def assert_all_ways_give(expected, program, arguments, context):
    """On plain arrays, at every stage, and with every argument a constant for the folder."""
    low, constant = ex.lower(program, *arguments), ex.lower(lambda: program(*arguments))
    results = {stage.name: stage.run(*arguments) for stage in low.stages}
    results |= {"plain arrays": program(*arguments), "constants": constant["folded"].run()}
    for way, got in results.items():
        np.testing.assert_array_equal(
            np.asarray(got), expected, err_msg=f"{way}: {context}", strict=True
        )


generators = st.integers(0, 2**32).map(np.random.default_rng)


@sweep(100)
@given(generators)
def test_gather_follows_the_specification(rng):
    layout = random_layout(rng, is_gather=True)

    def program(operand, indices):
        return ex.gather(
            operand,
            indices,
            offset_dims=layout.window,
            collapsed_slice_dims=layout.dropped,
            operand_batching_dims=layout.operand_batch,
            start_indices_batching_dims=layout.index_batch,
            start_index_map=layout.starts,
            index_vector_dim=layout.vector_axis,
            slice_sizes=layout.sizes,
        )

    assert_all_ways_give(
        specified_gather(layout), program, (layout.operand, layout.indices), layout
    )


def check_scatter(layout, updates, combine):
    def program(operand, indices, updates):
        return ex.scatter(
            operand,
            indices,
            updates,
            combine,
            update_window_dims=layout.window,
            inserted_window_dims=layout.dropped,
            input_batching_dims=layout.operand_batch,
            scatter_indices_batching_dims=layout.index_batch,
            scatter_dims_to_operand_dims=layout.starts,
            index_vector_dim=layout.vector_axis,
        )

    with np.errstate(all="ignore"):
        expected = specified_scatter(layout, updates, NAMED_COMBINERS.get(combine, combine))
        arguments = layout.operand, layout.indices, updates
        assert_all_ways_give(expected, program, arguments, (layout, updates, combine))


@sweep(100)
@given(generators)
def test_scatter_follows_the_specification(rng):
    check_scatter(*random_scatter(rng))


def features(layout, updates, combine):
    """Which of the hard situations a scatter is in."""
    points = list(np.ndindex(updates.shape))
    landed = [point for point in points if layout.holds(layout.cell(point))]
    hits = Counter(map(layout.cell, landed))
    collides = max(hits.values(), default=0) > 1

    def windows(points):
        return {tuple(np.delete(point, layout.window)) for point in points}

    found = {
        "a window partly out of range": windows(landed) & windows(set(points) - set(landed)),
        "duplicates under replace": collides and combine == "replace",
        "duplicates under a custom combiner": collides and callable(combine),
        "duplicates of bool": collides and updates.dtype == bool,
        "NaN under minimum or maximum": combine in ("minimum", "maximum")
        and any(np.isnan(updates[point]) for point in landed),
        "empty updates": layout.operand.size and not points,
        "updates for an empty operand": points and not layout.operand.size,
        "batching axes out of order": landed and layout.index_batch != sorted(layout.index_batch),
        "a leading index_vector_dim": landed and layout.vector_axis == 0 < layout.indices.ndim - 1,
        "a virtual index_vector_dim": landed and layout.vector_axis == layout.indices.ndim,
        f"the largest {layout.indices.dtype}": landed
        and layout.window
        and np.iinfo(layout.indices.dtype).max in layout.indices,
    }
    return {feature for feature, holds in found.items() if holds}


@pytest.mark.bulk
@pytest.mark.parametrize(
    "feature",
    [
        "a window partly out of range",
        "duplicates under replace",
        "duplicates under a custom combiner",
        "duplicates of bool",
        "NaN under minimum or maximum",
        "empty updates",
        "updates for an empty operand",
        "batching axes out of order",
        "a leading index_vector_dim",
        "a virtual index_vector_dim",
        *(f"the largest {dtype}" for dtype in INDEX_DTYPES),
    ],
)
@settings(max_examples=3)
@given(rng=generators)
def test_scatter_in_each_hard_situation(feature, rng):
    """Left to chance, a short run would miss some of these."""
    scatters = (random_scatter(rng) for _ in range(5000))
    check_scatter(*next(scatter for scatter in scatters if feature in features(*scatter)))
