"""The passes, once, in order. Each turns the stage before it into the stage that it names."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from explorer.backend.emit import emit
from explorer.graph.folding import fold
from explorer.graph.structure import structure
from explorer.loops.flatten import flatten
from explorer.loops.lower import lower_to_loops
from explorer.memory.planning import bufferize
from explorer.schedule.plan import Plan, schedule
from explorer.structured.fusion import fuse
from explorer.structured.rewrites import Rewrite


@dataclass(frozen=True)
class Pass:
    stage: str
    summary: str
    run: Callable[[Any], Any]
    idle: str = ""
    """Why the pass did nothing, when it has nothing else to say."""


@dataclass(frozen=True)
class Pipeline:
    """Which passes a lowering runs."""

    folding: bool = True
    fusing: bool = True
    added: tuple[tuple[str, Pass], ...] = ()
    """The learner's own, each with the stage that it follows."""

    def passes(self, plan: Plan | None) -> Iterator[Pass]:
        for step in _built_in(self.folding, self.fusing, plan):
            yield step
            yield from (own for after, own in self.added if after == step.stage)


def learners_pass(name: str, function: Callable[..., Any]) -> Pass:
    described = inspect.getdoc(function) if inspect.isfunction(function) else None
    summary = " ".join((described or "A pass of your own.").split("\n\n")[0].split())
    return Pass(name, summary, Rewrite(name, function), f"{name} left every nest as it was")


def _built_in(folding: bool, fusing: bool, plan: Plan | None) -> tuple[Pass, ...]:
    return (
        Pass("graph", "Your NumPy calls, with their shapes and dtypes.", lambda graph: graph),
        _optional(
            Pass(
                "folded",
                "Constants evaluated, and identities removed.",
                fold,
                "no op has only constant inputs, and none is an identity",
            ),
            folding,
            "fold",
        ),
        Pass(
            "structured",
            "Each op as a map-reduce: loops, index maps, a combiner and an epilogue.",
            structure,
            "no op is left to compute",
        ),
        _optional(
            Pass(
                "fused",
                "Maps composed, producers inlined and epilogues sunk, so that less is stored.",
                fuse,
                "no op feeds another",
            ),
            fusing,
            "fuse",
        ),
        Pass(
            "buffered",
            "Where each value lives: updates done in place, and the reason for every copy.",
            lambda fused: bufferize(replace(fused, faults=plan.faults) if plan else fused),
            "no update or loop starts from a copy, and no argument is donated",
        ),
        Pass(
            "scheduled",
            "The schedule, one step at a time, as substitutions in the index maps.",
            lambda buffered: schedule(buffered, plan),
            "no step has been applied; try low.split or low.reorder",
        ),
        Pass("loops", "Explicit loops and accumulators.", lower_to_loops),
        Pass(
            "flat",
            "One address for each access, simplified and hoisted.",
            flatten,
            "no access has more than one subscript",
        ),
        Pass("c", "The C text.", emit),
    )


def _optional(step: Pass, enabled: bool, option: str) -> Pass:
    if enabled:
        return step
    return replace(step, run=lambda ir: replace(ir, decisions=()), idle=f"{option}=False was given")
