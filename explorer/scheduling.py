"""The schedule steps, as methods of a `Lowering`.

Each returns a new lowering, or raises `IllegalSchedule`. Each takes `nest=`, needed only where
several nests have the loop, and `force=True`, which applies an order that is known to be wrong
so that `check()` can show the damage.
"""

from __future__ import annotations

import json
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from explorer import limits
from explorer.draw.render import render
from explorer.draw.schedule import conflict_picture
from explorer.errors import IllegalSchedule
from explorer.names import fresh, listed
from explorer.nest import Nest
from explorer.schedule import producers
from explorer.schedule.launch import ROUTINES, reduce_by
from explorer.schedule.moves import (
    Branchless,
    Collapse,
    LookAhead,
    Mark,
    Move,
    Reorder,
    Reverse,
    Split,
)
from explorer.schedule.plan import Plan
from explorer.schedule.requests import Request
from explorer.stage import Traced
from explorer.structured.ir import OPEN_CHAIN, UNTRACKED_ROLL, Mode

Where = str | Nest | None
FAULTS = {
    OPEN_CHAIN: "A sparse reduction's scalar stays live across a while-loop, and then overwrites "
    "what that loop added. This is the mistake that MLIR's review D97886 fixed. The wrong number "
    "is our model of it: the review names no symptom.",
    UNTRACKED_ROLL: "In-place lowering forgets that a roll aliases its source, and may overwrite "
    "the source while the roll still reads it. This is Futhark's bug 1460. As there, a verifier "
    "stops it.",
}


def whole_number(value: Any, what: str = "The factor", most: int = limits.SPLIT_FACTOR) -> int:
    if not isinstance(value, int | np.integer) or not 1 <= value <= most:
        raise IllegalSchedule(
            f"{what} cannot be {value!r}.", f"Give a whole number from 1 to {most:,}."
        )
    return operator.index(value)


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


class Schedulable(ABC):
    _traced: Traced

    @property
    @abstractmethod
    def _plan(self) -> Plan: ...

    @abstractmethod
    def _with_plan(self, plan: Plan) -> Self: ...

    @property
    def script(self) -> str:
        """The steps so far, as Python that repeats them on a variable named `low`."""
        return ".".join(["low", *(step.call for step in self._plan.steps)])

    def _step(
        self,
        method: str,
        arguments: Sequence[Any],
        nest: Where,
        force: bool,
        act: Callable[[Request], Plan],
        **options: Any,
    ) -> Self:
        name = nest.name if isinstance(nest, Nest) else nest
        for argument in (x for x in (*arguments, name) if not isinstance(x, str | int | None)):
            raise IllegalSchedule(
                f"{method} takes names, not a {type(argument).__name__}.",
                'Name loops and values with text, as the diagrams do: "i", "w" or "exp0".',
            )
        given = {**options, "nest": name, "force": bool(force) or None}
        keywords = [f"{key}={_literal(value)}" for key, value in given.items() if value is not None]
        call = f"{method}({', '.join([*map(_literal, arguments), *keywords])})"
        try:
            return self._with_plan(act(Request(self._plan, call, name, force).restoring()))
        except IllegalSchedule as error:
            if error.conflict:
                error.diagram = render(conflict_picture(call, error.conflict, self._traced.colours))
            raise

    def split(
        self,
        loop: str,
        factor: int,
        tail: str = "guard",
        *,
        nest: Where = None,
        force: bool = False,
    ) -> Self:
        """for i < 10   becomes   for i_o < 3, i_i < 4, with i = 4*i_o + i_i.

        If the factor does not divide the extent, `tail="guard"` tests every iteration, and
        `tail="peel"` runs the whole blocks untested and the rest in a loop of its own.
        """
        size = whole_number(factor)
        if tail not in ("guard", "peel"):
            raise IllegalSchedule(f"There is no tail {tail!r}.", 'Use "guard" or "peel".')

        def act(request: Request) -> Plan:
            return request.move(
                [loop], lambda x: [Split(x, size, tail == "peel")], f"split loop {loop}"
            )

        return self._step(
            "split", [loop, size], nest, force, act, tail=None if tail == "guard" else tail
        )

    def reorder(self, *loops: str, nest: Where = None, force: bool = False) -> Self:
        """for i, j, k   becomes, after reorder("k", "j"),   for i, k, j.

        The named loops are permuted among the places that they hold.
        """
        if not loops:
            raise IllegalSchedule(
                "reorder needs some loops.", 'Name them, outermost first: reorder("k", "j").'
            )

        def act(request: Request) -> Plan:
            action = f"reorder the loops to {', '.join(map(str, loops))}"
            return request.move(loops, lambda *names: [Reorder(names)], action)

        return self._step("reorder", loops, nest, force, act)

    def tile(
        self, a: str, b: str, fa: int, fb: int, *, nest: Where = None, force: bool = False
    ) -> Self:
        """for i, j   becomes   for i_o, j_o, i_i, j_i: two splits and a reorder."""
        factors = whole_number(fa), whole_number(fb)

        def act(request: Request) -> Plan:
            chosen = request.only(request.with_loops([a, b]), f"a loop {a}")
            taken = {loop.name for loop in request.plan.order(chosen).op.loops}

            def moves(*names: str) -> list[Move]:
                order = tuple(fresh(f"{name}_{part}", taken) for part in "oi" for name in names)
                return [
                    *(Split(x, f, False) for x, f in zip(names, factors, strict=True)),
                    Reorder(order),
                ]

            return request.move([a, b], moves, f"tile {listed([a, b])}")

        return self._step("tile", [a, b, *factors], nest, force, act)

    def collapse(self, a: str, b: str, *, nest: Where = None, force: bool = False) -> Self:
        """for i < 4, j < 6   becomes   for i_j < 24, with i = i_j // 6 and j = i_j % 6."""

        def act(request: Request) -> Plan:
            return request.move([a, b], lambda x, y: [Collapse(x, y)], f"collapse {a} and {b}")

        return self._step("collapse", [a, b], nest, force, act)

    def reverse(self, loop: str, *, nest: Where = None, force: bool = False) -> Self:
        """for i < n   stays, but every i inside becomes n - 1 - i."""

        def act(request: Request) -> Plan:
            return request.move([loop], lambda x: [Reverse(x)], f"reverse loop {loop}")

        return self._step("reverse", [loop], nest, force, act)

    def unroll(self, loop: str, *, nest: Where = None, force: bool = False) -> Self:
        """for i < 2: f(i)   becomes   f(0); f(1)."""

        def act(request: Request) -> Plan:
            return request.move([loop], lambda x: [Mark(x, Mode.UNROLLED)], f"unroll loop {loop}")

        return self._step("unroll", [loop], nest, force, act)

    def vectorize(self, loop: str, *, nest: Where = None, force: bool = False) -> Self:
        """for j < 8: y[j] += a * x[j]   becomes one statement on vectors of 8 lanes."""
        return self._step("vectorize", [loop], nest, force, lambda r: r.vectorize(loop))

    def parallel(
        self, loop: str, *, threads: int | None = None, nest: Where = None, force: bool = False
    ) -> Self:
        """The loop's iterations are shared among OpenMP threads.

        `threads` sets how many, for every parallel loop of the program. OpenMP chooses otherwise.
        """
        team = None if threads is None else whole_number(threads, "threads", limits.THREADS)

        def act(request: Request) -> Plan:
            action = f"run loop {loop} in parallel"
            plan = request.move([loop], lambda x: [Mark(x, Mode.PARALLEL)], action)
            return replace(plan, options=replace(plan.options, threads=team)) if team else plan

        return self._step("parallel", [loop], nest, force, act, threads=team)

    def branchless(self, loop: str, *, nest: Where = None, force: bool = False) -> Self:
        """if a_j == j: a_p += 1   becomes   a_p += (a_j == j), in a merge of sparse operands.

        If every case of an innermost merge stores a value, all are computed and one is picked.
        """

        def act(request: Request) -> Plan:
            return request.move([loop], lambda x: [Branchless(x)], f"make loop {loop} branchless")

        return self._step("branchless", [loop], nest, force, act)

    def prefetch(
        self, loop: str, distance: int = 8, *, nest: Where = None, force: bool = False
    ) -> Self:
        """A loop over stored entries asks the cache for the dense rows of a later entry."""
        ahead = whole_number(distance, "The distance")

        def act(request: Request) -> Plan:
            return request.move([loop], lambda x: [LookAhead(x, ahead)], f"prefetch along {loop}")

        return self._step("prefetch", [loop, ahead], nest, force, act)

    def pack(self, operand: str, at: str, *, nest: Where = None, force: bool = False) -> Self:
        """Each iteration of `at` first copies what it will read, in the order that it will."""
        return self._step(
            "pack",
            [operand, at],
            nest,
            force,
            lambda r: producers.pack(r.restoring(operand), operand, at),
        )

    def compute_at(
        self, producer: str, loop: str, *, nest: Where = None, force: bool = False
    ) -> Self:
        """Each iteration of a consumer's loop first computes just the part that it needs.

        Without `nest=`, the loop is that of the first nest that can hold all the readers.
        """
        return self._step(
            "compute_at",
            [producer, loop],
            nest,
            force,
            lambda r: producers.compute_at(r, producer, loop),
        )

    def inline(self, producer: str, *, nest: Where = None, force: bool = False) -> Self:
        """The producer is never stored: every read of it computes it again."""
        return self._step(
            "inline", [producer], nest, force, lambda r: producers.inline(r, producer)
        )

    def materialize(self, value: str, *, nest: Where = None, force: bool = False) -> Self:
        """A value that was fused away gets a nest and a buffer of its own."""
        return self._step(
            "materialize", [value], nest, force, lambda r: producers.materialize(r, value)
        )

    def reduce_by(
        self,
        routine: str,
        *,
        vector: int = 1,
        workers: int = 1,
        bounds: str = "mask",
        compensated: bool = False,
        nest: Where = None,
        force: bool = False,
    ) -> Self:
        """Share a reduction among `vector` lanes and `workers` workers, as a GPU would.

        "unit": a worker owns whole reductions. "plane": workers stride over the axis, and merge
        left to right. "cube": the same, merging by a tree. A ragged tail is handled by "mask"
        or by "branch". Each share is exactly a left fold, unless `compensated` lets a long sum
        make up for its rounding, as it does with no routine.
        """
        for value, known in ((routine, ROUTINES), (bounds, ("mask", "branch"))):
            if value not in known:
                raise IllegalSchedule(
                    f"reduce_by does not know {value!r}.",
                    f"Use {listed([_literal(x) for x in known], 'or')}.",
                )
        lanes = whole_number(vector, "vector", limits.LANES)
        team = whole_number(workers, "workers", limits.WORKERS)
        given = {"vector": lanes, "workers": team, "bounds": bounds}
        options = {name: value for name, value in given.items() if value not in (1, "mask")}
        options |= {"compensated": True} if compensated else {}
        return self._step(
            "reduce_by",
            [routine],
            nest,
            force,
            lambda r: reduce_by(r, routine, lanes, team, bounds, bool(compensated)),
            **options,
        )

    def math(self, fma: bool | Literal["sums"] = False, exp: str = "libm") -> Self:
        """Trade last bits for speed: fused multiply-adds, and exp as an inline "polynomial".

        `fma="sums"` fuses only where a sum adds a product, and inside the polynomial. `fma=True`
        lets the C compiler fuse any a * b + c, so that a * b - a * b need no longer be 0.
        """
        fma = bool(fma) if isinstance(fma, np.bool_) else fma
        is_known = isinstance(fma, bool) or (isinstance(fma, str) and fma == "sums")
        if exp not in ("libm", "polynomial") or not is_known:
            raise IllegalSchedule(
                f"math does not know fma={fma!r} with exp={exp!r}.",
                'fma is True, False or "sums", and exp is "libm" or "polynomial".',
            )
        given = {"fma": fma or None, "exp": None if exp == "libm" else exp}
        return self._step("math", [], None, False, lambda r: r.math(fma, exp != "libm"), **given)

    def miscompile(self, fault: str) -> Self:
        """Make a known mistake on purpose, for teaching. `check()` should then catch it."""
        if not isinstance(fault, str) or fault not in FAULTS:
            known = listed([_literal(name) for name in FAULTS], "or")
            raise IllegalSchedule(f"There is no fault {fault!r}.", f"Use {known}.")
        return self._step(
            "miscompile", [fault], None, False, lambda r: r.miscompile(fault, FAULTS[fault])
        )
