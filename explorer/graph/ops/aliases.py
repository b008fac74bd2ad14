"""Keep an array and its views in step: see `aliasing` for the idea.

Reading a place first puts back whatever was written to another view, and then takes the view again
if its parent has changed. A write through several views is one update, with their maps composed:

    row = a[i]
    row[1:][j] = v           a[i, j + 1] = v
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from explorer.core.signature import Tensor
from explorer.graph import recording
from explorer.graph.aliasing import AliasedMemory, Place, View
from explorer.graph.ops.indexing import select
from explorer.graph.ops.updates import update, update_cells
from explorer.graph.tracer import Tracer, implements


@implements(Place)
def current_value(place: Place) -> Tensor:
    memory, trace = place.memory, recording.current()
    memory.require_fresh()
    while not place.lies_in(memory.newest):
        _put_back(memory.newest)
    memory.enter_open_regions()
    if place.view and place is not memory.newest:
        parent = current_value(place.view.parent)
        if parent is not place.taken_from or not trace.is_inside(place.frames):
            place.hold(_taken_again(place.view, parent))
    return place.tensor


def _rely_on(view: View) -> None:
    recording.current().needs_row_major |= view.needs_row_major


def _taken_again(view: View, parent: Tensor) -> Tensor:
    trace, node = recording.current(), view.node
    if view.parent.memory.writes:
        _rely_on(view)
    result = trace.new_tensor(node.kind, node.result)
    again = node.renamed({node.operands[0]: parent.name, node.name: result.name})
    trace.add(replace(again, form=again.form[-1:]))  # Its indices have been checked.
    return result


def _put_back(place: Place) -> None:
    """Update the parent with the value of the view that was written."""
    view, memory = place.view, place.memory
    assert view
    _rely_on(view)
    parent, value = Tracer(view.parent.tensor), Tracer(place.tensor)
    with recording.current().blaming(memory.writes[-1]):
        if view.keys is not None:
            updated = update(parent, view.keys, value)
        else:
            updated = update_cells(parent, replace(select(value, ...), source=view.source), value)
    view.parent.hold(updated.tensor)
    place.taken_from, memory.newest = view.parent.tensor, view.parent


def write(y: Tracer, key: Any, value: Any) -> None:
    """y[key] = value, where y may be a view."""
    place, memory = y.place, y.memory
    if not place.view or not recording.current().is_imperative:
        become(y, update(y, key, value))
        return
    whole = Tracer(current_value(memory.whole))
    for view in place.views:
        _rely_on(view)
    if key is ... and place.view.parent is memory.whole and place.view.keys is not None:
        updated = update(whole, place.view.keys, value)
    else:
        picked = select(y, key)
        through = replace(picked, source=lambda cell: place.in_whole(picked.source(cell)))
        updated = update_cells(whole, through, value)
    memory.whole.hold(updated.tensor)
    memory.note_write()


def become(y: Tracer, result: Tracer) -> None:
    """Give all of y a new value.

    Plain tracing puts it back into the parents only if they are read again. Inside a region that
    would be too late, so a function that may have regions does it at once.
    """
    place, value = y.place, result.tensor
    if place.view and recording.current().is_imperative:
        write(y, ..., result)
        return
    current_value(place)
    place.hold(value)
    y.memory.newest = place
    y.memory.note_write()


def final_value(memory: AliasedMemory) -> Tensor:
    return current_value(memory.whole)
