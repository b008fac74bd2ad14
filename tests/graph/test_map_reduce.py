import numpy as np
import pytest
from helpers import agrees, integers, same

import explorer as ex

A = np.array([[1, 2, 3], [4, 5, 6]])
B = np.array([[1, -1], [0, 2], [-1, 1]])


def product(a, b, **options):
    reads = [(a, lambda i, j, k: (i, k)), (b, lambda i, j, k: (k, j))]
    loops = {"output": {"i": a.shape[0], "j": b.shape[1]}, "reduce": {"k": a.shape[1]}}
    return ex.map_reduce(lambda acc, x, y: acc + x * y, 0, reads=reads, **loops, **options)


def gives(expected, fn, *arrays):
    """Both the plain definition and every stage give the expected value."""
    same(fn(*arrays), expected)
    return agrees(fn, *arrays)


def test_a_product_with_an_epilogue():
    gives([[-2, 6], [-2, 12]], product, A, B)

    def layer(a, b, bias):
        return product(
            a, b, post=lambda acc, c: np.maximum(acc + c, 0), post_reads=[(bias, lambda i, j: (j,))]
        )

    gives([[1, 0], [1, 5]], layer, A, B, np.array([3, -7]))


def test_the_epilogue_is_indexed_by_write_coordinates():
    def fn(a, b, c):
        write = {"write": lambda i, j, k: (j, 1 - i), "shape": (3, 2)}
        return product(
            a, b, **write, post=lambda acc, c: acc / 2 + c, post_reads=[(c, lambda r, s: (r, s))]
        )

    b, c = integers(3, 3, dtype="int64"), integers(3, 2, dtype="int64")
    gives((A @ b).T[:, ::-1] / 2 + c, fn, A, b, c)


def test_a_write_map_may_change_the_rank():
    gives(
        (A @ B).ravel(),
        lambda a, b: product(a, b, write=lambda i, j: (2 * i + j,), shape=(4,)),
        A,
        B,
    )


def test_the_fold_is_a_left_fold_in_row_major_order_that_uses_init_once():
    def digits(a):
        reads = [(a, lambda r, c: (r, c))]
        return ex.map_reduce(
            lambda acc, x: 10 * acc + x, 9, reads=reads, output={}, reduce={"r": 2, "c": 3}
        )

    assert gives(9123456, digits, A).nests[0].loops == ("r", "c")


def test_with_no_reduction_the_combiner_runs_once_and_with_an_empty_one_never():
    def once(a):
        return ex.map_reduce(
            np.subtract, 10, reads=[(a, lambda i: (0, (i - 1) % 3))], output={"i": 3}
        )

    def never(a):
        return product(a[:, :0], a[:0], post=lambda acc: acc + 7)

    gives([7, 9, 8], once, A)
    gives(np.full((2, 3), 7), never, A)


@pytest.mark.parametrize(
    ("init", "dtype", "expected"),
    [
        (0, None, "int8"),
        (0.5, None, "float64"),
        (np.int16(0), None, "int16"),
        (0, "int64", "int64"),
    ],
)
def test_the_accumulators_dtype(init, dtype, expected):
    def fn(x):
        return ex.map_reduce(
            np.add, init, reads=[(x, lambda k: (k,))], output={}, reduce={"k": 2}, dtype=dtype
        )

    x = np.array([100, 100], "int8")
    gives(x.sum(dtype=expected, initial=init), fn, x)


def test_traced_numbers_and_symbolic_extents_inside_the_functions():
    def fn(x, start):
        rows, columns = x.shape
        return ex.map_reduce(
            lambda acc, v: np.where(v > start, acc + v, acc),
            start,
            reads=[(x, lambda i, k: (rows - 1 - i, k))],
            output={"i": rows},
            reduce={"k": columns},
            post=lambda acc: start * acc + columns,
        )

    low = ex.lower(fn, ex.spec(("M", "N"), "float32"), np.float32(1))
    x, start = integers(3, 5), np.float32(2)
    same(low(x, start), 2 * (2 + np.where(x > 2, x, 0).sum(1)[::-1]) + 5)
    assert low.check().ok


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"write": lambda i, j, k: (i, k)}, "depends on the reduction loop k"),
        (
            {"write": lambda i, j, k: (i, 0)},
            r"\(i=0, j=0\) and \(i=0, j=1\) both write cell \[0, 0\]",
        ),
        (
            {"write": lambda i, j, k: (i, 2 * j), "shape": (2, 3)},
            r"no iteration writes cell \[0, 1\]",
        ),
        ({"write": lambda i, j, k: (i, j + 1)}, r"\(i=0, j=1, k=0\).*result\[0, 2\]"),
        ({"write": lambda i, j, k: (i,)}, "one subscript for each axis"),
        ({"write": lambda i: (i,)}, "must be a function of the loops"),
        ({"post": lambda acc, x: acc, "post_reads": [(B, lambda i, j: (i, j + 1))]}, r"\(i=0, j=1"),
        ({"post": lambda acc, x: acc}, "one element for each of post_reads"),
    ],
)
def test_bad_maps_are_refused_with_an_iteration(options, words):
    with pytest.raises(ex.ShapeError, match=words):
        ex.lower(lambda a, b: product(a, b, **options), A, B)
    with pytest.raises(ex.ShapeError):
        product(A, B, **options)


@pytest.mark.parametrize(
    ("example", "index_map", "words"),
    [
        (A, lambda i, k: (i, k - 1), r"\(i=0, k=0\), a\[i, k - 1\] is a\[0, -1\]"),
        (A, lambda i, k: (k, i), r"\(i=0, k=2\), a\[k, i\] is a\[2, 0\], outside shape \(2, 3\)"),
        (ex.spec(("M", 3), "int64"), lambda i, k: (2 * i, k), r"\(M=2, i=1, k=0\)"),
        (A, lambda i, k: (i, i * k), "literal integer"),
        (A, lambda i, k: (i, k / 2), "literal integer"),
    ],
)
def test_a_read_must_stay_inside_its_tensor(example, index_map, words):
    def fn(a):
        return ex.map_reduce(
            np.add, 0, reads=[(a, index_map)], output={"i": a.shape[0]}, reduce={"k": 3}
        )

    with pytest.raises(ex.ExplorerError, match=words):
        ex.lower(fn, example)


def test_generate():
    gives(
        [[0, 0.5, 1], [10, 10.5, 11]],
        lambda: ex.generate((2, 3), lambda i, j: 10 * i + j / 2, "float64"),
    )
    gives(A.T * [0, 1], lambda a: ex.generate((3, 2), lambda i, j: a[j, i] * j, "int64"), A)
    gives(np.int8(5), lambda: ex.generate((), lambda: 5, "int8"))
    agrees(lambda: ex.generate((5,), lambda i: (i - 2) // 2 + (i - 3) % -2, "int32"), fold=False)
    with pytest.raises(ex.ShapeError, match=r"\(i=2\)"):
        ex.lower(lambda a: ex.generate((3,), lambda i: a[i, 0], "int64"), A)


def test_a_map_whose_parameters_are_the_loops_in_another_order_is_refused():
    with pytest.raises(ex.ShapeError, match="lambda i, j"):
        ex.map_reduce(np.add, 0, reads=[(B, lambda j, i: (i, j))], output={"i": 2}, reduce={"j": 2})


def test_pythons_max_on_plain_arrays_gets_the_same_advice_as_when_traced():
    with pytest.raises(ex.UnsupportedError, match=r"np\.maximum"):
        ex.map_reduce(lambda a, x: max(a, x), 0, reads=[(A, lambda i: (i, 0))], output={"i": 2})
