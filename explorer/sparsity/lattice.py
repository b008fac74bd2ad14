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

from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass
from functools import reduce

from explorer.core.scalar.expr import Expr, Load, children, walk
from explorer.core.scalar.zeros import is_zero, without

Point = frozenset[Load]
NONE: Point = frozenset()


def _joined(left: list[Point], right: list[Point]) -> list[Point]:
    """Every pairing of a left point with a right one, then the left's, then the right's."""
    return list(dict.fromkeys([*(a | b for a in left for b in right), *left, *right]))


def _candidates(parts: list[list[Point]]) -> list[Point]:
    """The points of all the parts, joined, and the empty point."""
    joined = reduce(_joined, parts) if parts else []
    return list(dict.fromkeys([*joined, NONE]))


def _supersets_first(points: Iterable[Point]) -> list[Point]:
    """Reorder the points so that each comes before its subsets.

    An operand that appears twice in the tree can put a point before one that contains it.
    """
    ordered: list[Point] = []
    for point in points:
        subsets = [place for place, other in enumerate(ordered) if other < point]
        ordered.insert(subsets[0] if subsets else len(ordered), point)
    return ordered


def points(
    roots: Sequence[Expr], operands: Sequence[Load], matters: Callable[[Point], bool]
) -> list[Point]:
    """The lattice of a statement, built from the leaves of its expressions up.

    `operands` are the reads that are compressed along this loop. `matters` says whether the
    statement does anything at a point.
    """
    found: dict[Expr, list[Point]] = {}
    for node in walk(*roots):
        if isinstance(node, Load) and node in operands:
            candidates = [frozenset([node]), NONE]
        else:
            candidates = _candidates([found[child] for child in children(node)])
        # A point is pruned if the node is 0 without the operands that the point lacks.
        found[node] = [p for p in candidates if not is_zero(without(node, set(operands) - p))]
    return _supersets_first(filter(matters, _candidates([found[root] for root in roots])))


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
        """The loop for each point as text, such as "while(a,b)" or "for(a)".

        One operand needs only a for-loop, unless a counter must visit the gaps between its entries.
        """
        has_counter = () in self.points

        def loop(point: tuple[str, ...]) -> str:
            kind = "while" if needs_while(point, has_counter) else "for"
            return f"{kind}({','.join(point) or self.loop})"

        return tuple(map(loop, self.points))


def needs_while(point: Sized, has_counter: bool) -> bool:
    """Whether a point needs a while-loop: it merges several operands, or one with a counter."""
    return len(point) > 1 or (len(point) == 1 and has_counter)


@dataclass(frozen=True)
class LatticePoint:
    """What a loop of the loop IR walks: one point of the lattice of one index."""

    loop: str
    operands: tuple[str, ...]
