"""An index map as a picture: which cell each iteration reads.

    x                    iterations, for (i, j) ↦ x[j, i]
    0,0  0,1  0,2        0,0  1,0
    1,0  1,1  1,2        0,1  1,1
                         0,2  1,2

A cell has one label and one colour, and every iteration that reads it wears both.
"""

from __future__ import annotations

import colorsys
import math
from collections import Counter
from typing import TYPE_CHECKING, Any

from explorer.draw.grids import MOST_BOXES, Box, CellPicture, Point, grid, points, sheet
from explorer.draw.walks import scatter_walk
from explorer.errors import ShapeError
from explorer.index.arithmetic import concrete, loaded_in
from explorer.index.notation import IndexNotation
from explorer.names import counted, listed
from explorer.scalar.expr import loads
from explorer.structured.ir import Loop

if TYPE_CHECKING:
    from explorer.nest import Nest


def map_picture(nest: Nest, read: int | str = 0, *, hide_formula: bool = False) -> CellPicture:
    """Draw one of `nest.reads`, chosen by its position or by its tensor's name.

    The iterations and the tensor may each number up to 400. Past that, or where the cells depend
    on data or on a symbolic extent, the picture is a sentence that says so.
    """
    if not nest.reads:
        return CellPicture.declined(f"{nest.name} reads no tensor, so there is no map to draw.")
    position = _position(nest, read)
    tensor, subscripts = nest.reads[position]
    loops, shape = _loops_around(nest, position), nest.shapes[tensor]
    symbols, extents = [loop.symbol for loop in loops], tuple(loop.extent for loop in loops)

    if sources := [found.tensor for s in subscripts for found in loaded_in(s)]:
        return CellPicture.declined(
            f"Which cell of {tensor} is read depends on the values in "
            f"{listed(sorted(set(sources)))}, so there is no one picture."
        )
    free = {symbol for index in (*extents, *shape, *subscripts) for symbol in index.free_symbols}
    if sizes := sorted(symbol.name for symbol in free - set(symbols)):
        return CellPicture.declined(
            f"The picture of {tensor} depends on {listed(sizes)}. Give a literal size to see it."
        )
    trips, cells = concrete(extents, {}), concrete(shape, {})
    if max(math.prod(trips), math.prod(cells)) > MOST_BOXES:
        return CellPicture.declined(
            f"{counted(math.prod(trips), 'iteration')} over {counted(math.prod(cells), 'cell')} "
            f"of {tensor} are too many to draw. The limit is {MOST_BOXES} of each."
        )

    reached = {p: concrete(subscripts, dict(zip(symbols, p, strict=True))) for p in points(trips)}
    names = [loop.name for loop in loops]
    target = f"{tensor}[?]" if hide_formula else IndexNotation().element(tensor, subscripts)
    formula = f"({', '.join(names)}) ↦ {target}"
    svg = _drawn(formula, tensor, cells, names, trips, reached)
    return CellPicture.of(svg, f"Which cell of {tensor} each iteration reads: {formula}")


def scatter_picture(
    operand: Any, indices: Any, updates: Any, combine: Any = "replace", **dims: Any
) -> CellPicture:
    """Where each update of `ex.scatter` lands, with a table of the steps."""
    return scatter_walk(operand, indices, updates, combine, **dims).picture()


def _position(nest: Nest, read: int | str) -> int:
    names = [name for name, _ in nest.reads]
    if isinstance(read, str) and read in names:
        return names.index(read)
    if isinstance(read, int) and -len(names) <= read < len(names):
        return read
    choices = listed([f"{n} ({name})" for n, name in enumerate(names)], "or")
    raise ShapeError(f"{nest.name} has no read {read!r}.", f"Choose {choices}.")


def _loops_around(nest: Nest, position: int) -> tuple[Loop, ...]:
    """An epilogue reads once for each cell that it writes, outside the reduction loops."""
    op = nest._op
    in_combiner = op.reads[position] in loads(*(slot.step for slot in op.slots))
    return op.loops if in_combiner else op.write_loops


def _drawn(
    heading: str,
    tensor: str,
    shape: Point,
    loops: list[str],
    trips: Point,
    reached: dict[Point, Point],
) -> str:
    times = Counter(reached.values())
    fills = {cell: _hue(n / math.prod(shape)) for n, cell in enumerate(points(shape))}

    def label(cell: Point) -> str:
        return ",".join(map(str, cell)) or "()"

    def of_tensor(cell: Point) -> Box:
        if not times[cell]:
            return Box(label(cell), struck=True)
        return Box(label(cell), f"×{times[cell]}" * (times[cell] > 1), fills[cell])

    def of_iteration(point: Point) -> Box:
        cell = reached[point]
        return Box(label(cell), fill=fills[cell]) if cell in fills else Box("none", struck=True)

    legend = [f"Each iteration shows the cell of {tensor} that it reads."]
    legend += ["×n: the cell is read n times."] * any(n > 1 for n in times.values())
    legend += ["Struck through: never read."] * any(not times[cell] for cell in fills)
    grids = [grid(tensor, shape, of_tensor), grid("iterations", trips, of_iteration, loops)]
    return sheet(heading, grids, legend)


def _hue(fraction: float) -> str:
    """A pale colour, from blue at the first cell in memory to red at the last."""
    channels = colorsys.hls_to_rgb(0.66 * (1 - fraction), 0.85, 0.7)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
