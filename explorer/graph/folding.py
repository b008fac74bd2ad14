"""Folding: do now whatever does not depend on the arguments.

    constant([1, 2]) * 3         becomes      constant([3, 6])
    x.T.T, x[:], np.pad(x, 0)    become       x

An identity is recognised by its index map, not by its name: a chain of views that reads
x[i, j] for its own cell (i, j) is x.

A scatter folds as MHLO's does. If any update lands out of range the whole fold is abandoned,
and the op stays in the program, where it skips just that update.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from explorer import limits
from explorer.core.index.arithmetic import concrete, loaded_in
from explorer.core.index.ranges import Ranges
from explorer.core.index.sets import describe_point
from explorer.core.names import listed
from explorer.core.scalar.expr import TRUE, Array, Expr, Load, at, free_symbols
from explorer.core.scalar.simplify import simplified
from explorer.core.signature import Decision, Tensor
from explorer.errors import ExplorerError
from explorer.graph.forms import fill
from explorer.graph.ir import CARRY, Graph, Node, Ref
from explorer.graph.ops.views import permuted_back
from explorer.structured.evaluate import Evaluator, work
from explorer.structured.ir import Nest, ranges_inside
from explorer.structured.queries import writes_in_order
from explorer.structured.regions import needed, rewritten

VIEWS_FOLLOWED = 6


def fold(graph: Graph) -> Graph:
    constants, tensors = dict(graph.constants), graph.tensors
    kept: dict[str, Node] = {}
    aliases: dict[str, str] = {}
    decisions = []

    def note(node: Node, what: str, taken: bool = True) -> None:
        decisions.append(Decision(node.name, taken, f"{node.name} {what}."))

    def folded(original: Node) -> list[Node]:
        """The nodes that replace this one: none, if it is an identity or folds to a constant."""
        node = original.renamed(aliases)
        if node.kind == CARRY:  # It equals its operand only until the loop starts.
            return [node]
        if source := _identity_of(node, kept, tensors, graph.signature.ranges):
            aliases[node.name] = source
            note(node, f"is just {source}, so it is removed")
            return []
        value_or_reason = _evaluated(node, constants)
        if isinstance(value_or_reason, np.ndarray):
            constants[node.name] = value_or_reason
            note(node, "is evaluated to a constant")
            return []
        if value_or_reason:
            note(node, f"is not folded: {value_or_reason}", taken=False)
        kept[node.name] = _one_transpose(node, kept, tensors)
        if kept[node.name] is not node:
            note(node, "transposes a transpose, so the two become one")
        return [kept[node.name]]

    body = rewritten(graph.body, folded, lambda region: region.renamed(aliases))
    results = tuple(aliases.get(name, name) for name in graph.results)
    return _without_unused(Graph(graph.signature, constants, body, results, tuple(decisions)))


def _evaluated(node: Node, constants: dict[str, Array]) -> Array | str:
    """Evaluate the node on constants, or return why not ("" if the reason is not worth a note)."""
    is_scatter = node.nests[-1].is_update
    unknown = [name for name in node.operands if name not in constants]
    if unknown:
        verb = "is" if len(unknown) == 1 else "are"
        return f"{listed(unknown)} {verb} not constant" if is_scatter else ""
    extents = [loop.extent for nest in node.nests for loop in nest.loops]
    sizes_used = any(free_symbols(*nest.expressions) - _own_symbols(nest) for nest in node.nests)
    if sizes_used or not all(n.is_Integer for n in (*node.result.shape, *extents)):
        return "it depends on a symbolic extent or a loop's counter"
    if node.result.size > limits.FOLDED_ELEMENTS:
        return f"it has more than {limits.FOLDED_ELEMENTS:,} elements, which is the limit"
    steps, iterations = work(node.nests, {})
    by_numpy = node.function is not None and not is_scatter
    is_slow = steps > limits.FOLDED_ELEMENTS and not by_numpy
    if is_slow or iterations > limits.EVALUATED_ITERATIONS:
        return f"evaluating it would take {iterations:,} iterations"
    try:
        if is_scatter and (skipped := _first_skipped(node.nests[-1], constants)):
            return skipped
        value = np.array(node.evaluate(constants, {}), order="C")
    except ExplorerError as error:
        return error.cause[0].lower() + error.cause[1:].rstrip(".")
    value.flags.writeable = False
    return value


def _own_symbols(nest: Nest) -> set[object]:
    return {*nest.symbols, *(slot.variable.symbol for slot in nest.slots)}


def _first_skipped(scatter: Nest, constants: dict[str, Array]) -> str | None:
    """Describe the scatter's first update that is out of range, or return None if none is."""
    write = scatter.writes[0]
    if write.when is TRUE:
        return None
    evaluator = Evaluator(constants, {})
    for _ in evaluator.iterations(scatter.loops):
        if not evaluator.value(write.when):
            point = describe_point({symbol: evaluator.env[symbol] for symbol in scatter.symbols})
            cell = list(concrete(write.subscripts, evaluator.env))
            return f"update {point} lands out of range, at {cell}"
    return None


def _view_read(node: Node, outside: Ranges) -> Load | None:
    """The node's one load, if the node only copies elements through an index map that does not
    depend on data. Otherwise None."""
    if len(node.form) > 1 or not node.nests[0].is_map or not writes_in_order(node.nests[0]):
        return None
    read = node.nests[0].simplified(outside).writes[0].value
    return read if isinstance(read, Load) and not any(map(loaded_in, read.subscripts)) else None


def _identity_of(
    node: Node, earlier: dict[str, Node], tensors: dict[str, Tensor], outside: Ranges
) -> str | None:
    """The name of an earlier tensor that the node equals, if any, looking through views."""
    read: Expr | None = _view_read(node, outside)
    if read is None:
        return None
    nest, shape = node.nests[0], node.result.shape
    ranges = ranges_inside(nest.loops, outside)
    for _ in range(VIEWS_FOLLOWED):
        if not isinstance(read, Load):
            break
        own_cell = Load(read.tensor, nest.symbols, read.dtype)
        if tensors[read.tensor].shape == shape and (
            node.result.size == 0 or simplified(read, ranges) is simplified(own_cell, ranges)
        ):
            return read.tensor

        # If what it reads is a view too, compose the two maps and look again.
        producer = earlier.get(read.tensor)
        if producer is None or (inner := _view_read(producer, outside)) is None:
            break
        cell = dict(zip(producer.nests[0].symbols, read.subscripts, strict=True))
        read = simplified(at(inner, cell), ranges)
    return None


def _one_transpose(node: Node, earlier: dict[str, Node], tensors: dict[str, Tensor]) -> Node:
    """A transpose of a transpose, as one transpose of the original. Any other node is unchanged."""
    first = earlier.get(node.operands[0]) if node.function is np.transpose else None
    if first is None or first.function is not np.transpose:
        return node
    source = tensors[first.operands[0]]
    axes = tuple(first.options["axes"][axis] for axis in node.options["axes"])
    nest = fill(node.result.shape, lambda cell: source[permuted_back(cell, axes)])
    write = replace(nest.writes[0], tensor=node.name)
    form = replace(nest, name=node.name, writes=(write,), origins=(first.origin, node.origin))
    return replace(node, arguments=(Ref(source.name),), options={"axes": axes}, form=(form,))


def _without_unused(graph: Graph) -> Graph:
    """Remove unused nodes and constants. A node with a check stays, because it may raise."""
    live = set(graph.results)
    body = needed(
        graph.body, live, lambda x: x.operands, lambda x: x.name in live or bool(x.checks)
    )
    constants = {name: array for name, array in graph.constants.items() if name in live}
    return replace(graph, body=body, constants=constants)
