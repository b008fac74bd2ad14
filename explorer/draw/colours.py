"""One colour for each axis, the same in every stage.

The hues are Okabe and Ito's, which colour-blind readers can tell apart, darkened where text on
white needs it. A colour always comes with the loop's name, so it is never the only cue.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from explorer.core.signature import TensorRole

AXES = ("#0072B2", "#007A58", "#C44E00", "#A3478A", "#8A6A00", "#1F7F9C", "#5B4FC4", "#7A4B2A")
INK = "#1B1F23"
FAINT = "#5C636A"
RULE = "#9AA1A9"
ALARM = "#B3261E"
ROLES = {
    TensorRole.INPUT: "#F1F3F5",
    TensorRole.CONSTANT: "#F3EFFA",
    TensorRole.TEMPORARY: "#FFF6DB",
    TensorRole.OUTPUT: "#E3F0FB",
    TensorRole.DONATED: "#E2F4EA",
    TensorRole.WRITTEN: "#E2F4EA",
}


def tint(colour: str, strength: float = 0.09) -> str:
    channels = (round(255 - strength * (255 - channel)) for channel in bytes.fromhex(colour[1:]))
    return "#" + bytes(channels).hex()


class AxisColours:
    """Assigns a colour to each loop name. i, j and k always get the first three colours, and the
    parts of a split loop, such as i_o and i_i, keep the colour of the original.
    """

    def __init__(self, names: Iterable[str]) -> None:
        axes = list(dict.fromkeys(map(self._axis, names)))
        usual = {name: AXES[n] for n, name in enumerate("ijk") if name in axes}
        free = [colour for colour in AXES if colour not in usual.values()]
        others = [name for name in axes if name not in usual]
        self._colours = usual | {name: free[n % len(free)] for n, name in enumerate(others)}

    @staticmethod
    @lru_cache(maxsize=1 << 10)
    def _axis(name: str) -> str:
        return re.sub(r"(?<=.)(_.*|\d)$", "", name) or name

    def of(self, loop: str) -> str | None:
        return self._colours.get(self._axis(loop))
