"""Step, play and scrub through a small run. The browser does the playing."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets as widgets
import numpy as np
import traitlets

from explorer.arguments import bind, with_copies_of
from explorer.checking.shrinking import is_too_large_to_densify
from explorer.draw import html
from explorer.draw.playback import playback
from explorer.errors import DomainError, ExplorerError, OutOfBounds
from explorer.graph.tracing import Spec
from explorer.loops.cache import Cache
from explorer.loops.events import Recorder, Run, TooLong
from explorer.lowering import Lowering
from explorer.running import run_loops
from explorer.storage.importing import is_sparse, sparse
from explorer.structured.notation import header
from explorer.ui.panels import Panel, require_lowering
from explorer.ui.parts import make_root

CACHES = (Cache(64, 16), Cache(256, 32), Cache(1024, 64), Cache(4096, 64))


def easy_arguments(lowering: Lowering) -> list[Any]:
    """The examples. Floats that had to be made up are small whole numbers, to follow by eye."""

    def whole(array: Any) -> Any:
        dense = np.asarray(array)
        rounded = np.copysign(np.ceil(2 * np.abs(dense)), dense)
        return sparse(rounded, array.format) if is_sparse(array) else rounded

    pairs = zip(lowering._examples, lowering._example_inputs, strict=True)
    return [
        whole(x) if isinstance(given, Spec) and x.dtype.kind == "f" else x for given, x in pairs
    ]


def recorded(lowering: Lowering) -> Run:
    program = lowering._loops("loops")
    recorder = Recorder(program, CACHES)
    donated = program.signature.overwritten
    call = bind(lowering._signature, easy_arguments(lowering))
    with suppress(OutOfBounds, DomainError):  # The run is played up to the check that fails.
        run_loops(program, call, lambda plain: recorder.execute(with_copies_of(plain, donated)))
    return recorder.run


def playable(lowering: Lowering) -> tuple[Run, str]:
    """The run, of a small instance if need be, and a sentence that says so."""
    try:
        if not _is_far_too_large(lowering):
            return recorded(lowering), ""
        raise TooLong("This program is too large to play.")
    except TooLong as too_long:
        try:
            small = lowering._small_instance()
            instance = header(small._signature)[0]
            return recorded(small), f"{too_long.cause} So this is a small instance: {instance}."
        except ExplorerError:
            raise too_long from None


def _is_far_too_large(lowering: Lowering) -> bool:
    """So large that even making up its arguments would take long."""
    return is_too_large_to_densify(lowering._traced.graph, lowering._sizes(()))


class Player(anywidget.AnyWidget):
    _esm = files("explorer.draw").joinpath("player.js").read_text(encoding="utf-8")
    _css = files("explorer.draw").joinpath("player.css").read_text(encoding="utf-8")
    run: Any = traitlets.Dict().tag(sync=True)

    def __repr__(self) -> str:
        return "<player>"


class PlaybackPanel(Panel):
    title = "Play"

    def __init__(self, hand_back: Callable[[Lowering], None]) -> None:
        super().__init__(hand_back)
        self.remark, self.player = widgets.HTML(), Player()
        self.children = [self.remark, self.player]

    def show(self, lowering: Lowering) -> None:
        try:
            run, remark = playable(lowering)
        except ExplorerError:
            self.remark.value, self.player.run = "", {}
            raise
        self.remark.value = html.paragraph(remark) if remark else ""
        self.player.run = playback(run, CACHES, lowering._traced.colours)

    def __repr__(self) -> str:
        return "<playback panel>"


def playback_panel(low: Lowering) -> PlaybackPanel:
    """The explorer's Play tab on its own."""
    require_lowering(low, "playback", "playback_panel")
    panel = PlaybackPanel(lambda lowering: None)
    make_root(panel)
    panel.show(low)
    return panel
