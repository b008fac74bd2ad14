import itertools

import numpy as np
import pytest
import scipy.signal
from helpers import agrees, integers, same

import explorer as ex

GRID = np.arange(16).reshape(4, 4)


def test_worked_cases():
    same(agrees(lambda x: ex.pool(x, "max", (2, 2)), GRID)(GRID), [[5, 7], [13, 15]])
    ones = np.ones((1, 1, 3, 3), int)
    conv = agrees(lambda x: ex.conv(x[None, None], ones, padding=0), GRID)
    same(conv(GRID)[0, 0], [[45, 54], [81, 90]])
    assert len(conv.nests[0].loops) == 7

    source, index = np.array([[10, 11, 12], [20, 21, 22]]), np.array([[2, 0], [1, 1]])
    gather = agrees(lambda x, i: ex.gather_along(x, i, 1), source, index)
    same(gather(source, index), [[12, 10], [21, 21]])
    same(ex.gather_along(source, index[:1], 1), [[12, 10]])
    scatter = agrees(lambda x, i: ex.scatter_along(x, i, [[10, 20], [30, 40]], 1), source, index)
    same(scatter(source, index), [[20, 11, 10], [20, 40, 22]])


@pytest.mark.parametrize(("axes", "groups"), [(1, 1), (2, 2), (3, 2)])
def test_conv_against_scipy(axes, groups):
    x, w = integers(2, 4, *[5, 4, 3][:axes]), integers(6, 4 // groups, *[2] * axes)
    stride, padding, dilation = [2, 1, 1][:axes], [(1, 2), (0, 1), (0, 0)][:axes], [1, 2, 1][:axes]
    padded = np.pad(x, [(0, 0), (0, 0), *padding])
    dilated = np.zeros((*w.shape[:2], *(gap + 1 for gap in dilation)), "float32")
    dilated[(..., *(slice(None, None, gap) for gap in dilation))] = w
    images = [np.split(image, groups) for image in padded]
    full = [
        [
            scipy.signal.correlate(image[f * groups // 6], dilated[f], "valid", "direct")[0]
            for f in range(6)
        ]
        for image in images
    ]
    expected = np.array(full)[(..., *(slice(None, None, step) for step in stride))]
    low = agrees(lambda x, w: ex.conv(x, w, stride, padding, dilation, groups), x, w)
    same(low(x, w), expected)


@pytest.mark.parametrize("dtype", ["float32", "int8", "bool"])
@pytest.mark.parametrize("kind", ["max", "sum", "mean"])
def test_pool_never_counts_its_padding(kind, dtype):
    x = (integers(2, 5, 4) - 5 * (dtype != "bool")).astype(dtype)
    windows = itertools.product(x, range(-1, 4, 2), range(-1, 4))
    cells = [
        getattr(np, kind)(image[max(r, 0) : r + 3, max(c, 0) : c + 2]) for image, r, c in windows
    ]
    low = agrees(lambda x: ex.pool(x, kind, (3, 2), (2, 1), 1), x)
    same(low(x), np.reshape(cells, (2, 3, 5)))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, i: x[:, i],
        lambda x, i: np.take(x, i, 1)[:, :1, :1],
        lambda x, i: np.take_along_axis(x[:2], i, 1),
        lambda x, i: ex.gather_along(x, i, 1),
        lambda x, i: ex.scatter_along(x, i, x, 1, "add"),
        lambda x, i: (x[:, i], x)[1],
    ],
)
@pytest.mark.parametrize(
    ("dtype", "bad"), [("int64", 4), ("int8", -5), ("int64", -(2**63)), ("uint32", 2**32 - 1)]
)
def test_an_index_out_of_range_is_named_by_every_stage(fn, dtype, bad):
    low = agrees(fn, GRID, np.array([[3, 0], [1, 1]], dtype))
    for stage in low.stages:
        with pytest.raises(
            ex.OutOfBounds, match=rf"position \[1, 0\] is {bad}, .* axis 1 of extent 4"
        ):
            stage.run(GRID, np.array([[3, 0], [bad, bad]], dtype))


def test_a_huge_unsigned_index_does_not_pass_for_a_negative_one():
    index = np.array([2**64 - 1], "uint64")
    with pytest.raises(IndexError, match=str(2**64 - 1)):
        ex.lower(lambda x, i: x[i], GRID, index)(GRID, index)


def test_an_empty_input_is_never_read():
    low = agrees(lambda a, b: np.concatenate([a, b, a]), GRID[:0], GRID)
    assert [name for nest in low.nests for name, _ in nest.reads] in (["b"], [])
    assert ex.lower(lambda a: np.pad(a, 1), GRID[:0]).nests[0].reads == ()


def test_concatenate_reads_every_input_and_selects():
    low = ex.examples.concatenate
    assert len(low.nests[0].reads) == 3
    assert low["structured"].text.count("select(") == 2
