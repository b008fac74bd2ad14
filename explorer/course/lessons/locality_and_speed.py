"""Exercises for notebook 11. Each is judged on counts, and none on a clock."""

from functools import cache
from itertools import combinations, permutations, product
from typing import Any

import explorer as ex
from explorer import course
from explorer.course.cases import Case

ORDERS = ["".join(order) for order in permutations("ijk")]
REGISTERS = 32


def _matrix(rows: int, columns: int) -> Any:
    return ex.spec((rows, columns), "float32")


@cache
def _misses(order: str) -> int:
    low = ex.lower(lambda a, b: a @ b, _matrix(16, 16), _matrix(16, 16))
    return low.reorder(*order).cost(cache=ex.Cache(256, 32)).cache_misses


def _misranked(ranking: Any) -> str | None:
    if sorted(ranking) != ORDERS:
        return f"List each of {', '.join(ORDERS)} once"
    for early, late in combinations(ranking, 2):
        if _misses(early) > 1.1 * _misses(late):
            return f"{early} misses {_misses(early):,} times, and you put a better order after it"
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
    return ["ikj", "kij", "ijk", "jik", "kji", "jki"]


def _registers(rows: int, vectors: int) -> int:
    return rows * vectors + vectors + 1


def _work_per_load(rows: int, vectors: int) -> float:
    return rows * vectors / (rows + vectors)


def _wasteful(tile: Any) -> str | None:
    tiles = list(product(range(1, REGISTERS + 1), repeat=2))
    if tuple(tile) not in tiles:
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
    return low.split("j", 16).reorder("j_o", "i", "k", "j_i")


def _few_conflicts(low: ex.Lowering, case: Case) -> str | None:
    misses = low.cost(*case, cache=ex.Cache(4096, 64, ways=4)).cache_misses
    return f"it misses {misses:,} times, and the budget is 400" if misses > 400 else None


@course.schedule(
    start=lambda: ex.lower(lambda a, b: a @ b, _matrix(8, 32), _matrix(32, 64)),
    rules=[_few_conflicts, course.at_most(temporary_bytes=2048, accumulator_bytes=64)],
    hints=[
        "Rows of b are 4 lines apart, so a panel of 16 columns can use only 4 of the 16 sets.",
        "Copy each panel once, before the rows of a use it. The copy is made in the order of the "
        "loops that read it, so those should go along the rows of b.",
    ],
)
def unconflicted(low: Any) -> Any:
    return low.split("j", 16).reorder("j_o", "i", "k", "j_i").pack("b", "j_o")
