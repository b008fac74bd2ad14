"""Exercises for notebook 9: see why a copy stays, and remove it."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np

import explorer as ex
from explorer import course
from explorer.api.lowering import compilation_of
from explorer.course.cases import Case
from explorer.course.rules import Rule

VECTORS = [(np.arange(1.0, n + 1) ** 2,) for n in (2, 3, 4, 7, 8)]


def _and_why(budget: Rule) -> Rule:
    """A budget whose complaint ends with why each copy stays, or else with what is stored."""

    def rule(low: ex.Lowering, case: Case) -> str | None:
        program, complaint = compilation_of(low).plan.buffered, budget(low, case)
        reasons = [f"The copy {x.name} stays, because {x.reason}" for x in program.memory.copies]
        stored = dict.fromkeys(name for nest in low.nests for name, _ in nest.writes if name != "x")
        reasons = reasons or [f"{name} has a buffer of its own" for name in stored]
        return complaint and ". ".join([complaint, *reasons])

    return rule


def _about_copies(question: str, answer: Any) -> str | None:
    if question == "x - x.max()":
        return "The maximum is a nest of its own. Is anything overwritten before it has finished?"
    if question in ("x - x[0]", "x - x[-1]"):
        return "Every trip reads that one cell afresh. Which trip overwrites it?"
    if question == "x * x + 1":
        return "Which cells does trip i read, and has any of them been written by then?"
    return "List the cell that each of the three trips reads, and the one that it writes."


@course.prediction(
    nudge=_about_copies,
    hints=[
        "Write out the loop, with i counting up. Does a trip read a cell that an earlier one "
        "wrote? A trip may read the cell that it is about to write.",
        "x[0] is the first cell to be overwritten, and x[-1] the last. A reduction is finished "
        "before the nest that uses it starts.",
    ],
)
def needs_copy() -> dict[str, bool]:
    """Reading the array that you overwrite is harmless. A copy is needed only when
    a cell is read after it was written."""
    functions = {
        "x * x + 1": lambda x: x * x + 1,
        "x - x[0]": lambda x: x - x[0],
        "x - x[-1]": lambda x: x - x[-1],
        "x - x.max()": lambda x: x - x.max(),
        "ex.update(x, np.s_[:3], x[::2] * 2)": lambda x: ex.update(x, np.s_[:3], x[::2] * 2),
        "ex.update(x, np.s_[::2], x[:3] * 2)": lambda x: ex.update(x, np.s_[::2], x[:3] * 2),
    }
    return {
        text: ex.lower(function, np.ones(6), donate=(0,)).cost().copied > 0
        for text, function in functions.items()
    }


@course.program(
    reference=lambda x: x * (np.arange(len(x)) % 2) / x.sum(),
    cases=VECTORS,
    donate=(0,),
    rules=[_and_why(course.at_most(copied=0, temporary_bytes=8))],
    hints=[
        "The update can consume x only if it is the last to use it. What uses x afterwards?",
        "The pass keeps your lines in their order, and a sum takes almost no room to keep.",
    ],
)
def odd_shares(x: Any) -> Any:
    """An update is free when it is the last use of the old array, so the order of
    two lines can decide whether a whole array is copied."""
    total = x.sum()
    odd = ex.update(x, np.s_[::2], 0)
    return odd / total


@course.program(
    reference=lambda x: np.concatenate([x[:1], 2 * x[:-1]]),
    cases=VECTORS,
    donate=(0,),
    rules=[_and_why(course.at_most(copied=0, temporary_bytes=0))],
    hints=[
        "Going up, each trip overwrites the cell that the next one reads. What about going down?",
        "The loop follows the slice that is written. np.s_[:0:-1] is the same cells as "
        "np.s_[1:], from the last to the first. The value must be turned round to match.",
    ],
)
def shift_right(x: Any) -> Any:
    """C's memmove does the same: when the two ranges overlap, it goes in the
    direction that reads each cell before it is overwritten."""
    return ex.update(x, np.s_[:0:-1], x[-2::-1] * 2)


def _is_right_in_place(index: Sequence[int], order: Sequence[int]) -> bool:
    x = list(range(len(index)))
    for i in order:
        x[i] = x[index[i]]
    return x == list(index)


def _why_no_copy(answer: Any) -> str | None:
    is_list = np.iterable(answer) and len(list(answer)) == 4
    if not is_list or not all(isinstance(n, int | np.integer) and 0 <= n < 4 for n in answer):
        return "The answer must be a list of four integers, each from 0 to 3"
    index = [int(n) for n in answer]
    for order in permutations(range(4)):
        if _is_right_in_place(index, order):
            return f"That needs no copy: it comes out right if i takes the order {list(order)}"
    if len(set(index)) == 4:
        return "That needs a copy, but it is a permutation. Make some number appear twice"
    for i, source in enumerate(index):
        if source != i and index[source] == i:
            return f"That needs a copy, but only because cells {i} and {source} trade places"
    return None


@course.example(
    fault=_why_no_copy,
    hints=[
        "Trip i must run before trip index[i], which overwrites what it reads. Draw an arrow "
        "for each such demand. When can no order meet them all?",
        "When the arrows go round in a circle. Make one of three cells, and let the fourth "
        "read from any of them.",
    ],
)
def tangle() -> list[int]:
    """Only a cycle needs a copy. But the compiler cannot see an index that is data,
    so it has to allow for one."""
    return [1, 2, 0, 0]


@course.program(
    reference=lambda x: x + x[::-1],
    cases=VECTORS,
    donate=(0,),
    rules=[_and_why(course.at_most(temporary_bytes=0))],
    hints=[
        "The result reads the same in both directions. How much of it must be computed?",
        "Use two updates. The first fills the left half, and the middle cell if there is one. "
        "The second mirrors the left half of that array into its right half.",
    ],
)
def mirror_sum(x: Any) -> Any:
    """You used the fact that the result is symmetric. The pass only moves values
    about, so a saving that needs algebra is left to you."""
    half = (len(x) + 1) // 2
    y = ex.update(x, np.s_[:half], x[:half] + x[::-1][:half])
    return ex.update(y, np.s_[half:], y[::-1][half:])
