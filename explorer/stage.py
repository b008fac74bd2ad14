"""One stage of a lowering: built and verified on first use, then shown or run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from explorer import running
from explorer.arguments import bind, require_writable
from explorer.backend.compiler import openmp_flags
from explorer.backend.emit import CProgram
from explorer.draw import html
from explorer.draw.buffered import buffered_picture
from explorer.draw.colours import AxisColours
from explorer.draw.diff import Changes
from explorer.draw.graph import graph_picture
from explorer.draw.loops import c_picture, loops_picture
from explorer.draw.model import Picture
from explorer.draw.render import Diagram, layout, render
from explorer.draw.schedule import scheduled_picture
from explorer.draw.structured import structured_picture
from explorer.errors import CompileError, ExplorerError, UnsupportedError, explains_memory
from explorer.graph import ir as graph_ir
from explorer.graph.interface import Interface
from explorer.graph.ir import Graph
from explorer.graph.trees import path_text
from explorer.loops import notation as loops_notation
from explorer.loops import verify as loops_verify
from explorer.loops.ir import LoopProgram
from explorer.loops.lower import lower_to_loops
from explorer.memory import verify as memory_verify
from explorer.memory.records import SWAP, BufferedProgram
from explorer.names import counted
from explorer.nest import Nest
from explorer.pipeline import Pass
from explorer.schedule.explain import steps_text
from explorer.schedule.plan import ScheduledProgram
from explorer.schedule.routines import LOOP_NAMES
from explorer.sparsity.matrices import require_array_meaning
from explorer.storage.importing import sparse
from explorer.structured import notation as structured_notation
from explorer.structured import verify as structured_verify
from explorer.structured.ir import Program
from explorer.structured.regions import Flow, regions


@dataclass(frozen=True, eq=False)
class Traced:
    """What all the stages of one function share."""

    graph: Graph
    interface: Interface
    loops: str
    """What ex.lower was told to do with Python's loops."""

    @cached_property
    def colours(self) -> AxisColours:
        names = (x.name for node in self.graph.nodes for nest in node.nests for x in nest.loops)
        counters = (loop.counter.name for loop in regions(self.graph.body) if loop.flow is Flow.FOR)
        return AxisColours([*names, *counters, *LOOP_NAMES])

    def inputs_of(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """The inputs among the arguments of a run, which is then free to write to them."""
        interface = self.interface
        inputs = interface.flat(arguments)
        require_array_meaning(self.graph, inputs)
        if interface.written or interface.reshaped or interface.needs_row_major:
            require_writable(self.graph.signature, interface, inputs)
        return inputs

    def as_returned(self, results: list[Any], inputs: Sequence[Any]) -> Any:
        """The results as the function would return them. NumPy gives rank 0 as a scalar."""
        signature, written = self.graph.signature, len(self.interface.written)
        values = [x if x.ndim else x[()] for x in results[written:]]
        if signature.out_format is not None:
            values = [sparse(x, signature.result_format(x.ndim)) if x.ndim else x for x in values]
        return self.interface.as_returned(results[:written] + values, inputs)


class Notes(tuple[str, ...]):
    """Sentences. As text, one to a line; `in` looks for words anywhere in them."""

    def __contains__(self, words: object) -> bool:
        return isinstance(words, str) and words in str(self)

    def __repr__(self) -> str:
        return "\n".join(self)


def _has_openmp() -> bool:
    try:
        return bool(openmp_flags())
    except CompileError:
        return False


def save_file(path: str | os.PathLike[str], content: bytes) -> None:
    try:
        Path(path).expanduser().write_bytes(content)
    except OSError as error:
        raise ExplorerError(
            f"Cannot write {path}: {error.strerror}.", "Choose a folder that exists and is yours."
        ) from error


class Stage:
    """The program after one pass. A notebook shows its diagram and its notes."""

    def __init__(self, step: Pass, previous: Stage | None, traced: Traced) -> None:
        self._pass = step
        self._previous = previous
        self._traced = traced

    @property
    def name(self) -> str:
        return self._pass.stage

    @property
    def summary(self) -> str:
        """What this stage shows, in a sentence."""
        return self._pass.summary

    @cached_property
    def _ir(self) -> running.IR:
        ir: running.IR = self._pass.run(
            self._previous._ir if self._previous else self._traced.graph
        )
        match ir:
            case Graph():
                graph_ir.verify(ir)
            case ScheduledProgram():
                memory_verify.verify_consumption(ir)
                loops_verify.verify(lower_to_loops(ir))
            case BufferedProgram():
                memory_verify.verify(ir)
            case Program():
                structured_verify.verify(ir)
            case LoopProgram():
                loops_verify.verify(ir)
        return ir

    @cached_property
    def text(self) -> str:
        match ir := self._ir:
            case Graph():
                return graph_ir.text(ir)
            case ScheduledProgram():
                return "\n".join(
                    [*steps_text(ir.steps), "", structured_notation.text(ir, SWAP)]
                ).lstrip()
            case BufferedProgram():
                return structured_notation.text(ir, SWAP)
            case Program():
                return structured_notation.text(ir)
            case LoopProgram():
                return loops_notation.text(ir)
        return ir.source

    @property
    def changes(self) -> Changes:
        """The text against that of the stage before, as a diff."""
        return Changes((self._previous or self).text, self.text)

    @property
    def notes(self) -> Notes:
        """What the pass did or declined to do, and why."""
        ir = self._ir
        if self._previous is None and isinstance(ir, Graph):
            relied = [
                f"It relies on {c.text} ({c.origin}), which each call checks."
                for c in ir.signature.conditions
            ]
            fixed = [
                f"{path_text(path)} is fixed as {getattr(value, '__name__', repr(value))}, "
                "which each call checks."
                for path, value in self._traced.interface.fixed.items()
            ]
            recorded = f"Tracing {ir.signature.name} recorded {counted(len(ir.nodes), 'op')}."
            return Notes([recorded, *relied, *fixed, *(x.text for x in ir.decisions)])
        if not ir.decisions:
            return Notes([f"Nothing changed, because {self._pass.idle}."])
        idle = [] if any(decision.taken for decision in ir.decisions) else ["Nothing changed."]
        serial = isinstance(ir, CProgram) and ir.uses_threads and not _has_openmp()
        lacking = (
            ["The C compiler here has no OpenMP, so parallel loops run serially."] if serial else []
        )
        return Notes([*idle, *(decision.text for decision in ir.decisions), *lacking])

    @property
    def nests(self) -> tuple[Nest, ...]:
        """The map-reduces of this stage, or those that its loops came from."""
        match ir := self._ir:
            case Graph():
                tensors = ir.tensors
                return tuple(Nest(nest, tensors) for node in ir.nodes for nest in node.nests)
            case Program():
                return tuple(Nest(nest, ir.tensors) for nest in ir.nests)
        return self._previous.nests if self._previous else ()

    @property
    def _picture(self) -> Picture:
        colours = self._traced.colours
        match ir := self._ir:
            case Graph():
                return graph_picture(ir, colours)
            case ScheduledProgram():
                return scheduled_picture(ir, colours)
            case BufferedProgram():
                return buffered_picture(ir, colours)
            case Program():
                return structured_picture(ir, colours)
            case LoopProgram():
                return loops_picture(ir, colours)
        return c_picture(ir, colours)

    @property
    def diagram(self) -> Diagram:
        return render(self._picture)

    @cached_property
    def svg(self) -> str:
        return self.diagram.svg

    @explains_memory
    def run(self, *arrays: Any) -> Any:
        """Run the program as it stands at this stage. It writes to arguments as NumPy would."""
        inputs = self._traced.inputs_of(arrays)
        call = bind(self._traced.graph.signature, inputs)
        is_long = running.takes_long(self._traced.graph, call)
        return self._traced.as_returned(running.run(self._ir, call, is_long), inputs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the diagram as .svg, .png or .dot."""
        kind = Path(path).suffix.lower().lstrip(".")
        if kind not in ("svg", "png", "dot"):
            raise UnsupportedError(
                f"A diagram cannot be saved as {path}.", "End the name in .svg, .png or .dot."
            )
        source = self.diagram.source
        save_file(path, source.encode() if kind == "dot" else layout(source, kind))

    def _listing(self) -> str:
        ir = self._ir
        tensors = [tensor.name for tensor in running.tensors_of(ir)]
        language = "c" if isinstance(ir, CProgram) else "python"
        return html.listing(self.text, language, self._traced.colours, tensors)

    def _image(self) -> str:
        return html.image(self.svg, f"Diagram of the {self.name} stage")

    def _repr_html_(self) -> str:
        heading = f"<p><b>{self.name}</b> · {html.escape(self.summary)}</p>"
        shown = self._listing() if isinstance(self._ir, CProgram) else self._image()
        return heading + shown + html.bullets(self.notes)

    def __repr__(self) -> str:
        return self.text
