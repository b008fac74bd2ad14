"""An exercise whose answer is a pass. It is inserted into some programs, and each is checked."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from explorer.checking.compare import Status
from explorer.course.exercise import Exercise, Verdict
from explorer.course.kinds import Callee, Written
from explorer.course.rules import Rule
from explorer.errors import BrokenStage, ExplorerError
from explorer.lowering import lower

STAGE = "yours"


@dataclass(frozen=True)
class Trial:
    """A program, its arguments, and what must be true of it after the pass."""

    program: Callee
    arguments: Sequence[Any]
    rules: Sequence[Rule] = ()


class Rewriting(Written):
    def __init__(self, solution: Callee, trials: Sequence[Trial], hints: Sequence[str]) -> None:
        super().__init__(solution, hints)
        self._trials = tuple(trials)
        if not any(trial.rules for trial in self._trials):
            raise ExplorerError(f"{self.name} has no rules.", "It would accept an idle pass.")

    def _code(self) -> str:
        """The rule inside a pass has annotations too."""
        return re.sub(r"(:| ->) Any\b", "", super()._code())

    def _behaviour(self, answer: Callee) -> Verdict:
        for trial in self._trials:
            low = lower(trial.program, *trial.arguments).with_pass(answer, name=STAGE)
            try:
                changes = repr(low[STAGE].changes)
            except BrokenStage as error:
                return Verdict("wrong", error.cause, low["fused"].text)
            row = low._check((), [low[STAGE]]).rows[0]
            if row.status == Status.WRONG:
                return Verdict("wrong", f"It miscompiles this program: {row.detail}.", changes)
            for rule in trial.rules:
                if complaint := rule(low, low.arguments):
                    return Verdict(
                        "wrong", f"The values are right, but {complaint}.", low[STAGE].text
                    )
        return Verdict("right", f"Right on all {len(self._trials)} programs.")


def rewrite(*, trials: Sequence[Trial], hints: Sequence[str] = ()) -> Callable[[Callee], Exercise]:
    """Decorates the solution. An answer is a pass, which must keep every trial right."""
    return lambda solution: Rewriting(solution, trials, hints)
