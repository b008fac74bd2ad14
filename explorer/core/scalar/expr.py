"""Scalar expressions. The structured IR and the loop IR share them.

Building the same expression twice gives the same object, so `is` finds common
subexpressions, and y*y costs one visit to y however deeply it is nested. A node prints as the
pattern that matches it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from explorer.core.index.arithmetic import (
    Index,
    Loaded,
    Rem,
    Subscripts,
    Symbol,
    as_index,
    loaded_in,
    map_loaded,
    substitute,
)

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]

BOOL: DType = np.dtype(bool)
INT64: DType = np.dtype(np.int64)
FLOAT64: DType = np.dtype(np.float64)


class _Interned(type):
    _alive: ClassVar[WeakValueDictionary[object, Any]] = WeakValueDictionary()

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        node = super().__call__(*args, **kwargs)
        # By bytes, so that NaN equals itself and -0.0 is not 0.0.
        parts = (
            (v.dtype, v.tobytes()) if isinstance(v, np.generic) else v for v in vars(node).values()
        )
        return cls._alive.setdefault((cls, *parts), node)


class Interned(metaclass=_Interned):
    pass


@dataclass(frozen=True, eq=False)
class Const(Interned):
    value: Any

    @property
    def dtype(self) -> DType:
        dtype: DType = self.value.dtype
        return dtype

    def __repr__(self) -> str:
        return f"Const({self.value})"


@dataclass(frozen=True, eq=False)
class Var(Interned):
    """A scalar variable: an accumulator of a nest, or a value named by a `Let`."""

    symbol: Symbol
    dtype: DType

    def __repr__(self) -> str:
        return f"Var({self.symbol.name})"


@dataclass(frozen=True, eq=False)
class Load(Interned):
    tensor: str
    subscripts: Subscripts
    dtype: DType

    def __post_init__(self) -> None:
        """Convert the subscripts to a tuple of sympy expressions.

        Python's 0 equals sympy's, so interning could otherwise return a node that holds a plain
        int.
        """
        given: Any = self.subscripts
        if isinstance(given, list) or any(isinstance(s, int | np.integer) for s in given):
            object.__setattr__(self, "subscripts", tuple(map(as_index, self.subscripts)))

    def __repr__(self) -> str:
        return f"Load({self.tensor!r}, {list(self.subscripts)})"


@dataclass(frozen=True, eq=False)
class IndexValue(Interned):
    """An index or a size, used as a number."""

    index: Index
    dtype = INT64


@dataclass(frozen=True, eq=False)
class InRange(Interned):
    """The test low <= index < high. A bound that is None is not tested."""

    index: Index
    low: Index | None
    high: Index | None
    dtype = BOOL

    @property
    def is_divisibility(self) -> bool:
        """Whether it is k % n < 1, which reads better as k % n == 0."""
        return isinstance(self.index, Rem) and self.low is None and self.high == 1

    @property
    def facts(self) -> list[Index]:
        """Expressions that are all non-negative exactly when the test holds."""
        above = [] if self.low is None else [self.index - self.low]
        return above + ([] if self.high is None else [self.high - 1 - self.index])


@dataclass(frozen=True, eq=False)
class Apply(Interned):
    """A row of the scalar table, applied to operands that already have the right dtypes."""

    op: str
    operands: tuple[Expr, ...]
    dtype: DType

    def __repr__(self) -> str:
        return f"Apply({self.op!r}, {list(self.operands)})"


@dataclass(frozen=True, eq=False)
class Named(Interned):
    """A value labelled with a name, such as that of a tensor which fusion no longer stores.

    The label does not change the value. It names the variable if the value is given one.
    """

    name: str
    value: Expr
    dtype: DType


@dataclass(frozen=True, eq=False)
class IfNonEmpty(Interned):
    """`value`, or zero without evaluating it if a symbolic extent turns out to be 0."""

    extent: Index
    value: Expr
    dtype: DType


Expr: TypeAlias = Const | Var | Load | IndexValue | InRange | Apply | Named | IfNonEmpty


def const(value: object, dtype: DType) -> Const:
    return Const(dtype.type(value))


TRUE = const(True, BOOL)
FALSE = const(False, BOOL)


def children(expr: Expr) -> tuple[Expr, ...]:
    match expr:
        case Apply(operands=operands):
            return operands
        case Named(value=value) | IfNonEmpty(value=value):
            return (value,)
    return ()


def eager_children(expr: Expr) -> tuple[Expr, ...]:
    """The children that are evaluated whenever their parent is."""
    return () if isinstance(expr, IfNonEmpty) else children(expr)


def with_children(expr: Expr, new: Iterable[Expr]) -> Expr:
    match expr:
        case Apply():
            return Apply(expr.op, tuple(new), expr.dtype)
        case Named() | IfNonEmpty():
            return replace(expr, value=next(iter(new)))
    return expr


def walk(*roots: Expr, into: Callable[[Expr], tuple[Expr, ...]] = children) -> Iterator[Expr]:
    """Each distinct node once, operands before the op that uses them."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((child, False) for child in reversed(into(node)))


def rewrite(root: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Rebuild the tree from its leaves up, passing every node through `change`."""
    new: dict[Expr, Expr] = {}
    for node in walk(root):
        old = children(node)
        made = tuple([new[child] for child in old])
        new[node] = change(node if made == old else with_children(node, made))
    return new[root]


def replaced(root: Expr, replacements: Mapping[Any, Expr]) -> Expr:
    return rewrite(root, lambda node: replacements.get(node, node))


def own_indices(node: Expr) -> Subscripts:
    match node:
        case Load(subscripts=subscripts):
            return subscripts
        case IndexValue(index=index) | IfNonEmpty(extent=index):
            return (index,)
        case InRange():
            return tuple(x for x in (node.index, node.low, node.high) if x is not None)
    return ()


def with_own_indices(node: Expr, change: Callable[[Index], Index]) -> Expr:
    match node:
        case Load():
            cell = tuple(map(change, node.subscripts))
            return node if cell == node.subscripts else Load(node.tensor, cell, node.dtype)
        case IndexValue():
            return IndexValue(change(node.index))
        case IfNonEmpty():
            return replace(node, extent=change(node.extent))
        case InRange():
            low, high = (x if x is None else change(x) for x in (node.low, node.high))
            return InRange(change(node.index), low, high)
    return node


def map_indices(root: Expr, change: Callable[[Index], Index]) -> Expr:
    return rewrite(root, lambda node: with_own_indices(node, change))


def at(root: Expr, replacements: Mapping[Symbol, Index]) -> Expr:
    """The expression with symbols replaced in all its indices. This is how index maps compose."""
    return map_indices(root, lambda index: substitute(index, replacements))


def replace_loads(root: Expr, change: Callable[[Load], Expr]) -> Expr:
    """Replace each load by change(load), including the loads inside indices.

    A load inside an index can only become another load: any other result is ignored there.
    """

    def changed(node: Expr) -> Expr:
        node = with_own_indices(node, lambda index: replace_loaded(index, change))
        return change(node) if isinstance(node, Load) else node

    return rewrite(root, changed)


def replace_loaded(index: Index, change: Callable[[Load], Expr]) -> Index:
    def changed(tensor: str, subscripts: Subscripts) -> Index:
        load = change(Load(tensor, subscripts, INT64))
        if isinstance(load, Load):
            return Loaded.of(load.tensor, load.subscripts)
        return Loaded.of(tensor, subscripts)

    return map_loaded(index, changed)


def index_loads(indices: Iterable[Index]) -> list[Load]:
    """The loads inside these indices, such as p[i] in the subscript of x[p[i]]."""
    return [Load(x.tensor, x.subscripts, INT64) for index in indices for x in loaded_in(index)]


def loads(*roots: Expr) -> list[Load]:
    """Every distinct read, those inside subscripts too, in the order of evaluation."""
    return list(_loads(roots))


@lru_cache(maxsize=1 << 13)
def _loads(roots: tuple[Expr, ...]) -> tuple[Load, ...]:
    found: dict[tuple[str, Subscripts], Load] = {}
    for node in walk(*roots):
        for load in [*index_loads(own_indices(node)), *([node] if isinstance(node, Load) else [])]:
            found.setdefault((load.tensor, load.subscripts), load)
    return tuple(found.values())


def free_symbols(*roots: Expr) -> set[Symbol]:
    return set().union(*map(_free_symbols, roots))


@lru_cache(maxsize=1 << 13)
def _free_symbols(root: Expr) -> frozenset[Symbol]:
    nodes = list(walk(root))
    in_indices = (s for node in nodes for index in own_indices(node) for s in index.free_symbols)
    return frozenset((*in_indices, *(node.symbol for node in nodes if isinstance(node, Var))))


def count_ops(*roots: Expr) -> int:
    return sum(isinstance(node, Apply) for node in walk(*roots))


def unnamed(expr: Expr) -> Expr:
    while isinstance(expr, Named):
        expr = expr.value
    return expr


def conjuncts(condition: Expr) -> list[Expr]:
    """Split `a and b and c` into [a, b, c]. The constant true gives an empty list."""
    if isinstance(condition, Apply) and condition.op == "logical_and":
        return [part for operand in condition.operands for part in conjuncts(operand)]
    return [] if condition is TRUE else [condition]


def facts_of(condition: Expr) -> list[Index]:
    """The indices that are non-negative wherever the condition holds."""
    parts = conjuncts(condition)
    never = [as_index(-1)] if FALSE in parts else []
    return never + [fact for part in parts if isinstance(part, InRange) for fact in part.facts]
