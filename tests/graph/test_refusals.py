"""What cannot be traced is refused with the learner's line and a remedy."""

import math

import numpy as np
import pytest
import scipy.special
from helpers import agrees, integers

import explorer as ex
from explorer import limits

X = integers(3, 4)
PLAIN = np.arange(5)


def branch(x):
    if x.sum() > 0:
        return x


def add_to_plain(x):
    PLAIN[:4] += x[0].astype(int)


Unsupported, Shape = ex.UnsupportedError, ex.ShapeError
CASES = [
    (branch, Unsupported, "In place of None"),
    (add_to_plain, Unsupported, "Pass it as an argument"),
    (lambda x: np.add.at(PLAIN, x.astype(int), 1), Unsupported, "Pass it as an argument"),
    (lambda x: max(x, 0), Shape, "np.where"),
    (lambda x: math.sqrt(x), Shape, "np.sqrt"),
    (lambda x: x[x > 0], Unsupported, "apply the mask after the call"),
    (lambda x: x[x > 0].cumsum(), Unsupported, "Reduce it"),
    (lambda x: np.where(x > 0)[0], Unsupported, "x[mask]"),
    (lambda x: np.sort(x), Unsupported, "np.sort cannot be traced"),
    (lambda x: np.linalg.inv(x), Unsupported, "inv cannot be traced"),
    (lambda x: np.gcd(x, x), Unsupported, "np.gcd cannot be traced"),
    (lambda x: x.tolist(), Unsupported, "tolist cannot be traced"),
    (lambda x: x.sum(order="C"), Unsupported, "'order'"),
    (lambda x: np.add(x, x, where=x > 0), Unsupported, "np.where"),
    (lambda x: x.astype("float16"), Unsupported, "float16"),
    (lambda x: x * 1j > 0, Unsupported, "complex64"),
    (lambda x: np.exp(x > 0), Unsupported, "float16"),
    (lambda x: (x > 0) - (x > 1), Unsupported, "no subtract for bool"),
    (lambda x: x.astype("uint8") + 300, ex.ExplorerError, "300 does not fit in uint8"),
    (lambda x: x.astype(int) ** -1, ex.ExplorerError, "negative power"),
    (lambda x: x.reshape(4, 3, order="F"), Unsupported, "Transpose"),
    (lambda x: np.pad(x, 1, "mean"), Unsupported, "reflect"),
    (lambda x: x[x[0, 0].astype(int) :], Unsupported, "take the slice after the call"),
    (lambda x: scipy.special.softmax(x), Unsupported, "plain array"),
    (lambda x: x.sum(out=x), Shape, "does not fit in place"),
    (lambda x: x + None, Unsupported, "object"),
    (lambda x: pow(x, 2, 3), Unsupported, "modulus"),
    (lambda x: x.sum(x[0, 0].astype(int)), Unsupported, "pass it as a Python number"),
    (lambda x: x.repeat([10**9] * 3, 0), Unsupported, "limit"),
    (lambda x: ex.generate((3,), lambda i: x[i], float), Unsupported, "each axis"),
    (lambda x: x[:, [True, False]], Shape, "mask of shape (2,)"),
    (lambda x: x[:0].argmax(0), Shape, "empty"),
    (lambda x: ex.top_k(x, 5), Shape, "only 4 elements"),
    (lambda x: ex.top_k(x, 0), Shape, "at least 1"),
    (lambda x: x + x.T, Shape, "(3, 4) and (4, 3) do not broadcast"),
    (lambda x: x @ x, Shape, "extents 4 and 3"),
    (lambda x: x @ 2, Shape, "at least one axis"),
    (lambda x: x.sum(2), Shape, "no axis 2"),
    (lambda x: x.sum((0, 0)), Shape, "twice"),
    (lambda x: x[:0].max(0), Shape, "initial="),
    (lambda x: x.reshape(5, -1), Shape, "cannot be reshaped"),
    (lambda x: x.transpose(0), Shape, "each axis once"),
    (lambda x: x.squeeze(0), Shape, "extent 3"),
    (lambda x: np.einsum("ij,ij->k", x, x), Shape, "output"),
    (lambda x: np.einsum("ii", x), Shape, "labelled i"),
    (lambda x: np.einsum("i", x), Shape, "rank 2"),
    (lambda x: np.concatenate([x, x.T]), Shape, "cannot be joined"),
    (lambda x: np.stack([x, x[1:]]), Shape, "cannot be stacked"),
    (lambda x: np.pad(x, -1), Shape, "negative"),
    (lambda x: np.pad(x[:0], 1, "edge"), Shape, "empty"),
    (lambda x: np.broadcast_to(x, (4,)), Shape, "does not broadcast"),
    (lambda x: x[0, 0, 0], Shape, "too many"),
    (lambda x: x[1.5], Shape, "not an index"),
    (lambda x: x[x], Shape, "must be an integer"),
    (lambda x: x[3], ex.OutOfBounds, "index 3 is outside axis 0"),
    (lambda x: ex.conv(x, x), Shape, "1 to 3 spatial"),
    (lambda x: ex.conv(x[None], x[None, :2]), Shape, "3 channels"),
    (lambda x: ex.pool(x, "max", (4, 1)), Shape, "does not fit"),
    (lambda x: ex.pool(x, "median", (2,)), Shape, "median"),
    (lambda x: ex.pool(x, "max", (2,), stride=0), Shape, "stride"),
    (lambda x: ex.gather_along(x, np.zeros((4, 1), int), 1), Shape, "longer on axis 0"),
    (lambda x: ex.scatter_along(x, [[0]], x, 0, "avg"), Shape, "no combiner"),
    (lambda x: x[(None,) * limits.RANK], Unsupported, "limit"),
    (lambda x: np.broadcast_to(x, (2**40, 2**40, 3, 4)), Unsupported, "limit"),
    (lambda x: np.stack([x] * (limits.JOINED_INPUTS + 1)), Unsupported, "limit"),
]


@pytest.mark.parametrize(("fn", "kind", "words"), CASES)
def test_refusal_names_the_line_and_the_way_out(fn, kind, words):
    with pytest.raises(kind) as caught:
        ex.lower(fn, X)
    line = fn.__code__.co_firstlineno + (fn.__name__ != "<lambda>")
    with open(__file__, encoding="utf-8") as source:
        assert f"line {line} of {fn.__name__}: {source.readlines()[line - 1].strip()}" in str(
            caught.value
        )
    assert words in f"{caught.value.cause} {caught.value.remedy}"
    assert PLAIN.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: np.asarray(x),
        lambda x: np.array([x, x]) + np.array([[x[0, 0], 1]]).sum(),
        lambda x: np.float64(x),
        lambda x: PLAIN[x.astype(int)] + np.take(PLAIN, x.astype(int)),
        lambda x: x * math.sqrt(abs(x.sum())),
    ],
)
def test_what_numpy_does_not_dispatch_is_traced_from_the_source(fn):
    agrees(fn, X)


def test_the_learners_own_errors_pass_through_unchanged():
    with pytest.raises(ZeroDivisionError):
        ex.lower(lambda x: x * (1 / 0), X)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ex.lower(X, X), "needs a function"),
        (lambda: ex.lower(lambda a, b: a, X), "one example for each"),
        (lambda: ex.lower(lambda x: None, X), "returns nothing"),
        (lambda: ex.lower(lambda x: {"y": object()}, X), "object"),
        (lambda: ex.lower(lambda x: x, X, loops="roll"), "auto"),
        (lambda: ex.lower(lambda x: x, X.astype("float16")), "argument x is float16"),
        (lambda: ex.lower(lambda x: x, np.array(["text"])), "not supported"),
        (lambda: ex.lower(lambda x: x, [[1], [2, 3]]), "rows differ"),
        (lambda: ex.lower(lambda x: x, np.ma.array([1])), "MaskedArray"),
        (lambda: ex.spec((-1,), "float32"), "cannot be an extent"),
        (lambda: ex.spec((2,), "flaot"), "not a dtype"),
        (lambda: ex.examples.matmul["loop"], "stages are graph"),
        (lambda: ex.examples["matmol"], "Choose matmul"),
    ],
)
def test_bad_calls(call, words):
    with pytest.raises(ex.ExplorerError, match=words):
        call()


def test_too_many_ops_are_refused():
    def unrolled(x):
        for _ in range(10**9):
            x = -x
        return x

    with pytest.raises(ex.UnsupportedError, match="20,000 ops"):
        ex.lower(unrolled, X[0], loops="unroll")


def test_a_traced_array_cannot_be_smuggled_into_another_lowering():
    kept = []
    ex.lower(lambda x: kept.append(x) or x, X)
    with pytest.raises(ex.UnsupportedError, match="another call"):
        ex.lower(lambda x: x + kept[0], X)
