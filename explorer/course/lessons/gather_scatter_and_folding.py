"""Exercises for notebook 05: subscripts that come from data."""

from typing import Any

import numpy as np

import explorer as ex
from explorer import course

INDICES: list[list[int]] = [[0], [1], [1, 0], [1, 1], [2, 0, 2], [4, 1, 4, 4, 0, 1, 3], []]


@course.program(
    reference=lambda bins, weights: np.bincount(bins, weights, minlength=5).astype(float),
    cases=[
        (np.array(bins, np.int64), scale * np.arange(1.0, len(bins) + 1))
        for bins in INDICES
        for scale in (10, -1, np.nan)
    ],
    rules=[course.at_most(iterations=lambda bins, weights: 5 + len(bins))],
    hints=[
        "Start from np.zeros(5), and loop over the weights, not over the bins of the result.",
        "ex.scatter_along replaces by default, so the last weight in a bin would win.",
    ],
)
def histogram(bins: Any, weights: Any) -> Any:
    return ex.scatter_along(np.zeros(5), bins, weights, axis=0, combine="add")


def _folds(starts: list[int], constant_updates: bool = True) -> bool:
    def windows(updates: Any) -> Any:
        return ex.scatter(
            np.zeros(4),
            np.array(starts),
            np.ones((2, 2)) if constant_updates else updates,
            update_window_dims=[1],
            scatter_dims_to_operand_dims=[0],
            index_vector_dim=1,
        )

    return not ex.lower(windows, np.ones((2, 2))).nests


@course.prediction(
    hints=[
        "A fold needs every input to be constant, and every single update to land in range.",
        "A window that starts at s writes s and s + 1. A collision is not out of range.",
    ]
)
def folds() -> dict[str, bool]:
    return {
        "starts 0 and 2": _folds([0, 2]),
        "starts 1 and 1": _folds([1, 1]),
        "starts 0 and 3": _folds([0, 3]),
        "starts -1 and 2": _folds([-1, 2]),
        "starts 0 and 2, updates from an argument": _folds([0, 2], constant_updates=False),
    }


def _add_columns_one_by_one(x: Any, columns: Any, updates: Any) -> Any:
    for column, update in zip(columns, updates.T, strict=True):
        if 0 <= column < x.shape[1]:
            x[:, column] += update
    return x


@course.program(
    reference=_add_columns_one_by_one,
    cases=[
        (
            np.arange(1.0, m * n + 1).reshape(m, n),
            np.array(columns, np.int64),
            10 * np.arange(1.0, m * len(columns) + 1).reshape(m, len(columns)),
        )
        for m, n in [(1, 2), (2, 2), (2, 3), (3, 5)]
        for columns in (*INDICES, [-1, 0])
    ],
    rules=[course.only("scatter")],
    hints=[
        "Each index names a place on axis 1 of x. Each window is a column: it runs along axis 0.",
        "Axis 0 of the updates is the window. Axis 1 of x has no window axis, so it is inserted.",
    ],
)
def add_columns(x: Any, columns: Any, updates: Any) -> Any:
    return ex.scatter(
        x,
        columns,
        updates,
        combine="add",
        update_window_dims=[0],
        inserted_window_dims=[1],
        scatter_dims_to_operand_dims=[1],
        index_vector_dim=1,
    )
