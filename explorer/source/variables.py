"""The variables that a region hands on, and the one type that each must have.

In Python a variable's type can change with the path taken. In the program it cannot, so the types
are joined, as NumPy would promote them:

    total = 0                  a Python int, which has no dtype of its own
    total += x[i]              a float32                    so total is a float32 throughout
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import CellType
from typing import Any

import numpy as np

from explorer.core.index.arithmetic import Shape, as_index
from explorer.core.scalar.expr import INT64, DType
from explorer.core.signature import Tensor
from explorer.graph.build import tensor_of
from explorer.graph.integers import SymbolicInt, public
from explorer.graph.ops.creation import full
from explorer.graph.ops.python_ints import span_of
from explorer.graph.origins import current_origin
from explorer.graph.tracer import Tracer
from explorer.source.choices import Construct
from explorer.source.reading import OURS

UNSET = object()
"""The value of a variable that has none."""
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
PYTHON_NUMBERS = (bool, int, float, complex)


class Variables:
    """Reads and sets the variables that a body assigns to, through the cells of its closure."""

    def __init__(self, site: Construct, body: Callable[..., Any]) -> None:
        cells = zip(body.__code__.co_freevars, body.__closure__ or (), strict=True)
        self.cells: dict[str, CellType] = {x: cell for x, cell in cells if x in site.assigned}

    def __getitem__(self, name: str) -> Any:
        with suppress(ValueError):
            return self.cells[name].cell_contents
        return UNSET

    def all(self) -> dict[str, Any]:
        return {name: self[name] for name in self.cells}

    def reset(self, values: Mapping[str, Any]) -> None:
        """Set the variables to these values, and unbind those that are not listed."""
        for name, cell in self.cells.items():
            cell.cell_contents = value = values.get(name, UNSET)
            if value is UNSET:
                del cell.cell_contents


def shown(variable: object) -> str:
    """A variable's name, without the mark of one that the rewriting made."""
    return str(variable).partition(OURS)[0]


@dataclass(frozen=True)
class ValueType:
    shape: Shape
    dtype: DType
    is_number: bool
    weak: bool = False
    """Whether it is a Python number."""
    is_either: bool = False
    """Whether in Python the value would have a different dtype on some paths."""
    is_perhaps_python: bool = False
    """Whether on some paths it would be a Python number, which has no dtype."""

    def __str__(self) -> str:
        if self.weak:
            return f"a Python {type(self.dtype.type(0).item()).__name__}"
        return self.dtype.name if self.is_number else self.tensor.type_text

    @property
    def tensor(self) -> Tensor:
        return Tensor("", self.shape, self.dtype)

    def of(self, tensor: Tensor) -> Tracer:
        tracer = Tracer(tensor, self.weak)
        tracer.is_scalar, tracer.memory.is_row_major = self.is_number, len(self.shape) < 2
        if self.is_either:
            tracer.recorded_in.of_either_dtype[tensor.name] = current_origin()
        if self.is_perhaps_python:
            tracer.recorded_in.perhaps_python.add(tensor.name)
        return tracer

    def converted(self, value: Any) -> Tensor:
        if type(value) in PYTHON_NUMBERS:
            value = self.dtype.type(value)
        return tensor_of(value).astype(self.dtype, copy=False).tensor  # type: ignore[no-any-return]

    def placeholder(self) -> Tensor:
        """Zeros of this type, to start a carried variable that has no value yet."""
        zeros: Tracer = full(tuple(map(public, self.shape)), 0, self.dtype)
        return zeros.tensor


def kind_of(value: Any) -> ValueType | None:
    """The type of a number or an array, whether plain or traced. None for anything else."""
    match value:
        case Tracer():
            name, trace = value.place.tensor.name, value.recorded_in
            doubts = name in trace.of_either_dtype, name in trace.perhaps_python
            return ValueType(value.extents, value.dtype, value.is_number, value.weak, *doubts)
        case SymbolicInt():
            return ValueType((), INT64, True, weak=True)
        case np.ndarray() | np.number() | np.bool_():
            shape = tuple(map(as_index, value.shape))
            return ValueType(shape, value.dtype.newbyteorder("="), isinstance(value, np.generic))
    if type(value) in PYTHON_NUMBERS and not (type(value) is int and abs(value) >= 2**63):
        return ValueType((), np.dtype(type(value)), True, weak=True)
    return None


def joined_span(values: Sequence[Any]) -> tuple[int, int] | None:
    spans = list(filter(None, map(span_of, values)))
    if len(spans) < len(values):
        return None
    return min(low for low, _ in spans), max(high for _, high in spans)


def joined(values: Sequence[Any]) -> ValueType | None:
    """The one type that can hold all of the values, or None if there is no such type."""
    kinds = list(filter(None, map(kind_of, values)))
    if len(kinds) < len(values) or len({kind.shape for kind in kinds}) > 1:
        return None
    own = {kind.dtype for kind in kinds if not kind.weak}
    is_number = any(kind.is_number for kind in kinds)
    if any(type(x) is int and abs(x) > 2**53 for x in values) and {x.dtype.kind for x in kinds} & {
        *"fc"
    }:
        return None  # A float could not hold it.
    if not own:
        return ValueType((), np.result_type(*(kind.dtype for kind in kinds)), True, weak=True)
    if not is_number:
        return ValueType(kinds[0].shape, own.pop(), False) if len(own) == 1 else None
    dtype = np.result_type(*own, *(kind.dtype.type(0).item() for kind in kinds if kind.weak))
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        span = joined_span([x for x, kind in zip(values, kinds, strict=True) if kind.weak] or [0])
        if not span or span[0] < limits.min or span[1] > limits.max:
            dtype = np.result_type(dtype, INT64) if dtype != np.uint64 else dtype
    if dtype == np.float32 and any(
        type(x) is float and LARGEST_FLOAT32 < abs(x) < np.inf for x in values
    ):
        dtype = np.dtype(np.float64)
    is_either = own != {dtype} or any(kind.is_either for kind in kinds)
    is_narrow = dtype.name not in ("int64", "float64", "complex128")
    is_python = is_narrow and any(kind.weak or kind.is_perhaps_python for kind in kinds)
    return ValueType((), dtype, True, False, is_either, is_python)


def described(value: Any) -> str:
    kind = kind_of(value)
    if kind or value is None:
        return str(kind)
    return f"a {type(value).__name__}" + (
        f" of {len(value)}" if isinstance(value, list | tuple) else ""
    )


def is_same_object(a: Any, b: Any) -> bool:
    if isinstance(a, SymbolicInt) and isinstance(b, SymbolicInt):
        return bool(a.expr == b.expr)
    is_immutable = type(a) is type(b) and type(a) in (*PYTHON_NUMBERS, str)
    return a is b or (is_immutable and repr(a) == repr(b))
