"""A node is one NumPy call, kept so that it can be made again, beside its structured form.

    sum0: float32[4] = sum(x, axis=1)

A graph means making those calls in order. The forms wait for the structured stage.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from explorer.core.index.arithmetic import Index, Loaded, Sizes, evaluator, map_loaded
from explorer.core.index.notation import IndexNotation
from explorer.core.scalar.expr import Array
from explorer.core.signature import Call, Decision, Signature, Tensor
from explorer.errors import BrokenStage, Origin
from explorer.structured.evaluate import Evaluator, allocate
from explorer.structured.ir import Bind, Check, Nest, Op, tensors_read
from explorer.structured.notation import HANDOVER, header
from explorer.structured.regions import Body, executed, first_undefined, indented, leaves, rewritten

CARRY = "carry"
"""The kind of the op that gives a loop's carried array its first value."""


@dataclass(frozen=True)
class Ref:
    """A tensor among a call's arguments. NumPy sees a weak one as a Python number."""

    name: str
    weak: bool = False


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to each leaf of nested tuples, lists, dicts and slices."""
    match value:
        case tuple():
            return tuple(map_leaves(item, change) for item in value)
        case list():
            return [map_leaves(item, change) for item in value]
        case dict():
            return {key: map_leaves(item, change) for key, item in value.items()}
        case slice():
            return slice(*map_leaves((value.start, value.stop, value.step), change))
    return change(value)


@dataclass(frozen=True, eq=False)
class Node:
    kind: str
    result: Tensor
    function: Callable[..., Any] | None
    """The NumPy function to call, or None if only the form defines the op, as for ex.map_reduce."""
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    form: tuple[Op, ...]
    origin: Origin
    terms: Index | None = None
    """For a sum or a product: how many roundings lead to one cell. `checking/` bounds the rounding
    error with it."""

    @property
    def name(self) -> str:
        return self.result.name

    @cached_property
    def operands(self) -> list[str]:
        found: list[Any] = []
        map_leaves((self.arguments, self.options), found.append)
        named = [leaf.name for leaf in found if isinstance(leaf, Ref)]
        read = [name for op in self.form for name in tensors_read(op) if name != self.name]
        return list(dict.fromkeys(named + read))

    @property
    def nests(self) -> list[Nest]:
        return [op for op in self.form if isinstance(op, Nest)]

    @property
    def checks(self) -> list[Check]:
        return [op for op in self.form if isinstance(op, Check)]

    @property
    def binds(self) -> list[Bind]:
        return [op for op in self.form if isinstance(op, Bind)]

    def renamed(self, names: Mapping[str, str]) -> Node:
        if self.name not in names and names.keys().isdisjoint(self.operands):
            return self

        def leaf(x: Any) -> Any:
            if isinstance(x, sympy.Expr):
                return map_loaded(x, lambda name, cell: Loaded.of(names.get(name, name), cell))
            return replace(x, name=names.get(x.name, x.name)) if isinstance(x, Ref) else x

        return replace(
            self,
            result=replace(self.result, name=names.get(self.name, self.name)),
            arguments=map_leaves(self.arguments, leaf),
            options=map_leaves(self.options, leaf),
            form=tuple(op.renamed(names) for op in self.form),
        )

    def evaluate(self, arrays: Mapping[str, Array], sizes: Sizes) -> Array:
        for check in self.checks:
            check.enforce(arrays[check.tensor], sizes)
        with np.errstate(all="ignore"):
            if self.function is not None:
                return self.call(arrays, sizes)
            operands = {name: arrays[name] for name in self.operands}
            operands[self.name] = allocate(self.result, sizes)
            for nest in self.nests:
                Evaluator(operands, sizes).run(nest)
            return operands[self.name]

    def call(self, arrays: Mapping[str, Array], sizes: Sizes, **overrides: Any) -> Array:
        def leaf(x: Any) -> Any:
            if isinstance(x, Ref):
                return arrays[x.name].item() if x.weak else arrays[x.name]
            return int(evaluator(x)(sizes)) if isinstance(x, sympy.Expr) else x

        assert self.function is not None
        options = {**map_leaves(self.options, leaf), **overrides}
        return np.asarray(self.function(*map_leaves(self.arguments, leaf), **options))

    @property
    def call_text(self) -> str:
        options = [f"{key}={argument_text(value)}" for key, value in self.options.items()]
        return f"{self.kind}({', '.join([*map(argument_text, self.arguments), *options])})"


def argument_text(value: Any) -> str:
    match value:
        case Ref():
            return value.name
        case sympy.Expr():
            return IndexNotation().index(value)
        case tuple():
            return f"({', '.join(map(argument_text, value))}{',' if len(value) == 1 else ''})"
        case list():
            return f"[{', '.join(map(argument_text, value))}]"
        case slice():
            parts = (value.start, value.stop, *([] if value.step is None else [value.step]))
            return ":".join("" if part is None else argument_text(part) for part in parts)
        case str():
            return repr(value)
    return "..." if value is ... else str(value)


@dataclass(frozen=True, eq=False)
class Graph:
    signature: Signature
    constants: Mapping[str, Array]
    body: Body[Node]
    results: tuple[str, ...]
    decisions: tuple[Decision, ...] = ()

    @property
    def nodes(self) -> list[Node]:
        return leaves(self.body)

    @property
    def form(self) -> Body[Op]:
        return rewritten(self.body, lambda node: node.form)

    @property
    def tensors(self) -> dict[str, Tensor]:
        constants = (constant_tensor(name, array) for name, array in self.constants.items())
        computed = (node.result for node in self.nodes)
        return {tensor.name: tensor for tensor in (*self.signature.inputs, *constants, *computed)}


def constant_tensor(name: str, array: Array) -> Tensor:
    return Tensor(name, tuple(map(sympy.Integer, array.shape)), array.dtype)


def run_nodes(graph: Graph, call: Call) -> dict[str, Array]:
    """Run the graph, and return every tensor's value by name."""
    arrays = {**graph.constants, **call.arrays}
    for node, sizes in executed(graph.body, arrays, call.sizes):
        arrays[node.name] = node.evaluate(arrays, sizes)
    return arrays


def run(graph: Graph, call: Call) -> list[Array]:
    arrays = run_nodes(graph, call)
    return [arrays[name].copy() for name in graph.results]


def verify(graph: Graph) -> None:
    defined = {argument.name for argument in graph.signature.inputs} | set(graph.constants)
    if found := first_undefined(graph.body, defined, lambda x: x.operands, lambda x: [x.name]):
        raise BrokenStage(f"{found[0].name} uses {found[1]} before it is defined.")
    for name in graph.results:
        if name not in defined:
            raise BrokenStage(f"The result {name} is never defined.")


def constant_text(array: Array) -> str:
    return "constant " + (
        str(array.tolist()) if array.size <= 12 else f"of {array.size:,} elements"
    )


def text(graph: Graph) -> str:
    tensors = graph.tensors

    def line(name: str, value: str) -> str:
        return f"{name}: {tensors[name].type_text} = {value}"

    lines = [line(name, constant_text(array)) for name, array in graph.constants.items()]
    lines += indented(graph.body, lambda node: [line(node.name, node.call_text)], HANDOVER)
    lines.append(f"return {', '.join(graph.results)}")
    return "\n".join([*header(graph.signature), *(f"  {line}" for line in lines)])
