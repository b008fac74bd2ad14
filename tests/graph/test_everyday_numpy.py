import collections

import numpy as np
import pytest
from helpers import agrees, compile_strictly, integers, same
from numpy.lib.stride_tricks import sliding_window_view

import explorer as ex

X = integers(2, 3, 4)
TABLE = integers(5, 4)

EXACT = """
    x.sum(), x.sum(1), np.sum(x, (0, 2), keepdims=True), x.sum(axis=()), x.sum(0, initial=5)
    x[0].prod(0), x.max(-1), np.amin(x, 1, initial=-1), x.any(1), np.all(x, keepdims=True)
    x.astype('int8').sum(1), abs(x * 50).astype('uint8').sum(dtype='uint8')
    (x > 0).sum(), (x > 0).max(0)
    x.mean(-1), x.astype('int16').mean(0), x.var(-1), np.ptp(x, 0), np.count_nonzero(x, 1)
    np.add.reduce(x), np.maximum.reduce(x, axis=2)
    np.add.accumulate(x, 1), np.add.outer(x[0, 0], x[1])
    x @ TABLE.T, x @ x[0, 0], x[0, 0] @ x.mT, x[0, 0] @ x[1, 1], x[:, None] @ x.mT, TABLE @ x[0].T
    np.dot(x, x.mT), x[0].dot(TABLE.T), np.dot(x, 2), np.inner(x, x), np.outer(x[0], x[1, 0])
    np.tensordot(x, x[0]), np.tensordot(x, x, ([0, 2], [0, 2])), np.tensordot(x[0], x[1], 0)
    (x.astype('int8') * 50) @ x.mT.astype('int8'), (x > 0) @ (x.mT > 1)
    np.trace(x), x.trace(1, 1, 2), x.diagonal(-1, 2, 0), np.diagonal(x, 9), np.diag(x[0, 0], -1)
    np.einsum('bij,bkj->bik', x, x), np.einsum('bii->bi', x[..., :3]), np.einsum('iij', x[:, :2])
    np.einsum('...j,...j', x, x[0]), np.einsum('i...->...i', x), np.einsum('ba', x[0])
    np.einsum('ij,kj,kl->il', x[0], x[1], x[0], optimize=True), np.einsum('ij,ij->', x[0], x[0, :1])
    x.T, x.transpose(1, 2, 0), np.swapaxes(x, 0, -1), np.moveaxis(x, [0, 1], [-1, 0])
    x.reshape(4, 6), x.reshape(-1, 2).T.reshape(3, 8).T.ravel()
    x.flatten(), x[:1, :1, :1].reshape(())
    x[:1].squeeze(), np.squeeze(x[:, :1], 1), np.expand_dims(x, (0, -1)), x.copy(), np.copy(x.T)
    x[1], x[-1, ::-1, 1::2], x[..., None, 3:0:-2], x[:, 5:], x[0, 1, 2], x[:, -9:9], x[()]
    x[[1, 0]], x[:, [0, -1], [1, 2]], x[[0], :, [[1], [2]]]
    x[0, :, [1, 2]], x[:, []], x[..., np.array(2)]
    np.take(x, [5, -1]), x.take([[0, 1]], axis=2)
    np.take(x, [-5, 9], 1, mode='wrap'), np.take(x, [-5, 9], 1, mode='clip')
    np.take_along_axis(x, np.array([[[2, 0]]]), 2), ex.constant(TABLE)[(x > 0).astype('uint8')]
    np.flip(x), np.flip(x, 1), np.fliplr(x), np.roll(x, 5), np.roll(x, (1, -6), (0, 2))
    np.tile(x, 2), np.tile(x[0], (2, 1, 2)), np.repeat(x, 2, 1)
    x.repeat(2), np.repeat(x, [2, 0, 1], 1)
    np.broadcast_to(x[:, :1], (2, 2, 5, 4)), sliding_window_view(x, (2, 3), (1, 2))
    sliding_window_view(x[0, 0], 2),
    np.zeros_like(x), np.ones_like(x, dtype=int), np.full_like(x, 7, shape=(2,))
    np.full_like(x, x[0, 0]), np.zeros(3, like=x)
    np.pad(x, 1), np.pad(x, (0, 2), constant_values=9)
    np.pad(x[0], ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4))),
    np.pad(x, 5, 'edge'), np.pad(x, (7, 1), 'reflect'), np.pad(x, 5, 'wrap')
    np.pad(x, 6, 'symmetric'), np.pad(x[:0], 1)
    np.concatenate([x, x[:, :0], x[:, 1:] > 0], 1), np.concatenate([x, TABLE], None)
    np.stack([x, -x], -1), np.stack(list(x))
    np.vstack([x[0], x[1, 0]]), np.hstack([x[0], x[1]]), *np.split(x, 2, -1), *np.split(x, [1], 1)
    np.cumsum(x), x.cumsum(1), np.cumsum(x > 0, 0), np.diff(x, 2)
    np.tril(x), np.triu(x, 1), np.round(x / 2)
    np.sum(x, 1, None, None, True), np.max(x, 1, None, True), x.var(2, None, None, 2), x.conj().real
    np.add(x, x, dtype='f8'), np.linalg.norm(x, 1, 0), np.linalg.norm(x, np.inf, 1), x[0].cumprod(1)
    x[:, [True, False, True]], x[..., TABLE[:3] > 0], np.atleast_2d(x[0, 0]), np.append(x, 1)
    np.column_stack([x[0, 0], x[1].T]), np.nan_to_num(x / abs(x)), x.clip(max=1)
    ex.name(2.0, 'c') * x, (x > 0).argmax(-1)
    x.argmax(), np.argmin(x, 1), x.argmax(0, keepdims=True), x.argmin(keepdims=True)
    sum(x), abs(-x), +x, x * len(x) + x.size + x.ndim
    x + [1, 2, 3, 4], divmod(x, 3)[1], x.astype(np.result_type(x, 1.0))
"""


@pytest.mark.bulk
@pytest.mark.parametrize("expressions", [line.strip() for line in EXACT.strip().splitlines()])
def test_every_stage_is_identical_to_numpy(expressions):
    scope = {"np": np, "ex": ex, "TABLE": TABLE, "sliding_window_view": sliding_window_view}
    compile_strictly(agrees(eval(f"lambda x: ({expressions})", scope), X).c, "-c", "-std=c11")


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(q, k, v):
    return softmax(q @ np.swapaxes(k, -1, -2) / np.sqrt(q.shape[-1])) @ v


def layernorm(x, gain, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + bias


def mlp(x, w1, b1, w2, b2):
    return np.tanh(x @ w1 + b1) @ w2 + b2


def moments(x):
    return (
        x.std(0),
        np.var(x, ddof=1),
        x.std((0, 1), ddof=2, keepdims=True),
        np.linalg.norm(x, axis=1),
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("fn", "shapes"),
    [
        (softmax, [(5, 7)]),
        (attention, [(2, 3, 4), (2, 5, 4), (2, 5, 3)]),
        (layernorm, [(3, 7), (7,), (7,)]),
        (mlp, [(3, 5), (5, 7), (7,), (7, 2), (2,)]),
        (moments, [(3, 5)]),
    ],
)
def test_models(fn, shapes, dtype):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape).astype(dtype) for shape in shapes]
    assert agrees(fn, *arrays, rtol=32 * np.finfo(dtype).eps).check().ok


@pytest.mark.bulk
@pytest.mark.parametrize("name", list(ex.examples))
def test_gallery(name):
    assert ex.examples[name].check().ok
    compile_strictly(ex.examples[name].c, "-c", "-std=c11", "-pedantic")


def test_an_empty_reduction_gives_zeros_not_whatever_was_in_memory():
    a, b = np.zeros((4, 0)), np.zeros((0, 4))
    same(agrees(np.matmul, a, b)(a, b), np.zeros((4, 4)))


def test_classic_indexing_cases():
    x = np.array([1, 2, 3, 4, 5])
    same(agrees(lambda x, i: x[i], x, np.array([-1, -3, 0]))(x, [-1, -3, 0]), [5, 3, 1])
    add = ex.lower(lambda x, i, u: ex.scatter_along(x, i, u, 0, "add"), [2, 2, 2], [0, 0], [3, 11])
    same(add([2, 2, 2], [0, 0], [3, 11]), [16, 2, 2])
    same(ex.lower(lambda x: x + x[::-1], x[:4])(x[:4]), [5, 5, 5, 5])
    scaled = ex.lower(lambda a, c: np.concatenate([a[:1], a[1] * c[1:]]), x[:3], x[:3])
    same(scaled([0, 2, 0], [0, 3, 5]), [0, 6, 10])


def test_results_come_back_as_the_function_returns_them():
    pair = collections.namedtuple("pair", "total same")
    low = ex.lower(lambda x: pair(x.sum(), x), X)
    total, copy = result = low(X)
    assert type(result) is pair and type(total) is np.float32
    assert not np.shares_memory(copy, X)
    agrees(lambda x: [x + 1] * 2, X)
    agrees(lambda x: (x,), X)
    agrees(lambda: np.arange(3))


def test_updating_an_array_that_nothing_else_sees():
    def normalise(x):
        y = x * 2
        alias = y
        y -= y.max(axis=0)
        y += np.ones(4, "float64")
        total = y.sum()
        kept = total
        total += 1
        return alias, total, kept

    agrees(normalise, X)


def test_a_python_number_as_an_argument_stays_weak():
    low = agrees(lambda x, scale, n: x * (scale / 2) + n, X, 0.5, 3)
    same(low(X, 4, 1), X * 2 + 1)
    assert low.check().ok
    narrow = ex.lower(lambda x, n: x + n, np.zeros(2, "int8"), 3)
    with pytest.raises(ex.ExplorerError, match="300, but that does not fit in int8"):
        narrow(np.zeros(2, "int8"), 300)


def test_python_numbers_follow_pythons_rules():
    def fn(x, flag, n):
        return (
            x * (1 - flag),
            x * (flag + flag),
            x * ((n > 1) + (n > 2)),
            x * n**-1,
            x / (n * n + 1),
        )

    assert agrees(fn, X, True, 4).check().ok


def test_closed_over_arrays_are_snapshots_with_the_learners_name():
    weights = integers(4)
    low, expected = ex.lower(lambda x: x * weights + weights, X), X * weights + weights
    weights += 1
    same(low(X), expected)
    assert low.c.count("static const float weights[4]") == 1


def test_a_very_large_constant_is_a_parameter():
    table = integers(300, 300)
    low = ex.lower(lambda x: table @ x, table[0])
    same(low(table[1]), table @ table[1])
    assert "const float *restrict table" in low.c and len(low.c) < 2000


def test_values_and_loops_have_deterministic_names():
    def fn(x, w):
        return np.exp(ex.name(np.exp(x @ w), "scores")).sum(1), np.einsum("ab,bc->ca", x, w)

    nests = ex.lower(fn, X[0], X[0].T, fuse=False).nests
    assert [(nest.name, "".join(nest.loops)) for nest in nests] == [
        ("matmul0", "ijk"),
        ("scores", "ij"),
        ("exp1", "ij"),
        ("sum0", "ij"),
        ("einsum0", "cab"),
    ]
    i, j, k = nests[0].symbols
    assert nests[0].reads == (("x", (i, k)), ("w", (k, j)))
    assert nests[0].writes == (("matmul0", (i, j)),)
    assert r"\mapsto \mathit{w}[\mathit{k}, \mathit{j}]" in nests[0]._repr_latex_()
