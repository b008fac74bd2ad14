import numpy as np
import pytest
import scipy.sparse
from helpers import compile_strictly, same
from sanitized import run_sanitized
from test_sparse_programs import matches

import explorer as ex
from explorer.api.lowering import compilation_of
from explorer.loops.ir import If, Prefetch, Store, While, buffers_used, statements


def dense(seed, *shape):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype("float32")


def matrix(seed, format="csr", shape=(5, 7)):
    kept = np.random.default_rng(seed + 100).random(shape) < 0.6
    kept[seed % shape[0]] = False
    return ex.sparse(dense(seed, *shape) * kept, format)


def found(low, kind):
    return [s for s in statements(compilation_of(low).loops.body) if isinstance(s, kind)]


def sddmm(s, u, v):
    return s * (u @ v.T)


@pytest.mark.parametrize(("format", "out"), [("csr", "csr"), ("csr", None), ("dcsr", "csc")])
@pytest.mark.parametrize(
    "text", ["a - b", "a * b", "a + b - c", "(a + b) * c", "a + 1", "(a + b).sum(0)[None]"]
)
def test_a_branchless_merge(text, format, out):
    fn, arrays = eval(f"lambda a, b, c: {text}"), [matrix(n, format) for n in range(3)]
    plain = ex.lower(fn, *arrays, out_format=out)
    low = plain.branchless(plain.lattices[-1].loop, nest=plain.lattices[-1].nest)
    matches(fn, low, arrays)
    assert [x.loops for x in low.lattices] == [x.loops for x in plain.lattices]


def test_a_branchless_union_has_no_branch_and_keeps_absent_values_out():
    a, b = (ex.sparse(row, "compressed") for row in ([np.nan, 0, 1, 0], [0, np.inf, 2, 3]))
    low = ex.lower(np.add, a, b).branchless("i")
    (merge,) = found(low, While)
    assert not any(isinstance(s, If) for s in statements(merge.body))
    same(low(a, b), [np.nan, np.inf, 3, 3])


@pytest.mark.parametrize("step", ["branchless", "prefetch"])
def test_a_dense_loop_is_refused(step):
    with pytest.raises(ex.IllegalSchedule, match="i does not walk stored entries"):
        getattr(ex.lower(np.negative, matrix(0)), step)("i")


@pytest.mark.parametrize("format", ["csr", "csc", "dcsr"])
@pytest.mark.parametrize("columns", [3, 32, 37, 300, "K"])
def test_an_optimized_product(format, columns):
    a, x = matrix(1, format), dense(2, 7, 21 if columns == "K" else columns)
    low = ex.lower(np.matmul, a, ex.spec((7, columns), "float32")).optimize()
    assert "vectorize" in low.script
    same(low(a, x), a.to_dense() @ x)
    same(low["flat"].run(a, x), a.to_dense() @ x)


def test_the_output_row_stays_in_registers():
    a, x = matrix(1), dense(2, 7, 8)
    low = ex.lower(np.matmul, a, x).split("j", 4).unroll("j_o").vectorize("j_i")
    (step,) = (
        s
        for s in found(matches(np.matmul, low, [a, x]), Store)
        if "_values" in " ".join(buffers_used(s))
    )
    assert compilation_of(low).loops.buffers[step.cell.tensor].role == "accumulator"


@pytest.mark.parametrize("out", [None, "csr"])
@pytest.mark.parametrize("depth", [16, 37])
def test_lanes_at_each_entry(depth, out):
    arrays = [matrix(1), dense(2, 5, depth), dense(3, 7, depth)]
    low = ex.lower(sddmm, *arrays, out_format=out).optimize()
    assert "reduce_by" in low.script
    matches(sddmm, low, arrays)


def test_a_prefetch_stays_inside_its_arrays(tmp_path):
    cases = []
    for format in ("csr", "dcsr"):
        product = [matrix(1, format), dense(2, 7, 21)]
        sampled = [matrix(1, format), dense(2, 5, 21), dense(3, 7, 21)]
        tiled = ex.lower(np.matmul, *product).split("j", 8).reorder("j_o", "k").prefetch("k", 2)
        lanes = ex.lower(sddmm, *sampled).reduce_by("unit", vector=4).prefetch("j", 2)
        for fn, low, arrays in ((np.matmul, tiled, product), (sddmm, lanes, sampled)):
            assert found(matches(fn, low, arrays), Prefetch) and "prefetch" in low["loops"].svg
            compile_strictly(low.c, "-c", "-std=c11")
            cases.append((low, arrays))
    run = run_sanitized(cases, tmp_path)
    assert run.returncode == 0, run.stderr


def test_a_scipy_argument_is_read_afresh_and_never_overwritten():
    a = scipy.sparse.csr_array(np.eye(3)[::-1] * [1.0, 2, 3])
    kept, x = ex.sparse(a), np.arange(3.0)
    low = ex.lower(lambda a, x: a @ np.ones(3) + x, a, x, donate=1)
    same(low(a, a.data), [6.0, 4, 2])
    same(a.data, [3.0, 2, 1])
    a.data[0] = 7
    same(low(a, x), [7.0, 3, 3])
    same(kept.values, [3.0, 2, 1])


def test_coordinates_past_32_bits():
    v = scipy.sparse.csr_array(([1.0, 2.0], ([0, 0], [5, 2**31 + 5])), (1, 2**32))
    for example in (v, ex.spec((1, "N"), "float64", "csr")):
        doubled = ex.lower(lambda a: a + a, example, out_format="csr")(v)
        assert (doubled.crd[1].tolist(), doubled.values.tolist()) == ([5, 2**31 + 5], [2, 4])
