"""A schedule's steps as substitutions, and a dependence as two iterations and their cell."""

from __future__ import annotations

from explorer.draw.colours import ALARM, AxisColours
from explorer.draw.loops import loops_picture
from explorer.draw.model import Box, Card, Edge, Markup, Picture, Row, escape
from explorer.draw.provenance import of_step
from explorer.index.ranges import Ranges
from explorer.index.sets import Point
from explorer.loops.lower import lower_to_loops
from explorer.schedule.dependence import Conflict
from explorer.schedule.explain import changes, substitution_text
from explorer.schedule.plan import ScheduledProgram, Step
from explorer.structured.notation import clauses


def _iteration(conflict: Conflict, point: Point, remark: str, markup: Markup) -> Box:
    """One iteration, with its own numbers in the statement that touches the cell."""
    instance = conflict.op.substituted(point | conflict.sizes).simplified(Ranges())
    lines = [c for c in clauses(instance) if c.part != "init"]
    steps = (
        [c for c in lines if c.part == "combine"]
        if conflict.tensor == conflict.op.name and instance.slots
        else lines
    )
    title = ", ".join(f"{markup.symbol(symbol)} = {value}" for symbol, value in point.items())
    return Box(title, remark, [Row(clause.text(markup)) for clause in steps])


def _add_conflict(picture: Picture, conflict: Conflict, markup: Markup) -> list[str]:
    remarks = (
        ("one iteration", "another") if conflict.at_once else ("must be first", "must be second")
    )
    first = picture.add(_iteration(conflict, conflict.first, remarks[0], markup))
    second = picture.add(_iteration(conflict, conflict.second, remarks[1], markup))
    sharing = "shared if the indices collide" if conflict.depends_on_data else "shared by both"
    cell = markup.element(conflict.tensor, conflict.cell)
    is_reduced = (
        conflict.op.slots and conflict.tensor in conflict.op.outputs and not conflict.first_reads
    )
    is_scan = conflict.tensor not in conflict.op.outputs
    held = (["held in acc until the loop ends"] if is_reduced else []) + (
        ["this row's acc"] if is_scan else []
    )
    shared = picture.add(Card(cell, [sharing, *held], "temporary"))
    harm = "updates at the same time" if conflict.at_once else "would update it first"
    if conflict.first_reads:
        harm = "overwrites it at the same time" if conflict.at_once else "would overwrite it first"
    use = "reads the old value" if conflict.first_reads else "updates"
    picture.edges += [
        Edge(first, shared, use, is_alarm=True),
        Edge(second, shared, harm, is_alarm=True),
    ]
    return [first, second]


def conflict_picture(call: str, conflict: Conflict, colours: AxisColours) -> Picture:
    broken = "run them at once" if conflict.at_once else "swap them"
    picture = Picture(
        [
            f"Two iterations of {escape(conflict.op.name)} depend on each other through one cell.",
            f"{escape(call)} would {broken}.",
        ]
    )
    picture.column = _add_conflict(picture, conflict, Markup(colours))
    return picture


def _step_box(number: int, step: Step, markup: Markup) -> Box:
    rows = (
        [Row(substitution_text(step.substitution, markup), "substitution")]
        if step.substitution
        else []
    )
    rows += [
        Row(f"{old}  ⇒  {new}", what) for what, old, new in changes(step.before, step.after, markup)
    ]
    rows = rows or [Row("", escape(step.notes[0]))]
    return Box(
        " ".join(f"<b>{word}</b>" for word in escape(step.call).split()),
        f"step {number}" + (", forced" if step.forced else ""),
        rows,
        ALARM if step.forced else None,
        links=of_step(step),
    )


def scheduled_picture(program: ScheduledProgram, colours: AxisColours) -> Picture:
    """The steps, above the loops that they give."""
    picture = loops_picture(lower_to_loops(program), colours)
    markup = Markup(colours)
    above = []
    for number, step in enumerate(program.steps, start=1):
        above.append(picture.add(_step_box(number, step, markup)))
        if step.forced:
            above += _add_conflict(picture, step.forced, markup)
    picture.column = above + picture.column
    if above:
        picture.legend.insert(
            0,
            "A step shows any loops and maps that it changed, before ⇒ after. The result is below.",
        )
    return picture
