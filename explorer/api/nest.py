"""A loop nest and a merge lattice as the public sees them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from explorer.core.index.arithmetic import Shape, Subscripts, Symbol
from explorer.core.signature import Tensor
from explorer.draw import html
from explorer.draw.cells import map_picture
from explorer.draw.colours import AxisColours
from explorer.draw.grids import CellPicture
from explorer.draw.render import Diagram, render
from explorer.draw.sparse import lattice_picture
from explorer.sparsity.lattice import Lattice
from explorer.structured.ir import Nest
from explorer.structured.notation import maps_latex, maps_text


@dataclass(frozen=True, repr=False, eq=False)
class NestInfo:
    """A read-only view of one loop nest. A notebook shows its index maps, typeset."""

    _nest: Nest
    _tensors: Mapping[str, Tensor]

    @property
    def name(self) -> str:
        return self._nest.name

    @property
    def loops(self) -> tuple[str, ...]:
        """The loops' names, outermost first."""
        return tuple(loop.name for loop in self._nest.loops)

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return self._nest.symbols

    @property
    def extents(self) -> Subscripts:
        return tuple(loop.extent for loop in self._nest.loops)

    @property
    def reads(self) -> tuple[tuple[str, Subscripts], ...]:
        return tuple((read.tensor, read.subscripts) for read in self._nest.reads)

    @property
    def writes(self) -> tuple[tuple[str, Subscripts], ...]:
        return tuple((write.tensor, write.subscripts) for write in self._nest.writes)

    @property
    def shapes(self) -> dict[str, Shape]:
        """The shape of each tensor that it reads or writes."""
        return {name: self._tensors[name].shape for name, _ in (*self.reads, *self.writes)}

    def picture(self, read: int | str = 0, hide_formula: bool = False) -> CellPicture:
        """Which cell each iteration reads. `read` is a position in `reads`, or a tensor's name."""
        return map_picture(self._nest, self._tensors, read, hide_formula)

    def __repr__(self) -> str:
        return maps_text(self._nest)

    def _repr_latex_(self) -> str:
        return f"${maps_latex(self._nest)}$"


@dataclass(frozen=True, repr=False, eq=False)
class MergeLattice:
    """Which sparse operands one loop walks together. A notebook shows its diagram."""

    _lattice: Lattice
    _colours: AxisColours

    @property
    def nest(self) -> str:
        return self._lattice.nest

    @property
    def loop(self) -> str:
        return self._lattice.loop

    @property
    def points(self) -> tuple[tuple[str, ...], ...]:
        """The operands of each point, in the order of their loops."""
        return self._lattice.points

    @property
    def loops(self) -> tuple[str, ...]:
        """The loop that each point becomes, as in ("while(a,b)", "for(a)", "for(b)")."""
        return self._lattice.loops

    @property
    def diagram(self) -> Diagram:
        return render(lattice_picture(self._lattice, self._colours))

    def __repr__(self) -> str:
        return f"{self.nest}, loop {self.loop}: {', '.join(self.loops)}"

    def _repr_html_(self) -> str:
        return html.image(self.diagram.svg, repr(self))
