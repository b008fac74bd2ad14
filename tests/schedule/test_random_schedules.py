import numpy as np
import pytest
from helpers import agrees, integers
from hypothesis import given
from hypothesis import strategies as st
from programs import random_program
from sanitized import run_sanitized
from schedules import Model, conflicts_of, random_schedule, random_step
from sweeps import sweep

import explorer as ex
from explorer.backend.compiler import openmp_flags

PRIMES = (1, 2, 3, 3, 5, 5, 7)
SEEDS = st.integers(0, 2**32)


def digits(x):
    reads = [(x, lambda i, j, k: (i, j, k))]
    return ex.map_reduce(
        lambda acc, v: 3 * acc + v, 1, reads=reads, output={"i": 2}, reduce={"j": 3, "k": 5}
    )


def rows(x):
    e = np.maximum(x - x.max(-1, keepdims=True), -3)
    return e * e.sum(-1, keepdims=True)


def blur(x):
    p = np.pad(x * 2, 1, "edge")
    across = p[:, :, :-2] + p[:, :, 2:]
    return across[:, :-2] + across[:, 2:]


def two_layers(x):
    return np.maximum(x[0] @ x[1].T + x[0, :, 0], 0) @ x[1] + 1


INDEX = np.array([[1, 1, 0, 1, -1], [0, 2, 2, 2, 1], [1, 0, 0, 2, 2]])
X = integers(2, 3, 5, dtype="int32")

# Each with the cell that an iteration of its last nest updates, and whether updates commute.
NESTS = {
    "map": (lambda x: -x, lambda i, j, k: (i, j, k), True),
    "matmul": (lambda x: x[0] @ x[1].T, lambda i, j, k: (i, j), True),
    "sum": (lambda x: x.sum((0, 2)), lambda i, j, k: (i,), True),
    "digits": (digits, lambda i, j, k: (i,), False),
    "cumsum": (lambda x: x.cumsum(2), lambda i, j, k: (i, j), False),
    "add": (lambda x: ex.scatter_along(x[0], INDEX, x[1], 0, "add"), lambda i, j: (None, j), True),
    "replace": (lambda x: ex.scatter_along(x[0], INDEX, x[1], 1), lambda i, j: (i, None), False),
}


@sweep(120)
@given(st.sampled_from(list(NESTS)), SEEDS)
def test_every_verdict_and_witness_agrees_with_enumeration(name, seed):
    fn, cell_of, commutes = NESTS[name]
    rng, low = np.random.default_rng(seed), ex.lower(fn, X)
    nest = low.nests[-1]
    model, conflicts = Model(nest), conflicts_of(nest, cell_of)
    for _ in range(8):
        method, arguments, keywords = random_step(rng, low)
        if keywords["nest"] != nest.name or method in (
            "pack",
            "compute_at",
            "inline",
            "materialize",
            "reduce_by",
        ):
            continue
        try:
            accepted, witness = getattr(low, method)(*arguments, **keywords), None
        except ex.IllegalSchedule as error:
            accepted, witness = None, error.witness
            if witness is None:
                continue
        at_once, swapped = model.apply(method, *arguments).broken(conflicts, commutes)
        if accepted:
            assert not at_once and not swapped
            low, model = accepted, model.apply(method, *arguments)
            assert list(low.nests[-1].loops) == model.loops
        else:
            pairs = [[model.points[point] for point in pair] for pair in at_once or swapped]
            assert list(witness) == min(
                pairs, key=lambda pair: [p[x] for p in pair for x in model.loops]
            )
    agrees(fn, X, low=low)


@sweep(100)
@given(SEEDS)
def test_every_accepted_schedule_of_a_random_program_matches_numpy(seed):
    program = random_program(seed, 1 + seed % 5, extents=PRIMES, exact=True)
    low = ex.lower(program.function, *program.arrays)
    scheduled = random_schedule(np.random.default_rng(seed), low, 8)
    agrees(program.function, *program.arrays, low=scheduled)
    assert eval(scheduled.script, {"low": low}).c == scheduled.c


@sweep(40)
@given(st.sampled_from([rows, blur, two_layers]), st.booleans(), SEEDS)
def test_every_accepted_schedule_of_a_pipeline_matches_numpy(fn, symbolic, seed):
    low = ex.lower(fn, ex.spec((2, "M", "N"), "int32") if symbolic else X)
    scheduled = random_schedule(np.random.default_rng(seed), low, 10)
    for x in [X, integers(2, 1, 8, dtype="int32")][: 1 + symbolic]:
        agrees(fn, x, low=scheduled)


@pytest.mark.bulk
def test_scheduled_c_is_clean_under_sanitizers_even_when_forced(tmp_path):
    rng = np.random.default_rng(0)
    cases = [
        (random_schedule(rng, ex.lower(fn, X), 10), [X]) for fn in (rows, blur, two_layers) * 6
    ]
    for fn, _, _ in NESTS.values():
        low = ex.lower(fn, X)
        last = low.nests[-1].loops[-1]
        for forced in (low.reverse, low.parallel, low.vectorize):
            cases.append((forced(last, force=True), [X]))
    result = run_sanitized(cases, tmp_path, *openmp_flags())
    assert result.returncode == 0, result.stderr


@pytest.mark.bulk
@pytest.mark.parametrize(
    "method", ["split", "tile", "reorder", "collapse", "vectorize", "pack", "compute_at", "inline"]
)
def test_the_generator_gets_each_kind_of_step_accepted(method):
    rng = np.random.default_rng(1)
    scripts = (random_schedule(rng, ex.lower(rows, X), 10).script for _ in range(30))
    assert any(f".{method}(" in script for script in scripts)
