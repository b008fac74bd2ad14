"""The methods of a `Lowering` that run it beside NumPy: `check()` and `time()`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

from explorer import limits
from explorer.arguments import bind, contiguous, densified, with_copies_of
from explorer.checking import inputs, shrinking
from explorer.checking.report import Report
from explorer.checking.rounding import Liberties
from explorer.checking.shrinking import is_too_large_to_densify
from explorer.checking.trials import Examination, require_small_enough
from explorer.errors import (
    ExplorerError,
    UnsupportedError,
    explains_memory,
)
from explorer.graph.ops.loop import few_trips
from explorer.graph.tracing import spec_of
from explorer.index.arithmetic import Sizes
from explorer.measure import Timing, race
from explorer.schedule.plan import Plan
from explorer.signature import Call, Signature
from explorer.sparsity.matrices import require_array_meaning
from explorer.stage import Stage, Traced


class Comparable(ABC):
    _fn: Callable[..., Any]
    _examples: tuple[Any, ...]
    _traced: Traced
    _signature: Signature
    _applied: Plan | None
    _stages: tuple[Stage, ...]

    @abstractmethod
    def __call__(self, *arrays: Any) -> Any: ...

    @abstractmethod
    def _on(self, examples: Sequence[Any]) -> Self:
        """The same function, passes and schedule, lowered on other examples."""

    @explains_memory
    def check(self, *arrays: Any) -> Report:
        """Compare every stage with NumPy, on these arrays or the examples and awkward inputs."""
        graph, sizes = self._traced.graph, self._sizes(arrays)
        if obstacle := shrinking.obstacle(graph, sizes):
            try:
                return self._check_a_small_instance(obstacle)
            except UnsupportedError:
                if shrinking.obstacle(graph, sizes, limits.CHECKED_CALLS):
                    raise
            return self._check(arrays)
        report = self._check(arrays)
        if report._is_blurred and not arrays:
            with suppress(ExplorerError):
                if not (second := self._check_a_small_instance("Rounding hides too much")):
                    return second
        return report

    def _check(self, arrays: Sequence[Any], stages: Sequence[Stage] = ()) -> Report:
        plan, graph = self._applied, self._traced.graph
        routines = plan.routines.values() if plan else ()
        liberties = Liberties(
            fuses=bool(plan and plan.options.fma),
            has_plain_sums=self._signature.is_sparse or not all(x.compensated for x in routines),
        )
        examination = Examination(self._numpy_results, graph, stages or self._stages, liberties)
        if arrays:
            report = examination.run([("your input", self._traced.interface.flat(arrays))])
        else:
            given = graph, self._examples, plan.largest_block if plan else 1
            report = examination.run(inputs.cases(*given), inputs.further_cases(*given))
        if report.ok and plan and any(step.forced for step in plan.steps):
            forced = "But an illegal step was forced, so other inputs or runs may go wrong."
            return replace(report, caveat=f"{forced} {report.caveat}".strip())
        return report

    def _small_instance(self) -> Self:
        """The same function and schedule, with each large extent made small."""
        traced = self._traced
        return self._on(shrinking.small_arguments(self._examples, traced.interface, traced.graph))

    def _check_a_small_instance(self, obstacle: str) -> Report:
        """Where the function has its sizes written into it, only the trips can be cut."""
        same_sizes = partial(self._on, self._traced.interface.nested(list(self._examples)))
        failure = ""
        with few_trips(shrinking.FEW_TRIPS):
            for instance in (self._small_instance, same_sizes):
                try:
                    small = instance()
                except (ExplorerError, ValueError, LookupError, AssertionError) as error:
                    failure = failure or f"fails: {getattr(error, 'cause', error)}"
                    continue
                if not shrinking.obstacle(small._traced.graph, small._sizes(())):
                    return shrinking.said_of(small._check(()), small._traced.graph, obstacle)
        raise UnsupportedError(
            f"{obstacle}, and a smaller instance {failure or 'is no better.'}",
            "Take the function's sizes from its arguments, or lower it on small examples.",
        )

    @explains_memory
    def time(self, *arrays: Any) -> Timing:
        """Measure the C beside NumPy, on these arrays or on the examples."""
        call = self._bind(arrays) if arrays else self._example_call()
        if self._signature.is_sparse and is_too_large_to_densify(self._traced.graph, call.sizes):
            timing = race(self._next_call(call), lambda: lambda: None)
            return replace(timing, numpy_seconds=math.nan)
        require_small_enough(self._traced.graph, call)
        dense = densified(call)
        values = self._for_numpy(dense)

        def next_numpy_call() -> Callable[[], Any]:
            own = self._for_numpy(dense) if self._signature.written else values
            return partial(self._fn, *self._traced.interface.nested(own))

        return race(self._next_call(contiguous(call)), next_numpy_call)

    def _next_call(self, call: Call) -> Callable[[], Callable[[], Any]]:
        """Each timed call gets its own copy of what it overwrites, made before the clock starts."""

        def prepared() -> Callable[[], Any]:
            own = with_copies_of(call, self._signature.overwritten).arrays.values()
            return partial(self, *self._traced.interface.nested(list(own)))

        return prepared

    @property
    def _example_inputs(self) -> list[Any]:
        return inputs.example_arguments(self._traced.graph, self._examples)

    def _example_call(self) -> Call:
        return bind(self._signature, self._example_inputs)

    def _bind(self, arguments: Sequence[Any]) -> Call:
        flat = self._traced.interface.flat(arguments)
        require_array_meaning(self._traced.graph, flat)
        return bind(self._signature, flat)

    def _sizes(self, arrays: Sequence[Any]) -> Sizes:
        if arrays:
            return self._bind(arrays).sizes
        return inputs.sizes_near(self._signature, inputs.PRIMES)

    def _for_numpy(self, call: Call) -> list[Any]:
        """Copies of the inputs, each of the type that the function was traced for."""
        interface = self._traced.interface
        given = zip(interface.inputs, call.arrays.values(), self._examples, strict=True)
        return [
            array.item()
            if spec_of(x).weak
            else array[()]
            if path in interface.scalars
            else array.copy()
            for path, array, x in given
        ]

    def _numpy_results(self, call: Call) -> list[Any]:
        """The final values of the written arguments, and then what the function returns."""
        interface, own = self._traced.interface, self._for_numpy(call)
        results = interface.flat_results(self._fn(*interface.nested(own)), own)
        for n, position in enumerate(interface.written):
            results[n] = results[n].reshape(list(call.arrays.values())[position].shape)
        return results
