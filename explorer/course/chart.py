"""Predicted misses and measured speed, as two columns of bars with a row for each schedule."""

from __future__ import annotations

from collections.abc import Mapping

from explorer.draw.colours import AXES, FAINT, INK
from explorer.draw.grids import LETTER, Block, CellPicture, sheet, text_at
from explorer.errors import ExplorerError

ROW, BAR, LONGEST_BAR, ROOM_FOR_LABEL = 24, 14, 190, 100
BLUE, ORANGE = AXES[0], AXES[2]
BOLD = 'font-weight="bold"'


def speed_chart(misses: Mapping[str, int], speedups: Mapping[str, float]) -> CellPicture:
    """Draw bars of cache misses and of speedups, with a row for each name.

    A speedup is NumPy's time divided by ours. A row may leave out either of its numbers.
    """
    if not all(0 <= n < float("inf") for n in (*misses.values(), *speedups.values())):
        raise ExplorerError(
            "A bar's length must be a finite number, and not negative.",
            "Give each row's cost().cache_misses and time().speedup.",
        )
    rows = [*dict.fromkeys([*misses, *speedups, "NumPy"])]
    names = "".join(text_at(0, _baseline(n), name) for n, name in enumerate(rows))
    width, height = LETTER * max(map(len, rows)), ROW * (len(rows) + 1)
    predicted = _bars("predicted misses (fewer is better)", rows, misses, "{:,}", ORANGE)
    speeds = {**speedups, "NumPy": 1.0}
    measured = _bars("measured speed (more is better)", rows, speeds, "{:.2f} × NumPy", BLUE)
    column = LONGEST_BAR + ROOM_FOR_LABEL
    svg = names + predicted.at(width + 16, 0) + measured.at(width + 16 + column, 0)
    heading = "What the cache model predicts, and what the clock says"
    chart = Block(width + 16 + 2 * column, height, svg)
    return CellPicture.of(sheet(heading, [chart], []), heading)


def _baseline(row: int) -> float:
    return ROW * (row + 1) + BAR - 3


def _bars(
    title: str, rows: list[str], values: Mapping[str, float], label: str, colour: str
) -> Block:
    scale = LONGEST_BAR / (max(values.values(), default=0) or 1)
    height = ROW * (len(rows) + 1)
    svg = text_at(0, 14, title, BOLD) + f'<path d="M0 {ROW - 4}V{height - 6}" stroke="{INK}"/>'
    for n, name in enumerate(rows):
        if name in values:
            length, fill = values[name] * scale, FAINT if name == "NumPy" else colour
            svg += f'<rect y="{ROW * (n + 1)}" width="{length:.1f}" height="{BAR}" fill="{fill}"/>'
            svg += text_at(length + 6, _baseline(n), label.format(values[name]))
    return Block(LONGEST_BAR + ROOM_FOR_LABEL, height, svg)
