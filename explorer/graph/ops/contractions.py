"""Sums of products. Every one of them is an einsum: label each axis, keep some labels, and
sum over the rest.

    x @ w         "ik,kj->ij"         y[i, j] += x[i, k] * w[k, j]
"""

from __future__ import annotations

import string
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from explorer.core.index.arithmetic import ZERO, Index, as_index, loop_symbol, product
from explorer.core.index.notation import shape_text
from explorer.core.names import listed, loop_names
from explorer.core.scalar import typing
from explorer.core.scalar.expr import Expr, InRange, const
from explorer.errors import ShapeError
from explorer.graph.build import called, holds_traced, record, without_weakness
from explorer.graph.forms import fold
from explorer.graph.shapes import axes_of, mismatch_remedy, rule
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer, implements
from explorer.structured.ir import loops_over, symbols_of

Labels = Sequence[Hashable]


def _extents(
    kind: str, operands: Sequence[Tracer], labels: Sequence[Labels], stretchy: Callable[[Any], bool]
) -> dict[Hashable, Index]:
    extents: dict[Hashable, Index] = {}
    for operand, axes in zip(operands, labels, strict=True):
        own: dict[Hashable, Index] = {}
        for label, extent in zip(axes, operand.extents, strict=True):
            earlier = extents.setdefault(label, extent)
            may_stretch = stretchy(label) and 1 in (earlier, extent)
            if own.setdefault(label, extent) != extent or (earlier != extent and not may_stretch):
                shapes = listed([shape_text(x.extents) for x in operands])
                axis = f"The axes labelled {label}" if kind == "einsum" else "Two axes that meet"
                raise ShapeError(
                    f"{axis} in this {kind} of {shapes} have extents {earlier} and {extent}.",
                    mismatch_remedy(earlier, extent, "They must be equal. Is a transpose missing?"),
                )
            extents[label] = extent if earlier == 1 else earlier
    return extents


def _goes_to_blas(kind: str, operands: Sequence[Tracer]) -> bool:
    """Whether NumPy computes this contraction by np.dot's BLAS path, which takes at most two axes.
    tensordot always does, because it reshapes to two axes first."""
    return kind == "tensordot" or (kind in ("dot", "inner") and all(x.ndim <= 2 for x in operands))


def _unless_scaled_by_zero(term: Expr, operands: Sequence[Tracer], factors: list[Expr]) -> Expr:
    """Make the term 0 where one operand is a single zero and the other has several elements. NumPy
    gives that case to BLAS's axpy, which returns zeros even if the other operand holds NaN."""
    for scale, other, factor in zip(operands, reversed(operands), factors, strict=True):
        lengths = [n for n in other.extents if n != 1]
        if all(n == 1 for n in scale.extents) and lengths and other.dtype.kind in "fc":
            tests = [typing.apply("equal", factor, 0)]
            if not any(n.is_Integer for n in lengths):
                tests.append(InRange(sum(lengths), as_index(len(lengths) + 1), None))
            return typing.select(typing.all_of(tests), const(0, term.dtype), term)
    return term


def contract(
    kind: str,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    labels: Sequence[Labels],
    kept: Labels,
    stretchy: Callable[[Any], bool] = lambda label: False,
    dtype: Any = None,
    **options: Any,
) -> Tracer:
    """Record a sum of products. `labels` names each operand's axes, `kept` names the result's, and
    all other labels are summed over. An axis of extent 1 broadcasts if `stretchy(label)`."""
    operands = [argument for argument in arguments if isinstance(argument, Tracer)]
    extents = _extents(kind, operands, labels, stretchy)
    summed = [label for label in extents if label not in kept]
    shape = tuple(extents[label] for label in kept)
    loops = loops_over(shape, tuple(extents[label] for label in summed))
    if kind == "einsum":
        renamed = zip(loops, (*kept, *summed), strict=True)
        loops = tuple(replace(loop, symbol=loop_symbol(str(letter))) for loop, letter in renamed)
    loop_of = dict(zip((*kept, *summed), symbols_of(loops), strict=True))

    result = typing.supported(dtype or np.result_type(*(x.dtype for x in operands)))
    factors = [
        x.at(
            [loop_of[a] if n == extents[a] else ZERO for a, n in zip(axes, x.extents, strict=True)]
        )
        for x, axes in zip(operands, labels, strict=True)
    ]
    converted = [typing.cast(factor, result) for factor in factors]
    term = reduce(lambda a, b: typing.apply("multiply", a, b), converted)
    if result.kind in "fc" and _goes_to_blas(kind, operands):
        term = _unless_scaled_by_zero(term, operands, converted)
    nest = fold(loops, symbols_of(loops[: len(kept)]), "sum", term)
    terms = product(extents[label] for label in summed) + len(operands)
    options |= {} if dtype is None else {"dtype": result}
    return record(kind, function, arguments, options, shape, nest, terms=terms)


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any) -> Tracer:
    a, b = without_weakness(x1), without_weakness(x2)
    if a.ndim == 0 or b.ndim == 0:
        raise ShapeError("@ needs arrays with at least one axis.", "Scale by a number with *.")
    batch = range(2 - max(a.ndim, b.ndim), 0)
    rows = ["row"] if a.ndim > 1 else []
    columns = ["column"] if b.ndim > 1 else []
    left = [*range(2 - a.ndim, 0), *rows, "k"]
    right = [*range(2 - b.ndim, 0), "k", *columns]
    kept = [*batch, *rows, *columns]
    return contract("matmul", np.matmul, [a, b], [left, right], kept, lambda x: x in batch)


def _pairwise(
    kind: str, a: Tracer, b: Tracer, left: Sequence[int], right: Sequence[int], **options: Any
) -> Tracer:
    """Sum over a's axes `left` paired with b's axes `right`."""
    paired = dict(zip(right, left, strict=True))
    labels = [list(range(a.ndim)), [paired.get(axis, a.ndim + axis) for axis in range(b.ndim)]]
    kept = [label for axes in labels for label in axes if label not in left]
    return contract(kind, getattr(np, kind), [a, b], labels, kept, **options)


@implements(np.dot)
def dot(a: Any, b: Any) -> Tracer:
    x, y = without_weakness(a), without_weakness(b)
    if x.ndim == 0 or y.ndim == 0:
        scale, array = (a, y) if x.ndim == 0 else (b, x)
        may_be_zero = holds_traced(scale) or scale == 0
        if may_be_zero and array.ndim in (1, 2) and array.dtype.kind in "fc":
            return called("multiply", _pairwise("dot", x, y, [], []))
        scaled: Tracer = x * y
        return scaled
    return _pairwise("dot", x, y, [x.ndim - 1], [max(y.ndim - 2, 0)])


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Tracer:
    x, y = (v if v.ndim == 1 else v.ravel() for v in map(without_weakness, (a, b)))
    return called("vdot", dot(x.conj() if x.dtype.kind == "c" else x, y))


@implements(np.inner)
def inner(a: Any, b: Any) -> Tracer:
    x, y = without_weakness(a), without_weakness(b)
    return _pairwise("inner", x, y, [x.ndim - 1], [y.ndim - 1]) if x.ndim and y.ndim else dot(x, y)


@implements(np.outer)
def outer(a: Any, b: Any) -> Tracer:
    x, y = (v if v.ndim == 1 else v.ravel() for v in map(without_weakness, (a, b)))
    return _pairwise("outer", x, y, [], [])


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    x, y = without_weakness(a), without_weakness(b)
    given = list(axes) if np.iterable(axes) else (range(-axes, 0), range(axes))
    left = axes_of(given[0], x.ndim)
    right = axes_of(given[1], y.ndim)
    if len(left) != len(right):
        raise ShapeError(
            f"tensordot cannot pair the axes {left} with {right}.", "Give two lists of one length."
        )
    return _pairwise("tensordot", x, y, left, right, axes=(left, right))


def _expand(term: str, rank: int, ellipsis: Sequence[str]) -> list[str]:
    """One letter for each axis of an einsum term, taking those for its ... from `ellipsis`."""
    before, dots, after = term.partition("...")
    hidden = rank - len(before + after)
    if set(before + after) - set(string.ascii_letters):
        raise ShapeError(
            f"The einsum term {term!r} is not valid.", "Use letters, and at most one ... in a term."
        )
    if hidden < 0 or (hidden and not dots):
        raise ShapeError(
            f"The einsum term {term!r} does not fit an array of rank {rank}.",
            "Give one letter to each axis.",
        )
    return [*before, *ellipsis[len(ellipsis) - hidden :], *after]


@implements(np.einsum)
def einsum(subscripts: Any, *arrays: Any, dtype: Any = None, optimize: Any = False) -> Tracer:
    if not isinstance(subscripts, str):
        refuse("einsum with lists of axes cannot be traced.", 'Write a string, as in "ik,kj->ij".')
    operands = [without_weakness(array) for array in arrays]
    if optimize and len(operands) > 2 and len({x.dtype for x in operands}) > 1:
        refuse(
            "With mixed dtypes, optimize= changes the dtypes that einsum computes in.",
            "Leave it out, or convert the operands to one dtype.",
        )
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        raise ShapeError(
            f"The einsum {subscripts!r} has terms for {len(terms)} operands, not {len(operands)}.",
            "Write one term for each operand, with commas between.",
        )
    with_ranks = [(term, x.ndim) for term, x in zip(terms, operands, strict=True)]
    hidden = max((rank - len(term) + 3 for term, rank in with_ranks if "..." in term), default=0)
    ellipsis = list(loop_names(taken=subscripts))[: max(hidden, 0)]
    labels = [_expand(term, rank, ellipsis) for term, rank in with_ranks]
    uses = Counter(letter for axes in labels for letter in axes)
    if not arrow:
        output = "..." + "".join(sorted(x for x in uses if uses[x] == 1 and x not in ellipsis))
    if ellipsis and "..." not in output:
        raise ShapeError(
            f"The output of the einsum {subscripts!r} lacks the ... of its inputs.",
            "Add it, and sum those axes afterwards.",
        )
    kept = _expand(output, len(output.replace("...", "")) + len(ellipsis), ellipsis)
    if len(set(kept)) < len(kept) or not set(kept) <= set(uses):
        raise ShapeError(
            f"The output of the einsum {subscripts!r} is not valid.",
            "Each of its letters must appear once in it, and in some input.",
        )
    is_view = len(operands) == 1 and len(kept) == len(uses)
    for x in operands if dtype is not None and not is_view else ():
        rule(
            np.can_cast(x.dtype, typing.supported(dtype)),
            f"einsum cannot safely convert {x.dtype} to dtype={np.dtype(dtype)}.",
            "Convert the operands first, with .astype(...).",
        )
    arguments = [subscripts, *operands]
    result = contract(
        "einsum", np.einsum, arguments, labels, kept, lambda _: True, None if is_view else dtype
    )
    return result.viewing(operands[0]) if is_view and kept else result
