"""Exercises for notebook 04: what fuses, and what it costs to store less."""

from typing import Any

import numpy as np

import explorer as ex
from explorer import course

TO_ASK = {
    "np.exp(a.T).sum(axis=0)": "Does the transpose compute? How often does the sum read each exp?",
    "np.tanh(a @ b) * 2": "An epilogue may hold more than one op.",
    "np.tanh(a) @ b": "How many times does the product read each cell of np.tanh(a)?",
    "a - a.max()": "Can the first subtraction be done before the last element has been seen?",
    "(np.exp(a) @ b).sum(axis=1)": "Take each join in turn. Does the product read each exp once? "
    "And can a sum, with its own loop, be an epilogue?",
}


@course.prediction(
    nudge=lambda program, count: TO_ASK[program],
    hints=[
        "Each of these reductions needs a nest. Ask of each other op which rule could remove it.",
        "Rule 2 needs every loop of the reader in the subscript. Rule 3 needs each cell read "
        "once, and a broadcast reads it many times.",
    ],
)
def nests() -> dict[str, int]:
    """A temporary survives where a value is read many times, or where one reduction feeds another.
    You can see both from the subscripts alone."""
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
    cases=course.arrays(lambda m, k, n: [(m, k), (m,), (k, n)], never_empty=["m", "k", "n"]),
    rules=[
        course.at_most(
            temporaries=0, flops=lambda a, scale, b: (2 * len(b) + 1) * len(a) * b.shape[1]
        )
    ],
    hints=[
        "Before the product, the scaling is read once for each j, so rule 2 declines.",
        "Write one cell of the result as a sum over k. Which factor is the same in every term?",
    ],
)
def scaled_product(a: Any, scale: Any, b: Any) -> Any:
    """Outside the sum, the scaling is an epilogue. The rules follow the program as it is written,
    so how you write it still matters."""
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
        "Print your attempt's loops stage. Is any alloc still outside the loop over rows?",
        'Whatever reads a moved value comes along, so move the earliest one, with nest="y".',
    ],
)
def small_softmax(low: Any) -> Any:
    """Rows do not share any value, so one row of each temporary is enough, at no extra cost. The
    memory no longer grows with the number of rows."""
    return low.compute_at("peak", "i", nest="y")


@course.schedule(
    start=_softmax,
    rules=[course.at_most(temporary_bytes=8, flops=420)],
    hints=[
        "Eight bytes are two floats. Which two values are too costly to compute again?",
        "Even one row of e is 40 bytes. What does it cost to store none of it?",
        "Inline first. Then move what is left, as in exercise 3.",
    ],
)
def tiny_softmax(low: Any) -> Any:
    """You bought 40 bytes with 120 flops, by computing every exp twice. The memory is now the same
    for an input of any size."""
    return low.inline("e").compute_at("peak", "i")
