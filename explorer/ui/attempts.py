"""Which schedule steps apply to a loop, found out by trying each one.

A lowering never changes, so trying a step risks nothing: the answer is a new lowering, or the
compiler's own refusal. This module only fills in the arguments.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from explorer.errors import IllegalSchedule
from explorer.lowering import Lowering
from explorer.schedule.launch import ROUTINES
from explorer.schedule.plan import Plan
from explorer.sparsity.order import is_sparse_nest
from explorer.structured.ir import MapReduce, tensors_read
from explorer.structured.queries import is_reduction

Arguments = tuple[str | int, ...]


@dataclass(frozen=True)
class Choice:
    """What the learner has picked. A nest may be too shallow to have `loop` or `second`."""

    nest: str
    loop: str | None
    second: str | None
    factor: int = 2
    second_factor: int = 2
    tail: str = "guard"
    vector: int = 1
    workers: int = 1
    bounds: str = "mask"


@dataclass(frozen=True)
class Attempt:
    lowering: Lowering
    step: str
    arguments: Arguments
    nest: str | None
    options: Mapping[str, str | int] = field(default_factory=dict)

    @property
    def label(self) -> str:
        arguments = (json.dumps(argument, ensure_ascii=False) for argument in self.arguments)
        options = (f"{name}={json.dumps(value)}" for name, value in self.options.items())
        return f"{self.step}({', '.join([*arguments, *options])})"

    def made(self, force: bool = False) -> Lowering:
        method = getattr(self.lowering, self.step)
        made: Lowering = method(*self.arguments, **self.options, nest=self.nest, force=force)
        return made

    def outcome(self) -> Lowering | IllegalSchedule:
        try:
            return self.made()
        except IllegalSchedule as refusal:
            return refusal


@dataclass(frozen=True)
class Lacking:
    """A step that cannot even be tried, because there is nothing to name as its argument."""

    step: str
    reason: str

    @property
    def label(self) -> str:
        return self.step

    def outcome(self) -> IllegalSchedule:
        return IllegalSchedule(self.reason, "")


def nests_of(lowering: Lowering) -> dict[str, MapReduce]:
    """The nests that a step can name. A pack's copy and a routine's shares and merges are not."""
    ops = (lowering._plan.layout.ops[anchor] for anchor in lowering._plan.nests)
    return {op.name: op for op in ops}


def attempts(lowering: Lowering, choice: Choice) -> Iterator[Attempt | Lacking]:
    nests, name = nests_of(lowering), choice.nest
    op = nests[name]
    loops = [loop.name for loop in nests[name].loops]
    anchor = list(lowering._plan.nests)[list(nests).index(name)]
    has_routine = anchor in lowering._plan.routines
    own = lowering._plan.nests[anchor] if has_routine else op  # Reads x, and not its shares.
    sharing = [x for x in nests.values() if any(loop.name == choice.loop for loop in x.loops)]
    where = name if len(sharing) > 1 else None

    def each(
        step: str, candidates: Sequence[Arguments], lack: str, nest: str | None = where
    ) -> Sequence[Attempt | Lacking]:
        return [Attempt(lowering, step, x, nest) for x in candidates] or [Lacking(step, lack)]

    factors = {choice.second: choice.second_factor, choice.loop: choice.factor}
    tail = (choice.tail,) if choice.tail != "guard" else ()
    ones = [(choice.loop,)] if choice.loop else []
    pairs = [sorted([x, choice.second], key=loops.index) for (x,) in ones if choice.second]
    no_loop = f"{name} has no loops."
    no_pair = f"{name} has fewer than two loops."
    earlier = list(nests)[: list(nests).index(name)]
    read = tensors_read(own)
    writers = {write.tensor: x.name for x in nests.values() for write in x.writes}
    stored = (*nests, *writers, *read)
    fused_in = dict.fromkeys(o.value for o in own.all_origins if o.value not in stored)

    yield from each("split", [(x, choice.factor, *tail) for (x,) in ones], no_loop)
    yield from each("reorder", [(inner, outer) for outer, inner in pairs], no_pair)
    yield from each("tile", [(a, b, factors[a], factors[b]) for a, b in pairs], no_pair)
    yield from each("collapse", [(outer, inner) for outer, inner in pairs], no_pair)
    for step in ("reverse", "unroll", "vectorize", "parallel"):
        yield from each(step, ones, no_loop)
    if is_sparse_nest(op, lowering._plan.layout.tensors):
        for step in ("branchless", "prefetch"):
            yield from each(step, ones, no_loop)
    for step, tensors, lack in (
        ("pack", read, f"{name} reads no tensor."),
        ("compute_at", earlier, f"No nest comes before {name}."),
    ):
        yield from each(step, [(t, x) for t in tensors for (x,) in ones], lack if ones else no_loop)
    producers = [(x,) for x in earlier if x in map(writers.get, read)]
    yield from each("inline", producers, f"{name} reads no temporary.", None)
    values = [(value,) for value in fused_in]
    yield from each("materialize", values, f"No value was fused into {name}.", None)

    reducing = [x.name for x in lowering._plan.nests.values() if is_reduction(x)]
    if has_routine or name not in reducing:
        lack = "a routine already" if has_routine else "no reduction to share out"
        yield Lacking("reduce_by", f"{name} has {lack}.")
        return
    given: dict[str, str | int] = {
        "vector": choice.vector,
        "workers": choice.workers,
        "bounds": choice.bounds,
    }
    options = {k: value for k, value in given.items() if value not in (1, "mask")}
    for kind in ROUTINES:
        yield Attempt(lowering, "reduce_by", (kind,), name if len(reducing) > 1 else None, options)


class Versions:
    """One function under its schedules. Those that came from code are remade from their scripts."""

    def __init__(self, lowering: Lowering) -> None:
        self._seen = {"low": lowering._with_plan(Plan(lowering._plan.fused))}
        self.route: list[str] = []
        """The steps of the latest lowering, and any that were taken back from it."""

    @property
    def unscheduled(self) -> Lowering:
        return self._seen["low"]

    def holds(self, lowering: Lowering) -> bool:
        return lowering._before_buffers is self.unscheduled._before_buffers

    def add(self, lowering: Lowering) -> None:
        self._seen[lowering.script] = lowering
        calls = [step.call for step in lowering._plan.steps]
        if calls != self.route[: len(calls)]:
            self.route = calls

    def after(self, steps: int) -> Lowering:
        """The lowering after this many steps of the route."""
        return self._made(self.route[:steps])

    def before(self, lowering: Lowering) -> Lowering:
        """The lowering without its last step."""
        return self._made([step.call for step in lowering._plan.steps[:-1]])

    def _made(self, calls: Sequence[str]) -> Lowering:
        script = ".".join(["low", *calls])
        if script not in self._seen:
            self._seen[script] = eval(script, {"low": self.unscheduled})
        return self._seen[script]
