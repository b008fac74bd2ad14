"""The order in which a program visits a tensor, found by running its loops and watching.

Two schedules that are spelled differently may visit the same cells in the same order, and then
an exercise should accept both.
"""

from __future__ import annotations

from collections.abc import Mapping

from explorer.arguments import contiguous, with_copies_of
from explorer.course.cases import Case
from explorer.draw.colours import tint
from explorer.draw.grids import MOST_BOXES, Block, Box, CellPicture, grid, sheet
from explorer.errors import ExplorerError
from explorer.index.arithmetic import concrete
from explorer.loops import interpret
from explorer.loops.ir import LoopProgram
from explorer.lowering import Lowering
from explorer.names import listed

Cell = tuple[int, ...]
LATEST = "#2F7FD0"


def _loops(low: Lowering, tensor: str) -> LoopProgram:
    program = low["loops"]._ir
    assert isinstance(program, LoopProgram)
    if tensor not in program.buffers:
        names = listed([*program.buffers], "or")
        raise ExplorerError(f"The loops have no tensor {tensor!r}.", f"Use {names}.")
    return program


def visits(low: Lowering, tensor: str, case: Case) -> list[Cell]:
    """Each read or write of the tensor. A parallel loop's iterations are taken in turn."""
    cells = []

    def observe(event: str, name: str, cell: Cell) -> None:
        if event != "iteration" and name == tensor:
            cells.append(cell)

    call = with_copies_of(contiguous(low._bind(case)), low._signature.overwritten)
    interpret.run(_loops(low, tensor), call, observe, lockstep=False)
    return cells


def order_picture(lowerings: Mapping[str, Lowering], tensor: str) -> CellPicture:
    """A grid for each lowering, with the tensor's cells numbered as they are first visited."""
    grids = [_numbered(title, low, tensor) for title, low in lowerings.items()]
    heading = f"The order in which the cells of {tensor} are first visited"
    return CellPicture.of(
        sheet(heading, grids, ["Light cells are early, and dark cells late."]), heading
    )


def _numbered(title: str, low: Lowering, tensor: str) -> Block:
    buffer, sizes = _loops(low, tensor).buffers[tensor], low._bind(low.arguments).sizes
    (size,) = concrete((buffer.size,), sizes)
    if size > MOST_BOXES:
        raise ExplorerError(
            f"The {size:,} cells of {tensor} are too many to draw.", f"The limit is {MOST_BOXES}."
        )
    turns = {cell: n for n, cell in enumerate(dict.fromkeys(visits(low, tensor, low.arguments)))}

    def box(cell: Cell) -> Box:
        if cell not in turns:
            return Box("")
        return Box(str(turns[cell]), fill=tint(LATEST, 0.04 + 0.7 * turns[cell] / len(turns)))

    return grid(title, concrete(buffer.shape, sizes), box)
