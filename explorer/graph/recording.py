"""The trace in progress: the nodes so far, and what has been assumed about the sizes.

While tracing, values have working names (%0, %1, …), because `ex.name` may yet name them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from explorer import limits
from explorer.errors import ExplorerError, ShapeError, UnsupportedError
from explorer.graph.ir import CARRY, Graph, Node
from explorer.graph.origins import current_origin
from explorer.index.arithmetic import Counter, Index, Symbol, counters_in
from explorer.index.notation import IndexNotation
from explorer.index.ranges import Ranges, over_all_trips
from explorer.index.sets import counterexample, describe_point
from explorer.names import claim
from explorer.scalar.expr import Array, free_symbols
from explorer.signature import Condition, Signature, Tensor, ranges_under
from explorer.structured.ir import Check, Op
from explorer.structured.repeat import Repeat, first_undefined, repeats, rewritten, scoped


@dataclass
class Trace:
    nodes: list[Node | Repeat[Node]] = field(default_factory=list)
    counters: tuple[Counter, ...] = ()
    """Of the loops whose bodies are being traced, outermost first."""
    ops_made: int = 0
    constants: dict[str, Array] = field(default_factory=dict)
    conditions: list[Condition] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    chosen_names: dict[str, str] = field(default_factory=dict)
    last_refusal: ExplorerError | None = None

    @property
    def ranges(self) -> Ranges:
        return ranges_under(self.conditions)

    def new_value(self, kind: str) -> str:
        if kind not in ("argument", "constant"):
            self.ops_made += 1
        if self.ops_made > limits.OPS:
            raise UnsupportedError(
                f"The function makes more than {limits.OPS:,} ops, which is the limit.",
                "A Python loop is unrolled as it is traced: write it with ex.loop, or as one "
                "op over an axis.",
            )
        working_name = f"%{len(self.kinds)}"
        self.kinds[working_name] = kind
        return working_name

    @contextmanager
    def inside(self, counter: Counter) -> Iterator[list[Node | Repeat[Node]]]:
        """Record into the body of a loop."""
        outside = self.nodes, self.counters
        self.nodes, self.counters = [], (*self.counters, counter)
        try:
            yield self.nodes
        finally:
            self.nodes, self.counters = outside

    def finish(
        self, name: str, inputs: list[Tensor], sizes: list[Symbol], results: list[str]
    ) -> Graph:
        names = self.final_names()
        taken = set(names.values())
        self.require_no_escape(inputs, results)

        def labelled(loop: Repeat[Node]) -> Repeat[Node]:
            carried = {names[x]: names[value] for x, value in loop.carried.items()}
            name = names[loop.name]
            return replace(
                loop, name=name, carried=carried, origin=replace(loop.origin, value=name)
            )

        return Graph(
            Signature(
                name,
                tuple(replace(tensor, name=names[tensor.name]) for tensor in inputs),
                tuple(sizes),
                tuple(self.conditions),
            ),
            {names[working]: array for working, array in self.constants.items()},
            rewritten(self.nodes, lambda node: [_labelled(node.renamed(names), taken)], labelled),
            tuple(names[working] for working in results),
        )

    def require_no_escape(self, inputs: list[Tensor], results: list[str]) -> None:
        """A body that keeps a value in a list, say, would keep only its one traced trip."""
        if not repeats(self.nodes):
            return
        defined = {*self.constants, *(tensor.name for tensor in inputs)}
        found = first_undefined(
            tuple(self.nodes), defined, lambda x: x.operands, lambda x: [x.name]
        )
        escapes = [found[0].origin] if found else []
        for item, scope in scoped(self.nodes):
            if not {*_counters_used(item)} <= {loop.counter for loop in scope}:
                escapes.append(item.origin)
        if escapes or not defined.issuperset(results):
            raise UnsupportedError(
                "A value from inside the body of an ex.loop is used after the loop.",
                "The body is traced only once. Carry the value, or an array with a row for each t.",
                next(iter(escapes), None),
            )

    def final_names(self) -> dict[str, str]:
        """The learner's names first, then op and ordinal: matmul0, exp0, exp1."""
        names: dict[str, str] = {}
        taken: set[str] = set()
        ordinals: dict[str, int] = defaultdict(int)
        numbered = {}
        for working, kind in self.kinds.items():
            numbered[working] = f"{kind}{'_' if kind[-1].isdigit() else ''}{ordinals[kind]}"
            ordinals[kind] += 1
        for working, wanted in (*self.chosen_names.items(), *numbered.items()):
            if working not in names:
                names[working] = claim(wanted, taken)
        return names


def _counters_used(item: Node | Repeat[Node]) -> list[Counter]:
    if isinstance(item, Repeat):
        return counters_in(item.counter.trips)
    cells = (write.cell for nest in item.nests for write in nest.writes)
    used = free_symbols(*cells, *(expr for nest in item.nests for expr in nest.expressions))
    return counters_in(*used, *(loop.extent for nest in item.nests for loop in nest.loops))


def _labelled(node: Node, taken: set[str]) -> Node:
    """Give the ops of a node's form their names and their provenance."""
    origin = replace(node.origin, value=node.name)

    def labelled(op: Op) -> Op:
        is_main = op is node.form[-1] and node.kind != CARRY
        suffix = "check" if isinstance(op, Check) else "start"
        name = node.name if is_main else claim(f"{node.name}_{suffix}", taken)
        if isinstance(op, Check):
            return replace(op, name=name, requirement=replace(op.requirement, origin=origin))
        return replace(op, name=name, origins=(origin,), step_origins=(origin,) if op.slots else ())

    return replace(node, origin=origin, form=tuple(map(labelled, node.form)))


ACTIVE: ContextVar[Trace | None] = ContextVar("trace", default=None)


def current() -> Trace:
    """The trace in progress. Outside one, sizes are literal and nothing is kept."""
    return ACTIVE.get() or Trace()


def is_tracing() -> bool:
    return ACTIVE.get() is not None


def is_certain(nonnegative: Index) -> bool:
    """Whether `nonnegative >= 0` for all the sizes that the conditions so far allow."""
    if nonnegative.is_Integer:
        return bool(nonnegative >= 0)
    return counterexample(current().ranges, nonnegative) is None


def require(nonnegative: Index, cause: str, remedy: str = "", text: str = "") -> None:
    """Refuse now if this cannot hold. If it depends on the sizes, check it at every call."""
    if is_certain(nonnegative):
        return None
    if is_certain(-nonnegative - 1):
        raise ShapeError(cause, remedy)
    if counters_in(nonnegative):
        worst = over_all_trips(nonnegative)[0]
        if not worst.free_symbols or is_certain(-worst - 1):
            trip = describe_point(counterexample(current().ranges, nonnegative) or {})
            raise ShapeError(f"{cause} That happens when {trip[1:-1]}.".strip(), remedy)
        return require(worst, cause, remedy, text)
    constant = nonnegative.as_coeff_Add()[0]
    text = text or f"{IndexNotation().index(nonnegative - constant)} >= {-constant}"
    if nonnegative.free_symbols and (constant - nonnegative).is_Symbol:
        text = f"{(constant - nonnegative).name} <= {constant}"
    current().conditions.append(Condition(nonnegative, text, current_origin(), cause))
