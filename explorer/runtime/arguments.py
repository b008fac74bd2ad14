"""Check a run's arguments before any stage sees them, and work out the symbolic sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from explorer import limits
from explorer.core.index.arithmetic import Sizes, Symbol, concrete, evaluator
from explorer.core.index.notation import shape_text
from explorer.core.names import counted
from explorer.core.scalar.typing import with_plain_bools
from explorer.core.signature import Call, Signature, Tensor
from explorer.core.storage.arrays import SparseArray
from explorer.core.storage.formats import Format
from explorer.core.storage.importing import is_sparse, sparse
from explorer.errors import ShapeError, UnsupportedError
from explorer.graph.build import as_array
from explorer.graph.interface import Interface
from explorer.graph.trees import leaves

Store = Callable[[Any, Format], SparseArray]


def bind(signature: Signature, values: Sequence[Any]) -> Call:
    """Check the arguments against the signature, and return them with the sizes that they imply.

    The arrays may still be strided or byte-swapped: see `contiguous`.
    """
    arrays = converted(signature, values, sparse)
    return Call(arrays, sizes_of(signature, [array.shape for array in arrays.values()]))


def converted(signature: Signature, values: Sequence[Any], store: Store) -> dict[str, Any]:
    """Each argument as an array of its dtype and format. `store` makes the sparse ones."""
    if len(values) != len(signature.inputs):
        names = ", ".join(tensor.name for tensor in signature.inputs)
        raise ShapeError(
            f"{signature.name}({names}) takes {counted(len(signature.inputs), 'argument')}, "
            f"not {len(values)}.",
            "Pass one array for each.",
        )
    pairs = zip(signature.inputs, values, strict=True)
    return {t.name: _converted(t, value, store) for t, value in pairs}


def sizes_of(signature: Signature, shapes: Sequence[tuple[int, ...]]) -> Sizes:
    sizes: dict[Symbol, int] = {}
    for tensor, given in zip(signature.inputs, shapes, strict=True):
        for extent, size in zip(tensor.shape, given, strict=False):
            if extent.is_Symbol:
                sizes.setdefault(extent, size)
        if len(given) != len(tensor.shape) or given != concrete(tensor.shape, sizes):
            known = [
                f", with {n.name} = {sizes[n]}" for n in dict.fromkeys(tensor.shape) if n in sizes
            ]
            raise ShapeError(
                f"The argument {tensor.name} has shape {given}, but {signature.name} was lowered "
                f"for {shape_text(tensor.shape)}{''.join(known)}.",
                'Lower it again for this shape, or for any: ex.spec(("M", 4), dtype).',
            )
    for condition in signature.conditions:
        if evaluator(condition.nonnegative)(sizes) < 0:
            actual = ", ".join(
                f"{s.name} = {n}" for s, n in sizes.items() if condition.nonnegative.has(s)
            )
            raise ShapeError(
                f"Tracing relied on {condition.text}, but here {actual}. {condition.cause}".strip(),
                "Pass arrays that satisfy it, or see what the function does with literal sizes.",
                condition.origin,
            )
    return sizes


def _converted(tensor: Tensor, value: Any, store: Store) -> Any:
    """Convert one argument to an array in the tensor's format, and refuse a wrong dtype.

    Lists and Python numbers have no dtype of their own, so they take the expected one.
    """
    if type(value) is np.ndarray and not tensor.format:
        array: Any = value
    elif tensor.format:
        dense = (
            value if is_sparse(value) else _converted(replace(tensor, format=None), value, store)
        )
        if len(dense.shape) != len(tensor.shape):
            return dense  # Its shape is about to be refused.
        array = store(dense, tensor.format)
    else:
        array = as_array(value, f"the argument {tensor.name}")
    if array.dtype == tensor.dtype or array.dtype.newbyteorder("=") == tensor.dtype:
        return array
    kinds = "biufc" if tensor.dtype.kind == "c" else "biuf"
    if type(value) in (list, tuple, bool, int, float, complex) and array.dtype.kind in kinds:
        with np.errstate(all="ignore"):
            cast = array.astype(tensor.dtype)
        if tensor.dtype.kind in "fc" or np.array_equal(cast, array):
            return cast
    raise ShapeError(
        f"The argument {tensor.name} has dtype {array.dtype}, but was lowered for {tensor.dtype}.",
        f"Convert it with .astype(np.{tensor.dtype}), or lower the function again.",
    )


def contiguous(call: Call) -> Call:
    """The call with every dense array contiguous, aligned and in native byte order.

    Only the arrays that C could not read as they are get copied.
    """
    return Call({name: _contiguous(array) for name, array in call.arrays.items()}, call.sizes)


def _contiguous(array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return array
    array = with_plain_bools(array)
    if (flags := array.flags).c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def with_copies_of(call: Call, names: Iterable[str]) -> Call:
    """The call with the named arguments copied, so that a run cannot overwrite the originals."""
    return Call({**call.arrays, **{x: call.arrays[x].copy() for x in names}}, call.sizes)


def unfit_to_overwrite(call: Call, donated: Iterable[str]) -> Iterator[str]:
    """The donated arguments that are read-only or overlap another argument, and so must be copied.

    Strided ones are not included, because `contiguous` copies them anyway.
    """
    return (
        name
        for name in donated
        if not call.arrays[name].flags.writeable or _overlapping(name, call.arrays)
    )


def require_writable(signature: Signature, interface: Interface, inputs: Sequence[Any]) -> None:
    """Refuse a call whose writes to its arguments would not behave as they do in NumPy.

    For example, a written argument may be read-only, or overlap another. Nothing has run yet.
    """
    given = dict(zip((tensor.name for tensor in signature.inputs), inputs, strict=False))
    for position in (*interface.written, *interface.reshaped):
        name = signature.inputs[position].name
        if name in given and (fault := _why_unwritable(name, given)):
            raise ShapeError(
                f"{signature.name} writes to its argument {name}, which {fault}.",
                f"Pass an array of its own: np.array({name}).",
            )
    for name, array in given.items() if interface.needs_row_major else ():
        if isinstance(array, np.ndarray) and not array.flags.c_contiguous:
            raise ShapeError(
                f"{signature.name} writes through a reshape, which NumPy makes a view only of a "
                f"contiguous, row-major array, and the argument {name} is not one.",
                f"Pass np.ascontiguousarray({name}).",
            )


def _why_unwritable(name: str, given: Mapping[str, Any]) -> str | None:
    array = given[name]
    if not isinstance(array, np.ndarray):
        return f"is a {type(array).__name__} and not an array"
    if not array.flags.writeable:
        return "is read-only"
    if any(stride == 0 and n > 1 for stride, n in zip(array.strides, array.shape, strict=True)):
        return "repeats its cells" if array.size else None
    other = _overlapping(name, given)
    return other and f"shares memory with {other}"


def _overlapping(name: str, given: Mapping[str, Any]) -> str | None:
    """The name of another argument that shares memory with this one, or None."""
    for other, value in given.items():
        stored = [getattr(value, "data", None)] if is_sparse(value) else leaves(value).values()
        parts = value.parts if isinstance(value, SparseArray) else stored
        arrays = (part for part in parts if isinstance(part, np.ndarray))
        if other != name and any(np.shares_memory(given[name], part) for part in arrays):
            return other
    return None


def densified(call: Call) -> Call:
    """The call with each sparse argument converted to a dense array.

    A function of sparse arrays is defined by what it gives on their dense forms.
    """
    arrays = {name: x.to_dense() if is_sparse(x) else x for name, x in call.arrays.items()}
    return contiguous(Call(arrays, call.sizes))


def bytes_needed(tensors: Iterable[Tensor], sizes: Sizes) -> int:
    return sum(
        math.prod(concrete(tensor.room, sizes)) * tensor.dtype.itemsize for tensor in tensors
    )


def require_memory(tensors: Iterable[Tensor], sizes: Sizes) -> None:
    tensors = list(tensors)
    if (needed := bytes_needed(tensors, sizes)) > limits.MEMORY_BYTES:
        largest = max(tensors, key=lambda tensor: bytes_needed([tensor], sizes))
        raise UnsupportedError(
            f"This run needs {needed / 2**30:,.1f} GiB, and the limit is "
            f"{limits.MEMORY_BYTES >> 30} GiB. The largest array is {largest.name}, with all the "
            f"cells of {concrete(largest.room, sizes)}.",
            "Run it on smaller arrays. The stages can still be shown, and say what is stored.",
        )
