"""A learner's pass is a stage like any other, and no mistake in one reaches the C unnoticed."""

import html
from dataclasses import replace

import numpy as np
import pytest
import sympy
from helpers import in_numpy, integers, same
from programs import random_program

import explorer as ex
from explorer.errors import BrokenStage
from explorer.rewriting import Apply, Const, Load, apply, each_expression


def doubling(nest):
    """x * 2 becomes <b>x + x</b>.

    This paragraph is not part of the summary.
    """

    def rule(expression):
        match expression:
            case Apply("multiply", [x, Const(2)]):
                return apply("add", x, x)

    return each_expression(nest, rule)


def commuted(nest):
    def rule(expression):
        match expression:
            case Apply("add" | "multiply" as op, [a, b]):
                return apply(op, b, a)

    return each_expression(nest, rule)


def layer(x, w):
    return np.abs(x @ w * 2 - 1).sum(axis=1)


ARRAYS = integers(3, 4, dtype="float64"), integers(4, 5, dtype="float64", seed=1)
PLAIN = ex.lower(layer, *ARRAYS)


@pytest.mark.parametrize("after", ["structured", "fused"])
def test_it_gets_a_diagram_a_diff_and_a_row(after):
    low = PLAIN.with_pass(doubling, after)
    names = [stage.name for stage in low.stages]
    assert names[names.index(after) + 1] == "doubling" and "doubling" not in PLAIN
    stage = low["doubling"]
    assert stage.summary == "x * 2 becomes <b>x + x</b>." and "<b>x +" not in stage._repr_html_()
    assert "<svg" in stage.svg and "doubling rewrote" in stage.notes
    gone, new = (x for x in repr(stage.changes).splitlines() if x[0] in "+-")
    assert "* 2.0" in gone and "* 2.0" not in new and "<del" in stage.changes._repr_html_()
    assert "* 2.0" in PLAIN.c and "* 2.0" not in low.c
    report = low.check()
    assert report and [row.stage for row in report.rows] == names
    same(low(*ARRAYS), layer(*ARRAYS))


def test_a_pass_with_nothing_to_do_says_so():
    stage = ex.lower(np.exp, np.ones(3)).with_pass(doubling)["doubling"]
    assert "left every nest as it was" in stage.notes and repr(stage.changes) == "Nothing changed."


def test_passes_run_in_the_order_given_and_get_names_of_their_own():
    low = PLAIN.with_pass(doubling).with_pass(doubling).with_pass(lambda nest: None)
    names = [stage.name for stage in low.stages]
    assert names[3:8] == ["fused", "doubling", "doubling_2", "rewritten", "buffered"]


@pytest.mark.parametrize(
    "steps",
    [
        lambda low: low.split("k", 3),
        lambda low: low.materialize("matmul0"),
        lambda low: low.materialize("multiply0").optimize(vector_bytes=16),
    ],
)
def test_a_schedule_keeps_the_pass_whichever_comes_first(steps):
    first, second = steps(PLAIN.with_pass(doubling)), steps(PLAIN).with_pass(doubling)
    assert first.c == second.c and "* 2.0" not in first.c
    same(second(*ARRAYS), layer(*ARRAYS))


def test_a_wrong_pass_is_the_first_failure():
    def squaring(nest):
        return each_expression(nest, lambda x: 3 if isinstance(x, Const) and x.value == 2 else None)

    assert PLAIN.with_pass(squaring).check().first_failure == "squaring"


def test_a_changed_step_is_no_longer_trusted_to_commute():
    def horner(nest):
        (slot,) = nest.slots
        step = apply("add", apply("multiply", slot.variable, 10), slot.step.operands[1])
        return replace(nest, slots=[replace(slot, step=step)])

    low = ex.lower(np.sum, np.array([1, 2, 3])).with_pass(horner)
    assert low(np.array([1, 2, 3])) == 123
    with pytest.raises(ex.IllegalSchedule):
        low.reverse("i")


def test_a_reduction_may_be_unrolled_away():
    def unrolled(nest):
        (i, j), (write,) = nest.loops, nest.writes
        a, b = (replace(nest.reads[0], subscripts=(i.symbol, n)) for n in range(j.extent))
        return replace(nest, loops=[i], slots=[], writes=[replace(write, value=apply("add", a, b))])

    low = ex.lower(lambda x: x.sum(1), np.ones((5, 2))).with_pass(unrolled).split("i", 2)
    assert low.nests[0].loops == ("i_o", "i_i") and low.check()
    assert all("<svg" in stage.svg for stage in low)
    with pytest.raises(ex.IllegalSchedule, match="After the pass unrolled"):
        ex.lower(lambda x: x.sum(1), np.ones((5, 2))).split("j", 2).with_pass(unrolled)


def test_a_nest_that_nothing_reads_any_more_is_dropped():
    def times_zero(nest):
        def rule(expression):
            match expression:
                case Apply("multiply", [_, Const(0)]):
                    return 0

        return each_expression(nest, rule)

    x = integers(3, 3, dtype="int64")
    low = ex.lower(lambda x: x + (x @ x).sum(0) * 0, x, fuse=False).with_pass(times_zero)
    assert "Nothing reads matmul0 now" in low["times_zero"].notes and low.check()


@pytest.mark.parametrize("seed", range(24))
def test_random_programs_survive_a_pass_that_touches_everything(seed):
    program = random_program(seed, 4)
    low = ex.lower(program.function, *program.arrays)
    low = low.with_pass(commuted, ["structured", "fused"][seed % 2])
    assert (report := low.check(*program.arrays)), report


def test_it_works_on_loops_updates_and_sparse_arrays():
    def stepped(u, index):
        u = ex.loop(3, lambda t, u: ex.update(u, np.s_[1:], u[:-1] * 2), u)
        return ex.scatter_along(u, index, u[:2] * 2, 0, "add")

    arrays = np.arange(5), np.array([1, 1])
    same(ex.lower(stepped, *arrays).with_pass(doubling)(*arrays), in_numpy(stepped, *arrays))
    a = ex.sparse(np.eye(3), "csr")
    low = ex.lower(lambda a, x: (a * 2) @ x, a, np.arange(3.0)).with_pass(doubling)
    assert low.lattices and "* 2.0" not in low.c
    same(low(a, np.arange(3.0)), np.arange(3.0) * 2)


@pytest.mark.parametrize(
    ("subscript", "cells"),
    [
        (lambda i: (i + 1) % 5, [1, 2, 3, 4, 0]),
        (lambda i: (i + 1) // 2, [0, 1, 1, 2, 2]),
        (lambda i: sympy.Min(2 * i, 4, i + 1), [0, 2, 3, 4, 4]),
        (lambda i: sympy.Max(i - 2, 0), [0, 0, 0, 1, 2]),
    ],
)
def test_a_subscript_may_use_pythons_operators(subscript, cells):
    x = np.arange(5) * 10
    moved = each_load(lambda read: Load("x", [subscript(read.subscripts[0])], read.dtype))
    same(ex.lower(lambda x: x + 1, x).with_pass(moved)(x), x[cells] + 1)


def test_substituting_a_loop_variable_reaches_range_tests():
    def backwards(nest):
        (loop,) = nest.loops
        return nest.substituted({loop.symbol: loop.extent - 1 - loop.symbol})

    low = ex.lower(lambda x: np.pad(x, (1, 2)) + 1, ex.spec(("N",), "int64")).with_pass(backwards)
    assert "rewrote" in low["backwards"].notes and low.check()


def test_numbers_and_casts_may_be_written_as_they_print():
    x = np.arange(3)
    low = ex.lower(lambda x: -x, x)
    half = lambda read: apply("multiply", apply("cast", read, "float64"), Const(0.5))  # noqa: E731
    same(low.with_pass(each_load(lambda r: apply("cast", half(r), r.dtype)))(x), -(x // 2))
    same(low.with_pass(each_load(lambda read: Const(2)))(x), np.full(3, -2))
    assert "by 2.5" in low.with_pass(each_load(lambda read: 2.5)).check().rows[4].detail


def test_a_negative_exponent_from_a_pass_is_a_wrong_value():
    def peeled(nest):
        def rule(expression):
            match expression:
                case Apply("power", [x, n]):
                    return apply("multiply", x, apply("power", x, apply("subtract", n, 1)))

        return each_expression(nest, rule)

    low = ex.lower(np.power, np.full(3, 2), np.arange(3)).with_pass(peeled)
    assert low.check().first_failure == "peeled"


def test_a_scatter_that_still_adds_may_still_be_reordered():
    arrays = np.zeros(3, int), np.array([1, 1]), np.array([4, 5])
    low = ex.lower(lambda y, i, x: ex.scatter_along(y, i, x, 0, "add"), *arrays).with_pass(commuted)
    same(low.reverse("i", nest="scatter_along0")(*arrays), np.array([0, 9, 0]))


def test_check_tries_numbers_that_overflow_on_the_way():
    def cancelled(nest):
        def rule(expression):
            match expression:
                case Apply("log", [Apply("exp", [x])]):
                    return x

        return each_expression(nest, rule)

    low = ex.lower(lambda x: np.log(np.exp(x)), np.ones(8)).with_pass(cancelled)
    assert low.check().first_failure == "cancelled"


def each_load(change):
    return lambda nest: each_expression(nest, lambda x: change(x) if isinstance(x, Load) else None)


def with_loops(change):
    return lambda nest: replace(nest, loops=change(*nest.loops))


MISTAKES = {
    "ZeroDivisionError": lambda nest: 1 / 0,
    "of type str": lambda nest: "nest",
    "which is bool. The dtype must stay": each_load(lambda x: apply("less", x, 0)),
    "float32 by 'x'": each_load(lambda x: "x"),
    "no op 'plus'": each_load(lambda x: apply("plus", x, 1)),
    "no op 'sum'": each_load(lambda x: Apply("sum", (x,), x.dtype)),
    "gives bool, not float32": each_load(lambda x: Apply("isnan", (x,), x.dtype)),
    "1 is not an expression": each_load(lambda x: Apply("add", (x, 1), x.dtype)),
    "has no dtype": each_load(lambda x: Apply("add", (x, Const(1)), x.dtype)),
    "no tensor 'y'": each_load(lambda x: replace(x, tensor="y")),
    "x is float32, not float64": each_load(
        lambda x: Apply("cast", (replace(x, dtype=np.dtype("float64")),), x.dtype)
    ),
    "outside shape": each_load(lambda x: replace(x, subscripts=x.subscripts[::-1])),
    "x[0, -1]": each_load(lambda x: replace(x, subscripts=(0, -1))),
    "one subscript for each axis": each_load(lambda x: replace(x, subscripts=(0,))),
    "cannot be a subscript": each_load(
        lambda x: replace(x, subscripts=(0, x.subscripts[0] * x.subscripts[1]))
    ),
    "before anything has written": each_load(
        lambda x: replace(x, tensor="sum0", subscripts=x.subscripts[:1])
    ),
    "i/2 cannot be": each_load(lambda x: replace(x, subscripts=(x.subscripts[0] / 2, 0))),
    "Abs(i) cannot be": each_load(lambda x: replace(x, subscripts=(abs(x.subscripts[0]), 0))),
    "Build an op with apply": each_load(lambda x: x * x),
    "no right_shift for float32 and float32. Pass": each_load(lambda x: apply("right_shift", x, x)),
    "negative extent": with_loops(lambda i, j: (i, replace(j, extent=j.extent - 4))),
    "cannot be made conditional": lambda nest: replace(
        nest, writes=[replace(w, when=apply("greater", w.value, 0)) for w in nest.writes]
    ),
    "must still write sum0": lambda nest: replace(nest, writes=[]),
    "output loops first": with_loops(lambda i, j: (j, i)),
    "keep its role": with_loops(lambda i, j: (i, replace(j, mode="parallel"))),
    "if, and only if": lambda nest: replace(
        nest, slots=[], writes=[replace(w, value=Const(np.float32(0))) for w in nest.writes]
    ),
    "The step uses j": with_loops(lambda i, j: (i,)),
    "no iteration writes": with_loops(lambda i, j: (replace(i, extent=1), j)),
    "x[0, 3], outside": with_loops(lambda i, j: (i, replace(j, extent=4))),
    "extent uses i": with_loops(lambda i, j: (i, replace(j, extent=i.symbol))),
    "The init uses acc": lambda nest: replace(
        nest, slots=[replace(slot, init=slot.step) for slot in nest.slots]
    ),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_an_ill_formed_result_is_explained_and_never_run(words):
    x = np.ones((2, 3), "float32")
    low = ex.lower(lambda x: x.sum(axis=1), x).with_pass(MISTAKES[words], name="mine")
    report = low.check()
    assert report.first_failure == "mine" and words in report.rows[4].detail
    assert {row.status for row in report.rows[5:]} == {"not run"}
    with pytest.raises(BrokenStage):
        low(x)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rewrite": None}, "A pass is a function"),
        ({"after": "loops"}, "cannot follow 'loops'"),
        ({"name": "fused"}, "cannot be called 'fused'"),
        ({"name": "<b>&"}, "cannot be called"),
    ],
)
def test_a_bad_hook_is_refused_at_once(options, words):
    with pytest.raises(ex.UnsupportedError, match=words):
        PLAIN.with_pass(**{"rewrite": doubling, **options})


def test_the_explorer_and_the_saved_page_show_it(tmp_path):
    low = ex.examples.layer.with_pass(commuted, name="αβ")
    low.save(tmp_path / "page.html")
    assert 'data-sheet="αβ"' in (tmp_path / "page.html").read_text("utf-8")
    app = ex.explore(low)
    viewer = app.panels.select("Stages").viewer
    viewer.stage = "αβ"
    assert "αβ rewrote" in viewer.sheet and "with_pass(commuted, 'fused', 'αβ')" in app.source
    app.fuse.value = False
    app.panels.select("Schedule").optimize.click()
    assert "αβ" in app.lowering and app.lowering.check()
    viewer.stage = "αβ"
    app.example.value = "softmax"
    assert viewer.stage == "fused" and "softmax" in html.unescape(viewer.sheet)


def test_the_explorer_opens_on_a_broken_pass():
    app = ex.explore(PLAIN.with_pass(lambda nest: 1 / 0))
    viewer = app.panels.select("Stages").viewer
    viewer.stage = "rewritten"
    assert "ZeroDivisionError" in viewer.sheet
    for title in "Schedule", "Play", "Memory", "Run", "Compare":
        app.panels.select(title)
    assert "rewritten" in app.lowering
