"""The merge lattice: which sets of operands can be present at one coordinate, and matter there.

    a + b           ab, a, b          either is enough
    a * b           ab                a alone gives 0, so that point is pruned
    (a + b) * c     abc, ac, bc
    a + 1           a, {}             the empty point: every coordinate must be visited

An op's points are every pairing of its operands' points, then the left's, then the right's.
Each point becomes one loop, in this order, which runs until one of its operands is used up.
The order follows the expression tree, so (x + a) + b and x + (a + b) have different loops.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from explorer.scalar.expr import Expr, Load, children, walk
from explorer.scalar.zeros import is_zero, without

Point = frozenset[Load]
NONE: Point = frozenset()


def _joined(left: list[Point], right: list[Point]) -> list[Point]:
    return list(dict.fromkeys([*(a | b for a in left for b in right), *left, *right]))


def _supersets_first(points: Iterable[Point]) -> list[Point]:
    """An operand that appears twice in the tree can put a point before one that contains it."""
    ordered: list[Point] = []
    for point in points:
        ordered.insert(
            next((n for n, other in enumerate(ordered) if other < point), len(ordered)), point
        )
    return ordered


def points(
    roots: Sequence[Expr], operands: Sequence[Load], matters: Callable[[Point], bool]
) -> list[Point]:
    """`operands` are the reads that are compressed along this loop. `matters` says whether the
    statement does anything at a point."""
    found: dict[Expr, list[Point]] = {}
    for node in walk(*roots):
        leaf = [frozenset([node])] if isinstance(node, Load) and node in operands else [NONE]
        parts = [found[child] for child in children(node)] or [leaf]
        candidates = dict.fromkeys([*reduce(_joined, parts), NONE])
        found[node] = [p for p in candidates if not is_zero(without(node, set(operands) - p))]
    whole = dict.fromkeys([*reduce(_joined, (found[root] for root in roots)), NONE])
    return _supersets_first(filter(matters, whole))


@dataclass(frozen=True)
class Lattice:
    """One loop's lattice, kept for notes and pictures."""

    nest: str
    loop: str
    points: tuple[tuple[str, ...], ...]
    """The operands of each point, in the order of the loops."""
    statements: tuple[str, ...]
    """What is computed at each point."""

    @property
    def loops(self) -> tuple[str, ...]:
        """One operand needs only a for-loop, unless a counter must fill the gaps between."""
        has_counter = () in self.points
        return tuple(
            f"{'while' if len(point) + has_counter > 1 else 'for'}({','.join(point) or self.loop})"
            for point in self.points
        )
