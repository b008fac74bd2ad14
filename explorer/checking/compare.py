"""One stage's results against NumPy's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

import numpy as np

from explorer.scalar.expr import Array


class Status(StrEnum):
    """From best to worst."""

    IDENTICAL = "identical"
    ROUNDING = "equal within rounding"
    NOT_RUN = "not run"
    WRONG = "wrong"


@dataclass(frozen=True)
class Verdict:
    status: Status
    detail: str = ""
    error: float = 0

    @property
    def severity(self) -> tuple[int, float]:
        return list(Status).index(self.status), self.error


def compare(
    got: Sequence[Array], expected: Sequence[Array], radii: Callable[[], Sequence[Array]]
) -> Verdict:
    """`radii` is called only if something differs."""
    if len(got) != len(expected):
        return Verdict(Status.WRONG, f"there are {len(got)} results, and NumPy has {len(expected)}")
    verdicts = []
    for n, pair in enumerate(zip(got, expected, strict=True)):
        name = f"result {n}" if len(got) > 1 else "result"
        verdicts.append(_compare_one(*pair, name, partial(lambda n: radii()[n], n)))
    return max(verdicts, key=lambda verdict: verdict.severity)


def _compare_one(got: Array, expected: Array, name: str, radius: Callable[[], Array]) -> Verdict:
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        ours, theirs = (f"{x.dtype}{list(x.shape)}" for x in (got, expected))
        return Verdict(Status.WRONG, f"the {name} is {ours}, and NumPy's is {theirs}")
    if got.dtype.kind == "b":  # A poisoned byte is true, but is not 1.
        got, expected = got.view(np.uint8), expected.astype(np.uint8)
    differs = ~((got == expected) | ((got != got) & (expected != expected)))
    if not differs.any():
        return Verdict(Status.IDENTICAL)
    with np.errstate(all="ignore"):
        error = np.abs(got.astype(np.float64) - expected.astype(np.float64))
    allowed = radius()
    wrong = differs & ~(np.isinf(allowed) | ((allowed > 0) & (error <= allowed)))
    for cell in np.argwhere(wrong)[:1].tolist():
        ours, theirs = got[tuple(cell)], expected[tuple(cell)]
        return Verdict(Status.WRONG, f"{name}{cell or ''} is {ours!s}, and NumPy's is {theirs!s}")
    largest = float(np.max(error, where=differs & np.isfinite(allowed), initial=0))
    return Verdict(
        Status.ROUNDING,
        f"error up to {largest:.1e}" if largest else "where NumPy's value is unspecified",
        largest,
    )
