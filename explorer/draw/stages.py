"""Any stage as a picture or a listing: this chooses the view that suits its IR."""

from __future__ import annotations

from functools import lru_cache

from explorer.backend.emit import CProgram
from explorer.compilation.results import PassResult
from explorer.compilation.traced import Traced
from explorer.draw import html
from explorer.draw.buffered import buffered_picture
from explorer.draw.colours import AxisColours
from explorer.draw.graph import graph_picture
from explorer.draw.loops import c_picture, loops_picture
from explorer.draw.model import Picture
from explorer.draw.render import render
from explorer.draw.schedule import scheduled_picture
from explorer.draw.structured import structured_picture
from explorer.graph.ir import Graph
from explorer.loops.ir import LoopProgram
from explorer.memory.records import BufferedProgram
from explorer.runtime.running import tensors_of
from explorer.schedule.plan import ScheduledProgram
from explorer.schedule.routines import LOOP_NAMES
from explorer.structured.ir import Program
from explorer.structured.regions import Flow, regions


@lru_cache(maxsize=8)
def _colours(graph: Graph) -> AxisColours:
    names = (x.name for node in graph.nodes for nest in node.nests for x in nest.loops)
    counters = (loop.counter.name for loop in regions(graph.body) if loop.flow is Flow.FOR)
    return AxisColours([*names, *counters, *LOOP_NAMES])


def colours_of(traced: Traced) -> AxisColours:
    """Each loop's colour. It comes from the graph, so it is the same in every stage."""
    return _colours(traced.graph)


def picture(stage: PassResult) -> Picture:
    colours = colours_of(stage.traced)
    match ir := stage.ir:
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


def image(stage: PassResult) -> str:
    return html.image(render(picture(stage)).svg, f"Diagram of the {stage.name} stage")


def _text_and_style(stage: PassResult) -> tuple[str, str, AxisColours, list[str]]:
    language = "c" if isinstance(stage.ir, CProgram) else "python"
    tensors = [tensor.name for tensor in tensors_of(stage.ir)]
    return stage.text, language, colours_of(stage.traced), tensors


def listing(stage: PassResult) -> str:
    return html.listing(*_text_and_style(stage))


def highlighted(stage: PassResult) -> str:
    """The markup inside a listing, for a caller that splits it into lines."""
    return html.highlighted(*_text_and_style(stage))
