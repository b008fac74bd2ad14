import numpy as np
import pytest
from helpers import agrees, compile_strictly, integers, same
from hypothesis import given
from hypothesis import strategies as st
from sanitized import run_sanitized
from sweeps import sweep

import explorer as ex
from explorer.backend.compiler import openmp_flags

NAN, INF = np.nan, np.inf
ROUTINES = [
    ("unit", 1, 1),
    ("unit", 2, 1),
    ("unit", 4, 3),
    ("plane", 1, 4),
    ("plane", 2, 2),
    ("cube", 1, 4),
    ("cube", 3, 5),
]


def by(low, routine, vector=1, workers=1, **options):
    return low.reduce_by(routine, vector=vector, workers=workers, **options)


@pytest.mark.parametrize(
    ("routine", "total"),
    [(("unit",), 1), (("unit", 2), 2), (("unit", 4), 1), (("cube", 1, 4), 0), (("plane", 1, 4), 1)],
)
def test_the_order_of_the_fold_is_the_routines(routine, total):
    x = np.array([1e8, 1, -1e8, 1], "float32")
    low = by(ex.lower(np.sum, x), *routine)
    for run in (low["scheduled"].run, low["loops"].run, low["flat"].run, low):
        assert run(x).tobytes() == np.float32(total).tobytes()
    assert low.check().ok


def left_to_right(values):
    return np.add.accumulate([np.float32(0), *values])[-1]


def tree(slots):
    """With jump 1, 2, 4, …, slot 2*jump*w absorbs slot jump*(2*w + 1)."""
    slots, jump = list(slots), 1
    while jump < len(slots):
        for left in range(0, len(slots) - jump, 2 * jump):
            slots[left] += slots[left + jump]
        jump *= 2
    return slots[0]


@pytest.mark.parametrize("bounds", ["mask", "branch"])
@pytest.mark.parametrize(
    ("routine", "vector", "workers"), [*ROUTINES, ("cube", 2, 7), ("cube", 1, 40)]
)
def test_float_sums_round_exactly_as_the_routine_would(routine, vector, workers, bounds):
    rng, sharing = np.random.default_rng(0), 1 if routine == "unit" else workers
    x = (rng.standard_normal((4, 37)) * 10.0 ** rng.integers(0, 7, (4, 37))).astype("float32")
    merge = tree if routine == "cube" else left_to_right

    def total(row, lanes):
        def share(worker, lane):
            return left_to_right(row[worker * lanes + lane :: sharing * lanes])

        return left_to_right(
            [merge([share(w, lane) for w in range(sharing)]) for lane in range(lanes)]
        )

    for fn, data, lanes in ((lambda x: x.sum(1), x, vector), (lambda x: x.sum(0), x.T.copy(), 1)):
        low = by(ex.lower(fn, data), routine, vector, workers, bounds=bounds)
        for run in (low["loops"].run, low):
            same(run(data), np.array([total(row, lanes) for row in x]))


def sorted_top(x, k, axis, largest):
    """By Python's sort: NaN above everything, and ties by position."""

    def best(row):
        keys = [(1, 0) if v != v else (0, v) for v in row.tolist()]
        return sorted(range(len(keys)), key=keys.__getitem__, reverse=largest)[:k]

    indices = np.apply_along_axis(best, axis, x)
    return np.take_along_axis(x, indices, axis), indices


INSTRUCTIONS = {
    **{
        name: getattr(np, name)
        for name in ("sum", "prod", "max", "min", "any", "all", "argmax", "argmin")
    },
    "mean": lambda x, axis: x.mean(axis),
    "max-abs": lambda x, axis: np.abs(x).max(axis),
    "max and argmax": lambda x, axis: (x.max(axis), x.argmax(axis)),
    "top": lambda x, axis: ex.top_k(x, min(3, x.shape[axis]), axis),
    "bottom": lambda x, axis: ex.top_k(x, min(2, x.shape[axis]), axis, largest=False),
}


@pytest.mark.bulk
@pytest.mark.parametrize("name", list(INSTRUCTIONS))
@sweep(12)
@given(st.integers(0, 2**32))
def test_every_instruction_under_every_routine(name, seed):
    rng = np.random.default_rng([seed, len(name)])
    axis, shape = int(rng.integers(3)), [int(n) for n in rng.choice([1, 2, 3, 4], 3)]
    shape[axis] = int(rng.choice([1, 2, 3, 5, 8, 11, 13]))
    x = rng.integers(-2, 3, shape).astype(
        rng.choice(["float32", "float32", "float64", "int8", "bool"])
    )
    if x.dtype.kind == "f":
        x = np.where(
            rng.random(shape) < rng.choice([0, 0.1, 0.7]), rng.choice([NAN, INF, -INF], shape), x
        ).astype(x.dtype)

    def fn(x):
        return INSTRUCTIONS[name](x, axis)

    routine, bounds = rng.choice(["unit", "plane", "cube"]), rng.choice(["mask", "branch"])
    low = ex.lower(fn, x)
    assert len(low.nests) == 1
    agrees(
        fn,
        x,
        low=by(
            low,
            str(routine),
            int(rng.choice([1, 2, 3, 4])),
            int(rng.integers(1, 8)),
            bounds=str(bounds),
        ),
    )
    if name in ("top", "bottom"):
        same(fn(x), sorted_top(x, fn(x)[0].shape[axis], axis, largest=name == "top"))


@pytest.mark.bulk
@pytest.mark.parametrize(
    ("fn", "values", "expected"),
    [
        (np.argmax, [3, 7, 7, 1], 1),
        (np.argmax, [2, 4, 3, 2, 4, 4, 3, 4, 4, 3], 1),
        (np.argmax, [NAN, 4.6], 0),
        (lambda x: (x.argmax(), x.argmin()), [1, NAN, 5, NAN], (1, 1)),
        (np.argmax, [-INF] * 3, 0),
        (lambda x: ex.top_k(x, 3), [3, 7, 7, 1, 7, 9], ([9, 7, 7], [5, 1, 2])),
        (lambda x: ex.top_k(x, 2), [5, -INF], ([5, -INF], [0, 1])),
        (lambda x: ex.top_k(x, 2), [5, NAN, 3, 1], ([NAN, 5], [1, 0])),
        (lambda x: ex.top_k(x, 2, largest=False), [NAN, INF, NAN], ([INF, NAN], [1, 0])),
        (np.sum, np.array([100, 100], "int8"), 200),
    ],
)
def test_worked_cases(fn, values, expected):
    x = np.asarray(values)
    low = ex.lower(fn, x)
    for routine in ROUTINES:
        same(by(low, *routine)(x), expected)


def test_notes_explain_the_layout_and_the_checks():
    def notes(shape, axis, *routine, **options):
        return by(ex.lower(lambda x: x.sum(axis), integers(*shape)), *routine, **options)[
            "scheduled"
        ].notes

    assert "Parallel mode, because j is contiguous" in notes((4, 8), 1, "unit", 4)
    assert "write count is 4" in notes((4, 8), 1, "unit", 4) and "commit" in notes(
        (4, 8), 1, "unit", 4
    )
    assert "Perpendicular mode, because j has stride 8" in notes((4, 8), 0, "unit", 4)
    assert "write count is 1" in notes((4, 8), 0, "unit", 4)
    assert "idle check is the guard on it, which stops the last 6" in notes(
        (10, 3), 1, "unit", 1, 8
    )
    assert "2 reads past the end, masked" in notes((1, 10), 1, "plane", 1, 4)
    assert "skipped by a branch" in notes((1, 10), 1, "plane", 1, 4, bounds="branch")
    assert "tree of 3 rounds" in notes((1, 10), 1, "cube", 1, 5)


def test_a_mask_reads_past_the_end_and_a_branch_does_not():
    low = ex.lower(np.sum, integers(10))
    mask, branch = (by(low, "plane", 1, 4, bounds=bounds) for bounds in ("mask", "branch"))
    assert mask.cost().loads - branch.cost().loads == 2
    assert "if (" in branch.c and "if (" not in mask.c


@pytest.mark.parametrize("routine", ROUTINES)
def test_any_symbolic_length_with_an_initial_value_and_an_epilogue(routine):
    def fn(x):
        return 2 * x.sum(1, initial=7) + 1

    low = by(ex.lower(fn, ex.spec(("M", "N"), "int32")), *routine)
    for shape in [(3, 0), (1, 1), (5, 17), (0, 4)]:
        agrees(fn, integers(*shape, dtype="int32"), low=low)


def test_routines_mix_with_other_steps_and_are_clean_c(tmp_path):
    def fn(x):
        shifted = x - x.max(1, keepdims=True)
        return shifted.argmin(), ex.top_k(shifted, 2)[1]

    x = integers(5, 7)
    low = (
        ex.lower(fn, x).reduce_by("cube", vector=2, workers=3, nest="max0").compute_at("max0", "i")
    )
    low = low.reduce_by("plane", workers=4, nest="argmin0").reduce_by(
        "unit", vector=4, workers=2, nest="top_k_indices0"
    )
    low = low.parallel("i_i", nest="top_k_indices0")
    agrees(fn, x, low=low)
    compile_strictly(low.c, "-c", "-std=c11")
    assert run_sanitized([(low, [x])], tmp_path, *openmp_flags()).returncode == 0
    assert eval(low.script, {"low": ex.lower(fn, x)}).c == low.c


ROW_SUM = ex.lower(lambda x: x.sum(1), integers(3, 8))


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda: ROW_SUM.reduce_by("warp"), '"unit", "plane" or "cube"'),
        (lambda: ROW_SUM.reduce_by("cube", workers=0), "workers cannot be 0"),
        (lambda: ROW_SUM.reduce_by("cube", bounds="none"), '"mask" or "branch"'),
        (lambda: ROW_SUM.reduce_by("unit").reduce_by("cube"), "already"),
        (lambda: by(ROW_SUM, "cube", 1, 4).reverse("worker"), "fixes the order"),
        (lambda: by(ROW_SUM.pack("x", "j"), "cube", 1, 4), "inside the reduction"),
        (lambda: ex.examples.cumsum.reduce_by("plane", workers=2), "no reduction"),
        (lambda: ex.examples.softmax.reduce_by("plane", workers=2), "Say which"),
    ],
)
def test_refusals(step, words):
    with pytest.raises(ex.IllegalSchedule, match=words):
        step()


def test_a_parallel_loop_of_one_iteration_does_not_make_the_whole_axis_parallel():
    x = integers(1, 6)
    low = ex.lower(np.sum, x).parallel("i").reduce_by("unit")
    assert "pragma" not in agrees(np.sum, x, low=low).c


def test_a_routine_inside_a_row_does_no_more_work():
    rows = ex.examples.softmax.compute_at("max0", "i", nest="divide0")
    assert rows.reduce_by("unit", vector=2, nest="sum0").cost().ops["exp"] == rows.cost().ops["exp"]


def test_packing_and_a_routine_come_in_either_order():
    assert by(ROW_SUM, "cube", 1, 2).pack("x", "i").c == by(ROW_SUM.pack("x", "i"), "cube", 1, 2).c
