"""From a function and its examples to a graph: call it once, on tracers.

Only the examples' shapes and dtypes are used. Python runs as usual, so its loops are unrolled and
its branches are taken, and just the NumPy calls that were made are left in the graph.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import explorer.graph.ops  # noqa: F401  (registers the ops)
from explorer.errors import ExplorerError, ShapeError, UnsupportedError
from explorer.graph import recording
from explorer.graph.build import checked_tensor, plain_array, tensor_of
from explorer.graph.ir import Graph
from explorer.graph.origins import origin_of
from explorer.graph.tracer import Tracer
from explorer.index.arithmetic import Index, as_index, size_symbol
from explorer.scalar.expr import DType
from explorer.scalar.typing import supported
from explorer.storage.formats import Format, format_of
from explorer.storage.importing import is_sparse, sparse


@dataclass(frozen=True)
class Spec:
    """An argument's shape and dtype, without its values."""

    shape: tuple[int | str, ...]
    dtype: DType
    weak: bool = False
    """Whether it is a Python number, which takes its dtype from the arrays that it meets."""
    format: Format | None = None

    def __repr__(self) -> str:
        sparse = f", {self.format}" if self.format else ""
        return f"spec({self.shape}, {self.dtype.name!r}{sparse})"


def spec(shape: Any, dtype: Any, format: Any = None) -> Spec:
    """An example with no values. A string in the shape is a symbolic extent, and a format
    (see `ex.sparse`) makes it sparse."""
    extents = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    for extent in extents:
        is_name = isinstance(extent, str) and extent.strip() and extent.isprintable()
        if not (is_name or (hasattr(extent, "__index__") and extent >= 0)):
            raise ShapeError(
                f"{extent!r} cannot be an extent.",
                'Give a whole number that is not negative, or a name such as "M".',
            )
    stored = None if format is None else format_of(format, len(extents))
    return Spec(
        tuple(n if isinstance(n, str) else int(n) for n in extents), supported(dtype), format=stored
    )


def snapshot(example: Any, name: str) -> Any:
    """A private copy of an example."""
    if isinstance(example, Spec):
        return example
    if is_sparse(example):
        return sparse(example)
    array = plain_array(example, f"the argument {name}")
    array.flags.writeable = False
    return example if type(example) in (bool, int, float) else array


def spec_of(example: Any) -> Spec:
    if isinstance(example, Spec):
        return example
    if isinstance(example, int | float):
        return replace(spec_of(plain_array(example, "this number")), weak=True)
    return Spec(example.shape, example.dtype, format=getattr(example, "format", None))


def parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    if not callable(fn):
        raise UnsupportedError(
            f"ex.lower needs a function, not a {type(fn).__name__}.",
            "Pass the function itself, then its examples: ex.lower(fn, x, w).",
        )
    try:
        signature = inspect.signature(fn)
        bound = signature.bind(*range(count))
    except ValueError:
        return [f"x{position}" for position in range(count)]
    except TypeError as error:
        raise ShapeError(
            f"The examples do not fit {function_name(fn)}{signature}: {error}.",
            "Give one example for each argument.",
        ) from None
    return [
        f"{name}{position}" if isinstance(value, tuple) else name
        for name, value in bound.arguments.items()
        for position in range(len(value) if isinstance(value, tuple) else 1)
    ]


def function_name(fn: Callable[..., Any]) -> str:
    return str(getattr(fn, "__name__", "function")).replace("<lambda>", "function")


def trace(
    fn: Callable[..., Any], names: Sequence[str], specs: Sequence[Spec]
) -> tuple[Graph, type | None]:
    """The graph, and the kind of sequence that `fn` returned its results in, if any."""
    current = recording.Trace()
    token = recording.ACTIVE.set(current)
    try:
        inputs = [_argument(current, name, spec) for name, spec in zip(names, specs, strict=True)]
        tensors = [tracer.tensor for tracer in inputs]
        returned = _call(fn, inputs, current)
        container = type(returned) if isinstance(returned, tuple | list) else None
        results = [
            _result(value, fn) for value in (returned if container and returned else [returned])
        ]
    finally:
        recording.ACTIVE.reset(token)
    sizes = list(dict.fromkeys(n for tensor in tensors for n in tensor.shape if n.is_Symbol))
    return current.finish(function_name(fn), tensors, sizes, results), container


def _argument(current: recording.Trace, name: str, spec: Spec) -> Tracer:
    working = current.new_value("argument")
    current.chosen_names[working] = name
    shape: list[Index] = [size_symbol(n) if isinstance(n, str) else as_index(n) for n in spec.shape]
    tensor = replace(checked_tensor(working, tuple(shape), spec.dtype), format=spec.format)
    tracer = Tracer(tensor, spec.weak)
    tracer.is_scalar, tracer.memory.argument = spec.weak, name
    return tracer


def _call(fn: Callable[..., Any], inputs: list[Tracer], current: recording.Trace) -> Any:
    try:
        return fn(*inputs)
    except ExplorerError as error:
        error.origin = error.origin or origin_of(error)
        raise
    except (ValueError, TypeError, IndexError) as error:
        refusal, origin = current.last_refusal, origin_of(error)
        if refusal and refusal.origin and origin and refusal.origin.line == origin.line:
            raise refusal from None
        raise


def _result(value: Any, fn: Callable[..., Any]) -> str:
    if value is None or isinstance(value, tuple | list | dict | str):
        returned = "nothing" if value is None else f"a {type(value).__name__}"
        raise UnsupportedError(
            f"{function_name(fn)} returns {returned} where an array belongs.",
            "Return one array, or a flat tuple of arrays.",
        )
    try:
        return tensor_of(value).tensor.name
    except ExplorerError as error:
        error.origin = None  # The function has returned, so the line would be its caller's.
        raise
