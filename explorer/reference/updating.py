"""An update: copy, assign, return."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from explorer.errors import DomainError, OutOfBounds, ShapeError


def update(x: Any, index: Any, value: Any) -> NDArray[Any]:
    result = np.array(x, order="C")
    try:
        result[_row_major(index)] = value
    except IndexError as error:
        raise OutOfBounds(f"The index does not fit shape {result.shape}: {error}.") from None
    except OverflowError as error:
        raise DomainError(f"The value does not fit in {result.dtype}: {error}.") from None
    except (TypeError, ValueError) as error:
        raise ShapeError(f"This update is not valid: {error}.") from None
    return result


def update_at(ufunc: np.ufunc, x: Any, index: Any, *values: Any) -> NDArray[Any]:
    result = np.array(x, order="C")
    ufunc.at(result, _row_major(index), *values)
    return result


def _row_major(index: Any) -> Any:
    """The index, with each of its arrays laid out in row-major order.

    NumPy walks index arrays in memory order, which decides the last write to a repeated cell.
    """
    if isinstance(index, tuple):
        return tuple(map(_row_major, index))
    return np.asarray(index, order="C") if isinstance(index, np.ndarray) else index
