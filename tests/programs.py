"""Random NumPy programs, as source text, so that a failure prints its own reproducer."""

import math
from dataclasses import dataclass

import numpy as np
from helpers import DTYPES, in_numpy
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import explorer as ex

NAMESPACE = {"np": np, "ex": ex, "sliding_window_view": sliding_window_view}
EXACT_UNARY = (
    "negative absolute sign square floor ceil trunc rint isnan isinf isfinite invert logical_not"
)
INEXACT_UNARY = "exp log sqrt tanh sin cos log1p"
OPERATORS = "+ - * // % & | ^ << >> < <= == != > >="
BINARY = "maximum minimum fmax fmin logical_and logical_or logical_xor"


@dataclass
class Program:
    arrays: list
    lines: list
    results: list
    exact: bool
    """Whether no step can round differently from NumPy."""

    @property
    def source(self):
        parameters = ", ".join(f"v{n}" for n in range(len(self.arrays)))
        body = [*self.lines, f"return {', '.join(self.results)}"]
        return f"def program({parameters}):\n" + "".join(f"    {line}\n" for line in body)

    @property
    def function(self):
        scope = dict(NAMESPACE)
        exec(self.source, scope)
        return scope["program"]

    def __repr__(self):
        arrays = (f"np.array({a.tolist()}, '{a.dtype}').reshape({a.shape})" for a in self.arrays)
        return f"\n{self.source}arrays = [{', '.join(arrays)}]\n"


def random_array(rng, shape, dtype, special):
    dtype = np.dtype(dtype)
    array = np.array(rng.integers(0 if dtype.kind in "bu" else -4, 5, shape)).astype(dtype)
    if dtype.kind == "c":
        array.real, array.imag = (random_array(rng, shape, "float64", special) for _ in range(2))
    elif special and array.size and dtype.kind != "b":
        limits = dtype.kind == "f" or np.iinfo(dtype)
        values = [np.nan, np.inf, -np.inf, 0.1] if dtype.kind == "f" else [limits.min, limits.max]
        for _ in range(2):
            array.flat[rng.integers(array.size)] = values[rng.integers(len(values))]
    return array


class Writer:
    """Each method writes one expression on the value x."""

    def __init__(self, rng, values):
        self.rng = rng
        self.values = values

    def pick(self, options):
        options = options.split() if isinstance(options, str) else list(options)
        return options[self.rng.integers(len(options))]

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def axis(self, x):
        return self.number(-self.values[x].ndim, self.values[x].ndim - 1)

    def axes(self, x):
        rank = self.values[x].ndim
        return tuple(self.rng.permutation(rank)[: self.number(0, rank)].tolist())

    def other(self):
        return self.pick([*self.values, *self.values, "2", "-3", "0", "0.5", "True", "np.int8(3)"])

    def unary(self, x):
        return f"np.{self.pick(EXACT_UNARY)}({x})"

    def transcendental(self, x):
        return self.pick(
            [
                f"np.{self.pick(INEXACT_UNARY)}({x})",
                f"{x} / {self.other()}",
                f"{x} ** {self.other()}",
            ]
        )

    def operator(self, x):
        a, b = self.rng.permutation([x, self.other()])
        return f"{a} {self.pick(OPERATORS)} {b}"

    def binary(self, x):
        return f"np.{self.pick(BINARY)}({x}, {self.other()})"

    def choose(self, x):
        return self.pick(
            [f"np.where({x}, {self.other()}, {self.other()})", f"np.clip({x}, {self.other()}, 3)"]
        )

    def astype(self, x):
        return f"{x}.astype('{self.pick(DTYPES)}')"

    def reduce(self, x):
        kind = self.pick("sum sum prod max min any all")
        initial = ", initial=1" * (kind not in ("any", "all") and self.rng.random() < 0.3)
        axis = self.pick([None, self.axes(x), self.axes(x)])
        return f"{x}.{kind}(axis={axis}, keepdims={self.pick([True, False])}{initial})"

    def moment(self, x):
        kind, keepdims = self.pick("mean var std"), self.pick([True, False])
        return f"np.{kind}({x}, axis={self.axes(x)}, keepdims={keepdims})"

    def rank(self, x):
        axis = self.pick([None, self.axis(x)])
        top = f"ex.top_k({x}, {self.number(1, 3)}, {self.axis(x)}, {self.pick([True, False])})"
        return self.pick(
            [f"{x}.argmax({axis})", f"{x}.argmin({axis}, keepdims=True)", f"{top}[0]", f"{top}[1]"]
        )

    def cumsum(self, x):
        return f"np.cumsum({x}, axis={self.pick([None, self.axis(x)])})"

    def contract(self, x):
        y = self.pick(self.values)
        letters = ["".join(self.pick("a b c") for _ in self.values[v].shape) for v in (x, y)]
        kept = "".join(c for c in dict.fromkeys("".join(letters)) if self.rng.random() < 0.5)
        return self.pick(
            [
                f"{x} @ {y}",
                f"{x} @ np.swapaxes({x}, -1, -2)",
                f"np.dot({x}, {y})",
                f"np.outer({x}, {y})",
                f"np.tensordot({x}, {x}, axes=([0], [0]))",
                f"np.einsum('{','.join(letters)}->{kept}', {x}, {y})",
                f"np.einsum('...a,...a,...a', {x}, {x}, {y})",
                f"np.trace({x})",
            ]
        )

    def reshape(self, x):
        size, shape = self.values[x].size, []
        for _ in range(self.number(0, 2)):
            shape.append(self.pick([d for d in range(1, size + 1) if size % d == 0] or [2]))
            size //= shape[-1]
        return f"{x}.reshape({(*shape, self.pick([size, -1]))})"

    def transpose(self, x):
        return f"{x}.transpose({self.rng.permutation(self.values[x].ndim).tolist()})"

    def slice(self, x):
        def key():
            ends = (self.pick(["", "", self.number(-4, 4)]) for _ in range(2))
            sliced = f"{':'.join(map(str, ends))}:{self.pick(['', 2, -1, -2])}"
            return self.pick(
                [sliced, sliced, ":", "None", "...", self.number(-2, 1), "[0, -1]", "[[0], [1]]"]
            )

        return f"{x}[{', '.join(str(key()) for _ in range(self.number(1, 3)))}]"

    def view(self, x):
        axis = self.axis(x)
        return self.pick(
            [
                f"np.flip({x}, {self.axes(x)})",
                f"np.roll({x}, {self.number(-7, 7)}, {self.pick([None, axis])})",
                f"np.tile({x}, {(self.number(0, 2), 2)})",
                f"np.repeat({x}, {self.number(0, 3)}, {axis})",
                f"np.broadcast_to({x}, {(2, *self.values[x].shape)})",
                f"np.moveaxis({x}, {axis}, 0)",
                f"np.squeeze({x})",
                f"np.expand_dims({x}, {axis})",
                f"np.diagonal({x}, {self.number(-2, 2)})",
                f"sliding_window_view({x}, 2, {axis})",
                f"np.full_like({x}, 3)",
                f"{x}.copy()",
            ]
        )

    def join(self, x):
        widths = [(self.number(0, 4), self.number(0, 2)) for _ in self.values[x].shape]
        mode = self.pick("constant edge reflect symmetric wrap")
        return self.pick(
            [
                f"np.pad({x}, {widths}, '{mode}')",
                f"np.pad({x}, {widths}, constant_values=(1, 2))",
                f"np.concatenate([{x}, {self.pick(self.values)}, {x}], {self.axis(x)})",
                f"np.stack([{x}, {self.pick(self.values)}], {self.axis(x)})",
            ]
        )

    def indexed(self, x):
        axis, y = self.axis(x), self.pick(self.values)
        index = f"({y} > 1).astype('int8') - 1"
        combine = self.pick("replace add multiply maximum")
        return self.pick(
            [
                f"np.take({x}, {index}, {axis})",
                f"np.take_along_axis({x}, {index}, {axis})",
                f"ex.scatter_along({x}, {index}, {y}, {axis}, '{combine}')",
                f"ex.pool({x}, '{self.pick('max sum')}', (2,), 1, {self.number(0, 1)})",
            ]
        )


EXACT = (
    "unary operator operator binary choose reduce reduce cumsum contract contract reshape reshape"
)
EXACT += " rank transpose slice view view join indexed"
ALL = EXACT + " transcendental transcendental moment astype astype"


def random_program(
    seed, steps, dtypes=DTYPES, extents=(0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 6), exact=False
):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice(extents, rng.integers(1, 4)).tolist())
    shapes = [shape, shape[rng.integers(len(shape) + 1) :], shape[::-1]][: rng.integers(1, 4)]
    special = not exact and rng.random() < 0.6
    arrays = [random_array(rng, s, rng.choice(dtypes), special) for s in shapes]
    values = {f"v{n}": array for n, array in enumerate(arrays)}
    writer, lines = Writer(rng, values), []
    for _ in range(steps * 20):
        if len(lines) == steps:
            break
        x = writer.pick([*values, *list(values)[-1:] * 6])
        try:
            text = getattr(writer, writer.pick(EXACT if exact else ALL))(x)
            value = np.asarray(in_numpy(eval, text, NAMESPACE | values))
        except (ValueError, TypeError, IndexError, OverflowError, ex.ExplorerError):
            continue
        is_small = math.prod(n or 1 for n in value.shape) <= 200 and value.ndim <= 5
        stays_exact = not exact or value.dtype.kind not in "fc" or np.all(np.abs(value) < 2**11)
        if value.dtype.name in (*DTYPES, *dtypes) and is_small and stays_exact:
            values[f"v{len(values)}"] = value
            lines.append(f"v{len(values) - 1} = {text}")
    results = [list(values)[-1], *[writer.pick(values)] * (rng.random() < 0.3)]
    return Program(arrays, lines, results, exact)


def programs(**options):
    return st.builds(
        random_program,
        st.integers(0, 2**32),
        st.integers(1, 7),
        **{k: st.just(v) for k, v in options.items()},
    )
