"""Changing a step or an input that later steps may depend on.

    product = x @ w                          mapped = x @ w.T
    biased = product + b        becomes      biased = mapped + b

The later steps are kept, and follow a change of name. If one no longer traces, the edit is refused.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from explorer.errors import ExplorerError
from explorer.ui import syntax
from explorer.ui.palette import ANY_EXPRESSION, PALETTE
from explorer.ui.program import Assignment, Draft, Variable
from explorer.ui.syntax import BadEntry


def before(program: Draft, position: int) -> Draft:
    return replace(program, steps=program.steps[:position])


def form_of(program: Draft, position: int) -> tuple[str, Mapping[str, str]]:
    """The palette op and the field values that would make the step at this position.

    A step that no form makes, such as one from an example, is given as a plain expression.
    """
    step = program.steps[position]
    if step.op:
        with suppress(ExplorerError):  # A value that the form names may have been renamed.
            if PALETTE[step.op].applied(before(program, position), step.typed).steps[-1] == step:
                return step.op, step.typed
    return ANY_EXPRESSION, {"expression": step.expression, "name": ", ".join(step.names)}


def with_step_changed(program: Draft, position: int, start: Draft) -> Draft:
    """Replace the step at `position`, and keep the later steps.

    `start` is the program up to and including the new step.
    """
    names = dict(zip(program.steps[position].names, start.steps[-1].names, strict=False))
    return _continued(start, program.steps[position + 1 :], names)


def with_input_changed(program: Draft, name: str, value: Variable) -> Draft:
    start = replace(
        program,
        inputs=tuple(value if x.name == name else x for x in program.inputs),
        steps=(),
        donated=tuple(value.name if x == name else x for x in program.donated),
    )
    return _continued(start, program.steps, {name: value.name})


def with_extents_following(program: Draft, old: Variable, new: Variable) -> Draft | None:
    """Change an input's shape, and change the matching extents of the other inputs with it.

    If x goes from (4, 3) to (4, 7), every 3 in the other inputs becomes 7, since an extent that two
    inputs share cannot change in one alone. Returns None if the program still fails to trace.
    """
    moved = {a: b for a, b in zip(old.shape, new.shape, strict=False) if a != b}
    inputs = (replace(x, shape=tuple(moved.get(n, n) for n in x.shape)) for x in program.inputs)
    with suppress(ExplorerError):
        return with_input_changed(replace(program, inputs=tuple(inputs)), old.name, new)
    return None


def _continued(start: Draft, later: Sequence[Assignment], names: Mapping[str, str]) -> Draft:
    _ = start.values
    programs = [start]
    for step in later:
        try:
            text = syntax.renamed(step.expression, names)
            programs.append(
                programs[-1].with_step(", ".join(step.names), text, step.op, step.typed)
            )
        except BadEntry as error:
            raise _breaks(step, error) from None
    try:
        _ = programs[-1].values
    except Exception:
        for step, program in zip(later, programs[1:], strict=True):
            try:
                _ = program.values
            except Exception as error:
                raise _breaks(step, error) from None
    return programs[-1]


def _breaks(step: Assignment, error: Exception) -> BadEntry:
    cause = error.cause if isinstance(error, ExplorerError) else f"{str(error).rstrip('.')}."
    return BadEntry(
        f"That would break {', '.join(step.names)} = {step.expression}. {cause}",
        "Change or remove that step first.",
    )
