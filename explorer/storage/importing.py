"""Make a `SparseArray` from whatever the learner has. Their array is never changed."""

from __future__ import annotations

from typing import Any

import numpy as np

from explorer.errors import ShapeError
from explorer.scalar.expr import Array
from explorer.scalar.typing import supported
from explorer.storage.arrays import SparseArray
from explorer.storage.formats import COMPRESSED, format_of


def is_sparse(value: Any) -> bool:
    """Without importing SciPy, which is slow to load."""
    return isinstance(value, SparseArray) or hasattr(value, "tocoo")


def sparse(array: Any, format: Any = None, order: Any = None) -> SparseArray:
    """An array in a sparse format: "csr", "csc", "dcsr", "dcsc", "compressed" (every level), or a
    "dense" or "compressed" for each level, with `order` naming the axis that each stores.

    A dense array loses its zeros. A SciPy array keeps its explicit zeros, and adds duplicates.
    """
    source = array if is_sparse(array) else np.asarray(array)
    rank = len(source.shape)
    if format is None:
        usual = "csc" if getattr(source, "format", "") == "csc" else "csr"
        format = (
            source.format if isinstance(source, SparseArray) else usual if rank == 2 else COMPRESSED
        )
    wanted, dtype = format_of(format, rank, order), supported(source.dtype, "this sparse array")
    if isinstance(source, SparseArray):
        if source.format == wanted:
            return source
        coordinates, values = source.coordinates, source.values
    elif is_sparse(source):
        coordinates, values = _scipy_entries(source)
    else:
        coordinates, values = np.nonzero(source), source[source != 0]
    return SparseArray(tuple(map(int, source.shape)), wanted, coordinates, values.astype(dtype))


def _scipy_entries(matrix: Any) -> tuple[tuple[Array, ...], Array]:
    """SciPy's own conversions trust the index arrays, so they are checked first, on a copy."""
    try:
        own = matrix.copy()
        if hasattr(own, "check_format"):
            own.check_format(full_check=True)
            if np.any(np.diff(own.indptr) < 0):
                raise ValueError("its index pointer goes backwards")
        if own.format == "lil" and list(map(len, own.rows)) != list(map(len, own.data)):
            raise ValueError("its rows and its data differ in length")
        entries = own.tocoo()
    except (ValueError, IndexError) as error:
        raise ShapeError(
            f"This sparse array is corrupt: {error}.", "Build it again from its entries."
        ) from error
    return tuple(entries.coords), entries.data
