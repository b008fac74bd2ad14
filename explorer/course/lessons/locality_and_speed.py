"""Exercises for notebook 11. Each is judged on counts, and none on a clock."""

from collections.abc import Callable
from functools import cache
from itertools import combinations, permutations, product
from typing import Any

import numpy as np

import explorer as ex
from explorer import course
from explorer.course.cases import Case
from explorer.course.rules import Rule

ORDERS = ["".join(order) for order in permutations("ijk")]
REGISTERS = 32
WEAKNESSES = {
    "i": "Its innermost loop goes down a column of a",
    "k": "Its innermost loop goes down a column of b",
    "j": "Its accumulator is a whole matrix, which does not fit in the cache",
}
"""By the innermost loop. The best order is never too early, so "j" speaks only of kij."""


def _matrix(rows: int, columns: int) -> Any:
    return ex.spec((rows, columns), "float32")


@cache
def _misses(order: str) -> int:
    low = ex.lower(lambda a, b: a @ b, _matrix(16, 16), _matrix(16, 16))
    return low.reorder(*order).cost(cache=ex.Cache(256, 32)).cache_misses


def _misranked(ranking: Any) -> str | None:
    if not np.iterable(ranking) or sorted(map(str, ranking)) != ORDERS:
        return f"List each of {', '.join(ORDERS)} once, as strings"
    for early, late in combinations(ranking, 2):
        if _misses(early) > 1.1 * _misses(late):
            return (
                f"{early} misses {_misses(early):,} times, and you put a better order after it. "
                f"{WEAKNESSES[early[-1]]}"
            )
    return None


@course.example(
    fault=_misranked,
    hints=[
        "Look at the innermost loop first. Does it move along the rows of a and b, or down them?",
        "Two orders never go down a column in their innermost loop. With k outermost, the "
        "accumulator is a whole matrix. With i outermost it is one row.",
    ],
)
def ranking() -> Any:
    """The innermost loop matters most: the four orders that go down a column there
    miss at nearly every iteration."""
    return ["ikj", "kij", "ijk", "jik", "kji", "jki"]


def _registers(rows: int, vectors: int) -> int:
    return rows * vectors + vectors + 1


def _work_per_load(rows: int, vectors: int) -> float:
    return rows * vectors / (rows + vectors)


def _wasteful(tile: Any) -> str | None:
    tiles = list(product(range(1, REGISTERS + 1), repeat=2))
    if not np.iterable(tile) or tuple(tile) not in tiles:
        return f"A tile is (rows, vectors), two whole numbers from 1 to {REGISTERS}"
    if _registers(*tile) > REGISTERS:
        return f"That tile needs {_registers(*tile)} registers, and there are {REGISTERS}"
    best = max(_work_per_load(*other) for other in tiles if _registers(*other) <= REGISTERS)
    if _work_per_load(*tile) < best:
        return f"It fits, with {_work_per_load(*tile):.2f} multiply-adds a load, but one does more"
    return None


@course.example(
    fault=_wasteful,
    hints=[
        "A step of k makes rows + vectors loads, for rows * vectors multiply-adds.",
        "For a given area, a square has the shortest sides. Which is the largest that fits?",
    ],
)
def best_tile() -> Any:
    """A tile's work grows with its area and its loads with its sides, so the best
    is as square and as large as the registers allow."""
    return 5, 5


@course.schedule(
    start=lambda: ex.lower(lambda a, b: a @ b, _matrix(8, 32), _matrix(32, 64)),
    rules=[course.at_most(cache_misses=260, temporary_bytes=0)],
    hints=[
        "b is twice the size of the cache, so every row of a fetches all of it again.",
        "Use a part of b for every row of a before you move on. A part should be whole lines, "
        "and a line holds 16 floats.",
    ],
)
def blocked(low: Any) -> Any:
    """Each line of b is now used for every row of a while it is in the cache. That
    was enough because a is small, and can stay there throughout."""
    return low.split("j", 16).reorder("j_o", "i", "k", "j_i")


def _misses_at_most(budget: int, cache: ex.Cache, why: Callable[[ex.Lowering], str]) -> Rule:
    """A budget whose complaint ends with the likeliest cause."""

    def rule(low: ex.Lowering, case: Case) -> str | None:
        misses = low.cost(*case, cache=cache).cache_misses
        if misses <= budget:
            return None
        return f"it misses {misses:,} times, and the budget is {budget}. {why(low)}"

    return rule


def _why_conflicts(low: ex.Lowering) -> str:
    copies = low.cost().copied / (32 * 64)
    if copies < 1:
        return "It reads b where it lies, so the lines of a column crowd into a few sets"
    if copies >= 2:
        return f"It copies enough to fill b {copies:.0f} times, and once should do"
    return (
        "A panel must fit in the cache. It is also copied in the order of the loops that read it, "
        "so see whether those go along the rows of b"
    )


@course.schedule(
    start=lambda: ex.lower(lambda a, b: a @ b, _matrix(8, 32), _matrix(32, 64)),
    rules=[
        _misses_at_most(400, ex.Cache(4096, 64, ways=4), _why_conflicts),
        course.at_most(temporary_bytes=2048, accumulator_bytes=64),
    ],
    hints=[
        "Rows of b are 4 lines apart, so a panel of 16 columns can use only 4 of the 16 sets.",
        "Copy each panel once, before the rows of a use it. The copy is made in the order of the "
        "loops that read it, so those should go along the rows of b.",
    ],
)
def unconflicted(low: Any) -> Any:
    """An order decides when a line is used, and packing changes where it lies.
    Conflict misses come from where, so here you needed both."""
    return low.split("j", 16).reorder("j_o", "i", "k", "j_i").pack("b", "j_o")


def _why_little_reuse(low: ex.Lowering) -> str:
    cells = low.cost().accumulator_bytes // 4
    if cells == 1:
        return "It finishes one sum at a time, so it goes down a column of b for each"
    return (
        f"It has {cells} sums under way at once. They must fit in the cache with room to spare, "
        "and share both their rows of a and their columns of b"
    )


@course.schedule(
    start=lambda: ex.lower(lambda a, b: a @ b, _matrix(16, 16), _matrix(16, 16)),
    rules=[
        _misses_at_most(600, ex.Cache(256, 16), _why_little_reuse),
        course.at_most(temporary_bytes=0),
    ],
    hints=[
        "A tile of r rows and c columns needs r numbers of a and c of b at each step of k, and "
        "does r * c multiply-adds with them.",
        "Tile i and j, and move k outside the two loops within a tile. Its accumulators, a line "
        "for each of its rows of a, and its part of a row of b must fit in 16 lines.",
    ],
)
def both_ways(low: Any) -> Any:
    """This is the register tile again, one level up. A BLAS nests such tiles, with
    one for each level of the memory."""
    return low.tile("i", "j", 4, 8).reorder("k", "i_i", "j_i")
