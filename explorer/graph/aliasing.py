"""Which traced arrays NumPy would keep in one piece of memory.

The graph has no memory, only values, so a write gives an array a new value. A view is its parent
and an index map. Writing to it updates the parent through that map, and reading it after a write
takes the view again.

    core = y[1:-1]           slice0  = y[1:-1]
    core *= 10               update0 = update(y, 1:-1, slice0 * 10)
    y[1] = 0                 update1 = update(update0, 1, 0)
    return core              slice1  = update1[1:-1]

Sometimes only the run knows whether two arrays share memory, as after `z = x if c else y`. Those
are twins. A write to one makes the other stale, and to use a stale array is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from explorer.core.index.arithmetic import Subscripts, substitute
from explorer.core.signature import Tensor
from explorer.errors import Origin
from explorer.graph import recording
from explorer.graph.ir import Node
from explorer.graph.origins import current_origin
from explorer.graph.recording import Frame
from explorer.graph.symbolic import refuse
from explorer.structured.queries import source_of


@dataclass(frozen=True)
class Doubt:
    """Why two arrays may or may not share memory."""

    because: str
    obstacle: object = None


LAYOUT = Doubt("that depends on how NumPy has laid it out")


@dataclass(eq=False)
class AliasedMemory:
    """The state that an array shares with all of its views."""

    whole: Place
    newest: Place
    """The view that holds the latest write. It moves towards `whole` as parents are updated."""
    depth: int = field(default_factory=lambda: len(recording.current().frames))
    """How many regions were open when it was made."""
    argument: str | None = None
    plain: Callable[[], Any] = lambda: None
    """A weak reference to the untraced NumPy array that this memory stands for, if any."""
    unwritable: str = ""
    """For an argument that cannot be written to, the reason why, such as "is sparse"."""
    is_row_major: bool = True
    """Whether NumPy is sure to lay it out in row-major order."""
    writes: list[Origin] = field(default_factory=list)
    twins: dict[AliasedMemory, Doubt] = field(default_factory=dict)
    stale: tuple[Origin, Doubt] | None = None

    def may_share(self, other: AliasedMemory, doubt: Doubt) -> None:
        if other is not self:
            self.twins[other] = other.twins[self] = doubt

    def may_be(self, other: AliasedMemory, doubt: Doubt) -> None:
        """Record that this may be the same memory as `other`, and so as any of `other`'s twins."""
        for twin, why in {**other.twins, other: doubt}.items():
            self.may_share(twin, doubt if doubt.obstacle else why)

    def require_writable(self) -> None:
        trace = recording.current()
        for memory in (self, *self.twins):
            if (array := memory.plain()) is not None:
                refuse_plain_target(array)
            if memory.unwritable:
                name = memory.argument
                refuse(
                    f"This writes to the argument {name}, which {memory.unwritable}.",
                    f"Pass a NumPy array for {name}, or write to a .copy() of it.",
                )
            if memory.argument and not trace.is_imperative:
                refuse(f"This writes to the argument {memory.argument}.", "Write to a copy.")
        if not all(frame.carries_writes for frame in trace.frames[self.depth :]):
            refuse(
                "This writes to an array that was made outside the body of the ex.loop.",
                "Carry it: put it in the loop's init, and return it from the body.",
            )

    def note_write(self) -> None:
        self.writes.append(current_origin())
        self.outdate_twins()

    def outdate_twins(self) -> None:
        for twin, doubt in self.twins.items():
            twin.stale = twin.stale or (self.writes[-1], doubt)

    def require_fresh(self) -> None:
        if self.stale:
            write, doubt = self.stale
            refuse(
                f"{f'The argument {self.argument}' if self.argument else 'This array'} perhaps "
                f"shares memory with one that was written on {write.place} ({write.statement}): "
                f"{doubt.because}.",
                "If the two should be separate, write to a .copy(). If not, write to this one.",
                doubt.obstacle,
            )

    def enter_open_regions(self) -> None:
        """Give the array a new tensor name in each open region that it has not been used in yet.
        The region may go on to write to it, and would then carry it under that name."""
        trace = recording.current()
        for frame in trace.frames[self.depth :]:
            if frame.carries_writes and self not in frame.arrays:
                outside = self.whole.tensor
                self.whole.tensor = trace.new_tensor("loop", outside)
                trace.depends[self.whole.tensor.name] = [outside.name]
                frame.arrays[self] = outside, self.whole.tensor


@dataclass(frozen=True, eq=False)
class View:
    parent: Place
    node: Node
    """The op that took the view. Its form is the index map."""
    keys: tuple[Any, ...] | None = None
    """The subscripts, if the view was taken by indexing: parent[keys]."""
    needs_row_major: bool = False
    """Whether NumPy would make a copy instead, for an argument in another layout."""

    def source(self, cell: Subscripts) -> Subscripts:
        nest = self.node.nests[-1]
        read = source_of(nest)
        assert read
        point = dict(zip(nest.symbols, cell, strict=True))
        return tuple(substitute(subscript, point) for subscript in read.subscripts)


class Place:
    """A whole array or one view of it, with the tensor that was last known to be its value."""

    def __init__(self, tensor: Tensor, view: View | None = None) -> None:
        self.view = view
        self.memory: AliasedMemory = view.parent.memory if view else AliasedMemory(self, self)
        self.hold(tensor)

    def hold(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.taken_from: Tensor | None = self.view.parent.tensor if self.view else None
        self.frames: tuple[Frame, ...] = recording.current().frames

    @property
    def views(self) -> Iterator[View]:
        """The chain of views from this place up to the whole array, nearest first."""
        if self.view:
            yield self.view
            yield from self.view.parent.views

    def lies_in(self, other: Place) -> bool:
        return other is self or any(view.parent is other for view in self.views)

    def in_whole(self, cell: Subscripts) -> Subscripts:
        for view in self.views:
            cell = view.source(cell)
        return cell

    @property
    def is_row_major(self) -> bool:
        """Whether NumPy's strides for it are sure to decrease from the first axis to the last."""
        turned = any(view.node.kind in ("transpose", "einsum") for view in self.views)
        return len(self.tensor.shape) < 2 or (self.memory.is_row_major and not turned)


def refuse_plain_target(array: Any) -> NoReturn:
    refuse(
        "This writes to an array that is neither an argument nor made by the function.",
        "Pass it as an argument, or write to a .copy() of it.",
        array,
    )
