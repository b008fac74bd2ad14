"""Python's for and while. A loop is kept as one region if it can be, and is unrolled if not.

Where only the first trip is the trouble, as with `best = None`, that trip alone is taken out. This
is called peeling.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sized
from dataclasses import replace
from functools import partial
from typing import Any

from explorer import limits
from explorer.core.index.arithmetic import Counter, Progression
from explorer.core.scalar.expr import BOOL, TRUE, Expr
from explorer.graph import recording
from explorer.graph.build import tensor_of
from explorer.graph.integers import SymbolicInt, public
from explorer.graph.recording import TooManyOps
from explorer.graph.regions import RegionBuilder
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer
from explorer.source.branches import both, guarded, negated, require_no_change, truth
from explorer.source.carrying import Carrier
from explorer.source.choices import ATTEMPT, Construct, cannot_keep
from explorer.source.iterables import Product, items_of
from explorer.source.objects import Snapshot
from explorer.source.variables import UNSET, ValueType, Variables
from explorer.structured.conditions import negation
from explorer.structured.regions import FOREVER, Flow

UNROLLED, PEELED = "{} is unrolled", "the first trip of {} is taken out of it"


def for_loop(site: Construct, iterable: Any, body: Callable[[Any], None]) -> None:
    loop = PythonLoop(site, body)
    if isinstance(iterable, Product):
        _nested(loop, iterable, (), body)
    else:
        _run(loop, iterable, body)


def _nested(
    loop: PythonLoop, product: Product, outer: tuple[Any, ...], body: Callable[[Any], None]
) -> None:
    """Run a product such as np.ndindex as nested loops, one for each factor."""
    if len(outer) == len(product.factors):
        body(product.at(outer))
        return
    items, names = product.factors[len(outer)], loop.site.variables
    named = replace(items, variable=names[len(outer)]) if len(outer) < len(names) else items
    _run(loop, named, lambda item: _nested(loop, product, (*outer, item), body))


def _run(loop: PythonLoop, iterable: Any, body: Callable[[Any], None]) -> None:
    site, attempt, items = loop.site, ATTEMPT.get(), items_of(iterable)
    choices = attempt.choices
    if items is None:
        if choices.keeps_loops:
            attempt.note_loop(UNROLLED, f"it runs over a Python {type(iterable).__name__}")
        loop.unroll(iterable, body)
    elif site in choices.unrolled:
        if not items.is_literal:
            loop.refuse_to_unroll(SymbolicInt(items.values.start + 2 * items.values.stop))
        attempt.note_loop(UNROLLED, choices.unrolled[site])
        loop.unroll(items, body)
    elif items.is_literal and not choices.keeps_loops:
        loop.unroll(items, body)
    else:
        values = items.values
        if site in choices.peeled:
            loop.peel(public(values.length) > 0, lambda: body(items.nth(0)))
            values = replace(values, start=values.start + values.step)
        if not recording.is_certain(-values.length) and loop.may_go_on is not False:
            loop.keep(Flow.FOR, values, lambda counter: body(items.at(counter)), items.variable)


def while_loop(site: Construct, test: Callable[[], Any], body: Callable[[], None]) -> None:
    attempt, loop = ATTEMPT.get(), PythonLoop(site, body, test)
    choices = attempt.choices

    def goes_on() -> Any:
        return both(loop.may_go_on, test)

    flag = goes_on()
    if site in choices.unrolled or not choices.keeps_loops:
        trips = 0
        while flag is True:
            if (trips := trips + 1) > limits.UNROLLED_TRIPS:
                raise TooManyOps(limits.OPS)
            body()
            flag = goes_on()
        if site in choices.unrolled:
            attempt.note_loop(UNROLLED, choices.unrolled[site])
            if flag is not False:
                loop.refuse_to_unroll(flag)
    elif site in choices.peeled:
        loop.peel(flag, body)
        flag = goes_on()
    if flag is not False:
        loop.keep(Flow.WHILE, FOREVER, lambda _: body(), first_test=flag, test=goes_on)


class PythonLoop:
    def __init__(self, site: Construct, *bodies: Callable[..., Any]) -> None:
        self.site, self.bodies = site, bodies
        self.variables = Variables(site, bodies[0])

    @property
    def may_go_on(self) -> Any:
        """Whether no break or return has been met."""
        return negated(truth(self.variables[self.site.stop])) if self.site.stop else True

    def trip_if(self, flag: Any, trip: Callable[[], None]) -> None:
        if isinstance(flag, Tracer):
            guarded(self.site, self.variables, flag, (trip, lambda: None), self.bodies)
        elif flag:
            trip()

    def peel(self, flag: Any, first_trip: Callable[[], None]) -> None:
        because = ATTEMPT.get().choices.peeled[self.site]
        if isinstance(flag, Tracer):  # With no trips, the variables would stay as they were.
            cannot_keep(self.site, because)
        ATTEMPT.get().note_loop(PEELED, because)
        self.trip_if(flag, first_trip)

    def unroll(self, iterable: Iterable[Any], body: Callable[[Any], None]) -> None:
        trace, flag = recording.current(), True
        ops, trips = trace.ops_made, len(iterable) if isinstance(iterable, Sized) else 0
        for done, item in enumerate(iterable, start=1):
            self.trip_if(flag, partial(body, item))
            if (flag := self.may_go_on) is False:
                break
            is_hopeless = (trace.ops_made - ops) * trips > 2 * limits.OPS * done
            if done == limits.SAMPLED_TRIPS and is_hopeless and not self.site.stop:
                raise TooManyOps(limits.OPS)

    def refuse_to_unroll(self, deciding: Any) -> None:
        because = ATTEMPT.get().choices.unrolled[self.site]
        refuse(
            f"This loop cannot be kept, because {because}. "
            "Nor can it be unrolled, because its number of trips is known only when it runs.",
            "Change that, or give the loop a fixed number of trips and leave it with break.",
            deciding,
        )

    def keep(
        self,
        flow: Flow,
        values: Progression,
        trip: Callable[[Any], None],
        variable: str = "",
        first_test: Any = None,
        test: Callable[[], Any] | None = None,
    ) -> None:
        """Trace one trip, and record it as a loop of the program.

        A while-loop carries the outcome of its test, which is evaluated again as each trip ends.
        """
        site, variables, attempt = self.site, self.variables, ATTEMPT.get()
        region, trace = RegionBuilder(), recording.current()
        is_sure_to_run = first_test is True if test else recording.is_certain(values.length - 1)
        is_sure_to_run &= not site.stop or variables[site.stop] is False
        needed = [x for x in site.handed_on if x in site.read_first or not is_sure_to_run]
        before = {x: variables[x] if x in needed else UNSET for x in site.handed_on}
        carrier = Carrier(site, region, before)

        counter = None
        condition: Expr = TRUE
        if test:
            going = region.carried(ValueType((), BOOL, True).tensor, "going")
            region.starts[going], condition = tensor_of(first_test).tensor, going[()]
            attempt.loops[going.name] = site
        else:
            counter = Counter(
                trace.counter_name(variable or next(iter(site.variables), "t")), values
            )
            trace.loop_variables.add(counter)
            condition = negation(carrier.carried[site.stop,].tensor[()]) if site.stop else TRUE

        variables.reset(carrier.entering)
        snapshot = Snapshot(self.bodies, variables.cells.values())
        with attempt.within(site):
            with region.arm(flow, counter, condition) as arm:
                attempt.loops[arm.frame.counter] = site
                trip(counter and SymbolicInt(counter))
                if test:
                    again = tensor_of(test()).tensor.name
                require_no_change(snapshot, lambda x: cannot_keep(site, f"it changes {x}", False))
                carrier.hand_over(arm, variables)
                if test:
                    arm.following[going.name] = again
            is_counted = condition is TRUE and values.length.is_Integer
            variables.reset(
                carrier.finish(int(values.length) if is_counted else None, is_sure_to_run)
            )
