"""`ex.lower`, and the `Lowering` that it returns."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from explorer import running
from explorer.arguments import bind, contiguous, require_memory
from explorer.backend.emit import CProgram
from explorer.backend.kernel import Kernel
from explorer.checking import inputs
from explorer.checking.report import Report, check
from explorer.draw import html
from explorer.draw.page import page
from explorer.errors import ExplorerError, UnsupportedError
from explorer.graph.tracing import parameter_names, snapshot, spec_of, trace
from explorer.names import counted, listed
from explorer.nest import Nest
from explorer.pipeline import passes
from explorer.signature import Call
from explorer.stage import Stage, Traced, save_file
from explorer.structured.notation import header


class NoSuchStage(ExplorerError, KeyError):
    pass


def lower(fn: Callable[..., Any], *examples: Any, fold: bool = True, fuse: bool = True) -> Lowering:
    """Trace a NumPy function on its examples: arrays, numbers or `ex.spec(shape, dtype)`."""
    names = parameter_names(fn, len(examples))
    kept = tuple(map(snapshot, examples, names))
    traced = Traced(*trace(fn, names, [spec_of(example) for example in kept]))
    stages: list[Stage] = []
    for step in passes(fold, fuse):
        stages.append(Stage(step, stages[-1] if stages else None, traced))
    return Lowering(fn, kept, traced, tuple(stages))


class Lowering:
    """A function on its way to C. It never changes. Calling it runs the C."""

    def __init__(
        self,
        fn: Callable[..., Any],
        examples: tuple[Any, ...],
        traced: Traced,
        stages: tuple[Stage, ...],
    ) -> None:
        self._fn = fn
        self._examples = examples
        self._traced = traced
        self._stages = stages
        self._signature = traced.graph.signature

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self._stages

    def __getitem__(self, name: str) -> Stage:
        for stage in self._stages:
            if stage.name == name:
                return stage
        names = listed([stage.name for stage in self._stages])
        raise NoSuchStage(f"There is no stage {name!r}.", f"The stages are {names}.")

    @property
    def c(self) -> str:
        """One self-contained C file."""
        return self["c"].text

    @property
    def nests(self) -> tuple[Nest, ...]:
        return self["loops"].nests

    @property
    def arguments(self) -> tuple[Any, ...]:
        """The examples, with seeded values wherever only a spec was given."""
        return tuple(inputs.example_arguments(self._signature, self._examples))

    @cached_property
    def _kernel(self) -> Kernel:
        program = self["c"]._ir
        assert isinstance(program, CProgram)
        return Kernel(program)

    def __call__(self, *arrays: Any) -> Any:
        call = bind(self._signature, arrays)
        require_memory(running.tensors_of(self["c"]._ir), call.sizes)
        return self._traced.as_returned(self._kernel(contiguous(call)))

    def check(self, *arrays: Any) -> Report:
        """Compare every stage with NumPy, on these arrays or the examples and awkward inputs."""
        cases = (
            [("your input", arrays)] if arrays else inputs.cases(self._signature, self._examples)
        )
        return check(self._in_numpy, self._traced.graph, self._stages, cases)

    def _in_numpy(self, call: Call) -> Any:
        pairs = zip(call.arrays.values(), self._examples, strict=True)
        return self._fn(*(array.item() if spec_of(x).weak else array.copy() for array, x in pairs))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every stage to one .html page that needs no kernel and no network."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise UnsupportedError(
                f"A lowering cannot be saved as {path}.",
                'End the name in .html. For one diagram, use low["loops"].save("loops.svg").',
            )
        sections = {"python": html.listing(self._source(), "python")}
        for stage in self._stages:
            is_open = " open" * (stage.name == "c")
            text = f"<details{is_open}><summary>Text</summary>{stage._listing()}</details>"
            sections[stage.name] = (
                html.paragraph(stage.summary) + stage._image() + html.bullets(stage.notes) + text
            )
        save_file(path, page(self._signature.name, sections).encode())

    def _source(self) -> str:
        try:
            return inspect.cleandoc("\n" + inspect.getsource(self._fn))
        except (OSError, TypeError):
            return f"# The source of {self._signature.name} is not available."

    def __repr__(self) -> str:
        return f"<Lowering of {header(self._signature)[0]}: {counted(len(self.nests), 'nest')}>"

    def _repr_html_(self) -> str:
        stages = " → ".join(html.code(stage.name) for stage in self._stages)
        return (
            f"<p>{html.code(header(self._signature)[0])}</p><p>{stages}</p>{self['loops']._image()}"
        )
