import numpy as np
import pytest
from helpers import agrees, integers, same

import explorer as ex
from explorer.api.lowering import compilation_of

X = integers(3, 4, dtype="int64")
BINS = np.array([1, 0, 1, 1])


def combined(combine):
    def fn(x):
        return ex.map_reduce(
            combine, 1, reads=[(x, lambda i, j: (i, j))], output={}, reduce={"i": 3, "j": 4}
        )

    return ex.lower(fn, X)


def scatter(combine):
    return ex.lower(lambda x, bins: ex.scatter_along(x[0], bins, x[1], 0, combine), X, BINS)


MATMUL = ex.lower(lambda x: x @ x.T, X)
CUMSUM = ex.lower(lambda x: x.cumsum(1), X)
HORNER = combined(lambda acc, v: 2 * acc + v)
FIRST_TWO = [{"i": 0, "j": 0}, {"i": 0, "j": 1}]


@pytest.mark.parametrize(
    ("low", "method", "loops", "witness", "words"),
    [
        (
            MATMUL,
            "parallel",
            "k",
            [{"i": 0, "j": 0, "k": n} for n in (0, 1)],
            "update matmul0[0, 0]",
        ),
        (MATMUL, "vectorize", "k", [{"i": 0, "j": 0, "k": n} for n in (0, 1)], "Use i or j"),
        (CUMSUM, "reverse", "j", FIRST_TWO, "running total"),
        (CUMSUM, "parallel", "j", FIRST_TWO, "x.cumsum(1), line"),
        (scatter("add"), "parallel", "i", [{"i": 0}, {"i": 1}], "indices may collide"),
        (scatter("replace"), "reverse", "i", [{"i": 0}, {"i": 1}], "last write"),
        (HORNER, "reorder", "ji", [{"i": 0, "j": 1}, {"i": 1, "j": 0}], "not known to commute"),
    ],
)
def test_refused_with_a_witness_and_wrong_when_forced(low, method, loops, witness, words):
    with pytest.raises(ex.IllegalSchedule) as caught:
        getattr(low, method)(*loops)
    assert list(caught.value.witness) == witness and words in str(caught.value)
    assert "shared" in caught.value.diagram.svg

    forced = getattr(low, method)(*loops, force=True)
    assert forced.check().first_failure == "scheduled"
    assert compilation_of(forced).schedule.history[-1].forced
    assert "shared" in forced["scheduled"].svg
    same(forced["loops"].run(*low.arguments), forced["scheduled"].run(*low.arguments))


@pytest.mark.parametrize(
    "legal",
    [
        lambda: MATMUL.reverse("k").reorder("k", "i").parallel("i").vectorize("j"),
        lambda: CUMSUM.split("j", 3).reorder("j_o", "j_i", "i").vectorize("i"),
        lambda: scatter("add").reverse("i"),
        lambda: HORNER.collapse("i", "j").split("i_j", 5).unroll("i_j_i"),
        lambda: combined(lambda acc, v: v * v + acc + 1).reorder("j", "i"),
        lambda: combined(lambda acc, v: np.maximum(-v, acc)).reverse("i"),
        lambda: ex.lower(lambda x: x[:, :1].sum(1), X).parallel("j"),
        lambda: HORNER.split("j", 4).reorder("j_o", "i"),
    ],
)
def test_what_breaks_no_dependence_is_accepted(legal):
    assert legal().check().ok


def test_a_combiner_that_only_looks_like_a_sum_does_not_commute():
    for combine in (
        lambda acc, v: acc + acc * v,
        lambda acc, v: v - acc,
        lambda acc, v: acc + v + acc,
    ):
        with pytest.raises(ex.IllegalSchedule):
            combined(combine).reverse("j")


def test_the_cells_of_one_scatter_window_never_collide():
    low = ex.examples.scatter
    assert low.parallel("j").check().ok and low.vectorize("j").check().ok
    with pytest.raises(ex.IllegalSchedule):
        low.parallel("i")


def test_a_loop_that_was_legal_inside_can_be_illegal_outside():
    dims = {"update_window_dims": [1], "scatter_dims_to_operand_dims": [0], "index_vector_dim": 1}
    low = ex.lower(
        lambda x, at: ex.scatter(x[0], at, x[:, :2], "add", **dims), X, BINS[:3]
    ).parallel("j")
    with pytest.raises(ex.IllegalSchedule) as caught:
        low.reorder("j", "i")
    assert caught.value.witness == ({"i": 0, "j": 0}, {"i": 1, "j": 1})


def test_with_symbolic_extents_the_witness_says_which_sizes():
    with pytest.raises(ex.IllegalSchedule, match="when M=1, N=2"):
        ex.lower(lambda x: x.sum(1), ex.spec(("M", "N"), "int8")).parallel("j")


def test_an_earlier_forced_step_is_not_held_against_a_later_one():
    forced = CUMSUM.reverse("j", force=True).split("j", 2).parallel("i")
    assert not forced.check()
    agrees(lambda x: x.cumsum(1), X, low=CUMSUM.reverse("j", force=True).reverse("j"))


def test_reassociating_floats_is_noted():
    def notes(fn, dtype, loop):
        return ex.lower(fn, X.astype(dtype)).reverse(loop)["scheduled"].notes

    assert "reassociates" in notes(lambda x: x.sum(1), "float32", "j")
    assert "reassociates" not in notes(lambda x: x.sum(1), "float32", "i")
    assert "reassociates" not in notes(lambda x: x.sum(1), "int32", "j")
    assert "reassociates" not in notes(lambda x: x.max(1), "float32", "j")


def test_check_tries_symbolic_sizes_past_the_schedules_blocks():
    blocked = ex.lower(np.cumsum, ex.spec(("N",), "int32")).split("i", 16)
    assert blocked.check().ok
    assert blocked.reverse("i_o", force=True).check().first_failure == "scheduled"


def test_a_forced_race_is_interpreted_even_where_other_programs_run_as_c():
    x = np.ones(31_000, "int32")
    rows = ex.lower(np.sum, x).parallel("i", force=True).check(x).rows
    assert next(r.detail for r in rows if r.stage == "scheduled").endswith(
        "is 1, and NumPy's is 31000"
    )


def test_a_forced_step_that_did_no_damage_is_still_mentioned():
    assert "forced" in repr(CUMSUM.reverse("j", force=True).check(X * 0))
