"""Guards: what an op needs of its data, and so can test only when the program runs.

    np.average(x, weights=w)        needs  w.sum() != 0

A guard is a `Check`, like that of an index, with an error in words of its own.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.errors import DomainError, ExplorerError
from explorer.graph.build import record, tensor_of
from explorer.graph.forms import RESULT, fill
from explorer.graph.origins import current_origin
from explorer.graph.tracer import Tracer
from explorer.index.arithmetic import ZERO, Index, Sizes
from explorer.signature import Requirement
from explorer.structured.ir import Check


class BeyondLimit(DomainError):
    """Data that NumPy would take, and the lowered program cannot."""


@dataclass(frozen=True)
class Guard(Requirement):
    """Its reason is the error's cause, in which {value} and {position} are filled in."""

    remedy: str
    is_limit: bool
    """Whether NumPy might go on where this stops."""

    def violation(self, position: tuple[int, ...], value: int, sizes: Sizes) -> ExplorerError:
        cause = self.reason.format(value=value, position=list(position))
        return (BeyondLimit if self.is_limit else DomainError)(cause, self.remedy, self.origin)


def within(
    x: Tracer, low: Index, high: Index, cause: str, remedy: str, is_limit: bool = False
) -> Check:
    """The op that stops the run unless every element of x lies in low..high."""
    guard = Guard(low, high, "value", cause, current_origin(), remedy, is_limit)
    return Check(RESULT, x.tensor.name, guard)


def require_all(condition: Any, cause: str, remedy: str, is_limit: bool = False) -> None:
    """Stop the run unless the condition holds in every cell."""
    fails = tensor_of(~np.all(condition))
    check = within(fails, ZERO, ZERO, cause, remedy, is_limit)
    record("require", np.copy, [fails], {}, (), check, fill((), fails.at))
