"""Run every stage on every input, and say which stage is the first to go wrong."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from explorer import limits, running
from explorer.arguments import bind, densified, require_memory
from explorer.checking.compare import Status, Verdict, compare
from explorer.checking.inputs import is_beyond_a_limit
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
from explorer.signature import Call, Guard
from explorer.storage.arrays import SparseArray
from explorer.structured.evaluate import work

SKIPPED_NAN = "NumPy meets a NaN on the way, and sparse code takes absent * inf and absent / 0 as 0"
DATA_ERRORS = (IndexError, ValueError, OverflowError)
"""What NumPy raises for a bad index or exponent. A stage must then raise too."""
NO_ANSWER = (ZeroDivisionError, TypeError, NameError)
"""What Python raises where the function has no answer for an input of our own making."""
Errors = tuple[type[Exception], ...]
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
    records = [Record(stage) for stage in stages]
    labels: list[str] = []
    for label, arguments in cases:
        call = bind(graph.signature, arguments)
        require_small_enough(graph, call)
        dense = densified(call)
        is_long = running.takes_long(graph, call)
        if labels and (is_long or is_beyond_a_limit(graph, dense)):
            continue  # It is of our own making, and on such an input a while-loop may never end.
        expected = _numpy_answer(reference, dense, _errors_of(graph), is_first=not labels)
        if expected is None:
            continue
        trial = Trial(label, call, expected, Tolerance(graph, dense, fuses), not labels, is_long)
        labels.append(label)
        broken = ""
        for record in records:
            if record.worst.status is not Status.WRONG:  # One example of that is enough.
                record.undergo(trial, broken)
            if record.is_broken and not broken:
                broken = record.stage.name
    return Report(tuple(record.row for record in records), tuple(labels))


@dataclass(frozen=True)
class Trial:
    """One input, and what NumPy makes of it. All but the first are of our own making."""

    label: str
    call: Call
    expected: list[Any] | Exception
    tolerance: Tolerance
    is_first: bool
    is_long: bool

    def runs_as_c(self, ir: running.IR) -> bool:
        return self.is_long or running.runs_as_c(ir, self.call.sizes)


@dataclass
class Record:
    """How one stage has done so far."""

    stage: Checkable
    worst: Verdict = field(default_factory=lambda: Verdict(Status.IDENTICAL))
    ran_as_c: bool = False
    is_broken: bool = False
    """Whether it is ill-formed, and not just wrong, so that no C may be made from it."""

    def undergo(self, trial: Trial, broken: str) -> None:
        """`broken` names the first broken stage before this one, if there is one."""
        WATCHER.get()(trial.label, self.stage.name)
        try:
            ir = self.stage._ir
        except BrokenStage as error:  # Its verifier needs no input.
            self._note(self._breakage(error, broken))
            return
        try:
            verdict = _verdict(ir, trial, broken)
            self.ran_as_c |= trial.runs_as_c(ir)
        except BrokenStage as error:
            verdict = self._breakage(error, broken)
        if verdict.status is Status.WRONG:
            detail = f"on {trial.label}, {verdict.detail}"
            if not (broken or self.is_broken) and trial.tolerance.meets_a_skipped_nan:
                if not trial.is_first:
                    return  # Our own input has run into the declared difference.
                detail = f"{detail}; {SKIPPED_NAN}"
            verdict = replace(verdict, detail=detail)
        self._note(verdict)

    def _breakage(self, error: BrokenStage, broken: str) -> Verdict:
        self.is_broken = True
        if broken:
            return Verdict(Status.NOT_RUN, f"{broken} is broken")
        return Verdict(Status.WRONG, error.cause)

    def _note(self, verdict: Verdict) -> None:
        self.worst = max(self.worst, verdict, key=lambda one: one.severity)

    @property
    def row(self) -> Row:
        name, worst = self.stage.name, self.worst
        by_proxy = self.ran_as_c and name != "c" and worst.status is not Status.NOT_RUN
        remarks = [worst.detail, "too large to interpret, so run as C" if by_proxy else ""]
        return Row(name, str(worst.status), "; ".join(filter(None, remarks)))


def require_small_enough(graph: Graph, call: Call) -> None:
    require_memory(graph.tensors.values(), call.sizes)
    starts = (op for node in graph.nodes for op in node.nests if op.name != node.name)
    iterations = work(graph.form, call.sizes, free={op.name for op in starts})[1]
    if iterations > limits.CHECKED_ITERATIONS:
        raise UnsupportedError(
            f"This takes {iterations:.0e} iterations a run, past the limit of "
            f"{limits.CHECKED_ITERATIONS:.0e}.",
            "Lower the function with smaller examples, and check that.",
        )


def _errors_of(graph: Graph) -> Errors:
    """What the function may raise because of its data. With a `raise` of its own, anything."""
    rules = (check.requirement for node in graph.nodes for check in node.checks)
    return (Exception,) if any(isinstance(rule, Guard) for rule in rules) else DATA_ERRORS


def _numpy_answer(
    reference: Callable[[Call], list[Any]], call: Call, data_errors: Errors, is_first: bool
) -> list[Any] | Exception | None:
    """None if an input of our own making is one that the function cannot take."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return reference(call)
        except Exception as error:
            if isinstance(error, data_errors) and (is_first or not isinstance(error, NO_ANSWER)):
                return error
            if is_first or not isinstance(error, (ArithmeticError, *NO_ANSWER)):
                raise
            return None


def _verdict(ir: running.IR, trial: Trial, broken: str) -> Verdict:
    call, expected = trial.call, trial.expected
    if broken and trial.runs_as_c(ir):
        return Verdict(Status.NOT_RUN, f"{broken} is broken, so its C could crash")
    try:
        results = running.run(ir, call, trial.is_long)
        got = [x.to_dense() if isinstance(x, SparseArray) else x for x in results]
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
    return compare(got, list(map(_as_array, expected, got)), trial.tolerance)


def _as_array(expected: Any, got: Array) -> Array:
    """A Python number has no dtype: `total = 0` may come back as it was, where we have a 0.0."""
    if type(expected) in (bool, int, float, complex):
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            converted = np.asarray(expected).astype(got.dtype)
        if np.result_type(expected, got.dtype) == got.dtype and (
            got.dtype.kind in "fc" or converted == expected
        ):
            return converted
    return np.asarray(expected)
