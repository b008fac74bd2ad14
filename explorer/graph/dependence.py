"""What a traced number was made from.

When Python needs the value of a stand-in, that says whether there is a way out. The n - i in
`x.sum(axis=n - i)` comes from an argument and a loop's counter alone, so it would be known if the
argument were fixed and the loop unrolled. In `x.sum(axis=y.argmax())` it comes from data.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from explorer.core.index.arithmetic import Counter, Held, Index, Size, Symbol, as_index, loop_symbol
from explorer.core.scalar.expr import (
    Apply,
    Const,
    Expr,
    IndexValue,
    Load,
    free_symbols,
    loads,
    replace_loads,
)
from explorer.core.scalar.table import CAST
from explorer.graph import recording
from explorer.graph.integers import SymbolicInt
from explorer.graph.ir import CARRY
from explorer.graph.recording import Trace
from explorer.graph.tracer import Tracer, implements
from explorer.graph.trees import Path
from explorer.structured.conditions import claim_of

FOLLOWED_OPS = 16


@dataclass
class Sources:
    arguments: set[Path] = field(default_factory=set)
    """The arguments that are Python or NumPy numbers, and so could be fixed while tracing."""
    carried: set[str] = field(default_factory=set)
    counters: set[Counter] = field(default_factory=set)
    has_data: bool = False


def sources_of(value: Tracer | SymbolicInt, trace: Trace) -> Sources:
    found, seen = Sources(), set()
    pending: list[str | Symbol] = (
        [value.place.tensor.name] if isinstance(value, Tracer) else [*value.expr.free_symbols]
    )
    while pending and not found.has_data:
        if (source := pending.pop()) in seen:
            continue
        seen.add(source)
        if isinstance(source, Held):
            pending.append(trace.held[source])
        elif isinstance(source, Counter):
            found.counters.add(source)
            pending += source.range.length.free_symbols
        elif not isinstance(source, str):
            found.has_data |= isinstance(source, Size)
        elif source in trace.numbers:
            found.arguments.add(trace.numbers[source])
        elif trace.kinds.get(source, "argument") == "argument":
            found.has_data = True
        else:
            pending += trace.depends.get(source, [])
            found.carried |= {source} & trace.depends.keys()
            if node := trace.definitions.get(source):
                pending += node.operands
                pending += free_symbols(*(x for nest in node.nests for x in nest.expressions))
    return found


def comes_from_arguments(value: Any) -> bool:
    """Whether this traced value would be known while tracing if some arguments were fixed."""
    if not isinstance(value, Tracer):
        return False
    found = sources_of(value, recording.current())
    return bool(found.arguments) and not (found.has_data or found.carried)


def require_not_an_argument(*values: Any) -> None:
    """Refuse any value that would be known if some arguments were fixed. `source/` then fixes them
    and traces again, because a size is more useful as a literal."""
    for value in filter(comes_from_arguments, values):
        value.__index__()


@implements(format)
def formatted(value: Tracer | SymbolicInt, specification: str) -> str:
    """Format a stand-in as a placeholder, such as <traced int64[]>. In imperative tracing, a number
    that could be made known is refused instead, because text such as f"w{i}" may be a dict key."""
    trace = recording.current()
    sources = sources_of(value, trace) if recording.is_tracing() else Sources(has_data=True)
    counters = sources.counters & trace.loop_variables
    trace.showed_data |= sources.has_data
    if sources.has_data or not (sources.arguments or sources.carried or counters):
        return repr(value)
    if trace.is_imperative:
        value.__index__()
    trace.was_formatted = True
    return repr(value)


def written_out(number: Tracer, depth: int = FOLLOWED_OPS) -> Expr:
    """The number as one scalar expression, with up to `depth` levels of the scalar ops that made it
    inlined. Any other value, such as a reduction's result, stays as a load."""
    trace = recording.current()

    def expanded(read: Load, depth: int) -> Expr:
        node = trace.definitions.get(read.tensor)
        if not (depth and node) or node.kind == CARRY or node.checks or node.nests[-1].loops:
            return read
        value = node.nests[-1].writes[0].value
        if len(node.nests) > 1 or any(inner.subscripts for inner in loads(value)):
            return read
        return replace_loads(value, lambda inner: expanded(inner, depth - 1))

    return expanded(number.at(()), depth)


def test_of(flag: Tracer) -> Expr:
    """The expression that a region tests for this flag. A comparison of counters and sizes is
    inlined, so that range analysis can assume it in the body. Any other is a load of the flag."""
    test = written_out(flag)
    return test if claim_of(test) is not None else flag.at(())


def literal_gap(first: Any, last: Any) -> int | None:
    """last - first, if that is the same whatever the data: (p + 3) - p is 3."""

    def linear(value: Expr) -> Index:
        match value:
            case Const() if value.dtype.kind == "i":
                return as_index(int(value.value))
            case IndexValue(index):
                return index
            case Apply(op, (a,)) if op == CAST and a.dtype.itemsize < value.dtype.itemsize:
                return linear(a)
            case Apply("add" | "subtract" as op, (a, b)) if value.dtype.itemsize >= 4:
                return linear(a) + linear(b) * (1 if op == "add" else -1)
            case Load(tensor):
                return loop_symbol(recording.current().first_equal(tensor))
        return loop_symbol(str(id(value)))

    if not (isinstance(first, Tracer) and isinstance(last, Tracer)):
        return None
    ends = written_out(first), written_out(last)
    gap = linear(ends[1]) - linear(ends[0])
    return int(gap) if gap.is_Integer else None
