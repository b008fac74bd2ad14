"""Branches on data. Both arms are traced, and a variable that they leave different is carried.

    if x[i] > best:              best_2 = carry(best)
        best = x[i]              if greater0:
                                     next best_2 = x[i]

An arm runs only if its test holds, so `i < n and x[i] > 0` never reads past the end. A conditional
expression whose arms are harmless arithmetic needs no branch, and becomes np.where.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import CellType
from typing import Any, NoReturn

import numpy as np

from explorer.core.index.arithmetic import counters_in
from explorer.core.index.notation import shape_text
from explorer.core.signature import Tensor
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.aliasing import Doubt, refuse_plain_target
from explorer.graph.build import tensor_of
from explorer.graph.dependence import test_of
from explorer.graph.elements import Element
from explorer.graph.integers import SymbolicInt
from explorer.graph.ir import Node
from explorer.graph.regions import Arm, RegionBuilder
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer
from explorer.graph.trees import Path, leaves, mapped, skeleton
from explorer.source.arrays import require_traced
from explorer.source.choices import ATTEMPT, Construct
from explorer.source.objects import Snapshot, note_copied
from explorer.source.variables import (
    UNSET,
    ValueType,
    Variables,
    described,
    is_same_object,
    joined,
    joined_span,
    kind_of,
    shown,
)
from explorer.structured.conditions import claim_of, negation
from explorer.structured.regions import Flow

Body = Callable[[], Any]
VALUE = "the value"


def truth(value: Any) -> Any:
    """The truth of a value, as `if` sees it: True or False, or else a traced bool of rank 0."""
    if isinstance(value, SymbolicInt):
        return value != 0
    if isinstance(value, Element):
        return value if value.dtype.kind == "b" else value != 0
    if not isinstance(value, Tracer):
        return bool(value)
    if any(extent != 1 for extent in value.extents):
        raise ShapeError(
            f"An array of shape {shape_text(value.extents)} is neither true nor false.",
            "Test .any() or .all() of it, or choose cell by cell with np.where.",
        )
    _fix_if_a_flag(value)
    number = value[(0,) * value.ndim] if value.ndim else value
    return Tracer((number if number.dtype.kind == "b" else number != 0).tensor, weak=True)


def _fix_if_a_flag(value: Tracer) -> None:
    """If the value is a bool argument, have it fixed, so that only the arm it picks is traced."""
    trace = recording.current()
    if value.dtype.kind == "b" and value.place.tensor.name in trace.numbers:
        bool(value)


def negated(flag: Any) -> Any:
    if isinstance(flag, bool):
        return not flag
    opposite = np.logical_not(flag)
    return opposite if isinstance(opposite, Element) else Tracer(opposite.tensor, weak=True)


def branch(site: Construct, flag: Any, then: Body, otherwise: Body) -> None:
    if isinstance(flag, Tracer):
        guarded(site, Variables(site, then), flag, (then, otherwise), (then, otherwise))
    else:
        (then if flag else otherwise)()


def guarded(
    site: Construct, variables: Variables, flag: Tracer, arms: Sequence[Body], bodies: Sequence[Any]
) -> None:
    """Trace both arms of a branch on `flag`, and set the variables to the merged values.

    `bodies` are the learner's functions that the arms run, which are watched for side effects.
    """
    before = variables.all()

    def outcome(arm: Body) -> Body:
        def run() -> dict[str, Any]:
            variables.reset(before)
            arm()
            return {name: variables[name] for name in site.handed_on}

        return run

    handed_on = {name: before[name] for name in site.handed_on}
    fork = Fork(flag, handed_on, list(map(outcome, arms)), bodies, list(variables.cells.values()))
    variables.reset(fork.merged())


def choose(flag: Any, then: Body, otherwise: Body) -> Any:
    if isinstance(flag, Element):
        return np.where(flag, then(), otherwise())
    if not isinstance(flag, Tracer):
        return (then if flag else otherwise)()
    arms = [lambda: {VALUE: then()}, lambda: {VALUE: otherwise()}]
    fork = Fork(flag, {VALUE: UNSET}, arms, (then, otherwise), [])
    return fork.selected() if fork.can_select else fork.merged()[VALUE]


def both(first: Any, second: Body) -> Any:
    return choose(truth(first), second, lambda: False if _is_flag(first) else first)


def either(first: Any, second: Body) -> Any:
    return choose(truth(first), lambda: True if _is_flag(first) else first, second)


def _is_flag(value: Any) -> bool:
    return isinstance(value, Tracer) and value.weak and value.dtype.kind == "b"


def select(flag: Tracer, a: Any, b: Any, kind: ValueType) -> Tracer:
    """`a if flag else b` for two numbers, converted to `kind` and computed without a branch."""
    x, y = (Tracer(kind.converted(value)) for value in (a, b))
    if kind.dtype.kind == "b" and (b is False or a is True):
        chosen = np.logical_and(flag, x) if b is False else np.logical_or(flag, y)
    else:
        chosen = np.where(flag, x, y)
    return _with_span(kind.of(tensor_of(chosen).tensor), [a, b])


def _with_span(number: Tracer, values: Sequence[Any]) -> Tracer:
    if number.weak and (span := joined_span(values)):
        number.recorded_in.spans[number.tensor.name] = span
    return number


def require_no_change(snapshot: Snapshot, otherwise: Callable[[str], None]) -> None:
    if change := snapshot.first_change():
        name, thing = change
        if isinstance(thing, np.ndarray):
            refuse_plain_target(thing)
        otherwise(shown(name) or f"a {type(thing).__name__}")


@dataclass(frozen=True)
class Seen:
    """A variable's value at one moment.

    An array may be written to afterwards, so its tensor and its count of writes are saved too.
    """

    value: Any
    tensor: Tensor | None = None
    writes: int = 0

    @classmethod
    def of(cls, value: Any) -> Seen:
        is_array = isinstance(value, Tracer) and not value.is_number
        return cls(value, value.tensor, len(value.memory.writes)) if is_array else cls(value)

    def as_a(self, kind: ValueType) -> Tensor:
        return kind.converted(self.value if self.tensor is None else Tracer(self.tensor))


def _seen(values: Mapping[str, Any]) -> dict[Path, Seen]:
    return {path: Seen.of(value) for path, value in leaves(dict(values)).items()}


class Fork:
    """Traces both arms of a branch, and then merges their values or selects between them.

    Each arm is a function that returns a dict of the values that it leaves, by name.
    """

    def __init__(
        self,
        flag: Tracer,
        before: dict[str, Any],
        arms: Sequence[Body],
        bodies: Sequence[Any],
        own: Sequence[CellType],
    ) -> None:
        self.flag, self.before = flag, _seen(before)
        self.region = RegionBuilder()
        self.values: list[dict[Any, Any]] = []
        numbers = []
        self.seen: list[dict[Path, Seen]] = []
        test, snapshot = test_of(flag), Snapshot(bodies, own)
        self.tells_facts = claim_of(test) is not None
        with ATTEMPT.get().within(flag):
            for flow, holds, arm in zip(
                (Flow.IF, Flow.ELSE), (test, negation(test)), arms, strict=True
            ):
                with self.region.arm(flow, condition=holds):
                    self.values.append(arm())
                    self.seen.append(_seen(self.values[-1]))
                numbers.append(snapshot.take_back_numbers())
                require_no_change(snapshot, _refuse_change)
        self.slots = list({**numbers[0], **numbers[1]})
        for slot in self.slots:
            self.before[slot,] = Seen(slot.old)
            for values, seen, new in zip(self.values, self.seen, numbers, strict=True):
                values[slot] = new.get(slot, slot.old)
                seen[slot,] = Seen(values[slot])

    @property
    def can_select(self) -> bool:
        """Whether np.where can replace the branch.

        Both values must be numbers, and it must be harmless to run the arm that is not taken.
        """
        kind = joined([values[VALUE] for values in self.values])
        arms = self.region.arms
        return bool(kind and kind.is_number and not self.slots) and all(
            map(self._is_harmless, arms)
        )

    def _is_harmless(self, arm: Arm) -> bool:
        def is_arithmetic(node: Any) -> bool:
            if not isinstance(node, Node) or node.checks or any(x.loops for x in node.nests):
                return False
            subscripts = (s for nest in node.nests for read in nest.reads for s in read.subscripts)
            return not (self.tells_facts and any(s.free_symbols for s in subscripts))

        return not arm.following and all(map(is_arithmetic, arm.frame.nodes))

    def selected(self) -> Any:
        a, b = (values[VALUE] for values in self.values)
        while self.region.arms:
            self.region.trace.nodes.extend(self.region.arms.pop(0).frame.nodes)
        self.region.finish()
        kind = joined([a, b])
        assert kind
        return a if is_same_object(a, b) else select(self.flag, a, b, kind)

    def merged(self) -> dict[str, Any]:
        results = {}
        with ATTEMPT.get().within(self.flag):
            for name in self.values[0]:
                given = [values[name] for values in self.values if values[name] is not UNSET]
                if len(given) == 2 and given[0] is given[1]:
                    results[name] = given[0]
                elif given:
                    if skeleton(given[0]) != skeleton(given[-1]):
                        _refuse_to_merge(name, given)
                    results[name] = mapped(given[0], self._merged, path=(name,))
                    note_copied([*given, results[name]] if len(given) == 2 else [])
        self.region.finish()
        for slot in self.slots:
            slot.set(results.pop(slot))
        return results

    def _merged(self, path: Path, _: Any) -> Any:
        region = self.region
        sides = zip(region.arms, self.seen, strict=True)
        ends = [(arm, x[path]) for arm, x in sides if path in x and x[path].value is not UNSET]
        values = [end.value for _, end in ends]
        if len(values) == 2 and is_same_object(*values):
            return values[0]
        kind = joined(values)
        if kind is None and len(values) == 1:
            return values[0]
        if kind is None:
            _refuse_to_merge(path[0], values)
        if not region.trace.knows(counters_in(*kind.shape)):
            refuse(
                f"After this branch, the shape of {shown(path[0])} would depend on the data.",
                "Finish with it inside the branch.",
            )
        for value in values:
            require_traced(value)

        carried = region.carried(kind.tensor, None if path[0] == VALUE else shown(path[0]))
        start = self.before.get(path, Seen(UNSET))
        starts_well = joined([start.value, *values]) == kind
        region.starts[carried] = start.as_a(kind) if starts_well else kind.placeholder()
        for arm, end in ends:
            if not (starts_well and end.value is start.value and end.writes == start.writes):
                with region.inside(arm):
                    arm.following[carried.name] = end.as_a(kind).name
        result = kind.of(carried)
        if not kind.is_number:
            doubt = Doubt(f"that depends on the branch on {region.origin.place}")
            for array in map(tensor_of, values):
                result.memory.may_be(array.memory, doubt)
                result.read_only = result.read_only or array.read_only
        return _with_span(result, values)


def _refuse_change(name: str) -> None:
    refuse(
        f"This branch depends on data, and changes {name}, which is not a NumPy array.",
        "Keep what it holds in an array from np.zeros, with a count if its length changes.",
    )


def _refuse_to_merge(name: object, values: Sequence[Any]) -> NoReturn:
    a, b = map(described, values)
    remedy = "Give it one shape and dtype on both paths."
    if any(value is None for value in values):
        remedy = "In place of None, use a value of the same type, such as -1 or np.inf."
    elif not all(kind_of(value) or isinstance(value, tuple | list | dict) for value in values):
        remedy = "Only numbers and arrays can depend on data. Use each value inside its own arm."
    choice = f"as {a} or as {b}" if a != b else f"as {a} that differs between its arms"
    refuse(f"This branch depends on data, and leaves {shown(name)} {choice}.", remedy)
