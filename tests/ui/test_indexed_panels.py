"""The scatter and gather panels. Expected results are worked out from StableHLO's definitions."""

import numpy as np
import pytest

from explorer.ui import Explorer, gather_panel, scatter_panel
from explorer.ui.indexed import GATHERS, SCATTERS

SCATTERED = {
    "replace two rows": [[10, 20, 30], [4, 5, 6], [70, 80, 90]],
    "add twice to one row": [[1, 2, 3], [84, 105, 126], [7, 8, 9]],
    "a negative index": [[10, 20, 30], [4, 5, 6], [7, 8, 9]],
    "an index past the end": [[1, 2, 3], [10, 20, 30], [7, 8, 9]],
    "replace two columns": [[10, 2, 30], [40, 5, 60], [70, 8, 90]],
    "index vectors down the columns": [[1, 2, 3], [4, 20, 6], [7, 10, 9]],
    "a grid of single cells": [10, 61, 32],
    "a window half outside": [0, 0, 0, 7],
    "overlapping windows": [1, 3, 4],
    "one cell in each row, by batching": [[1, 2, 10], [20, 5, 6], [7, 30, 9]],
}
UNFOLDED = {"a negative index", "an index past the end", "a window half outside"}
GATHERED = {
    "two rows": [[7, 8, 9], [1, 2, 3]],
    "two columns": [[3, 1], [6, 4], [9, 7]],
    "starts that are clamped": [[1, 2, 3], [7, 8, 9]],
    "2×2 windows": [[[2, 3], [5, 6]], [[4, 5], [7, 8]]],
    "one cell in each row, by batching": [3, 4, 8],
}


@pytest.mark.parametrize("preset", SCATTERS)
def test_scatter_presets(preset):
    panel = scatter_panel(preset)
    assert panel.lowering().tolist() == SCATTERED[preset]
    drawn = panel._walk.operand.copy()
    for move in panel._walk.moves:
        if move.value is not None:
            drawn[move.step.cell] = move.value
    assert drawn.tolist() == SCATTERED[preset]
    assert ("is not folded" in panel.verdict.value) == (preset in UNFOLDED)
    assert panel.picture.value.count("The fold gives up here") == (preset in UNFOLDED)


@pytest.mark.parametrize("preset", GATHERS)
def test_gather_presets(preset):
    panel = gather_panel(preset)
    assert panel.lowering().tolist() == GATHERED[preset]
    assert [move.value for move in panel._walk.moves] == np.ravel(GATHERED[preset]).tolist()
    assert ("clamped" in panel.picture.value) == (
        preset in ("starts that are clamped", "2×2 windows")
    )


def test_stepping_shows_start_plus_offset_and_collisions():
    panel = scatter_panel("add twice to one row")
    assert panel.previous.disabled
    for _ in range(5):
        panel.next.click()
    assert "update (1, 2): start (1, 0) + offset (0, 2) = cell (1, 2)" in panel.picture.value
    assert "<b>Collides with step 3.</b>" in panel.picture.value
    assert panel.next.disabled


@pytest.mark.parametrize("text", ["[[1, 2], [3]]", "print(1)", "'a'", "[1e999]"])
def test_a_bad_tensor_gets_a_sentence_beside_it(text):
    panel = scatter_panel()
    before = panel.lowering
    panel.form.controls["operand"].value = text
    assert "not an array of numbers" in panel.form.messages["operand"].value
    assert panel.lowering is before


def test_a_broken_shape_rule_is_named_until_it_is_mended():
    panel = scatter_panel()
    panel.form.controls["update_window_dims"].value = "1, 1"
    assert "repeats an axis" in panel.form.message.value
    panel.form.controls["update_window_dims"].value = "[1]"
    assert panel.form.message.value == ""


def test_a_panel_hands_its_lowering_to_the_explorer():
    app = Explorer()
    panel = app.panels.select("Scatter")
    panel.preset.value = "a negative index"
    panel.open.click()
    assert app.lowering is panel.lowering
    assert "indices = ex.constant([0, -1])" in app.source
    assert list(app.values.removers) == ["operand", "indices", "updates", "result"]
