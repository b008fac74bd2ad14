"""What the inputs so far have shown, and what they have not.

Agreeing with NumPy proves little if every value was 0, or if `x > 5` was never true. So each op has
a few things that some input should make it do, and an input is worth checking if it does a new one.

    y = np.where(x > 5, x * 2, x)        greater0 is true; is false; compares two equal values
                                         multiply0 and where0 are finite and not 0

A maximum keeps one cell and forgets the rest. So what an op did before one counts only if the
results change when the cells in which it did so are nudged.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from explorer.checking.values import BEYOND_EXP
from explorer.core.index.arithmetic import Sizes
from explorer.core.scalar.expr import Apply, Array, walk
from explorer.core.signature import Call, Tensor
from explorer.errors import ExplorerError
from explorer.graph.ir import Graph, Node
from explorer.runtime.running import is_open_ended
from explorer.structured.ir import Nest, tensors_read
from explorer.structured.regions import Flow, executed, regions

Test = Callable[..., Any]
"""A test of each cell, given an op's value and perhaps its operands. One true cell passes it."""

IS_ORDINARY: dict[str, Test] = {"a finite number other than 0": lambda y: np.isfinite(y) & (y != 0)}
IS_BOTH: dict[str, Test] = {"true": lambda y: y, "false": np.logical_not}
TAKES_EACH: dict[str, Test] = {
    "its first operand alone": lambda y, a, b: (y == a) & (a != b),
    "its second operand alone": lambda y, a, b: (y == b) & (a != b),
}
CHOICES: dict[str, dict[str, Test]] = {
    **dict.fromkeys(("maximum", "minimum", "fmax", "fmin"), TAKES_EACH),
    "clip": {
        "held at its first limit": lambda y, x, *ends: not ends or (y == ends[0]) & (y != x),
        "held at its last limit": lambda y, x, *ends: not ends or (y == ends[-1]) & (y != x),
    },
}
TIES: dict[str, Test] = {"a tie": lambda y, a, b: a == b}
PICKS = ("max", "min", "top_k")
NUDGES = 16
"""The most goals to confirm by nudging for one input. Each takes a run of the whole graph."""
ORDERINGS = ("less", "less_equal", "greater", "greater_equal")


@dataclass(frozen=True)
class Goal:
    tensor: str
    outcome: str
    test: Test = field(compare=False)
    subject: str = ""
    """What a warning calls the tensor. If this is empty, missing the goal gives no warning."""
    takes_operands: bool = False
    is_of_an_input: bool = False
    is_of_a_result: bool = False

    @property
    def text(self) -> str:
        return f"{self.subject} was never {self.outcome}"

    def cells(self, *values: Any) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.test(*values))


class Coverage:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.behind_picks = _behind_picks(graph)
        self.goals = [*self._of_results(), *self._of_nodes()]
        self.goals += [goal for x in graph.signature.inputs for goal in _of_an_input(x)]
        self.unseen = set(self.goals)

    @property
    def first_gap(self) -> Goal | None:
        return next((goal for goal in self.goals if goal.subject and goal in self.unseen), None)

    @property
    def barely_seen(self) -> str:
        """Name a computed float that reaches the results only through bools or integers, if any.

        A small fault in such a value seldom flips a comparison, so it could go unnoticed.
        """
        tensors, sources = self.graph.tensors, _sources(self.graph)
        floats = {name for name, tensor in tensors.items() if tensor.dtype.kind in "fc"}
        shown = _reached({x: sources.get(x, ()) for x in floats}, self.graph.results)
        hidden = (floats & ancestors(self.graph, self.graph.results) & _varying(self.graph)) - shown
        computed = (
            node
            for node in self.graph.nodes
            if node.name in hidden and any(map(_computes, node.nests))
        )
        return next((f"{node.name} ({node.origin.place})" for node in computed), "")

    def _of_results(self) -> Iterable[Goal]:
        varying, tensors = _varying(self.graph), self.graph.tensors
        several = len(self.graph.results) > 1
        for n, name in enumerate(self.graph.results):
            if name in varying and 0 not in tensors[name].shape:
                subject = f"result {n}" if several else "the result"
                for outcome, test in _tests_of(tensors[name]).items():
                    yield Goal(name, outcome, test, subject, is_of_a_result=True)

    def _of_nodes(self) -> Iterable[Goal]:
        needed = ancestors(self.graph, self.graph.results) & _varying(self.graph)
        # Before its first trip, the test of a while-loop is often true for any input.
        tested = {
            x for loop in regions(self.graph.body) if loop.flow is Flow.WHILE for x in loop.tested
        }
        needed -= {x for node in self.graph.nodes if node.name in tested for x in node.operands}
        for node in self.graph.nodes:
            if node.name not in needed or node.kind == "carry" or 0 in node.result.shape:
                continue
            subject = f"{node.name} ({node.origin.place})"
            where = " in a cell that reached a result" if node.name in self.behind_picks else ""
            for outcome, test in _tests_of(node.result).items():
                yield Goal(node.name, outcome + where, test, subject)
            for outcome, test in CHOICES.get(node.kind, {}).items():
                yield Goal(node.name, outcome + where, test, subject, takes_operands=True)
            for outcome, test in TIES.items() if node.kind in ORDERINGS else ():
                yield Goal(node.name, outcome, test, takes_operands=True)

    def seen_on(self, call: Call, results: Sequence[Any], can_watch: bool) -> set[Goal]:
        """The unseen goals that this input meets.

        Without `can_watch`, as for a long run, only the inputs and results are looked at, and the
        goals of the ops between are taken as met.
        """
        known = {**call.arrays, **dict(zip(self.graph.results, results, strict=False))}
        outer = {goal for goal in self.unseen if goal.is_of_an_input or goal.is_of_a_result}
        seen = {goal for goal in outer if goal.cells(self._value(goal, call, known)).any()}
        cells = max((x.size for x in call.arrays.values()), default=0)
        if any(_hides_its_history(np.asarray(x), cells) for x in results):
            return seen
        inner = self.unseen - outer
        return seen | (self._watched(call, inner) if can_watch and inner else inner)

    @staticmethod
    def _value(goal: Goal, call: Call, known: Mapping[str, Any]) -> Array:
        return np.asarray((call.arrays if goal.is_of_an_input else known)[goal.tensor])

    def _watched(self, call: Call, goals: Iterable[Goal]) -> set[Goal]:
        """Evaluate the graph op by op on this input, and return those of the goals that are met.

        If the input is not all finite, orderings such as < and choices such as maximum do not
        count: an infinity can pass a test and then hide what was done with it.
        """
        is_finite = all(np.isfinite(x).all() for x in call.arrays.values())
        waiting: dict[str, list[Goal]] = {}
        for goal in goals:
            waiting.setdefault(goal.tensor, []).append(goal)
        arrays, seen = {**self.graph.constants, **call.arrays}, set()
        with suppress(ExplorerError):
            for node, sizes in executed(self.graph.body, arrays, call.sizes):
                value = arrays[node.name] = node.evaluate(arrays, sizes)
                if is_finite or not (node.kind in ORDERINGS or node.kind in CHOICES):
                    seen |= {
                        goal
                        for goal in waiting.get(node.name, ())
                        if goal not in seen and _cells(goal, node, value, arrays, sizes).any()
                    }
            doubtful = [
                x for x in self.goals if x in seen and x.subject and x.tensor in self.behind_picks
            ]
            seen -= {x for x in doubtful[:NUDGES] if not self._shows(x, call, arrays)}
        return seen

    def _shows(self, goal: Goal, call: Call, honest: Mapping[str, Array]) -> bool:
        """Whether a small fault in the cells that meet the goal would change a result."""
        arrays = {**self.graph.constants, **call.arrays}
        for node, sizes in executed(self.graph.body, arrays, call.sizes):
            value = node.evaluate(arrays, sizes)
            if node.name == goal.tensor:
                value = np.where(_cells(goal, node, value, arrays, sizes), _nudged(value), value)
            arrays[node.name] = value
        results = self.graph.results
        return not all(np.array_equal(arrays[x], honest[x], equal_nan=True) for x in results)


def _nudged(value: Array) -> Array:
    with np.errstate(all="ignore"):
        if value.dtype.kind in "fc":
            return value * 1.001
        return ~value if value.dtype.kind == "b" else value + 1


def _behind_picks(graph: Graph) -> set[str]:
    """The values that reach a result only through a maximum or a minimum."""
    if is_open_ended(graph):  # Once nudged, its loops might never end.
        return set()
    picks = {node.name for node in graph.nodes if node.kind in PICKS}
    sources = {name: made_from for name, made_from in _sources(graph).items() if name not in picks}
    return ancestors(graph, graph.results) - _reached(sources, graph.results)


def _hides_its_history(result: Array, input_cells: int) -> bool:
    """Whether the result would look the same whatever had happened on the way to it.

    NaN and infinity absorb any number. So does 0 in a product of many cells.
    """
    is_reduced = result.size < input_cells and result.dtype.kind != "b"
    shows = np.isfinite(result) & (result != 0) if is_reduced else np.isfinite(result)
    return bool(result.size) and not shows.any()


def _cells(
    goal: Goal, node: Node, value: Array, arrays: Mapping[str, Array], sizes: Sizes
) -> Array:
    """A mask of the cells in which the node's value meets the goal."""
    if not goal.takes_operands:
        return goal.cells(value)
    asking = replace(node, function=lambda *operands: goal.cells(value, *operands), options={})
    return np.asarray(asking.call(arrays, sizes))


def _computes(nest: Nest) -> bool:
    """Whether the nest applies any scalar op, and does not just move values about."""
    return any(isinstance(x, Apply) for x in walk(*nest.expressions))


def _tests_of(tensor: Tensor) -> dict[str, Test]:
    return IS_BOTH if tensor.dtype.kind == "b" else IS_ORDINARY


def _of_an_input(tensor: Tensor) -> list[Goal]:
    """A goal for each special value that this input should hold at some time, such as NaN.

    They are separate goals because a small array has no room for them all at once.
    """
    tests: dict[str, Test] = {}
    if tensor.dtype.kind == "f":
        tests = {str(v): lambda x, v=v: x == v for v in (*BEYOND_EXP, np.inf, -np.inf)}
        tests["nan"] = np.isnan
    elif tensor.dtype.kind == "i":
        tests = {"negative": lambda x: x < 0}
    return [Goal(tensor.name, *pair, is_of_an_input=True) for pair in tests.items()]


def _sources(graph: Graph) -> dict[str, list[str]]:
    """The names of the values that each value is computed from. Run-time checks do not count."""
    sources = {
        node.name: [name for nest in node.nests for name in tensors_read(nest)]
        for node in graph.nodes
    }
    for region in regions(graph.body):
        for name, following in region.carried.items():
            sources.setdefault(name, []).extend([following, *region.tested])
    return sources


def _reached(edges: Mapping[str, Sequence[str]], starts: Iterable[str]) -> set[str]:
    found, waiting = set(), list(starts)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting.extend(edges.get(name, ()))
    return found


def ancestors(graph: Graph, names: Iterable[str]) -> set[str]:
    """These values, and all that they are made from."""
    return _reached(_sources(graph), names)


def _varying(graph: Graph) -> set[str]:
    """The values that depend on an argument."""
    users: dict[str, list[str]] = {}
    for name, sources in _sources(graph).items():
        for source in sources:
            users.setdefault(source, []).append(name)
    return _reached(users, (tensor.name for tensor in graph.signature.inputs))
