"""A loop nest as the public sees it: names, and sympy expressions."""

from __future__ import annotations

from dataclasses import dataclass

from explorer.index.arithmetic import Subscripts, Symbol
from explorer.structured.ir import MapReduce
from explorer.structured.notation import maps_latex, maps_text


@dataclass(frozen=True, repr=False)
class Nest:
    """A notebook shows its index maps, typeset."""

    _op: MapReduce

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

    def __repr__(self) -> str:
        return maps_text(self._op)

    def _repr_latex_(self) -> str:
        return f"${maps_latex(self._op)}$"
