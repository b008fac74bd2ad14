"""Python's loops and branches: what is kept, what is unrolled, and what is refused."""

import itertools
import math
import textwrap
from argparse import Namespace

import numpy as np
import pytest
from helpers import behaves, defined, integers, kept_loops

import explorer as ex

NAMES = {"ex": ex, "math": math, "itertools": itertools, "Namespace": Namespace}


def function(body):
    """f(x, a), for a vector of five and a matrix of five by five."""
    return defined("def f(x, a):\n" + textwrap.indent(body.replace(" | ", "\n"), "    "), **NAMES)


def inputs(seed=0):
    return integers(5, dtype="int64", seed=seed), integers(5, 5, dtype="float32", seed=seed)


def lowered(body, **options):
    """Checked against Python on inputs that take different paths."""
    fn = function(body)
    low = behaves(fn, *inputs(), rtol=1e-6, **options)
    for seed in range(1, 6):
        behaves(fn, *inputs(seed), rtol=1e-6, low=low, stages=["graph"])
    return low


@pytest.mark.parametrize(
    ("heading", "in_graph", "in_c"),
    [
        ("i in range(1, 5)", "i in range(1, 5)", "i = 1; i < 5; i++"),
        ("i in range(4, -1, -1)", "i in range(4, -1, -1)", "i = 4; i >= 0; i--"),
        ("i in range(-3, 5, 3)", "i in range(-3, 5, 3)", "i = -3; i < 5; i += 3"),
        ("i in reversed(range(0, 5, 2))", "i in range(4, -1, -2)", "i = 4; i >= 0; i -= 2"),
        ("i, _ in enumerate(a)", "i in range(5)", "i = 0; i < 5; i++"),
        ("i, _ in zip(range(9), a[1:])", "i in range(4)", "i = 0; i < 4; i++"),
    ],
)
def test_a_kept_loop_has_the_learners_name_and_bounds(heading, in_graph, in_c):
    low = lowered(f"for {heading}: |     x[i] += a[i].sum() > i")
    for stage in low.stages[:6]:
        assert stage.text.count(f"for {in_graph}:") == 1
    assert low.c.count("for (int64_t i ") == 1 and f"for (int64_t {in_c})" in low.c
    assert low.cost().copied == 0


def test_triangular_loops_are_counted_exactly():
    low = lowered(
        "for i in range(5): |     for j in range(i, -1, -2): |         if j != 2: a[i, j] *= 2"
    )
    assert kept_loops(low) == ["for i in range(5)", "for j in range(i, -1, -2)"]
    assert low.cost().stores == sum(j != 2 for i in range(5) for j in range(i, -1, -2))


def test_auto_unrolls_only_what_tracing_alone_can_handle():
    body = "for i in range({}): |     x = x % 7 + i | return x"
    assert not kept_loops(lowered(body.format(3)))
    assert kept_loops(lowered(body.format(3), loops="keep"))
    assert kept_loops(lowered(body.format(3000)))
    writing = "for i in range(3): |     if x[i] > 0: x[i] = 0"
    assert kept_loops(lowered(writing)) and not kept_loops(lowered(writing, loops="unroll"))


@pytest.mark.parametrize(
    "body",
    [
        "i = 0 | while i < 5 and x[i] < 3: i += 1 | return i",
        "return x[0] > 9 and x[x[0] + 99] > 0, x[0] < 9 or x[x[0] + 99] > 0",
        "return x[0] or x[1], x[1] and x[2], not x[3], -2 < x[0] <= x[1] < 4",
        "return a[0] if x[0] > 0 else a[1] * 2",
        "for i in range(5): |     if x[i] < 0: continue |     if x[i] > 2: break |     x[i] = 9",
        "for v in x: |     if v == 0: break | else: |     a[0] = 0",
        "for i in range(5): |     for j in range(i): | "
        "        if a[i, j] > 3: return i, j | return -1, -1",
        "k = -1 | for i in range(5): |     if x[i] > 0: k = i | return k, i",
        "for i in range(5): |     if x[i] > 0 and i + 1 < 5: x[i + 1] -= 1",
        "for i in range(x[0], x[1], 2): a[0] += i",
        "for i in range(x[0], 9, abs(x[1]) + 1): a[0] += i",
        "s = 0 | for v in a[0]: s += v | return s",
        "m = 0 | for v in x.astype('int32'): m = max(m, v) | return m + np.int32(1)",
        "def half(v): |     if v % 2: return v |     return v // 2 | "
        "return half(x[0]) + half(x[1])",
        "found = False | for v in x: |     if v > 2: found = True | "
        "return 1 if found is True else 2",
        "return any(v > 3 for v in x), all(x), max(x), min(v * v for v in x if v != 9), sum(a)",
        "for i, j in np.ndindex(a.shape): |     if j > i + x[0]: break |     a[i, j] = i - j",
        "for i, j in itertools.product(range(2), range(3)): a[i, j] += x[j]",
        "with np.errstate(all='ignore'): | "
        "    for i in range(5): print(f'{i}: {x[i]:d}'); x[i] = i",
        "c = 0 | def add(v): |     nonlocal c |     c += v | if x[0] > 0: add(x[1]) | return c",
        "s = {'n': 0.5} | if x[0] > 0: s['n'] = -s['n'] | return a * s['n']",
        "v = a.copy() | for _ in range(9): |     v[1:] = a[:-1] / 2 |     a, v = v, a | "
        "    if a[4, 0] < 1: break",
        "for i in range(5): a[i, 0] = 2 ** -i + (-1) ** (i - 1)",
        "class_ = int(a[0, 0] / 3) | return class_, round(a[0, 1] / 2), math.floor(a[0, 2] / 3)",
        "v = float(x[0]) | return math.erf(v), math.hypot(v, 2), math.exp(v), math.isclose(v, 1)",
    ],
)
def test_it_does_what_python_does_with_no_loop_unrolled(body):
    assert "unrolled" not in lowered(body, loops="keep")["graph"].notes


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ("rows = [] | for i in range(3): rows.append(x[i]) | x[:3] = rows[::-1]", "changes rows"),
        ("for i in range(3): x = x[1:] | x[0] = 1", "from int64[4] to int64[3]"),
        ("p = {'w0': 1, 'w1': 2} | for i in range(2): x[i] = p[f'w{i}']", "needs a plain number"),
        ("s = itertools.cycle([1, -1]) | for i in range(5): x[i] *= next(s)", "is unrolled"),
        ("o = Namespace(h=8) | for i in range(3): o.h //= 2; x[i] = o.h", "changes o"),
        ("g = np.random.default_rng(0) | for i in range(3): x[i] = g.integers(99)", "changes g"),
        ("for w in (2, 3): |     if x[0] > w: break |     x *= w", "runs over a Python tuple"),
        (
            "for i in range(5): |     try: x[i] = x[i + 1] |     except IndexError: x[i] = 9",
            "is unrolled",
        ),
        ("b = None | for v in x: b = v if b is None else b - v | x[0] = b", "The first trip"),
        ("s = 0 | for row in a: s = s + row | a[0] = s", "from a Python int to float32[5]"),
    ],
)
def test_a_loop_that_cannot_be_kept_whole_has_a_note(body, note):
    assert note in lowered(body)["graph"].notes


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        (
            "r = [] | for v in x: |     if v > 0: r.append(v) | return sum(r)",
            4,
            "np.zeros, with a count",
        ),
        ("if x[0] > 0: x = x[1:] | return x", 2, "one shape and dtype"),
        ("y = x if x[0] > 0 else -x | y[0] = 1", 3, "write to a .copy()"),
        ("b = np.inf | for v in x: b = min(b, v) | return b", 3, "float(), int()"),
        ("while x[0] > 0: x = x[1:] | return x[0]", 2, "Nor can it be unrolled"),
        ("c = [0] * 9 | for v in x: c[v] += 1 | return c", 3, "Make it an array"),
        ("try: return math.sqrt(x[0]) | except ValueError: return 0.0", 2, "with `if`"),
        ("def g(n): return n if n < 0 else g(n - 1) | return g(x[0])", 2, "use a while loop"),
        ("return x[x > 0][0]", 2, "Reduce it"),
        ("return len(str(x[0]))", 2, "// and %"),
    ],
)
def test_a_refusal_names_the_line_and_a_remedy(body, line, words):
    with pytest.raises(ex.UnsupportedError) as caught:
        ex.lower(function(body), *inputs())
    assert caught.value.origin.line == line and words in str(caught.value)


@pytest.mark.parametrize(
    ("body", "theirs", "words"),
    [
        (
            "for v in x: |     if v < 0: raise KeyError(f'{v} is bad') | return x",
            KeyError,
            "is bad",
        ),
        ("assert x.min() >= 0, 'negative' | return x", AssertionError, "negative"),
        ("return math.sqrt(x[1])", ValueError, "math.sqrt"),
        ("return int(a[0, 0] / 0)", (ValueError, OverflowError), "no int"),
        ("return 7 // (int(x[1]) + 1)", ZeroDivisionError, "divided by zero"),
        ("for i in range(5): |     if x[i] > 8: k = i | return k", UnboundLocalError, "variable k"),
        ("return x[x > 8].max()", ValueError, "picks no cell"),
        ("for i in range(5): |     if x[i] > 0: x[i + 1] = 1", IndexError, "index is 5"),
    ],
)
def test_where_python_raises_so_does_every_stage(body, theirs, words):
    fn, given = function(body), (np.array([1, -1, 0, 2, 3]), inputs()[1])
    low = ex.lower(fn, *given)
    with pytest.raises(theirs), np.errstate(all="ignore"):
        fn(*(array.copy() for array in given))
    for run in (*(stage.run for stage in low.stages), low):
        with pytest.raises(ex.ExplorerError, match=words):
            run(*(array.copy() for array in given))


@pytest.mark.parametrize(
    "body",
    [
        "p = 1 | for i in range(1, 30): p *= i | x[0] = p % 7",
        "for i in range(5): x[i] = min(np.uint8(x[i] + 110), 100) * 3",
    ],
)
def test_a_python_integer_never_wraps_around_silently(body):
    with pytest.raises(ex.ExplorerError, match=r"64 bits|does not fit"):
        ex.lower(function(body), *inputs())(*inputs())


def test_a_function_with_no_source_says_so():
    scope = {}
    exec("def f(x):\n    for i in range(3):\n        x[i] += 1", scope)
    assert "source of f cannot be read" in behaves(scope["f"], integers(3))["graph"].notes
    exec("def f(x):\n    return x if x[0] > 0 else -x", scope)
    with pytest.raises(
        ex.UnsupportedError, match=r"source of f cannot be read(.|\n)*notebook cell"
    ):
        ex.lower(scope["f"], integers(3))


def test_a_file_that_has_changed_since_it_was_run_is_not_trusted(tmp_path):
    path, scope = tmp_path / "edited.py", {}
    text = "def f(x):\n    return x + 1 if x[0] > 0 else x\n"
    exec(compile(text, str(path), "exec"), scope)
    path.write_text(text.replace("+", "-"))
    with pytest.raises(ex.UnsupportedError, match="has changed since it was run"):
        ex.lower(scope["f"], integers(3))


class Layer:
    def __init__(self, width):
        self.__bias = np.zeros(width, "float32")

    def __call__(self, x):
        for i in range(len(x)):
            self.__bias[i] += max(x[i], 0)
        return self.__bias


class Twice(Layer):
    def __call__(self, x):
        for _ in range(2):
            y = super().__call__(x)
        return y


def test_constructors_and_methods_are_followed():
    assert len(kept_loops(behaves(lambda x: Twice(4)(x), integers(4)))) == 2


def test_a_type_test_sees_what_the_stand_in_stands_for():
    def fn(x, n):
        return x * (isinstance(x, np.ndarray) + 2 * (type(n) is int) + 4 * np.isscalar(x[0]))

    behaves(fn, integers(3), 2)


def test_loops_over_symbolic_sizes():
    def fn(a):
        for i in range(1, len(a)):
            for j in range(a.shape[1] - 1, -1, -1):
                a[i, j] = max(a[i, j], a[i - 1, j])

    low = ex.lower(fn, ex.spec(("M", "N"), "float32"))
    for shape in ((0, 2), (1, 1), (4, 3)):
        behaves(fn, integers(*shape), low=low)


def test_a_long_while_loop_is_checked_as_c_and_never_on_an_input_that_may_not_end():
    def fn(n):
        while n != 0:
            n = n - 5
        return n

    report = ex.lower(fn, np.int64(200_000)).check()
    assert report.ok and "run as C" in report.rows[0].detail


def test_a_reduction_is_not_merged_above_the_check_of_its_index():
    def fn(a, table, index):
        return a.argmax(0), a.max(0) + table[:, index[0]]

    low = ex.lower(fn, integers(3, 3), integers(3, 2), np.array([0]))
    for stage in low.stages:
        with pytest.raises(ex.OutOfBounds):
            stage.run(integers(3, 3), integers(3, 2), np.array([10**9]))
