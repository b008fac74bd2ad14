"""Exercises whose answer is lowered, so that rules can judge how it gets its values."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from explorer.api.lowering import Lowering, lower
from explorer.core.scalar.expr import Array
from explorer.course.cases import Case
from explorer.course.exercise import Callee, Decorator, Verdict
from explorer.course.kinds.functions import Function, Slips
from explorer.course.rules import Rule
from explorer.graph.tracing import spec_of


def program(
    *,
    reference: Callee,
    cases: Iterable[Case],
    rules: Sequence[Rule] = (),
    donate: Sequence[int] = (),
    slips: Slips = (),
    hints: Sequence[str] = (),
) -> Decorator:
    """Like `function`, but the answer is lowered, and its dtype and the rules count too."""
    return lambda solution: ProgramExercise(solution, reference, cases, hints, slips, rules, donate)


class ProgramExercise(Function):
    def __init__(
        self,
        solution: Callee,
        reference: Callee,
        cases: Iterable[Case],
        hints: Sequence[str],
        slips: Slips,
        rules: Sequence[Rule],
        donate: Sequence[int],
    ) -> None:
        super().__init__(solution, reference, cases, hints, slips)
        self._donate = tuple(donate)
        self._rules = tuple(rules)
        self._lowerings: dict[object, Lowering] = {}

    def _lowered(self, answer: Callee, case: Case) -> Lowering:
        """Lower the answer for this case. Cases that differ only in values share a lowering."""
        specs = tuple(map(spec_of, case))
        if specs not in self._lowerings:
            self._lowerings[specs] = lower(answer, *case, donate=self._donate)
        return self._lowerings[specs]

    def _run(self, answer: Callee, case: Case) -> Any:
        return self._lowered(answer, case)["structured"].run(*copy.deepcopy(case))

    def _difference(self, got: Array, expected: Array) -> str | None:
        if got.shape == expected.shape and got.dtype != expected.dtype:
            return f"The result is {got.dtype}, and should be {expected.dtype}"
        return super()._difference(got, expected)

    def _behaviour(self, answer: Callee) -> Verdict:
        self._lowerings.clear()
        if not (verdict := super()._behaviour(answer)):
            return verdict
        for case in self._cases:
            for rule in self._rules:
                if complaint := rule(self._lowered(answer, case), case):
                    pairs = zip(self._parameters, case, strict=True)
                    shapes = "\n".join(f"{name}.shape = {np.shape(x)}" for name, x in pairs)
                    return Verdict("wrong", f"The values are right, but {complaint}.", shapes)
        return verdict
