"""The few tools that every op is written with."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy

from explorer import limits
from explorer.errors import ShapeError, UnsupportedError
from explorer.graph import recording
from explorer.graph.integers import SymbolicInt
from explorer.graph.ir import Node, Ref, constant_tensor, map_leaves
from explorer.graph.origins import current_origin, variable_holding
from explorer.graph.symbolic import Symbolic, refuse
from explorer.graph.tracer import Tracer
from explorer.index.arithmetic import (
    ONE,
    ZERO,
    Index,
    Shape,
    Subscripts,
    is_quasi_affine,
    linearize,
    loop_symbol,
    product,
)
from explorer.index.notation import IndexNotation, shape_text
from explorer.names import fresh
from explorer.scalar.expr import Array, DType, Expr, IndexValue, Var
from explorer.scalar.reducers import MONOIDS, Reducer, State, monoid
from explorer.scalar.typing import supported
from explorer.signature import Requirement, Tensor
from explorer.storage.importing import is_sparse
from explorer.structured.ir import (
    Check,
    Combiner,
    Loop,
    MapReduce,
    Op,
    Slot,
    Write,
    loops_over,
    symbols_of,
)

RESULT = "%result"
"""What a form calls its own result, which has no name yet."""
NEVER_SCALAR = {
    *("copy", "full", "gather", "generate", "pad", "roll", "scatter", "tensordot", "tile"),
    *("update", "update_where", "where"),
}
"""The ops whose result is an array even at rank 0. The others then give a NumPy scalar."""


def record(
    kind: str,
    function: Callable[..., Any] | None,
    arguments: Sequence[Any],
    options: dict[str, Any],
    shape: Shape,
    *form: Op,
    terms: Index | None = None,
) -> Tracer:
    """Add function(*arguments, **options) to the trace. The form's last op gives its result."""
    trace, last = recording.current(), form[-1]
    assert isinstance(last, MapReduce)
    result = checked_tensor(trace.new_value(kind), shape, last.writes[0].value.dtype)

    def leaf(x: Any) -> Any:
        if isinstance(x, Tracer):
            return Ref(tensor_of(x).tensor.name, x.weak)
        return x.expr if isinstance(x, SymbolicInt) else x

    call = map_leaves(tuple(arguments), leaf), map_leaves(options, leaf)
    named = tuple(op.renamed({RESULT: result.name}) for op in form)
    trace.nodes.append(Node(kind, result, function, *call, named, current_origin(), terms))
    tracer = Tracer(result)
    tracer.is_scalar &= kind not in NEVER_SCALAR
    return tracer


def checked_tensor(name: str, shape: Shape, dtype: DType) -> Tensor:
    if len(shape) > limits.RANK:
        raise UnsupportedError(
            f"This array has {len(shape)} axes, and the limit is {limits.RANK}.", "Merge some axes."
        )
    if product(n for n in shape if n.is_Integer and n > 0) > limits.ELEMENTS:
        raise UnsupportedError(
            f"Shape {shape_text(shape)} has more elements than the limit of {limits.ELEMENTS:.0e}.",
            "Use smaller extents.",
        )
    if not all(map(is_quasi_affine, shape)):
        raise symbolic_product(f"The shape {shape_text(shape)}")
    return Tensor(name, shape, dtype)


def symbolic_product(subject: str) -> UnsupportedError:
    return UnsupportedError(
        f"{subject} would need subscripts that multiply or divide by a symbolic extent.",
        "Give that extent a literal size.",
    )


def as_array(value: Any, what: str) -> Array:
    if is_sparse(value):
        raise UnsupportedError(
            f"A dense array is expected as {what}, not a sparse one.",
            "Only an argument whose example was sparse can be. Lower it so, or densify it.",
        )
    if isinstance(value, np.ma.MaskedArray | np.matrix):
        raise UnsupportedError(
            f"The type of {what} is {type(value).__name__}, whose operators are not an array's.",
            "Pass a plain array: np.asarray(x) or x.filled(0).",
        )
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ShapeError(f"Cannot make an array of {what}: its rows differ in length.") from error


def plain_array(value: Any, what: str) -> Array:
    """A private, contiguous copy in native byte order."""
    array = as_array(value, what)
    if array.nbytes > limits.MEMORY_BYTES:
        raise UnsupportedError(
            f"The size of {what} is past the limit of {limits.MEMORY_BYTES >> 30} GiB.",
            "Use smaller arrays.",
        )
    return np.array(array, supported(array.dtype, what), order="C")


def tensor_of(value: Any) -> Tracer:
    """The value as a traced array. A plain one becomes a constant."""
    trace = recording.current()
    if isinstance(value, Tracer):
        if value.recorded_in is not trace:
            refuse(
                "This traced array belongs to another call of ex.lower.",
                "Pass it as an argument, and do not keep traced arrays in outer variables.",
            )
        return value
    if isinstance(value, SymbolicInt):
        return size_value(value)
    if isinstance(value, Symbolic):
        refuse(
            "One element is mixed with a whole array here.",
            "Read the array through `reads`, so that the combiner receives one element of it.",
        )
    if isinstance(value, list | tuple) and any(isinstance(item, Symbolic) for item in value):
        return tensor_of(np.stack([tensor_of(item) for item in value]))
    constant = _constant(value)
    if isinstance(value, np.ndarray):
        owner = value.base if isinstance(value.base, np.ndarray) else value
        constant.is_scalar, constant.memory.plain = False, weakref.ref(owner)
    return constant


def _constant(value: Any) -> Tracer:
    trace, array = recording.current(), plain_array(value, "this constant")
    array.flags.writeable = False
    name = variable_holding(value) if isinstance(value, np.ndarray) else None
    for known, held in trace.constants.items():
        is_alike = name and trace.chosen_names.get(known) == name and held.dtype == array.dtype
        if is_alike and held.shape == array.shape and held.tobytes() == array.tobytes():
            return Tracer(constant_tensor(known, held))
    working = trace.new_value("constant")
    trace.constants[working] = array
    if name:
        trace.chosen_names[working] = name
    return Tracer(checked_tensor(working, constant_tensor(working, array).shape, array.dtype))


def size_value(size: SymbolicInt) -> Tracer:
    """A symbolic extent, used as a number."""
    value = record("size", np.int64, [size], {}, (), fill((), lambda _: IndexValue(size.expr)))
    value.weak = True
    return value


def extent_of(value: Any) -> Index:
    if isinstance(value, SymbolicInt):
        return value.expr
    if isinstance(value, float | str) or value is None:
        raise ShapeError(f"{value!r} is not a whole number.", "Write an integer, such as n // 2.")
    return sympy.Integer(operator.index(value))


def shape_of(value: Any, what: str = "shape") -> Shape:
    shape = tuple(map(extent_of, value if np.iterable(value) else [value]))
    for extent in shape:
        cause = f"The {what} {shape_text(shape)} has a negative extent."
        recording.require(extent, cause, "An extent is 0 or more.")
    return shape


def extents_of(array: Any) -> Shape:
    """The shape of a traced or a plain array."""
    return shape_of(array.shape if isinstance(array, Tracer) else np.shape(array))


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    """Non-negative axes. None means all of them."""
    given = range(rank) if axis is None else axis if np.iterable(axis) else [axis]
    axes = tuple(map(_whole_axis, given))
    for one in axes:
        if not -rank <= one < rank:
            remedy = (
                f"Choose an axis from {-rank} to {rank - 1}." if rank else "Leave out the axis."
            )
            raise ShapeError(f"There is no axis {one} in an array of rank {rank}.", remedy)
    if len({one % rank for one in axes}) < len(axes):
        raise ShapeError(f"The axes {axes} name one axis twice.", "Name each axis once.")
    return tuple(one % rank for one in axes)


def axis_of(axis: Any, rank: int) -> int:
    return axes_of(_whole_axis(axis), rank)[0]


def _whole_axis(axis: Any) -> int:
    try:
        return operator.index(axis)
    except TypeError:
        raise ShapeError(f"{axis!r} is not an axis.", "Give a whole number.") from None


def mismatch_remedy(a: Index, b: Index, otherwise: str) -> str:
    if a.is_Integer and b.is_Integer:
        return otherwise
    return "A symbolic extent matches only itself: use the same name in both shapes."


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes), default=0)
    result = []
    for extents in zip(*((ONE,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        distinct = list(dict.fromkeys(extent for extent in extents if extent != 1))
        if len(distinct) > 1:
            a, b = distinct[:2]
            raise ShapeError(
                f"Shapes {' and '.join(shape_text(shape) for shape in shapes if shape)} do not "
                f"broadcast: {IndexNotation().index(a)} meets {IndexNotation().index(b)}.",
                mismatch_remedy(
                    a,
                    b,
                    "Shapes are lined up from the right, and extents must be equal or 1. "
                    "keepdims=True or x[:, None] adds an axis of extent 1.",
                ),
            )
        result.append(distinct[0] if distinct else ONE)
    return tuple(result)


def stretched(own: Shape, cell: Subscripts, shape: Shape) -> Subscripts:
    """Where an array of shape `own` is read when it is broadcast to `shape`."""
    skipped = len(shape) - len(own)
    aligned = zip(own, cell[skipped:], shape[skipped:], strict=True)
    return tuple(s if extent == full else ZERO for extent, s, full in aligned)


def fill(shape: Shape, element: Callable[[Subscripts], Expr]) -> MapReduce:
    """The map result[i, j, …] = element((i, j, …))."""
    loops = loops_over(shape)
    cell = symbols_of(loops)
    return MapReduce(RESULT, loops, (Write(RESULT, cell, element(cell)),))


def accumulator(dtype: DType, loops: Sequence[Loop], name: str = "acc") -> Var:
    return Var(loop_symbol(fresh(name, {loop.name for loop in loops})), dtype)


def reduction(
    loops: tuple[Loop, ...],
    reducer: Reducer,
    element: Expr,
    finish: Callable[[State], Sequence[Write]],
    init: State | None = None,
) -> MapReduce:
    """Fold the elements, and write what `finish` makes of the final state."""
    inner = [loop for loop in loops if loop.carries]
    position = IndexValue(linearize(symbols_of(inner), tuple(loop.extent for loop in inner)))
    start = init or reducer.identity
    if not inner:
        is_monoid = init is None and reducer.name in MONOIDS
        once = (element,) if is_monoid else reducer.step(start, element, position)
        return MapReduce(RESULT, loops, tuple(finish(once)))
    state = tuple(
        accumulator(x.dtype, loops, name) for x, name in zip(start, reducer.slots, strict=True)
    )
    slots = tuple(map(Slot, state, start, reducer.step(state, element, position)))
    return MapReduce(RESULT, loops, tuple(finish(state)), slots, Combiner.of(reducer))


def fold(loops: tuple[Loop, ...], cell: Subscripts, name: str, element: Expr) -> MapReduce:
    """result[cell] = the sum (or max, or …) of the elements."""
    reducer = monoid(name, element.dtype)
    return reduction(loops, reducer, element, lambda state: [Write(RESULT, cell, state[0])])


def require_values(tensor: str, low: Index, high: Index, subject: str, reason: str) -> Check:
    requirement = Requirement(low, high, subject, reason, current_origin())
    return Check(RESULT, tensor, requirement)


def separate(x: Tracer) -> Tracer:
    """The same value as an array of its own, which no write to x reaches. Nothing is recorded."""
    array = Tracer(x.tensor)
    array.is_scalar = False
    return array


def called(kind: str, value: Any) -> Tracer:
    """Name the last step of a composite op, such as var, after the whole."""
    tracer = tensor_of(value)
    tracer.recorded_in.kinds[tracer.tensor.name] = kind
    return tracer


def without_weakness(value: Any) -> Tracer:
    """np.sum and its kin turn a Python number into an ordinary array first."""
    tracer = tensor_of(value)
    return Tracer(tracer.tensor) if tracer.weak else tracer
