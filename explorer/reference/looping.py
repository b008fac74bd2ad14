"""The sequential loop on plain arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def loop(n: int, step: Callable[[int, list[Any]], Sequence[Any]], init: Sequence[Any]) -> list[Any]:
    """Start from `init`, and replace it by step(t, carried) for each t in range(n).

    Each trip gets copies, so a body that writes to them changes nothing else.
    """

    def copies(values: Sequence[Any]) -> list[Any]:
        return [np.array(value)[()] for value in values]

    carried = copies(init)
    for t in range(n):
        carried = copies(step(t, carried))
    return carried
