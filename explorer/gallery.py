"""`ex.examples`: small programs to start from, lowered on first use.

Each is written one op to a line, so that the explorer can load it as steps to build on.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from explorer import api as ex
from explorer.api.lowering import Lowering, lower
from explorer.errors import ExplorerError
from explorer.graph.tracing import Spec, spec

Program = Callable[..., Any]
PROGRAMS: dict[str, tuple[Program, tuple[Spec, ...]]] = {}
DONATED: dict[str, tuple[int, ...]] = {}


def example(
    *inputs: tuple[int | str, ...] | Spec, donate: tuple[int, ...] = ()
) -> Callable[[Program], Program]:
    """A bare shape is float32."""

    def register(fn: Program) -> Program:
        specs = (x if isinstance(x, Spec) else spec(x, "float32") for x in inputs)
        PROGRAMS[fn.__name__] = fn, tuple(specs)
        DONATED[fn.__name__] = donate
        return fn

    return register


@example((4, 3), (3, 5))
def matmul(a: Any, b: Any) -> Any:
    """A matrix product: two output loops around one reduction."""
    return a @ b


@example((4, 3), (3,))
def matvec(a: Any, x: Any) -> Any:
    """A matrix times a vector."""
    return a @ x


@example((4, 3), (3, 5), (5,))
def layer(x: Any, w: Any, b: Any) -> Any:
    """A product, a bias and a ReLU, which fuse into one nest."""
    product = x @ w
    biased = product + b
    return np.maximum(biased, 0)


@example((4, 6))
def softmax(x: Any) -> Any:
    """Two reductions, each broadcast back along its row."""
    peak = x.max(axis=-1, keepdims=True)
    e = np.exp(x - peak)
    total = e.sum(axis=-1, keepdims=True)
    return e / total


@example((4, 6), (6,), (6,))
def layernorm(x: Any, gain: Any, bias: Any) -> Any:
    """Normalise each row by its mean and variance."""
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * gain + bias


@example((3, 4), (5, 4), (5, 2))
def attention(query: Any, key: Any, value: Any) -> Any:
    """Two products with a softmax between them."""
    scores = query @ key.T / query.shape[-1] ** 0.5
    e = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights = e / e.sum(axis=-1, keepdims=True)
    return weights @ value


@example(("batch", 6), (6, 8), (8,), (8, 3), (3,))
def mlp(x: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
    """Two layers, for a batch of any size."""
    hidden = np.maximum(x @ w1 + b1, 0)
    return hidden @ w2 + b2


@example((2, 6))
def reshape(x: Any) -> Any:
    """Views compute nothing: their index maps compose into one."""
    regrouped = x.reshape(3, 4)
    return regrouped.T


@example((4, 3), (3, 5))
def min_plus(a: Any, b: Any) -> Any:
    """The generic op: a matrix product with min for + and + for *."""
    return ex.map_reduce(
        lambda acc, x, y: np.minimum(acc, x + y),
        np.inf,
        reads=[(a, lambda i, j, k: (i, k)), (b, lambda i, j, k: (k, j))],
        output={"i": 4, "j": 5},
        reduce={"k": 3},
    )


@example((3,))
def pad(x: Any) -> Any:
    """A clamped read, then a select."""
    return np.pad(x, (2, 1))


@example((2,), (1,), (3,))
def concatenate(a: Any, b: Any, c: Any) -> Any:
    """Every input is read, and a chain of selects picks one."""
    return np.concatenate([a, b, c])


@example((4, 4))
def generate(scores: Any) -> Any:
    """A causal mask, made from its coordinates and folded to a constant."""
    mask = ex.generate((4, 4), lambda i, j: j <= i, "bool")
    return np.where(mask, scores, -np.inf)


@example((1, 2, 5, 5), (3, 2, 3, 3))
def conv(x: Any, w: Any) -> Any:
    """A pad, then seven loops over a sliding window."""
    return ex.conv(x, w, padding=1)


@example((4, 4))
def pool(x: Any) -> Any:
    """The largest value of each 2×2 window."""
    return ex.pool(x, "max", (2, 2))


@example((3, 5))
def cumsum(x: Any) -> Any:
    """A scan: the accumulator is stored after every step."""
    return np.cumsum(x, axis=1)


@example((5, 3), spec((4,), "int64"))
def embedding(table: Any, tokens: Any) -> Any:
    """Rows picked by indices, which are checked first."""
    return table[tokens]


@example((6,), spec((3,), "int64"))
def gather(x: Any, starts: Any) -> Any:
    """StableHLO's gather: a window of 3 from each start, clamped to fit."""
    return ex.gather(
        x, starts, offset_dims=[1], start_index_map=[0], index_vector_dim=1, slice_sizes=[3]
    )


@example((4,), spec((6,), "int64"), (6,))
def histogram(counts: Any, bins: Any, weights: Any) -> Any:
    """A scatter along one axis, where updates that collide add up."""
    return ex.scatter_along(counts, bins, weights, axis=0, combine="add")


@example((3, 3), spec((2,), "int64"), (2, 3))
def scatter(x: Any, rows: Any, updates: Any) -> Any:
    """StableHLO's scatter: whole rows replaced, and any out of range skipped."""
    return ex.scatter(
        x,
        rows,
        updates,
        update_window_dims=[1],
        inserted_window_dims=[0],
        scatter_dims_to_operand_dims=[0],
        index_vector_dim=1,
    )


@example((3, 10))
def argmax(x: Any) -> Any:
    """Values and their positions, from one pass."""
    return x.max(axis=1), x.argmax(axis=1)


@example((2, 6))
def top_k(x: Any) -> Any:
    """The best two of each row, kept in order as the row goes by."""
    return ex.top_k(x, 2)


@example((6,), donate=(0,))
def shift(x: Any) -> Any:
    """An update of a donated array, which reads each cell before it overwrites it."""
    doubled = x[1:] * 2
    return ex.update(x, np.s_[:-1], doubled)


@example((4, 3), (3, 3))
def fill_rows(x: Any, a: Any) -> Any:
    """A loop that builds each row where it belongs, and copies nothing."""
    empty = np.zeros_like(x)
    return ex.loop(x.shape[0], lambda t, y: ex.update(y, t, a @ x[t]), empty)


@example((8,))
def stencil(u: Any) -> Any:
    """Time steps on a ring: two buffers trade places, however many steps there are."""
    return ex.loop(6, lambda t, v: (np.roll(v, 1) + np.roll(v, -1)) / 2, u)


@example((3, 4), spec((), "int64"), (5, 4), donate=(0,))
def forward(y: Any, k: Any, a: Any) -> Any:
    """A loop whose result only ends up in y[k], so the whole loop runs there."""
    row = ex.loop(4, lambda t, r: r * 2 + a[t + 1], a[0])
    return ex.update(y, k, row)


@example(spec((4, 5), "float32", "csr"), (5,))
def spmv(a: Any, x: Any) -> Any:
    """A sparse matrix times a vector: the inner loop visits stored entries only."""
    return a @ x


@example(*[spec((8,), "float32", "compressed")] * 3)
def merge(a: Any, b: Any, c: Any) -> Any:
    """Three sparse vectors, walked together."""
    return (a + b) * c


@example(spec((4, 5), "float32", "csr"), (4, 3), (3, 5))
def sddmm(s: Any, u: Any, v: Any) -> Any:
    """A dense product, computed only where s has an entry."""
    return s * (u @ v)


class NoSuchExample(ExplorerError, KeyError, AttributeError):
    pass


@cache
def _lowered(name: str) -> Lowering:
    fn, specs = PROGRAMS[name]
    return lower(fn, *specs, donate=DONATED[name])


class Gallery(Mapping[str, Lowering]):
    """Lowerings by name: ex.examples["softmax"], or ex.examples.softmax."""

    def __getitem__(self, name: str) -> Lowering:
        if name not in PROGRAMS:
            raise NoSuchExample(f"There is no example {name!r}.", f"Choose {', '.join(self)}.")
        return _lowered(name)

    __getattr__ = __getitem__

    def __iter__(self) -> Iterator[str]:
        return iter(PROGRAMS)

    def __len__(self) -> int:
        return len(PROGRAMS)

    def __repr__(self) -> str:
        return "\n".join(f"{name:<13}{inspect.getdoc(fn)}" for name, (fn, _) in PROGRAMS.items())


examples = Gallery()
