"""The routine pictures and the Reduce panel, without a browser."""

import html
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sweeps import sweep

import explorer as ex
from explorer.draw.routines import Owner
from explorer.ui import reduction_panel, routine_picture
from explorer.ui.reductions import PRESETS, SEVERAL
from explorer.ui.routines import fold_of, reduction, units_of

CANCELLING = [1e8, 1, -1e8, 1]
ROUTINES = st.fixed_dictionaries(
    {
        "routine": st.sampled_from(["unit", "plane", "cube"]),
        "vector": st.integers(1, 4),
        "workers": st.integers(1, 8),
        "bounds": st.sampled_from(["mask", "branch"]),
    }
)


def fold(instruction, x, routine):
    return fold_of(reduction(instruction, x.shape).reduce_by(**routine), x, instruction)


def texts(picture):
    return [html.unescape(text) for text in re.findall(r">([^<]+)</text>", picture.svg)]


def table(panel):
    rows = re.findall(r"<tr>(.*?)</tr>", re.sub("</?b>", "", panel.table.value))[1:]
    return {name: rest for name, *rest in (re.findall(r">([^<]*)</td>", row) for row in rows)}


def choose(panel, **values):
    for name, value in values.items():
        getattr(panel, name).value = value
    assert panel.message.value == ""


@sweep(80)
@given(ROUTINES, st.integers(1, 20))
def test_adding_along_the_lines_drawn_gives_the_values_drawn(routine, length):
    rng = np.random.default_rng(length)
    x = np.float32(rng.standard_normal(length) * 10.0 ** rng.integers(0, 6, length))
    drawn, held = fold("sum", x, routine), {}

    def add(column, operand, box):
        before = held.get(column, np.float32(0))
        held[column] = before + operand
        assert box.state == (held[column],)
        assert box.rounded == (float(before) + float(operand) != float(held[column]))

    slots = [(column, slot) for step in drawn.steps for column, slot in enumerate(step)]
    assert [slot.element for _, slot in slots[:length]] == list(range(length))
    for column, slot in slots[:length]:
        add(column, x[slot.element], slot)
    tail = (length - 1, True) if routine["bounds"] == "mask" else (None, False)
    assert all((slot.element, slot.masked) == tail for _, slot in slots[length:])
    for merges in drawn.rounds.values():
        for merge in merges:
            add(merge.into, held.pop(merge.absorbed), merge)
    assert held == {0: drawn.result}


@sweep(25)
@given(ROUTINES, st.lists(st.sampled_from([1, 7, -np.inf, np.nan]), min_size=1, max_size=9))
def test_every_box_of_an_argmax_is_numpys_for_the_elements_above_it(routine, values):
    x = np.float32(values)
    drawn = fold("argmax", x, routine)
    above = {c: list(range(c, len(x), drawn.workers * drawn.lanes)) for c in drawn.partials}

    def check(column, state):
        best = above[column][x[above[column]].argmax()]
        np.testing.assert_equal(state, (x[best], best))

    for column, state in drawn.partials.items():
        check(column, state)
    for merges in drawn.rounds.values():
        for merge in merges:
            above[merge.into] = sorted(above[merge.into] + above.pop(merge.absorbed))
            check(merge.into, merge.state)
    assert above == {0: list(range(len(x)))} and drawn.result == x.argmax()


def test_the_picture_shows_where_the_ones_are_lost():
    picture = routine_picture(CANCELLING, "cube", workers=4)
    assert repr(picture) == 'sum, reduce_by("cube", workers=4), gives 0'
    assert {"x[2]=-1e8", "≈1e8", "≈-1e8", "round 2"} <= set(texts(picture))
    assert "<img" in picture._repr_html_()
    assert "≈" not in routine_picture(CANCELLING, "unit", vector=2).svg


def test_the_picture_marks_tails_and_idle_shares():
    assert texts(routine_picture(range(10), "plane", workers=4)).count("masked") == 2
    short = texts(routine_picture([1, 2], "cube", workers=5, bounds="branch"))
    assert (short.count("skipped"), short.count("idle"), short.count("masked")) == (3, 3, 0)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([], "unit"), "1 to 64 numbers"),
        (([[1, 2]], "unit"), r"shape \(1, 2\)"),
        ((["one"], "unit"), "not a list of real numbers"),
        (([1], "warp"), "does not know 'warp'"),
        (([1], "cube", 4, 9), "too many to draw"),
    ],
)
def test_a_picture_that_cannot_be_drawn(arguments, words):
    with pytest.raises(ex.ExplorerError, match=words):
        routine_picture(*arguments)


@sweep(40)
@given(st.tuples(*[st.integers(2, 12)] * 2), st.integers(0, 1), ROUTINES)
def test_who_owns_each_output_of_the_unit_routine(shape, axis, routine):
    vector, workers, outputs = routine["vector"], routine["workers"], shape[1 - axis]
    lowering = reduction("sum", shape, axis).reduce_by("unit", vector=vector, workers=workers)
    units = units_of(lowering, shape, workers, "")
    each = vector if axis == 0 or outputs % vector == 0 else 1
    for cell in np.ndindex(shape):
        y, lane = cell[1 - axis], cell[1] % vector if vector > 1 else None
        unit = divmod(y // each, workers)
        assert units.readers[cell] == Owner(*unit, lane)
        assert units.writers[y,] == Owner(*unit, y % each if each > 1 else None)
    assert texts(units.picture()).count("idle") == (outputs // -each) % workers


def test_the_table_measures_each_routine_from_the_exact_sum():
    panel = reduction_panel(CANCELLING)
    assert repr(panel) == "<reduction panel>" and "tree of 2 rounds" in panel.notes.value
    assert table(panel) == {
        **{name: ["1", "-1"] for name in ("unit", "plane", "NumPy")},
        "cube": ["0", "-2"],
        "exact": ["2", ""],
    }
    choose(panel, routine="unit", vector=2)
    assert table(panel)["unit"] == ["2", "0"]
    assert panel.picture.value == routine_picture(CANCELLING, "unit", 2, 4)._repr_html_()
    choose(panel, values="3e38, 3e38, 3e38", instruction="prod")
    assert table(panel)["cube"] == ["inf", "overflow"]
    choose(panel, values="0.1, 0.1", instruction="sum")
    assert table(panel)["cube"] == [f"{np.float32(0.2):.12f}", "0"]
    choose(panel, values="1 inf")
    assert "no exact answer" in panel.table.value


@pytest.mark.parametrize("preset", PRESETS)
def test_presets(preset):
    panel = reduction_panel([5])
    choose(panel, preset=preset)
    assert (panel.values.value, panel.instruction.value) == PRESETS[preset]
    assert panel.preset.value == preset
    if panel.instruction.value == "argmax":
        assert list(table(panel).values()) == [["1"]] * 4


def test_bad_values_get_a_sentence_and_stay_as_typed():
    panel = reduction_panel()
    before, panel.values.value = panel.picture.value, "1, <b>"
    assert "&lt;b&gt;&#x27; is not a list of numbers" in panel.message.value
    assert (panel.picture.value, panel.values.value) == (before, "1, <b>")
    choose(panel, values="1, 2")
    assert table(panel)["exact"] == ["3", ""]


def test_the_tab_shows_both_modes_and_hands_its_lowering_to_the_explorer():
    app = ex.explore()
    panel = app.panels.select("Reduce")
    choose(panel, view=SEVERAL, vector=2)
    assert "Parallel mode" in panel.notes.value and "write count is 2" in panel.notes.value
    choose(panel, axis=0)
    assert "Perpendicular mode" in panel.notes.value
    panel.open.click()
    assert "x.sum(axis=0)" in app.source and 'reduce_by("unit", vector=2, workers=4)' in app.source
    x = np.float32(np.arange(36).reshape(6, 6))
    np.testing.assert_array_equal(app.lowering(x), x.sum(0))
