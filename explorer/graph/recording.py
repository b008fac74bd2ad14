"""The trace in progress: the nodes so far, and what has been assumed about the sizes.

While tracing, values have working names (%0, %1, …), because `ex.name` may yet name them.
"""

from __future__ import annotations

from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from explorer import limits
from explorer.errors import ExplorerError, ShapeError, UnsupportedError
from explorer.graph.ir import Graph, Node
from explorer.graph.origins import current_origin
from explorer.index.arithmetic import Index, Symbol
from explorer.index.notation import IndexNotation
from explorer.index.ranges import Ranges
from explorer.index.sets import counterexample
from explorer.names import fresh
from explorer.scalar.expr import Array
from explorer.signature import Condition, Signature, Tensor, ranges_under
from explorer.structured.ir import Check, Op


@dataclass
class Trace:
    nodes: list[Node] = field(default_factory=list)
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
        if len(self.nodes) >= limits.OPS:
            raise UnsupportedError(
                f"The function makes more than {limits.OPS:,} ops, which is the limit.",
                "A Python loop is unrolled as it is traced: write it as one op over an axis.",
            )
        working_name = f"%{len(self.kinds)}"
        self.kinds[working_name] = kind
        return working_name

    def finish(
        self, name: str, inputs: list[Tensor], sizes: list[Symbol], results: list[str]
    ) -> Graph:
        names = self.final_names()
        taken = set(names.values())
        return Graph(
            Signature(
                name,
                tuple(replace(tensor, name=names[tensor.name]) for tensor in inputs),
                tuple(sizes),
                tuple(self.conditions),
            ),
            {names[working]: array for working, array in self.constants.items()},
            tuple(_labelled(node.renamed(names), taken) for node in self.nodes),
            tuple(names[working] for working in results),
        )

    def final_names(self) -> dict[str, str]:
        """The learner's names first, then op and ordinal: matmul0, exp0, exp1."""
        names: dict[str, str] = {}
        taken: set[str] = set()
        ordinals: Counter[str] = Counter()
        numbered = {}
        for working, kind in self.kinds.items():
            numbered[working] = f"{kind}{'_' if kind[-1].isdigit() else ''}{ordinals[kind]}"
            ordinals[kind] += 1
        for working, wanted in (*self.chosen_names.items(), *numbered.items()):
            if working not in names:
                names[working] = fresh(wanted, taken)
                taken.add(names[working])
        return names


def _labelled(node: Node, taken: set[str]) -> Node:
    """Give the ops of a node's form their names and their provenance."""
    origin = replace(node.origin, value=node.name)

    def labelled(op: Op) -> Op:
        is_main = op is node.form[-1]
        suffix = "check" if isinstance(op, Check) else "start"
        taken.add(name := node.name if is_main else fresh(f"{node.name}_{suffix}", taken))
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
        return
    if is_certain(-nonnegative - 1):
        raise ShapeError(cause, remedy)
    constant = nonnegative.as_coeff_Add()[0]
    text = text or f"{IndexNotation().index(nonnegative - constant)} >= {-constant}"
    if nonnegative.free_symbols and (constant - nonnegative).is_Symbol:
        text = f"{(constant - nonnegative).name} <= {constant}"
    current().conditions.append(Condition(nonnegative, text, current_origin(), cause))
