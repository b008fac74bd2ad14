"""The five kinds of exercise, each made by decorating its solution.

prediction    the answer is a dict, with an entry for each question
example       the answer is a value, and any that has the property asked for will do
function      the answer is plain Python, which is called on each case
program       the answer is a NumPy function, which is lowered and run on each case
schedule      the answer is a function that takes a lowering and applies steps to it
"""

from __future__ import annotations

import ast
import copy
import inspect
import textwrap
import traceback
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from explorer.course.cases import Case, smallest_first
from explorer.course.exercise import UNANSWERED, Exercise, Verdict, explained
from explorer.course.rules import Rule
from explorer.errors import ExplorerError
from explorer.graph.tracing import spec_of
from explorer.lowering import Lowering, lower
from explorer.names import counted, listed
from explorer.scalar.expr import Array
from explorer.schedule.explain import conflict_text

Callee = Callable[..., Any]
Decorator = Callable[[Callee], Exercise]
Nudge = Callable[[Any, Any], str | None]


def prediction(*, hints: Sequence[str] = (), nudge: Nudge = lambda *_: None) -> Decorator:
    """Decorates a function of no arguments that works out the right dict.

    `nudge(question, answer)` may add a sentence about a wrong answer.
    """
    return lambda truth: Prediction(truth, hints, nudge)


def example(*, fault: Callable[[Any], str | None], hints: Sequence[str] = ()) -> Decorator:
    """Decorates a function that returns one right answer. `fault` says what is wrong with any."""
    return lambda model: Example(model, fault, hints)


def function(*, reference: Callee, cases: Iterable[Case], hints: Sequence[str] = ()) -> Decorator:
    """Decorates the solution. An answer must return the reference's values on every case."""
    return lambda solution: Function(solution, reference, cases, hints)


def program(
    *,
    reference: Callee,
    cases: Iterable[Case],
    rules: Sequence[Rule] = (),
    donate: Sequence[int] = (),
    hints: Sequence[str] = (),
) -> Decorator:
    """Like `function`, but the answer is lowered, and its dtype and the rules count too."""
    return lambda solution: Program(solution, reference, cases, hints, rules, donate)


def schedule(
    *, start: Callable[[], Lowering], rules: Sequence[Rule], hints: Sequence[str] = ()
) -> Callable[[Callee], Schedule]:
    """Decorates the solution. An answer takes what `start` makes, and must satisfy the rules."""
    return lambda solution: Schedule(solution, start, rules, hints)


class Solved(Exercise):
    """An exercise that takes its name, and its moral, from the function that solves it."""

    def __init__(self, solution: Callee, hints: Sequence[str]) -> None:
        super().__init__(solution.__name__, hints, solution.__doc__)
        self._solution = solution


class Prediction(Solved):
    def __init__(self, truth: Callee, hints: Sequence[str], nudge: Nudge) -> None:
        super().__init__(truth, hints)
        self._nudge = nudge

    def _code(self) -> str:
        entries = "".join(f"    {key!r}: {value!r},\n" for key, value in self._solution().items())
        return f"{self.name} = {{\n{entries}}}"

    def _judge(self, answer: Any) -> Verdict:
        truth = self._solution()
        if not isinstance(answer, Mapping) or answer.keys() != truth.keys():
            keys = listed([repr(key) for key in truth])
            return Verdict("wrong", f"The answer must be a dict whose keys are {keys}.")
        given = {key: answer[key] for key in truth if answer[key] is not ...}
        wrong = [key for key, value in given.items() if not np.array_equal(value, truth[key])]
        if wrong:
            score = f"{len(given) - len(wrong)} of {len(truth)} are right"
            question, value = wrong[0], given[wrong[0]]
            said = f"{score}, but {question!r} is not {value!r}."
            return Verdict("wrong", f"{said} {self._nudge(question, value) or ''}".rstrip())
        return Verdict("right", "Right, every one.") if len(given) == len(truth) else UNANSWERED


class Example(Solved):
    def __init__(
        self, model: Callee, fault: Callable[[Any], str | None], hints: Sequence[str]
    ) -> None:
        super().__init__(model, hints)
        self._fault = fault

    def _code(self) -> str:
        return f"{self.name} = {self._solution()!r}"

    def _judge(self, answer: Any) -> Verdict:
        if isinstance(answer, list | tuple) and any(entry is ... for entry in answer):
            return UNANSWERED
        if fault := self._fault(answer):
            return Verdict("wrong", f"{fault}.")
        return Verdict("right", "Right, that is an example.")


class Written(Solved):
    """An exercise whose answer is a function with the solution's parameters."""

    def __init__(self, solution: Callee, hints: Sequence[str]) -> None:
        super().__init__(solution, hints)
        parameters = inspect.signature(solution).parameters.values()
        self._parameters = [p.name for p in parameters if p.default is p.empty]

    @abstractmethod
    def _behaviour(self, answer: Callee) -> Verdict: ...

    def _code(self) -> str:
        """Without its decorator, and without annotations, whose names a notebook may lack."""
        text = textwrap.dedent(inspect.getsource(self._solution))
        definition = ast.parse(text).body[0]
        assert isinstance(definition, ast.FunctionDef)
        for parameter in ast.walk(definition.args):
            if isinstance(parameter, ast.arg):
                parameter.annotation = None
        start = definition.body[0]
        first, *rest = text.splitlines()[start.lineno - 1 :]
        first = " " * start.col_offset + first.encode()[start.col_offset :].decode()
        return "\n".join([f"def {self.name}({ast.unparse(definition.args)}):", first, *rest])

    def _judge(self, answer: Any) -> Verdict:
        if not _accepts(answer, self._parameters):
            header = f"{self.name}({', '.join(self._parameters)})"
            return Verdict("wrong", f"The answer must be a function, like {header}.")
        verdict = self._behaviour(answer)
        return UNANSWERED if not verdict and _has_placeholder(answer) else verdict


class Function(Written):
    def __init__(
        self, solution: Callee, reference: Callee, cases: Iterable[Case], hints: Sequence[str]
    ) -> None:
        super().__init__(solution, hints)
        self._reference = reference
        self._cases = smallest_first(list(cases))
        if not self._cases:
            raise ExplorerError(f"{self.name} has no cases.", "It would accept any answer.")

    def _run(self, answer: Callee, case: Case) -> Any:
        return answer(*copy.deepcopy(case))

    def _difference(self, got: Array, expected: Array) -> str | None:
        if got.shape != expected.shape:
            return f"The result has shape {got.shape}, and should have shape {expected.shape}"
        if expected.dtype.kind == "f":  # Right to half of the digits is only rounding.
            slack = np.sqrt(np.finfo(expected.dtype).eps)
            same = np.isclose(got, expected, rtol=slack, atol=slack, equal_nan=True)
        else:
            same = got == expected
        for cell in np.argwhere(~same)[:1].tolist():
            what = f"Element {cell} of the result" if cell else "The result"
            return f"{what} is {got[tuple(cell)]}, and should be {expected[tuple(cell)]}"
        return None

    def _behaviour(self, answer: Callee) -> Verdict:
        for case in self._cases:
            expected = np.asarray(self._reference(*copy.deepcopy(case)))
            inputs = dict(zip(self._parameters, case, strict=True))
            try:
                returned = self._run(answer, case)
            except (Exception, SystemExit) as error:
                return Verdict("wrong", _stopped(error, answer), _set_out(inputs))
            if (got := _numbers(returned)) is None:
                return _returns(returned, "numbers")
            if difference := self._difference(got, expected):
                evidence = _set_out(inputs | {"(yours)": got, "(right)": expected})
                return Verdict("wrong", f"{difference}, on the smallest case that fails.", evidence)
        return Verdict("right", f"Right on all {counted(len(self._cases), 'case')}.")


class Program(Function):
    def __init__(
        self,
        solution: Callee,
        reference: Callee,
        cases: Iterable[Case],
        hints: Sequence[str],
        rules: Sequence[Rule],
        donate: Sequence[int],
    ) -> None:
        super().__init__(solution, reference, cases, hints)
        self._donate = tuple(donate)
        self._rules = tuple(rules)
        self._lowerings: dict[object, Lowering] = {}

    def _lowered(self, answer: Callee, case: Case) -> Lowering:
        """Cases that differ only in their values share a lowering."""
        specs = tuple(map(spec_of, case))
        if specs not in self._lowerings:
            self._lowerings[specs] = lower(answer, *case, donate=self._donate)
        return self._lowerings[specs]

    def _run(self, answer: Callee, case: Case) -> Any:
        return self._lowered(answer, case)["structured"].run(*case)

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


class Schedule(Written):
    def __init__(
        self,
        solution: Callee,
        start: Callable[[], Lowering],
        rules: Sequence[Rule],
        hints: Sequence[str],
    ) -> None:
        super().__init__(solution, hints)
        self._start = start
        self._rules = tuple(rules)
        if not self._rules:
            raise ExplorerError(f"{self.name} has no rules.", "It would accept any schedule.")

    @cached_property
    def start(self) -> Lowering:
        """What an answer is given."""
        return self._start()

    @cached_property
    def goal(self) -> Lowering:
        """What the solution makes of it, for a notebook to draw as the target."""
        goal: Lowering = self._solution(self.start)
        return goal

    def _behaviour(self, answer: Callee) -> Verdict:
        try:
            low = answer(self.start)
        except (Exception, SystemExit) as error:
            return Verdict("wrong", _stopped(error, answer))
        if not isinstance(low, Lowering):
            return _returns(low, "the lowering that its last step makes")
        if low["fused"] is not self.start["fused"]:
            return Verdict("wrong", "It lowers a program of its own, and should schedule ours.")
        for step in low._plan.steps:
            if step.forced:
                sentence = f"The step {step.call} is illegal. {conflict_text(step.forced)}."
                return Verdict("wrong", sentence, low.script)
        if not (report := low.check(*low.arguments)):
            return Verdict("wrong", report.summary, low.script)
        for rule in self._rules:
            if complaint := rule(low, low.arguments):
                steps = (
                    low.script
                    if low._plan.steps
                    else "No step was applied. Each returns a new lowering."
                )
                return Verdict("wrong", f"The values are right, but {complaint}.", steps)
        return Verdict("right", f"Right, in {counted(len(low._plan.steps), 'step')}.")


def _stopped(error: BaseException, answer: Callee) -> str:
    return f"It stops{_line_of(error, answer)}. {explained(error)}"


def _returns(value: Any, wanted: str) -> Verdict:
    what = "nothing" if value is None else f"a {type(value).__name__}"
    return Verdict("wrong", f"It returns {what}, and should return {wanted}.")


def _accepts(answer: Any, parameters: Sequence[str]) -> bool:
    try:
        inspect.signature(answer).bind(*parameters)
    except TypeError:
        return False
    except ValueError:  # Some built-in functions have no signature, so only a call can tell.
        pass
    return True


def _has_placeholder(answer: Callee) -> bool:
    """Whether its source has a `...` that is not a subscript, as in x[..., 0]."""
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(answer)))))
    except (OSError, TypeError, SyntaxError):
        return False
    subscripts = {x for n in nodes if isinstance(n, ast.Subscript) for x in ast.walk(n.slice)}
    return any(isinstance(n, ast.Constant) and n.value is ... for n in set(nodes) - subscripts)


def _line_of(error: BaseException, answer: Callee) -> str:
    """The last line of the answer's own file or cell that the error passed through."""
    file = answer.__code__.co_filename if inspect.isfunction(answer) else None
    lines = [x.lineno for x in traceback.extract_tb(error.__traceback__) if x.filename == file]
    return f" at line {lines[-1]}" if lines else ""


def _numbers(value: Any) -> Array | None:
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


def _set_out(values: Mapping[str, Any]) -> str:
    width = max(map(len, values), default=0)

    def line(name: str, value: Any) -> str:
        array, prefix = np.asarray(value), f"{name:>{width}} = "
        if not array.size:
            return f"{prefix}empty, of shape {array.shape}"
        return prefix + np.array2string(array, separator=", ", prefix=prefix, threshold=100)

    return "\n".join(line(name, value) for name, value in values.items())
