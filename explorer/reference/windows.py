"""conv and pool, over a view of all the windows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from explorer.errors import UnsupportedError

Numbers = Sequence[int]
Padding = Sequence[tuple[int, int]]


def _windows(
    x: NDArray[Any],
    window: Numbers,
    stride: Numbers,
    dilation: Numbers,
    padding: Padding,
    fill: Any,
) -> NDArray[Any]:
    """A view of all the windows of x, after padding it with `fill`.

    Its axes are x's leading axes, then the position of a window, then the position inside it.
    """
    padded = np.pad(x, [(0, 0)] * (x.ndim - len(padding)) + list(padding), constant_values=fill)
    spans = tuple(gap * (width - 1) + 1 for width, gap in zip(window, dilation, strict=True))
    every = sliding_window_view(padded, spans, axis=tuple(range(-len(spans), 0)))
    steps: Any = (..., *(slice(None, None, step) for step in (*stride, *dilation)))
    return np.asarray(every[steps])


def conv(
    x: NDArray[Any],
    w: NDArray[Any],
    stride: Numbers,
    dilation: Numbers,
    groups: int,
    padding: Padding = (),
) -> NDArray[Any]:
    windows = _windows(x, w.shape[2:], stride, dilation, padding, 0)
    position, offset = "xyz"[: len(stride)], "uvw"[: len(stride)]
    parts = zip(np.split(windows, groups, axis=1), np.split(w, groups), strict=True)
    formula = f"nc{position}{offset},oc{offset}->no{position}"
    return np.concatenate([np.einsum(formula, *part) for part in parts], axis=1)


def pool(
    x: NDArray[Any],
    kind: str,
    window: Numbers,
    stride: Numbers,
    dilation: Numbers,
    padding: Padding = (),
) -> Any:
    inside = tuple(range(-len(window), 0))
    if kind == "max" and x.dtype.kind == "c":
        raise UnsupportedError("Complex numbers have no largest.", "Pool abs(z) or z.real.")
    if kind == "max":
        lowest = -np.inf if x.dtype.kind == "f" else 0 if x.dtype == bool else np.iinfo(x.dtype).min
        return _windows(x, window, stride, dilation, padding, lowest).max(inside)
    if kind == "sum":
        return _windows(x, window, stride, dilation, padding, 0).sum(inside)
    real = x if x.dtype.kind in "fc" else x.astype(np.float64)
    total, count = (
        pool(v, "sum", window, stride, dilation, padding) for v in (real, np.ones_like(real))
    )
    return total / count
