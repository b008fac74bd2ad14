"""`ex.lower`, and the `Lowering` that it returns."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from explorer import running
from explorer.arguments import bind, contiguous, require_memory
from explorer.backend.emit import CProgram
from explorer.backend.kernel import Kernel
from explorer.checking import inputs
from explorer.checking.report import Report, check, require_small_enough
from explorer.draw import html
from explorer.draw.page import page
from explorer.errors import ExplorerError, UnsupportedError
from explorer.graph.tracing import parameter_names, snapshot, spec_of, trace
from explorer.loops.cache import Cache
from explorer.loops.ir import LoopProgram
from explorer.measure import Cost, Timing, race
from explorer.names import counted, listed
from explorer.nest import Nest
from explorer.pipeline import Pass, passes
from explorer.schedule.plan import Plan
from explorer.scheduling import Schedulable
from explorer.signature import Call
from explorer.stage import Stage, Traced, save_file
from explorer.structured.ir import Program
from explorer.structured.notation import header


class NoSuchStage(ExplorerError, KeyError):
    pass


def lower(fn: Callable[..., Any], *examples: Any, fold: bool = True, fuse: bool = True) -> Lowering:
    """Trace a NumPy function on its examples: arrays, numbers or `ex.spec(shape, dtype)`."""
    names = parameter_names(fn, len(examples))
    kept = tuple(map(snapshot, examples, names))
    traced = Traced(*trace(fn, names, [spec_of(example) for example in kept]))
    return Lowering(fn, kept, traced, partial(passes, fold, fuse))


class Lowering(Schedulable):
    """A function on its way to C. It never changes. Calling it runs the C."""

    def __init__(
        self,
        fn: Callable[..., Any],
        examples: tuple[Any, ...],
        traced: Traced,
        pipeline: Callable[[Plan | None], tuple[Pass, ...]],
        plan: Plan | None = None,
        shared: tuple[Stage, ...] = (),
    ) -> None:
        self._fn = fn
        self._examples = examples
        self._traced = traced
        self._pipeline = pipeline
        self._applied = plan
        self._signature = traced.graph.signature
        self._stages = shared
        for step in pipeline(plan)[len(shared) :]:
            self._stages += (Stage(step, self._stages[-1] if self._stages else None, traced),)

    @cached_property
    def _plan(self) -> Plan:
        fused = self["fused"]._ir
        assert isinstance(fused, Program)
        return self._applied or Plan(fused)

    def _with_plan(self, plan: Plan) -> Self:
        shared = self._stages[: self._stages.index(self["scheduled"])]
        return type(self)(self._fn, self._examples, self._traced, self._pipeline, plan, shared)

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self._stages

    def __getitem__(self, name: str) -> Stage:
        for stage in self._stages:
            if stage.name == name:
                return stage
        names = listed([stage.name for stage in self._stages])
        raise NoSuchStage(f"There is no stage {name!r}.", f"The stages are {names}.")

    def __contains__(self, name: object) -> bool:
        return any(stage.name == name for stage in self._stages)

    def __iter__(self) -> Iterator[Stage]:
        return iter(self._stages)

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
        return check(
            lambda call: self._fn(*self._for_numpy(call)), self._traced.graph, self._stages, cases
        )

    def cost(self, *arrays: Any, cache: Cache | None = None) -> Cost:
        """Exact counts for a run on these arrays, or on the examples."""
        if not isinstance(cache, Cache | None):
            raise UnsupportedError(
                f"{cache!r} is not a cache.", "Write cache=ex.Cache(size=4096, line=64)."
            )
        call = partial(bind, self._signature, arrays) if arrays else self._example_call
        sizes = call().sizes if arrays else inputs.sizes_near(self._signature, inputs.PRIMES)
        loops = self["loops"]._ir
        assert isinstance(loops, LoopProgram)
        return Cost(loops, self._plan.unscheduled, sizes, call, cache or Cache())

    def time(self, *arrays: Any) -> Timing:
        """Measure the C beside NumPy, on these arrays or on the examples."""
        call = bind(self._signature, arrays) if arrays else self._example_call()
        require_small_enough(self._traced.graph, call)
        values = self._for_numpy(contiguous(call))
        return race(lambda: self(*values), lambda: self._fn(*values))

    def _example_call(self) -> Call:
        return bind(self._signature, self.arguments)

    def _for_numpy(self, call: Call) -> list[Any]:
        pairs = zip(call.arrays.values(), self._examples, strict=True)
        return [array.item() if spec_of(x).weak else array.copy() for array, x in pairs]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every stage to one .html page that needs no kernel and no network."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise UnsupportedError(
                f"A lowering cannot be saved as {path}.",
                'End the name in .html. For one diagram, use low["loops"].save("loops.svg").',
            )
        sections = {"python": html.listing(self._source(), "python")}
        for stage in self._stages:
            is_open = " open" if stage.name == "c" else ""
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
