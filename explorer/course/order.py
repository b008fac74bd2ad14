"""The order in which a program visits a tensor, found by running its loops and watching.

Two schedules that are spelled differently may visit the same cells in the same order, and then
an exercise should accept both.
"""

from __future__ import annotations

from collections.abc import Mapping

from explorer.api.lowering import Lowering, compilation_of
from explorer.core.index.arithmetic import concrete
from explorer.core.names import listed
from explorer.course.cases import Case
from explorer.draw.colours import tint
from explorer.draw.grids import MOST_BOXES, Block, CellPicture, Square, grid, sheet
from explorer.errors import ExplorerError
from explorer.loops import interpret
from explorer.loops.ir import LoopProgram
from explorer.runtime.arguments import contiguous, with_copies_of

Cell = tuple[int, ...]
LATEST = "#2F7FD0"


def _loops(low: Lowering, tensor: str) -> LoopProgram:
    program = compilation_of(low).loops
    if tensor not in program.buffers:
        names = listed([*program.buffers], "or")
        raise ExplorerError(f"The loops have no tensor {tensor!r}.", f"Use {names}.")
    return program


def visits(low: Lowering, tensor: str, case: Case) -> list[Cell]:
    """The cell of each read or write of the tensor, in order. Parallel iterations run in turn."""
    cells = []

    def observe(_: interpret.Use, name: str, cell: Cell) -> None:
        if name == tensor:
            cells.append(cell)

    traced = compilation_of(low).traced
    call = with_copies_of(contiguous(traced.bind(case)), traced.signature.overwritten)
    interpret.run(_loops(low, tensor), call, observe, lockstep=())
    return cells


def order_picture(lowerings: Mapping[str, Lowering], tensor: str) -> CellPicture:
    """A grid for each lowering, with the tensor's cells numbered as they are first visited."""
    grids = [_numbered(title, low, tensor) for title, low in lowerings.items()]
    heading = f"The order in which the cells of {tensor} are first visited"
    return CellPicture.of(
        sheet(heading, grids, ["Light cells are early, and dark cells late."]), heading
    )


def _numbered(title: str, low: Lowering, tensor: str) -> Block:
    buffer = _loops(low, tensor).buffers[tensor]
    sizes = compilation_of(low).traced.bind(low.arguments).sizes
    (size,) = concrete((buffer.size,), sizes)
    if size > MOST_BOXES:
        raise ExplorerError(
            f"The {size:,} cells of {tensor} are too many to draw.", f"The limit is {MOST_BOXES}."
        )
    turns = {cell: n for n, cell in enumerate(dict.fromkeys(visits(low, tensor, low.arguments)))}

    def box(cell: Cell) -> Square:
        if cell not in turns:
            return Square("")
        return Square(str(turns[cell]), fill=tint(LATEST, 0.04 + 0.7 * turns[cell] / len(turns)))

    return grid(title, concrete(buffer.shape, sizes), box)
