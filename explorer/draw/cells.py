"""An index map as a picture: which cell each iteration reads.

    x                    iterations, for (i, j) ↦ x[j, i]
    0,0  0,1  0,2        0,0  1,0
    1,0  1,1  1,2        0,1  1,1
                         0,2  1,2

A cell has one label and one colour, and every iteration that reads it wears both.

The iterations are the nest's loops as they are scheduled, so the tail of a split shows as
iterations that are skipped. A nest inside another's loops is drawn for their first iteration.
"""

from __future__ import annotations

import colorsys
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from explorer.core.index.arithmetic import Size, Symbol, concrete, loaded_in
from explorer.core.index.notation import IndexNotation
from explorer.core.names import counted, listed
from explorer.core.scalar.expr import InRange, free_symbols
from explorer.core.signature import Tensor
from explorer.draw.grids import MOST_BOXES, CellPicture, Point, Square, grid, points, sheet
from explorer.draw.walks import scatter_walk
from explorer.errors import ShapeError
from explorer.structured.ir import Nest
from explorer.structured.queries import loops_around


def map_picture(
    nest: Nest, tensors: Mapping[str, Tensor], read: int | str = 0, hide_formula: bool = False
) -> CellPicture:
    """Draw one of `nest.reads`, chosen by its position or by its tensor's name.

    The iterations and the tensor may each number up to 400. Past that, or where the cells depend
    on data or on a symbolic extent, the picture is a sentence that says so.
    """
    if not nest.reads:
        return CellPicture.declined(f"{nest.name} reads no tensor, so there is no map to draw.")
    position = _position(nest, read)
    tensor, subscripts = nest.reads[position].tensor, nest.reads[position].subscripts
    loops = loops_around(nest, nest.reads[position])
    shape = tensors[tensor].shape
    symbols = [loop.symbol for loop in loops]
    extents = tuple(loop.extent for loop in loops)

    if sources := [found.tensor for s in subscripts for found in loaded_in(s)]:
        return CellPicture.declined(
            f"Which cell of {tensor} is read depends on the values in "
            f"{listed(sorted(set(sources)))}, so there is no one picture."
        )
    finished = set(nest.symbols) - set(symbols)  # An epilogue is past the reduction and its guards.
    guards = [guard for guard in nest.guards if not free_symbols(guard) & finished]
    indices = (*extents, *shape, *subscripts, *(fact for guard in guards for fact in guard.facts))
    free = sorted({s for index in indices for s in index.free_symbols} - set(symbols), key=str)
    if sizes := [symbol.name for symbol in free if isinstance(symbol, Size)]:
        return CellPicture.declined(
            f"The picture of {tensor} depends on {listed(sizes)}. Give a literal size to see it."
        )
    outer = dict.fromkeys(free, 0)
    trips, cells = concrete(extents, outer), concrete(shape, outer)
    if max(math.prod(trips), math.prod(cells)) > MOST_BOXES:
        return CellPicture.declined(
            f"{counted(math.prod(trips), 'iteration')} over {counted(math.prod(cells), 'cell')} "
            f"of {tensor} are too many to draw. The limit is {MOST_BOXES} of each."
        )

    values = {p: outer | dict(zip(symbols, p, strict=True)) for p in points(trips)}
    reached = {p: concrete(subscripts, at) for p, at in values.items() if _passes(guards, at)}
    names = [loop.name for loop in loops]
    target = f"{tensor}[?]" if hide_formula else IndexNotation().element(tensor, subscripts)
    formula = f"({', '.join(names)}) ↦ {target}"
    svg = _drawn(formula, tensor, cells, names, trips, reached, _circumstances(nest, tensor, free))
    return CellPicture.of(svg, f"Which cell of {tensor} each iteration reads: {formula}")


def scatter_picture(
    operand: Any, indices: Any, updates: Any, combine: Any = "replace", **dims: Any
) -> CellPicture:
    """Where each update of `ex.scatter` lands, with a table of the steps."""
    return scatter_walk(operand, indices, updates, combine, **dims).picture()


def _position(nest: Nest, read: int | str) -> int:
    names = [one.tensor for one in nest.reads]
    if isinstance(read, str) and read in names:
        return names.index(read)
    if isinstance(read, int) and -len(names) <= read < len(names):
        return read
    choices = listed([f"{n} ({name})" for n, name in enumerate(names)], "or")
    raise ShapeError(f"{nest.name} has no read {read!r}.", f"Choose {choices}.")


def _passes(guards: Sequence[InRange], values: Mapping[Symbol, int]) -> bool:
    return all(n >= 0 for guard in guards for n in concrete(tuple(guard.facts), values))


def _circumstances(nest: Nest, tensor: str, outer: Sequence[Symbol]) -> list[str]:
    """Extra legend lines for a scheduled nest: which outer loops are held at 0, and which loops
    recompute the tensor on each iteration.
    """
    first = ", ".join(f"{symbol} = 0" for symbol in outer)
    lines = [f"Drawn for {first} only, the first pass of the loops outside."] if outer else []
    return lines + [
        f"{tensor} is filled afresh for each {loop.name}, so one cell holds many values in turn."
        for loop in nest.loops
        if any(write.tensor == tensor for made in loop.producers for write in made.writes)
    ]


def _drawn(
    heading: str,
    tensor: str,
    shape: Point,
    loops: list[str],
    trips: Point,
    reached: dict[Point, Point],
    circumstances: list[str],
) -> str:
    times = Counter(reached.values())
    fills = {cell: _hue(n / math.prod(shape)) for n, cell in enumerate(points(shape))}

    def label(cell: Point) -> str:
        return ",".join(map(str, cell)) or "()"

    def of_tensor(cell: Point) -> Square:
        if not times[cell]:
            return Square(label(cell), struck=True)
        return Square(label(cell), f"×{times[cell]}" if times[cell] > 1 else "", fills[cell])

    def of_iteration(point: Point) -> Square:
        if point not in reached:
            return Square("skip", struck=True)
        cell = reached[point]
        return (
            Square(label(cell), fill=fills[cell]) if cell in fills else Square("none", struck=True)
        )

    legend = [f"Each iteration shows the cell of {tensor} that it reads."]
    if any(n > 1 for n in times.values()):
        legend.append("×n: the cell is read n times.")
    if any(not times[cell] for cell in fills):
        legend.append("Struck through: never read.")
    if len(reached) < math.prod(trips):
        legend.append("skip: past the edge, so this iteration does nothing.")
    grids = [grid(tensor, shape, of_tensor), grid("iterations", trips, of_iteration, loops)]
    return sheet(heading, grids, legend + circumstances)


def _hue(fraction: float) -> str:
    """A pale colour, from blue at the first cell in memory to red at the last."""
    channels = colorsys.hls_to_rgb(0.66 * (1 - fraction), 0.85, 0.7)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
