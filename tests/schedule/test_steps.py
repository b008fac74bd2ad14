import re

import numpy as np
import pytest
from helpers import DTYPES, agrees, compile_strictly, integers, same

import explorer as ex
from explorer.backend import compiler
from explorer.backend.compiler import openmp_flags

X, W, B = integers(7, 5), integers(5, 11), integers(11)


def layer(x, w, b):
    return np.maximum(x @ w + b, 0)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


LAYER = ex.lower(layer, X, W, B)


def right(low):
    compile_strictly(low.c, "-c", "-std=c11")
    return agrees(layer, X, W, B, low=low)


def test_a_step_is_a_substitution_and_leaves_the_original_alone():
    split = right(LAYER.split("j", 4))
    i, j_o, j_i, k = split.nests[0].symbols
    assert split.nests[0].loops == ("i", "j_o", "j_i", "k") and LAYER.nests[0].loops == (
        "i",
        "j",
        "k",
    )
    assert split.nests[0].reads == (
        ("x", (i, k)),
        ("w", (k, 4 * j_o + j_i)),
        ("b", (4 * j_o + j_i,)),
    )
    assert "j → 4*j_o + j_i" in split["scheduled"].text
    assert "w[k, j]  ⇒  w[k, 4*j_o + j_i]" in split["scheduled"].text
    assert "substitution" in split["scheduled"].svg
    assert LAYER.script == "low" and "no step" in LAYER["scheduled"].notes


def test_tails():
    assert "if (4 * j_o + j_i < 11)" in right(LAYER.split("j", 4)).c
    peeled = right(LAYER.split("j", 4, tail="peel"))
    assert "if (" not in peeled.c and "j_i < 3" in peeled.c
    assert "if (" not in right(LAYER.split("j", 11)).c
    right(LAYER.split("k", 64, tail="peel"))
    right(LAYER.split("k", 2, tail="peel").reorder("k_i", "i", "k_o").reverse("k_o"))


@pytest.mark.parametrize("tail", ["guard", "peel"])
def test_symbolic_extents(tail):
    low = ex.lower(
        layer, *(ex.spec(shape, "float32") for shape in [("M", "K"), ("K", "N"), ("N",)])
    )
    low = low.split("j", 4, tail).split("k", 2, tail).reorder("k_o", "i", "j_o", "k_i", "j_i")
    low = low.vectorize("j_i").unroll("k_i").parallel("i").pack("w", "k_o")
    for m, k, n in [(7, 5, 11), (1, 2, 4), (2, 0, 3), (0, 1, 0)]:
        agrees(layer, integers(m, k), integers(k, n), integers(n), low=low)
    compile_strictly(low.c, "-c", *openmp_flags())


def test_the_accumulator_grows_to_fit_and_the_epilogue_runs_once():
    for order, size in (("ikj", 11), ("kij", 77), ("jik", 1)):
        cost = right(LAYER.reorder(*order)).cost()
        assert (cost.accumulator_bytes, cost.ops["maximum"]) == (4 * size, 77)


def test_a_second_run_of_reduction_loops_is_a_register_tile():
    low = right(
        LAYER.split("k", 2).tile("i", "j", 2, 4).reorder("k_o", "i_o", "j_o", "k_i", "i_i", "j_i")
    )
    assert re.findall(r"alloc \w+: (.*)", low["loops"].text) == [
        "float32[4, 3, 2, 4]",
        "float32[2, 4]",
    ]


def test_collapse_reverse_and_unroll():
    assert right(LAYER.collapse("i", "j")).nests[0].loops == ("i_j", "k")
    assert "w[k, 10 - j]" in right(LAYER.reverse("j"))["loops"].text
    unrolled = right(LAYER.unroll("k"))
    assert unrolled.c.count("acc +=") == 5 and "k++" not in unrolled.c


@pytest.mark.bulk
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("lanes", [4, 6])
def test_vectors_are_real_and_mean_what_scalars_do(dtype, lanes):
    def fn(a, b):
        wide = (a.astype("float32") / 3).astype("float64") + b[::-1]
        return (
            np.where(a > b, a * b + a, np.maximum(a, b)),
            np.minimum(a * a, b) if dtype == "bool" else -a - b,
            wide,
        )

    a, b = integers(12, dtype=dtype), integers(12, dtype=dtype, seed=1)
    a[:3] = (
        [np.nan, np.inf, -0.0]
        if a.dtype.kind == "f"
        else 1
        if dtype == "bool"
        else np.iinfo(dtype).max
    )
    low = ex.lower(fn, a, b)
    for nest in low.nests:
        low = low.split("i", lanes, nest=nest).vectorize("i_i", nest=nest)
    assert "vector_size" in agrees(fn, a, b, low=low).c
    compile_strictly(low.c, "-c", "-std=c11")


def test_a_vector_loop_need_not_be_innermost():
    assert "F32X8(acc[0]) += " in right(LAYER.split("j", 8, "peel").vectorize("j_i")).c


def test_threads_get_buffers_of_their_own():
    x = np.random.default_rng(0).standard_normal((64, 3000)).astype("float32")
    low = ex.lower(softmax, x).compute_at("exp0", "i").compute_at("max0", "i")
    threaded = low.parallel("i")
    assert threaded.c.index("#pragma omp parallel for") < threaded.c.index("= allocate(")
    same(threaded(x), softmax(x), rtol=1e-6)
    compile_strictly(threaded.c, "-c", *openmp_flags())


def test_without_openmp_a_parallel_loop_is_serial_with_a_note(monkeypatch, tmp_path):
    wrapper = tmp_path / "cc"
    real = compiler.find_compiler().command[0]
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *-fopenmp*) exit 1;; esac\nexec {real} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CC", str(wrapper))
    assert "no OpenMP" in right(LAYER.parallel("j"))["c"].notes


def test_pack_lays_a_panel_out_in_the_order_it_is_read():
    low = right(LAYER.split("j", 4).reorder("j_o", "i", "k", "j_i").pack("w", "j_o"))
    pack, nest = low.nests
    _, _, k, j_i = nest.symbols
    assert pack.shapes["w_packed"] == (5, 4) and ("w_packed", (k, j_i)) in nest.reads
    assert low.cost().copied == W.size


@pytest.mark.parametrize(
    "order", [("max0", "exp0", "sum0"), ("sum0", "exp0", "max0"), ("exp0", "max0")]
)
def test_softmax_runs_a_row_at_a_time(order):
    low = ex.lower(softmax, X)
    for producer in order:
        low = low.compute_at(producer, "i")
    agrees(softmax, X, low=low, rtol=1e-6)
    assert low.cost().temporary_bytes == 4 * (5 + 1 + 1) and low.cost().ops["exp"] == X.size


def test_splitting_the_loop_afterwards_resizes_the_buffer():
    def stencil(x):
        doubled = ex.name(x * 2, "doubled")
        return doubled[:-2] + doubled[2:]

    low = ex.lower(stencil, X).split("i", 2, nest="add0")
    assert (
        agrees(stencil, X, low=low.compute_at("doubled", "i_o")).cost().temporary_bytes == 4 * 4 * 5
    )
    later = ex.lower(stencil, X).compute_at("doubled", "j").split("j", 2)
    assert agrees(stencil, X, low=later).cost().temporary_bytes == 4 * 3 * 1
    strided = later.reorder("j_i", "j_o")  # Now one iteration reads every second column.
    assert agrees(stencil, X, low=strided).cost().temporary_bytes == 4 * 3 * 5


def test_materialize_and_inline_undo_each_other_and_keep_the_loops_schedule():
    stored = right(LAYER.split("k", 2).materialize("matmul0"))
    assert [(n.name, n.loops) for n in stored.nests] == [
        ("matmul0", ("i", "j", "k_o", "k_i")),
        ("maximum0", ("i", "j")),
    ]
    assert right(LAYER.materialize("add0")).cost().temporary_bytes == 4 * 77
    relu_first = ex.lower(lambda x, w: np.maximum(x, 0) @ w, X, W)
    assert (
        relu_first.inline("maximum0").cost().ops["maximum"] == 11 * relu_first.cost().ops["maximum"]
    )
    assert relu_first.inline("maximum0").materialize("maximum0").c == relu_first.c


def test_notes_describe_a_nest_as_it_is_placed():
    low = ex.lower(softmax, X).split("i", 4, nest="divide0").compute_at("exp0", "i_o")
    assert "i → 3 - i" in low.reverse("i", nest="exp0")["scheduled"].text
    assert (
        "no loop of maximum0 is vector"
        in LAYER.vectorize("j").collapse("i", "j")["scheduled"].notes
    )


def test_the_script_replays():
    low = (
        LAYER.tile("i", "j", 2, 4)
        .split("k", 2, tail="peel", nest="matmul0")
        .parallel("k_o", force=True)
    )
    assert (
        low.script == 'low.tile("i", "j", 2, 4).split("k", 2, tail="peel", nest="matmul0")'
        '.parallel("k_o", force=True)'
    )
    assert eval(low.script, {"low": LAYER}).c == low.c


SOFTMAX = ex.lower(softmax, ex.spec(("M", "N"), "float32"))


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda: LAYER.split("q", 2), "no loop 'q'.*\n.*maximum0 has i, j and k"),
        (lambda: LAYER.split("j", 2).reverse("j"), "has i, j_o, j_i and k"),
        (lambda: LAYER.pack(W, "i"), "takes names, not a ndarray"),
        (lambda: LAYER.split("j", 0), "whole number"),
        (lambda: LAYER.split("j", 2.5), "whole number"),
        (lambda: LAYER.split("j", 2, tail="cut"), "peel"),
        (lambda: LAYER.split("j", 2, nest="softmax"), "nests are maximum0"),
        (lambda: LAYER.reorder("j", "j"), "twice"),
        (lambda: LAYER.reorder(), "needs some loops"),
        (lambda: LAYER.collapse("i", "k"), "directly inside"),
        (lambda: LAYER.collapse("j", "k"), "accumulator"),
        (lambda: LAYER.vectorize("i").vectorize("j"), "two vector loops"),
        (lambda: LAYER.unroll("i").unroll("j").unroll("k"), "385 times"),
        (lambda: LAYER.pack("y", "i"), "x, w and b"),
        (lambda: LAYER.pack("b", "k"), "nothing inside"),
        (lambda: LAYER.pack("w", "i").pack("w", "j"), "packed already"),
        (lambda: LAYER.pack("w", "j").vectorize("j"), "inside the vector loop"),
        (lambda: LAYER.materialize("y"), "matmul0, add0 and maximum0"),
        (lambda: LAYER.compute_at("maximum0", "i"), "a result"),
        (lambda: SOFTMAX.split("j", 2), "Say which"),
        (lambda: SOFTMAX.unroll("j", nest="exp0"), "Split it first"),
        (lambda: SOFTMAX.collapse("i", "j", nest="exp0"), "symbolic"),
        (lambda: SOFTMAX.inline("sum0"), "compute_at"),
        (lambda: SOFTMAX.compute_at("exp0", "i", nest="sum0"), "around all of sum0 and divide0"),
    ],
)
def test_a_step_that_makes_no_sense_says_why(step, words):
    with pytest.raises(ex.IllegalSchedule, match=words) as caught:
        step()
    assert caught.value.witness is None
