"""`ex.lower`, and the `Lowering` that it returns."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from explorer import limits, viewing
from explorer.backend.emit import CProgram
from explorer.calling import Caller
from explorer.comparing import Comparable
from explorer.draw import html
from explorer.draw.page import page
from explorer.draw.render import render
from explorer.draw.sparse import cycle_picture
from explorer.errors import (
    BrokenStage,
    ExplorerError,
    IllegalSchedule,
    ShapeError,
    UnsupportedError,
    explains_memory,
)
from explorer.graph.tracing import parameter_names
from explorer.loops.cache import Cache
from explorer.loops.ir import LoopProgram
from explorer.measure import Cost
from explorer.memory_report import MemoryReport
from explorer.names import counted, fresh, listed
from explorer.nest import MergeLattice, Nest
from explorer.pipeline import Pipeline, learners_pass
from explorer.schedule.plan import Plan
from explorer.scheduling import Schedulable, whole_number
from explorer.source.attempts import record
from explorer.sparsity.matrices import require_array_meaning
from explorer.sparsity.order import Cycle
from explorer.stage import Stage, Traced, save_file
from explorer.storage.formats import Format
from explorer.storage.importing import is_sparse
from explorer.structured.ir import Program
from explorer.structured.notation import header
from explorer.tuning.optimize import optimize
from explorer.tuning.target import VECTOR_BYTES, Target, native_vector_bytes


class NoSuchStage(ExplorerError, KeyError):
    pass


@explains_memory
def lower(
    fn: Callable[..., Any],
    *examples: Any,
    fold: bool = True,
    fuse: bool = True,
    in_place: bool = True,
    donate: Iterable[int] | int = (),
    out_format: Any = None,
    loops: str = "auto",
) -> Lowering:
    """Trace a NumPy function on its examples: dense or sparse arrays, numbers, or `ex.spec`s.

    Examples may be nested in dicts, lists and tuples. `loops` is "keep" to make each Python loop
    one loop of the program, or "unroll" for a copy of its body for each trip. "auto" unrolls a
    function that tracing alone can handle, and keeps the loops of any other.

    `donate` lists the positions of arguments that a call may overwrite, and return a result in.
    With `in_place=False` every value has a buffer of its own. With `out_format`, the results are
    sparse.
    """
    if out_format is not None and not isinstance(out_format, str | Format):
        out_format = tuple(out_format) if isinstance(out_format, tuple | list) else repr(out_format)
    donated = _donated(donate, parameter_names(fn, len(examples)), examples, out_format)
    options = {"out_format": out_format, "in_place": bool(in_place)}
    return _lower(fn, examples, Pipeline(bool(fold), bool(fuse)), loops, donated, options)


def _donated(
    donate: Any, names: Sequence[str], examples: Sequence[Any], out_format: Any
) -> tuple[str, ...]:
    positions = list(donate) if np.iterable(donate) and not isinstance(donate, str) else [donate]
    for n in positions:
        if (
            isinstance(n, bool)
            or not isinstance(n, int | np.integer)
            or not -len(names) <= n < len(names)
        ):
            known = listed([f"{position} for {name}" for position, name in enumerate(names)], "or")
            raise ShapeError(
                f"donate lists {n!r}, which is not the position of an argument.",
                f"Write, for example, donate=(0,). It can list {known or 'nothing here'}.",
            )
        if (
            is_sparse(examples[int(n)])
            or getattr(examples[int(n)], "format", None)
            or out_format is not None
        ):
            raise UnsupportedError(
                f"{names[int(n)]} cannot be donated: sparse entries do not stay in one place.",
                "Donate only a dense argument, for a dense result.",
            )
    return tuple(dict.fromkeys(names[int(n)] for n in positions))


def _lower(
    fn: Callable[..., Any],
    examples: Sequence[Any],
    pipeline: Pipeline,
    loops: str,
    donated: Sequence[str],
    options: Mapping[str, Any],
) -> Lowering:
    """`donated` names arguments or inputs. For a list or a dict, that is every array in it."""
    made = record(fn, examples, loops)
    signature = made.graph.signature
    inputs = zip(signature.inputs, made.interface.inputs, strict=True)
    arrays = [(x.name, path[0]) for x, path in inputs if x.name not in signature.written]
    names = tuple(x for name in donated for x, argument in arrays if name in (x, argument))
    if signature.written and options["out_format"] is not None:
        raise UnsupportedError(
            f"{signature.name} writes to {listed(signature.written)}, which out_format forbids.",
            "Leave out_format out, or write to a copy.",
        )
    graph = replace(made.graph, signature=replace(signature, donated=names, **options))
    low = Lowering(fn, made.examples, traced := Traced(graph, made.interface, loops), pipeline)
    if graph.signature.is_sparse:  # Formats that cannot work together are refused at once.
        require_array_meaning(graph, made.interface.flat(examples))
        try:
            low["scheduled"]._ir  # noqa: B018
        except Cycle as error:
            error.diagram = render(cycle_picture(error.needs, error.cycle, traced.colours))
            raise
    return low


def _stage_name(rewrite: Any, name: Any, taken: Sequence[str]) -> str:
    if not callable(rewrite):
        raise UnsupportedError(
            f"A pass is a function, not a {type(rewrite).__name__}.",
            "It takes a nest and returns one. Write with_pass(my_pass), without calling it.",
        )
    own = getattr(rewrite, "__name__", "")
    name = fresh(own if own.isidentifier() else "rewritten", set(taken)) if name is None else name
    if not isinstance(name, str) or not name.isidentifier() or name in taken:
        raise UnsupportedError(
            f"A stage cannot be called {name!r}.",
            "Give it a name that no other stage has, and that could name a Python variable.",
        )
    return name


def _c_program(stage: Stage) -> CProgram:
    assert isinstance(stage._ir, CProgram)
    return stage._ir


class Lowering(Schedulable, Comparable):
    """A function on its way to C. It never changes. Calling it runs the C."""

    def __init__(
        self,
        fn: Callable[..., Any],
        examples: tuple[Any, ...],
        traced: Traced,
        pipeline: Pipeline,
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
        for step in islice(pipeline.passes(plan), len(shared), None):
            self._stages += (Stage(step, self._stages[-1] if self._stages else None, traced),)

    @cached_property
    def _plan(self) -> Plan:
        values = self._before_buffers._ir
        assert isinstance(values, Program)
        return self._applied or Plan(values)

    @property
    def _before_buffers(self) -> Stage:
        """What a schedule starts from: `fused`, or the last of the learner's passes after it."""
        return self._stages[self._stages.index(self["buffered"]) - 1]

    def _with_plan(self, plan: Plan) -> Self:
        first_changed = "scheduled" if plan.faults == self._plan.faults else "buffered"
        shared = self._stages[: self._stages.index(self[first_changed])]
        return type(self)(self._fn, self._examples, self._traced, self._pipeline, plan, shared)

    def _with_options(self, **options: Any) -> Lowering:
        """The same trace with another `in_place` or `donated`, and with no schedule."""
        graph = replace(self._traced.graph, signature=replace(self._signature, **options))
        return Lowering(
            self._fn, self._examples, replace(self._traced, graph=graph), self._pipeline
        )

    def with_pass(
        self, rewrite: Callable[..., Any], after: str = "fused", name: str | None = None
    ) -> Lowering:
        """Add a stage of your own, in which `rewrite(nest)` replaces each nest.

        It follows "structured" or "fused", and any pass added there before. `explorer.rewriting`
        has the tools.
        """
        name = _stage_name(rewrite, name, [stage.name for stage in self._stages])
        if after not in ("structured", "fused"):
            raise UnsupportedError(
                f"A pass cannot follow {after!r}.",
                'Write after="structured" to see each op alone, or after="fused".',
            )
        added = (*self._pipeline.added, (after, learners_pass(name, rewrite)))
        try:
            return self._with_pipeline(replace(self._pipeline, added=added))
        except IllegalSchedule as error:
            raise IllegalSchedule(
                f"After the pass {name}, the schedule no longer applies. {error.cause}",
                "Add the pass first, and then schedule what it makes.",
            ) from error

    def _with_pipeline(self, pipeline: Pipeline) -> Lowering:
        """The same trace through other passes, with the same schedule."""
        low = Lowering(self._fn, self._examples, self._traced, pipeline)
        return self._schedule_on(low)

    def _schedule_on(self, other: Lowering) -> Lowering:
        return eval(self.script, {"low": other}) if self._applied else other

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
    @explains_memory
    def arguments(self) -> tuple[Any, ...]:
        """The examples, with seeded values wherever only a spec was given."""
        written = self._traced.interface.written
        own = [x.copy() if n in written else x for n, x in enumerate(self._example_inputs)]
        return tuple(self._traced.interface.nested(own))

    @cached_property
    def _caller(self) -> Caller:
        return Caller(self._signature, partial(_c_program, self["c"]))

    @explains_memory
    def __call__(self, *arrays: Any) -> Any:
        given = self._traced.inputs_of(arrays)
        return self._traced.as_returned(self._caller(given), given)

    def _loops(self, stage: str) -> LoopProgram:
        loops = self[stage]._ir
        assert isinstance(loops, LoopProgram)
        return loops

    @property
    def lattices(self) -> tuple[MergeLattice, ...]:
        """The merge lattice of each loop over stored entries, outermost first."""
        parts = self._loops("loops").sparse
        return tuple(
            MergeLattice(x, self._traced.colours) for x in (parts.lattices if parts else ())
        )

    @cached_property
    def memory(self) -> MemoryReport:
        """Where each value lives, and why each copy stays. It shows a broken plan too."""

        def cost(in_place: bool) -> Cost:
            if in_place == self._signature.in_place:
                return self.cost()
            return self._schedule_on(self._with_options(in_place=in_place)).cost()

        return MemoryReport(
            self._plan.buffered, self._traced.colours, lambda: self._loops("loops"), cost
        )

    def _on(self, examples: Sequence[Any]) -> Lowering:
        signature, loops = self._signature, self._traced.loops
        given = {x: getattr(signature, x) for x in ("out_format", "in_place")}
        return self._schedule_on(
            _lower(self._fn, examples, self._pipeline, loops, signature.donated, given)
        )

    def cost(self, *arrays: Any, cache: Cache | None = None) -> Cost:
        """Exact counts for a run on these arrays, or on the examples."""
        if not isinstance(cache, Cache | None):
            raise UnsupportedError(
                f"{cache!r} is not a cache.", "Write cache=ex.Cache(size=4096, line=64)."
            )
        call = partial(self._bind, arrays) if arrays else self._example_call
        return Cost(
            self._loops("loops"),
            self._plan.values,
            self._sizes(arrays),
            lru_cache(call),
            cache or Cache(),
        )

    def optimize(self, threads: int = 1, vector_bytes: int | None = None) -> Self:
        """A fast schedule, made of ordinary steps: `.script` shows them.

        `vector_bytes` is 16, 32 or 64. By default it is this processor's.
        """
        width = native_vector_bytes() if vector_bytes is None else vector_bytes
        if not isinstance(width, int | np.integer) or width not in VECTOR_BYTES:
            raise IllegalSchedule(f"vector_bytes cannot be {width!r}.", "Use 16, 32 or 64.")
        return optimize(self, Target(int(width), whole_number(threads, "threads", limits.THREADS)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every stage to one .html page that needs no kernel and no network."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise UnsupportedError(
                f"A lowering cannot be saved as {path}.",
                'End the name in .html. For one diagram, use low["loops"].save("loops.svg").',
            )
        frame = viewing.frame(self._fn, self._stages, with_sheets=True)
        save_file(path, page(self._signature.name, frame).encode())

    def __repr__(self) -> str:
        try:
            summary = counted(len(self.nests), "nest")
        except BrokenStage:
            summary = "a stage is broken, and check() says which"
        return f"<Lowering of {header(self._signature)[0]}: {summary}>"

    def _repr_html_(self) -> str:
        stages = " → ".join(html.code(stage.name) for stage in self._stages)
        try:
            picture = self["loops"]._image()
        except BrokenStage as error:
            picture = html.paragraph(error.cause, bold=True)
        return f"<p>{html.code(header(self._signature)[0])}</p><p>{stages}</p>{picture}"
