"""Run every stage on every input, and say which stage is the first to go wrong."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from explorer import limits, running
from explorer.arguments import bind, densified, require_memory
from explorer.checking.compare import Status, Verdict, compare
from explorer.checking.rounding import Tolerance
from explorer.draw import html
from explorer.errors import (
    BrokenStage,
    CompileError,
    DomainError,
    NoCompiler,
    OutOfBounds,
    UnsupportedError,
)
from explorer.graph.ir import Graph
from explorer.names import counted
from explorer.scalar.expr import Array
from explorer.signature import Call
from explorer.storage.arrays import SparseArray
from explorer.structured.evaluate import work

SKIPPED_NAN = "NumPy meets a NaN on the way, and sparse code takes absent * inf and absent / 0 as 0"
DATA_ERRORS = (IndexError, ValueError, OverflowError)
"""What NumPy raises for a bad index or exponent. A stage must then raise too."""
WATCHER: ContextVar[Callable[[str, str], None]] = ContextVar("watcher", default=lambda *_: None)
"""Is told each input's label and each stage's name as their turn comes, to show progress."""


@dataclass(frozen=True)
class Row:
    stage: str
    status: str
    """One of "identical", "equal within rounding", "wrong" or "not run"."""
    detail: str


@dataclass(frozen=True, repr=False)
class Report:
    """A row for each stage. True if none is wrong."""

    rows: tuple[Row, ...]
    inputs: tuple[str, ...]
    caveat: str = ""

    @property
    def first_failure(self) -> str | None:
        return next((row.stage for row in self.rows if row.status == Status.WRONG), None)

    @property
    def ok(self) -> bool:
        return self.first_failure is None

    def __bool__(self) -> bool:
        return self.ok

    @property
    def summary(self) -> str:
        return f"{self._outcome} {self.caveat}".strip()

    @property
    def _outcome(self) -> str:
        if self.first_failure == self.rows[0].stage:
            return (
                f"The first stage that is wrong is {self.first_failure}. Does the function use "
                "random numbers, test a type, or close over an array that has since changed?"
            )
        if not self.ok:
            return f"The first stage that is wrong is {self.first_failure}."
        which = (
            "Every stage that ran"
            if any(r.status == Status.NOT_RUN for r in self.rows)
            else "Every stage"
        )
        return f"{which} matches NumPy on {counted(len(self.inputs), 'input')}."

    def __repr__(self) -> str:
        width = max(10, *(len(row.stage) for row in self.rows)) + 2
        rows = [f"{row.stage:<{width}}{row.status:<23}{row.detail}".rstrip() for row in self.rows]
        return "\n".join([*rows, self.summary])

    def _repr_html_(self) -> str:
        marks = {Status.WRONG: html.BAD, Status.NOT_RUN: html.UNKNOWN}
        rows = [
            [
                html.code(r.stage),
                f"{marks.get(Status(r.status), html.GOOD)} {r.status}",
                html.escape(r.detail),
            ]
            for r in self.rows
        ]
        return html.table(["stage", "against NumPy", ""], rows) + html.paragraph(
            self.summary, bold=True
        )


class Checkable(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def _ir(self) -> running.IR: ...


def check(
    reference: Callable[[Call], Any],
    graph: Graph,
    stages: Sequence[Checkable],
    cases: Iterable[tuple[str, Sequence[Any]]],
    fuses: bool = False,
) -> Report:
    worst = {stage.name: Verdict(Status.IDENTICAL) for stage in stages}
    as_c: set[str] = set()
    labels: list[str] = []
    unsafe: set[str] = set()
    for label, arguments in cases:
        call = bind(graph.signature, arguments)
        require_small_enough(graph, call)
        dense = densified(call)
        expected = _numpy_answer(reference, dense, is_first=not labels)
        if expected is None:
            continue
        labels.append(label)
        tolerance = Tolerance(graph, dense, fuses)
        broken = ""
        for stage in stages:
            if worst[stage.name].status is Status.WRONG:  # One example of that is enough.
                broken = broken or (stage.name if stage.name in unsafe else "")
                continue
            WATCHER.get()(label, stage.name)
            is_rejected = True  # By its verifier, before any input is tried.
            try:
                ir, is_rejected = stage._ir, False
                verdict = _verdict(ir, call, expected, tolerance, broken)
                as_c |= {stage.name} if running.runs_as_c(ir, call.sizes) else set()
            except BrokenStage as error:
                verdict = (
                    Verdict(Status.NOT_RUN, f"{broken} is broken")
                    if broken
                    else Verdict(Status.WRONG, error.cause)
                )
                broken = broken or stage.name
                unsafe.add(stage.name)
            if verdict.status is Status.WRONG and not broken and tolerance.meets_a_skipped_nan:
                if len(labels) > 1:
                    continue  # An input of our own that runs into the declared difference.
                verdict = replace(verdict, detail=f"{verdict.detail}; {SKIPPED_NAN}")
            if verdict.status is Status.WRONG and not is_rejected:
                verdict = replace(verdict, detail=f"on {label}, {verdict.detail}")
            worst[stage.name] = max(worst[stage.name], verdict, key=lambda v: v.severity)
    return Report(tuple(_row(name, v, name in as_c) for name, v in worst.items()), tuple(labels))


def _row(stage: str, verdict: Verdict, ran_as_c: bool) -> Row:
    by_proxy = ran_as_c and stage != "c" and verdict.status is not Status.NOT_RUN
    remarks = [verdict.detail, "too large to interpret, so run as C" if by_proxy else ""]
    return Row(stage, str(verdict.status), "; ".join(filter(None, remarks)))


def require_small_enough(graph: Graph, call: Call) -> None:
    require_memory(graph.tensors.values(), call.sizes)
    iterations = work(graph.form, call.sizes)[1]
    if iterations > limits.CHECKED_ITERATIONS:
        raise UnsupportedError(
            f"This takes {iterations:.0e} iterations a run, past the limit of "
            f"{limits.CHECKED_ITERATIONS:.0e}.",
            "Lower the function with smaller examples, and check that.",
        )


def _numpy_answer(
    reference: Callable[[Call], Any], call: Call, is_first: bool
) -> list[Array] | Exception | None:
    """None if an input of our own making is one that the function cannot take."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            answer = reference(call)
        except DATA_ERRORS as error:
            return error
        except (ArithmeticError, TypeError):
            if is_first:
                raise
            return None
    return [
        np.asarray(value) for value in (answer if isinstance(answer, tuple | list) else [answer])
    ]


def _verdict(
    ir: running.IR,
    call: Call,
    expected: list[Array] | Exception,
    tolerance: Tolerance,
    broken: str,
) -> Verdict:
    if broken and running.runs_as_c(ir, call.sizes):
        return Verdict(Status.NOT_RUN, f"{broken} is broken, so its C could crash")
    try:
        got = [x.to_dense() if isinstance(x, SparseArray) else x for x in running.run(ir, call)]
    except CompileError as error:
        return Verdict(
            Status.NOT_RUN if isinstance(error, NoCompiler) else Status.WRONG, error.cause
        )
    except (OutOfBounds, DomainError) as error:
        if isinstance(expected, Exception):
            return Verdict(Status.IDENTICAL)
        return Verdict(Status.WRONG, f"NumPy gives a result, but this stage says: {error.cause}")
    if isinstance(expected, Exception):
        return Verdict(Status.WRONG, f"this stage gives a result, but NumPy says: {expected}")
    return compare(got, expected, tolerance)
