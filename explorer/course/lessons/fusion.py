"""Exercises for notebook 04: what fuses, and what it costs to store less."""

from typing import Any

import numpy as np

import explorer as ex
from explorer import course


@course.prediction(
    hints=[
        "Every reduction needs a nest. Then ask of each other op which rule could remove it.",
        "Rule 2 needs every loop of the reader in the subscript. Rule 3 needs each cell read "
        "once, in place, and a broadcast reads it many times.",
    ]
)
def nests() -> dict[str, int]:
    programs = {
        "np.exp(a.T).sum(axis=0)": lambda a, b: np.exp(a.T).sum(axis=0),
        "np.tanh(a @ b) * 2": lambda a, b: np.tanh(a @ b) * 2,
        "np.tanh(a) @ b": lambda a, b: np.tanh(a) @ b,
        "a - a.max()": lambda a, b: a - a.max(),
        "(np.exp(a) @ b).sum(axis=1)": lambda a, b: (np.exp(a) @ b).sum(axis=1),
    }
    a, b = np.ones((4, 3)), np.ones((3, 5))
    return {text: len(ex.lower(program, a, b).nests) for text, program in programs.items()}


@course.program(
    reference=lambda a, scale, b: (a * scale[:, None]) @ b,
    cases=course.arrays(lambda m, k, n: [(m, k), (m,), (k, n)], never_empty=["k"]),
    rules=[
        course.at_most(
            temporaries=0, flops=lambda a, scale, b: (2 * len(b) + 1) * len(a) * b.shape[1]
        )
    ],
    hints=[
        "Before the product, the scaling is read once for each j, so rule 2 declines.",
        "scale[i] does not depend on k, so it can come out of the sum. Then rule 3 applies.",
    ],
)
def scaled_product(a: Any, scale: Any, b: Any) -> Any:
    return (a @ b) * scale[:, None]


def softmax(x: Any) -> Any:
    peak = ex.name(x.max(axis=1, keepdims=True), "peak")
    e = ex.name(np.exp(x - peak), "e")
    total = ex.name(e.sum(axis=1, keepdims=True), "total")
    return ex.name(e / total, "y")


def _softmax() -> ex.Lowering:
    return ex.lower(softmax, ex.spec((6, 10), "float32"))


@course.schedule(
    start=_softmax,
    rules=[course.at_most(temporary_bytes=48, flops=300)],
    hints=[
        "No flop may be repeated, so inline is out. Which loop of y needs just one row of each?",
        'Several nests have a loop i, so say nest="y". Move peak, and its readers come along.',
    ],
)
def small_softmax(low: Any) -> Any:
    return low.compute_at("peak", "i", nest="y")


@course.schedule(
    start=_softmax,
    rules=[course.at_most(temporary_bytes=8, flops=420)],
    hints=[
        "Eight bytes are two floats. Which two values are too costly to compute again?",
        "e has two readers, so inlining it doubles its work. The rest is as in exercise 3.",
    ],
)
def tiny_softmax(low: Any) -> Any:
    return low.inline("e").compute_at("peak", "i")
