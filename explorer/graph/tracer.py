"""The stand-in for an array. It knows its shape and dtype, and records what is done to it.

NumPy hands any call that involves a tracer to `__array_ufunc__` or `__array_function__`,
which look it up among the ops.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from explorer.errors import ExplorerError, ShapeError, UnsupportedError
from explorer.graph import recording
from explorer.graph.aliasing import Memory, Part
from explorer.graph.origins import current_origin
from explorer.graph.symbolic import Symbolic, refuse
from explorer.index.arithmetic import Shape, Subscripts
from explorer.scalar.expr import DType, Load
from explorer.signature import Tensor

Handler = TypeVar("Handler", bound=Callable[..., Any])
HANDLERS: dict[object, Callable[..., Any]] = {}
"""Each NumPy function that can be traced, and the op that records it."""

METHODS = {
    *("all", "any", "argmax", "argmin", "astype", "clip", "cumprod", "cumsum", "diagonal", "dot"),
    *("max", "mean", "min", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum"),
    *("swapaxes", "take", "trace", "var"),
}
"""The methods of an array that are just NumPy's function of the same name."""
REMEDIES = {
    "nonzero": "The result's shape would depend on the data. Write np.where(mask, a, b).",
    "unique": "The result's shape would depend on the data, so do this before the function.",
    "sort": "Write ex.top_k for the first few in order.",
    "argsort": "Write ex.top_k for the first few in order.",
    "item": "Leave the value as a rank-0 array.",
    "tolist": "Leave the value as an array.",
    "put": "Write y[index] = values.",
    "put_along_axis": "Write ex.scatter_along(x, index, values, axis).",
    "putmask": "Write y[mask] = value, or np.where(mask, values, y).",
    "copyto": "Write y[...] = value.",
    "fill_diagonal": "Write y[i, i] = value, with i = np.arange(n).",
}
GENERAL_REMEDY = "Write it with ufuncs, reductions, einsum and indexing, or as an ex.map_reduce."


class NoSuchAttribute(UnsupportedError, AttributeError):
    pass


class NoLength(ShapeError, TypeError):
    """A TypeError too, as NumPy's is, so that np.iterable can tell."""


def implements(*functions: object) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


_signature = cache(inspect.signature)


def dispatch(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Call the op that implements this function, or say why the call cannot be traced."""
    name = function.__name__
    if function not in HANDLERS:
        module = getattr(function, "__module__", "").replace("numpy", "np")
        refuse(f"{module}.{name} cannot be traced.".lstrip("."), REMEDIES.get(name, GENERAL_REMEDY))
    handler = HANDLERS[function]
    signature = _signature(handler)
    if "out" not in signature.parameters and kwargs.get("out", ...) is None:
        del kwargs["out"]
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as mismatch:
        known = ", ".join(name for name in signature.parameters if name != "out")
        refuse(f"This call of {name} cannot be traced: {mismatch}.", f"It takes {known}.")
    if given.get("out") is not None:
        refuse(f"The out= argument of {name} cannot be traced.", "Use the value that it returns.")
    try:
        return handler(*args, **kwargs)
    except ExplorerError:
        raise
    except (TypeError, ValueError) as error:
        raise ShapeError(f"This {name} is not valid: {error}.") from error


def _python_operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    """An operator between two Python numbers gives a Python number, unlike the ufunc."""

    def method(self: Tracer, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        return dispatch(operator.call, ufunc, *operands)

    return method


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    def method(self: Tracer, other: Any) -> Any:
        return dispatch(operator.iadd, ufunc, self, other)

    return method


class Tracer(Symbolic):
    description = "a traced array"

    def __init__(self, tensor: Tensor, weak: bool = False) -> None:
        self._tensor = tensor
        self.recorded_in = recording.current()
        self.recorded_in.tensors[tensor.name] = tensor
        self.weak = weak
        """Whether NumPy would see a Python number here."""
        self.is_scalar = not tensor.shape
        """Whether NumPy would see a number, which never changes, and not an array of rank 0."""
        self.memory = Memory()
        self.writes_seen = 0
        """How many of the writes to its memory its value takes account of."""
        self.read_only = ""
        """The function that made it a read-only view, if one did."""
        self.part: Part | None = None

    @property
    def tensor(self) -> Tensor:
        """Its value now."""
        self.memory.require_seen(self.writes_seen)
        return self._tensor

    @property
    def extents(self) -> Shape:
        return self._tensor.shape

    @property
    def dtype(self) -> DType:
        return self._tensor.dtype

    @property
    def ndim(self) -> int:
        return len(self.extents)

    @property
    def shape(self) -> Any:
        return dispatch(np.shape, self)

    @property
    def size(self) -> Any:
        return dispatch(np.size, self)

    @property
    def T(self) -> Any:
        return dispatch(np.transpose, self)

    @property
    def mT(self) -> Any:
        return dispatch(np.matrix_transpose, self)

    @property
    def real(self) -> Any:
        return dispatch(np.real, self) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> Any:
        return dispatch(np.imag, self)

    def copy(self, order: str = "C") -> Any:
        result = dispatch(np.copy, self, order)
        result.is_scalar = self.is_scalar
        return result

    def conj(self) -> Any:
        """For a real array, NumPy gives back the very same array."""
        if self.dtype.kind == "c":
            return np.conjugate(self)
        return self.copy() if self.is_scalar else self.copy().viewing(self)

    conjugate = conj

    def fill(self, value: Any) -> None:
        dispatch(np.ndarray.fill, self, value)

    def __copy__(self) -> Tracer:
        twin = Tracer(self.tensor, self.weak)
        twin.recorded_in, twin.is_scalar = self.recorded_in, self.is_scalar
        return twin

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def at(self, subscripts: Subscripts | list[Any]) -> Load:
        return self.tensor[tuple(subscripts)]

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return dispatch(np.reshape, self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return dispatch(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Any:
        return dispatch(np.copy, dispatch(np.ravel, self, order))

    def viewing(self, base: Tracer) -> Tracer:
        """Note that NumPy would, or might, give this new array as a view of `base`."""
        self.is_scalar, self.read_only = False, base.read_only
        if not base.is_scalar:
            self.memory, self.writes_seen = base.memory, base.writes_seen
        return self

    def perhaps_viewing(self, base: Tracer) -> Tracer:
        """Note that this may share memory with `base`, in a way that no index map describes."""
        return self.viewing(base)

    def become(self, result: Tracer) -> None:
        """Take a new value. Every other view of the same memory is stale from now on."""
        self._tensor = result.tensor
        self.memory.writes.append(current_origin())
        self.writes_seen = len(self.memory.writes)

    def as_last_seen(self) -> Tracer:
        """Its value, even if that is stale."""
        return Tracer(self._tensor)

    def catch_up(self, result: Tracer) -> None:
        """Take a value that accounts for every write so far."""
        self._tensor = result.tensor
        self.writes_seen = len(self.memory.writes)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return dispatch(np.ufunc, ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, *args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return dispatch(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        dispatch(operator.setitem, self, key, value)

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return partial(dispatch, getattr(np, name), self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        raise NoSuchAttribute(f".{name} cannot be traced.", REMEDIES.get(name, GENERAL_REMEDY))

    def __len__(self) -> int:
        if not self.extents:
            raise NoLength("A rank-0 array has no length.", "Use it as a number.")
        if not self.extents[0].is_Integer:
            refuse(
                f"Python needs the length of an axis of symbolic extent {self.extents[0]}.",
                "Write x.shape[0] for len(x), and whole-array ops for a loop over rows.",
            )
        return int(self.extents[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<traced {self._tensor.type_text}>"


OPERATORS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "matmul": np.matmul,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
UNARY: dict[str, np.ufunc] = {
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}
COMPARISONS: dict[str, np.ufunc] = {
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "ge": np.greater_equal,
    "gt": np.greater,
}
for _name, _ufunc in OPERATORS.items():
    setattr(Tracer, f"__{_name}__", _python_operator(_ufunc))
    setattr(Tracer, f"__r{_name}__", _python_operator(_ufunc, reflected=True))
    setattr(Tracer, f"__i{_name}__", _in_place(_ufunc))
for _name, _ufunc in (*UNARY.items(), *COMPARISONS.items()):
    setattr(Tracer, f"__{_name}__", _python_operator(_ufunc))
