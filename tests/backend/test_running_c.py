import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import agrees, compile_strictly, integers, same

import explorer as ex

X = integers(3, 4)
GOLDEN = Path(__file__).parent / "golden"


def layer(x, w, b):
    return np.maximum(x @ w + b, 0)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize(
    ("fn", "shapes"), [(layer, [(4, 3), (3, 5), (5,)]), (softmax, [("rows", 8)])]
)
def test_golden_listing(fn, shapes):
    low = ex.lower(fn, *(ex.spec(shape, "float32") for shape in shapes))
    assert low.c == (GOLDEN / f"{fn.__name__}.c").read_text()


def test_a_person_can_call_the_c_from_c(tmp_path):
    low = ex.lower(layer, *(ex.spec(shape, "float32") for shape in [(2, 3), (3, 2), (2,)]))
    main = """
        #include <stdio.h>
        int main(void) {
            float x[] = {1, 2, 3, 4, 5, 6}, w[] = {1, -1, 0, 2, -1, 1}, b[] = {3, -7}, y[4];
            layer_kernel(x, w, b, y);
            printf("%g %g %g %g", y[0], y[1], y[2], y[3]);
        }
    """
    compile_strictly(low.c + main, output=tmp_path / "main")
    assert subprocess.check_output(tmp_path / "main", text=True) == "1 0 1 5"


def unaligned(array):
    moved = np.frombuffer(bytearray(array.nbytes + 1), array.dtype, offset=1).reshape(array.shape)
    moved[...] = array
    return moved


@pytest.mark.parametrize(
    "disguise",
    [
        lambda x: np.repeat(x, 2, 1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        np.asfortranarray,
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        lambda x: x.astype(">f4"),
        unaligned,
        np.ndarray.tolist,
    ],
)
def test_arguments_in_any_layout(disguise):
    given = disguise(X.copy())
    for low in (ex.lower(lambda x: x.cumsum(1), X), ex.lower(lambda x: x.cumsum(1), given)):
        for run in (low, *(stage.run for stage in low.stages)):
            assert run(given).tolist() == X.cumsum(1).tolist()
    assert np.array_equal(given, X)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ((), "takes 1 argument, not 0"),
        ((X.T.astype("int8"),), r"shape \(4, 3\), but .* \(3, 4\)"),
        ((X[0].astype("int8"),), r"shape \(4,\)"),
        ((X,), "dtype float32, but was lowered for int8"),
        (((X + 0.5).tolist(),), "dtype float64"),
        (([[300] * 4] * 3,), "dtype int64"),
        ((None,), "dtype object"),
    ],
)
def test_wrong_arguments_never_reach_c(arrays, words):
    with pytest.raises(ex.ShapeError, match=words):
        ex.lower(lambda x: -x, X.astype("int8"))(*arrays)


def test_examples_are_snapshots():
    index = np.array([0, 1])
    low = ex.lower(lambda x, i: x[i], X, index)
    index[0] = 99
    same(low(*low.arguments), X[:2])


def test_large_temporaries_are_not_on_the_stack():
    x = np.ones((3000, 2000), "float32")
    same(ex.lower(softmax, x)(x), np.full_like(x, 1 / 2000))


def test_a_run_past_the_memory_limit_is_refused_but_can_be_shown():
    low = ex.lower(lambda x: np.outer(x, x), ex.spec((10**6,), "float32"))
    assert "1000000" in low.c and low["loops"].svg
    with pytest.raises(ex.UnsupportedError, match="limit is 8 GiB"):
        low(np.zeros(10**6, "float32"))


NAMES = [
    *("int", "for", "exp", "expf", "α", "<b>&", "i", "acc", "NAN", "int64_t", "free", "status"),
    *(
        "*/ x /*",
        "a\\",
        "??/",
        "$x$",
        "_",
        "__LINE__",
        "1st",
        "maximum_f32",
        "名前",
        "linux",
        "a b",
    ),
    *("{0}", '"', "\\N", "%1", "x_base", "M_PI", "done", "result", "fault", "x]]>"),
]


@pytest.mark.bulk
@pytest.mark.parametrize("name", NAMES)
def test_the_learners_names_stay_text(name):
    def fn(x, index):
        e = ex.name(np.exp(np.maximum(x[index], 0)), name)
        reads = [(e, lambda r, c: (r, c))]
        rows = {name: e.shape[0]}
        return ex.map_reduce(np.add, 0, reads=reads, output=rows, reduce={"c": 4}), e.max(), x

    fn.__name__ = name
    low = ex.lower(fn, X, ex.spec((name,), "int64"))
    index = np.array([2, 0])
    same(low(X, index), fn(X, index), rtol=1e-6)
    compile_strictly(low.c, "-c")
    compile_strictly(low.c, "-c", "-std=c11")


def test_parameters_named_like_c_or_like_loops():
    def main(int, k, α, exp):
        return np.exp(int @ k) * α + exp

    low = agrees(main, X, X.T, X[0, :3], X[1, :3], rtol=1e-6)
    assert "const float *restrict k," in low.c and "alpha" in low.c
    compile_strictly(low.c, "-c")


def python(code, **environment):
    env = os.environ | environment
    return subprocess.Popen(
        [sys.executable, "-c", code], env=env, stdout=subprocess.PIPE, text=True
    )


def test_many_processes_share_one_cache_and_write_the_same_text(tmp_path):
    code = """
import explorer as ex
for name in ("attention", "conv", "scatter"):
    low = ex.examples[name]
    print(low(*low.arguments).tolist())
    for stage in low.stages:
        print(stage.text, stage.notes, stage.diagram.source)
"""
    workers = [python(code, EXPLORER_CACHE=str(tmp_path), PYTHONHASHSEED=str(n)) for n in range(3)]
    outputs = {worker.communicate()[0] for worker in workers}
    assert [worker.returncode for worker in workers] == [0, 0, 0] and len(outputs) == 1
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".sha256"] * 3 + [".so"] * 3

    for library in tmp_path.iterdir():
        library.write_bytes(b"damaged")
    assert python(code, EXPLORER_CACHE=str(tmp_path)).communicate()[0] in outputs


def test_a_cache_that_cannot_be_made_is_no_obstacle(monkeypatch):
    monkeypatch.setenv("EXPLORER_CACHE", os.devnull + "/cache")
    agrees(lambda x: x * 7919, X)


def test_without_a_compiler_everything_but_running_c_works(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    low = ex.lower(lambda x: x * 7907, X)
    assert "7907" in low.c and low["c"].svg
    same(low["flat"].run(X), X * 7907)
    with pytest.raises(ex.CompileError, match="apt install gcc"):
        low(X)
    last = low.check().rows[-1]
    assert last.status == "not run" and "no-such-compiler" in last.detail


def test_importing_loads_no_widgets_and_no_scipy():
    code = "import explorer, sys; print({'ipywidgets', 'scipy', 'islpy'} & set(sys.modules))"
    assert python(code).communicate()[0].strip() == "set()"
