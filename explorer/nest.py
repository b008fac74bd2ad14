"""A loop nest and a merge lattice as the public sees them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from explorer.draw import html
from explorer.draw.colours import AxisColours
from explorer.draw.render import Diagram, render
from explorer.draw.sparse import lattice_picture
from explorer.index.arithmetic import Shape, Subscripts, Symbol
from explorer.signature import Tensor
from explorer.sparsity.lattice import Lattice
from explorer.structured.ir import MapReduce
from explorer.structured.notation import maps_latex, maps_text


@dataclass(frozen=True, repr=False, eq=False)
class Nest:
    """A notebook shows its index maps, typeset."""

    _op: MapReduce
    _tensors: Mapping[str, Tensor]

    @property
    def name(self) -> str:
        return self._op.name

    @property
    def loops(self) -> tuple[str, ...]:
        """The loops' names, outermost first."""
        return tuple(loop.name for loop in self._op.loops)

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return self._op.symbols

    @property
    def extents(self) -> Subscripts:
        return tuple(loop.extent for loop in self._op.loops)

    @property
    def reads(self) -> tuple[tuple[str, Subscripts], ...]:
        return tuple((read.tensor, read.subscripts) for read in self._op.reads)

    @property
    def writes(self) -> tuple[tuple[str, Subscripts], ...]:
        return tuple((write.tensor, write.subscripts) for write in self._op.writes)

    @property
    def shapes(self) -> dict[str, Shape]:
        """The shape of each tensor that it reads or writes."""
        return {name: self._tensors[name].shape for name, _ in (*self.reads, *self.writes)}

    def picture(self, read: int | str = 0, hide_formula: bool = False) -> Any:
        """Which cell each iteration reads. `read` is a position in `reads`, or a tensor's name."""
        from explorer.draw.cells import map_picture

        return map_picture(self, read, hide_formula=hide_formula)

    def __repr__(self) -> str:
        return maps_text(self._op)

    def _repr_latex_(self) -> str:
        return f"${maps_latex(self._op)}$"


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
        """For example ("while(a,b)", "for(a)", "for(b)")."""
        return self._lattice.loops

    @property
    def diagram(self) -> Diagram:
        return render(lattice_picture(self._lattice, self._colours))

    def __repr__(self) -> str:
        return f"{self.nest}, loop {self.loop}: {', '.join(self.loops)}"

    def _repr_html_(self) -> str:
        return html.image(self.diagram.svg, repr(self))
