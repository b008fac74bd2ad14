"""Every checker accepts the solution that it shows, and explains what is wrong with near misses."""

import importlib
import pkgutil

import numpy as np
import pytest

import explorer as ex
from explorer import course
from explorer.course import lessons

EXERCISES = {
    exercise.name: exercise
    for module in pkgutil.iter_modules(lessons.__path__)
    for exercise in vars(importlib.import_module(f"{lessons.__name__}.{module.name}")).values()
    if isinstance(exercise, course.Exercise)
}

# A plausible mistake is the solution with one edit: the old text, the new, and the feedback.
MISTAKES = {
    "roles": [
        ("'q': 'reduction'", "'q': 'output'", "3 of 4 are right, but 'q' is not 'output'"),
        ("'s': 'output'", "'s': 'reduction'", "'s' is not 'reduction'"),
        ("'p': 'output',", "", "keys are 'p', 'q', 'r' and 's'"),
    ],
    "trips": [
        ("k, m * n", "k, m * n * k", "Element [1] of the result is 2, and should be 1"),
        ("m * n * k", "m * n * (k - 1)", "Element [0] of the result is 0, and should be 2"),
        ("k, m * n", "k, m * n * (k > 0)", "k = 0"),
        ("m * n * k, m * n", "m * n * k", "has shape (), and should have shape (2,)"),
    ],
    "vecmat": [
        ("n * i + j", "m * j + i", "m = 2\n      n = 2"),
        ("n * i + j", "m * i + j", "IndexError: list index out of range"),
        ("acc += ", "acc = ", "m = 2\n      n = 1"),
        ("    return y", "", "returns nothing"),
    ],
    "chain": [
        ("a @ (b @ x)", "a @ b @ x", "count of iterations is 4, and the budget is 3"),
        ("a @ (b @ x)", "np.einsum('ij,jk,k->i', a, b, x)", "values are right, but"),
        ("a @ (b @ x)", "b @ (a @ x)", "It stops at line 2"),
    ],
    "read_map": [
        ("2 - j, 2 * i + 1", "2 * i + 1, 2 - j", "Element [0] of the result is 1, and should be 2"),
        ("2 - j", "3 - j", "is 3, and should be 2"),
        ("2 * i + 1", "i + 1", "i = 1\n      j = 0"),
    ],
    "address": [
        ("q * r * j + r * k + i", "q * r * k + r * i + j", "is 4, and should be 2"),
        ("r * k", "q * k", "shape = [2, 3, 5]"),
        ("q * r * j + r * k + i", "(j, k, i)", "should have shape ()"),
    ],
    "floored": [
        ("r != 0 and ", "", "r = 0"),
        ("(r < 0) != (b < 0)", "r < 0", "b = -2"),
        ("(r < 0) != (b < 0)", "q < 0", "q = 0"),
        ("r + b", "-r", "b = 3"),
    ],
    "tiles": [
        (
            "2, columns // 3, 3).transpose(0, 2, 1, 3)",
            "columns // 3, 2, 3)",
            "Element [0, 0, 1, 0]",
        ),
        ("(0, 2, 1, 3)", "(2, 0, 1, 3)", "should have shape (1, 2, 2, 3)"),
        ("rows // 2", "-1", "empty, of shape (4, 0)"),
    ],
    "column_norms": [
        ("post=np.sqrt,", "", "is 4.0, and should be 2.0"),
        ("v * v", "v", "and should be 2.0"),
        ("(i, j))", "(j, i))", "A read leaves its tensor"),
        ("    post=np.sqrt,\n    )", ") ** 0.5", "allows only map_reduce"),
    ],
    "conv1d": [
        ("size - 1 - k", "k", "Element [0] of the result"),
        ("n - size + 1", "n - size", "has shape (0,), and should have shape (1,)"),
        ("n - size + 1", "n", "A read leaves its tensor"),
    ],
    "min_plus": [
        ("np.inf", "0.0", "is 0.0, and should be 5.0"),
        ("np.inf", "1e9", "a = empty, of shape (2, 0)"),
        ("np.minimum", "min", "It stops at line 3"),
        (
            "np.minimum(acc, first + second)",
            "np.where(first + second < acc, first + second, acc)",
            "should be nan",
        ),
    ],
    "local_max": [
        (", constant_values=-np.inf", "", "is 0.0, and should be -"),
        ("        -np.inf,", "        0.0,", "is 0.0, and should be -"),
        ("(padded, lambda i, k: (i + k,))", "(x, lambda i, k: (i + k - 1,))", "pad the array"),
    ],
    "histogram": [
        (', combine="add"', "", "bins = [1, 1]"),
        ("np.zeros(5)", "np.zeros(5, int)", "do not fit"),
        (
            'ex.scatter_along(np.zeros(5), bins, weights, axis=0, combine="add")',
            "np.where(bins == np.arange(5)[:, None], weights, 0).sum(axis=1)",
            "count of iterations is 10, and the budget is 7",
        ),
    ],
    "folds": [
        ("1 and 1': True", "1 and 1': False", "'starts 1 and 1' is not False"),
        ("0 and 3': False", "0 and 3': True", "'starts 0 and 3' is not True"),
        ("-1 and 2': False", "-1 and 2': True", "'starts -1 and 2' is not True"),
        ("argument': False", "argument': True", "4 of 5 are right"),
    ],
    "add_columns": [
        ('combine="add",', "", "is 10.0, and should be 11.0"),
        ("update_window_dims=[0]", "update_window_dims=[1]", "It stops at line 2"),
        ("operand_dims=[1]", "operand_dims=[0]", "columns = [1]"),
        ("        columns,", "        columns % x.shape[1],", "columns = [-1,  0]"),
    ],
    "nests": [
        ("a) @ b': 2", "a) @ b': 1", "4 of 5 are right, but 'np.tanh(a) @ b' is not 1"),
        ("max()': 2", "max()': 1", "'a - a.max()' is not 1"),
        ("* 2': 1", "* 2': 2", "'np.tanh(a @ b) * 2' is not 2"),
    ],
    "scaled_product": [
        ("(a @ b) * scale[:, None]", "(a * scale[:, None]) @ b", "count of temporaries is 1"),
        ("(a @ b) * scale[:, None]", "np.einsum('ik,i,kj->ij', a, scale, b)", "count of flops"),
        ("scale[:, None]", "scale", "should have shape (2, 1)"),
    ],
    "small_softmax": [
        (', nest="y"', "", "temporary bytes is 268, and the budget is 48"),
        ('"peak"', '"total"', "temporary bytes is 268"),
        ("low.", 'low.inline("e").', "flops is 420, and the budget is 300"),
        ('"peak"', '"max"', "There is no producer 'max'"),
    ],
    "tiny_softmax": [
        ('.compute_at("peak", "i")', "", "temporary bytes is 48, and the budget is 8"),
        ('"i"', '"j"', "count of flops"),
        ('inline("e")', 'inline("peak")', "It stops at line 2"),
    ],
    "split_by_four": [
        ("(3, 4)", "(2, 4)", "'extents of j_o and j_i' is not (2, 4)"),
        ("fails': 6", "fails': 2", "'times that the guard fails' is not 2"),
        (": 4,", ": 10,", "is not 10"),
    ],
    "strips": [
        ('.reverse("i")', "", "first it goes to x[0, 0], and should go to x[3, 0]"),
        ("3)", "4)", "after x[3, 2] it goes to x[3, 3], and should go to x[2, 0]"),
        ('reverse("i")', 'reverse("i").split("i", 2)', "steps is 4, and the budget is 3"),
        ('reorder("j_o", "i")', 'reorder("j", "i")', "There is no loop 'j'"),
        ("return low", "low", "returns nothing"),
    ],
    "four_moves": [
        (
            '"k_o", "i_i"',
            '"i_i", "k_o"',
            "after a[0, 2] it goes to a[0, 3], and should go to a[1, 0]",
        ),
        ('"k", 3', '"k", 2', "should go to a[0, 2]"),
        ('collapse("i_o", "j")', 'reverse("j")', "first it goes to b[0, 4]"),
    ],
    "add_transposed": [
        ('tile("i", "j", 8, 8)', 'reorder("j", "i")', "cache misses is 8,704"),
        ("8, 8", "4, 4", "and the budget is 1,536"),
        ('.tile("i", "j", 8, 8)', "", "No step was applied"),
    ],
    "shares": [
        ("(3, 1)", "(2, 0)", "'worker and lane of x[17]' is not (2, 0)"),
        ("worker': 3", "worker': 5", "'steps of each worker' is not 5"),
        ("reads': 7", "reads': 1", "'masked reads' is not 1"),
        ("tree': 3", "tree': 2", "'rounds of the tree' is not 2"),
    ],
    "disagree": [
        ("1, 1, 100000000.0, -100000000.0", "1e8, 1, -1e8, 1", "rounded: it is out by 2."),
        ("1, 1, 100000000.0, -100000000.0", "1e8, -1e8, 1, 1", "both give 2.0"),
        ("1, 1, 100000000.0, -100000000.0", "1, 1, 1e3, -1e3", "both give 2.0"),
        ("1, 1, 100000000.0, -100000000.0", "-3e38, 0, 3e38, 3e38", "the cube inf"),
        ("1, 1,", "1, 1e-30,", "out by 1e-30"),
        ("1, 1,", "1, np.nan,", "finite in float32"),
        ("1, 1,", "1,", "four numbers"),
    ],
    "argmax_merge": [
        (" or (tied and j < i)", "", "a = 3.\n      i = 2\n      b = 3.\n      j = 1"),
        (" and j < i", "", "Element [1] of the result is 2.0, and should be 1.0"),
        (" or (np.isnan(b) and not np.isnan(a))", "", "should be nan"),
        (" or (np.isnan(b) and np.isnan(a))", "", "a = nan\n      i = 2\n      b = nan"),
    ],
    "largest_rise": [
        ("commutative=False,", "", "commutative=False"),
        ("b[1] - a[0]", "a[1] - b[0]", "The result is"),
        ("np.maximum(a[2], b[2])", "a[2]", "breaks one of its laws"),
        ("np.maximum(a[1], b[1])", "b[1]", "breaks one of its laws"),
        ("(np.inf, -np.inf", "(0.0, -np.inf", "is 2.0, and should be 0.0"),
        ("ex.reduce(x, reducer)", "x.max() - x.min()", "x = [4., 2., 3.]"),
    ],
    "by_columns": [
        ("[0, 1, 3, 3, 5]", "[0, 1, 3, 5]", "2 of 3 are right, but 'pos' is not [0, 1, 3, 5]"),
        ("[1, 0, 2, 0, 2]", "[0, 1, 1, 3, 3]", "'crd' is not [0, 1, 1, 3, 3]"),
        ("[7, 5, 8, 6, 9]", "[5, 6, 7, 8, 9]", "'values' is not [5, 6, 7, 8, 9]"),
    ],
    "lattice": [
        ("'bc']", "'bc', 'c']", 'At "c" the value is (0 + 0) * c, which is 0'),
        ("'ac'", "'ab', 'ac'", 'At "ab" the value is (a + b) * 0'),
        (", 'bc'", "", "no loop is right for a = [0], b = [1], c = [1]"),
        ("'abc', 'ac'", "'ac', 'abc'", '"ac" runs before "abc"'),
        ("'ac'", "'ac', 'ca'", '"ac" is there twice'),
        ("'abc'", "'while(a,b,c)'", 'a string of operands such as "ab"'),
    ],
    "triangle_formats": [
        ("'csc', 'csc'", "'csr', 'csr'", "c[k, i] is csr, so k must be outside i"),
        ("'csr'", "'csc'", "No order of the loops suits"),
        ("['csc'", "['csr'", "the loops are k, i and j"),
        ("'csr'", "'dense'", 'each "csr" or "csc"'),
    ],
    "merge_trips": [
        ("p + (a[p] == i), q + (b[q] == i)", "p + 1, q + 1", "a = [0]\n      b = [2]"),
        ("(b[q] == i)", "(a[p] != i)", "a = [0]\n      b = [0]"),
        (" and q <", " or q <", "IndexError"),
        ("len(a) - p", "len(a)", "Element [1] of the result is 1, and should be 0"),
    ],
    "expose": [
        ("[0]", "[7]", "stays hidden: the wrong kernel gives 4"),
        ("[2], [0]", "[3], [0]", "with 2 for 4, but it loses 2 and not 3"),
        ("[2], [0]", "[2, 5], [0]", "you store 5 entries"),
        ("[0]", "[]", "Every vector must have an entry"),
        ("[0]", "[8]", "from 0 to 7"),
        ("[1, 2]", "[2, 2]", "only once"),
        ("[0]", "0", "three lists of coordinates"),
    ],
    "needs_copy": [
        ("x[0]': True", "x[0]': False", "5 of 6 are right, but 'x - x[0]' is not False"),
        ("x[-1]': False", "x[-1]': True", "'x - x[-1]' is not True"),
        ("max()': False", "max()': True", "'x - x.max()' is not True"),
        ("x[:3] * 2)': True", "x[:3] * 2)': False", "x[:3] * 2)' is not False"),
    ],
    "odd_shares": [
        ("total = x.sum()", "total = x[1::2].sum()", "is 1.0, and should be 0.8"),
        ("odd / total", "odd / odd.sum()", "is 1.0, and should be 0.8"),
        (
            "total = x.sum()\n    odd = ex.update(x, np.s_[::2], 0)",
            "odd = ex.update(x, np.s_[::2], 0)\n    total = x.sum()",
            "would overwrite x[0] at (i=0) before sum0 reads",
        ),
        ("odd = ex.update(x, np.s_[::2], 0)", "x[::2] = 0; odd = x", "It stops at line 3"),
    ],
    "shift_right": [
        ("np.s_[:0:-1], x[-2::-1]", "np.s_[1:], x[:-1]", "would overwrite x[1] at (i=0)"),
        ("x[-2::-1]", "x[:-1]", "Element [1] of the result is 8.0, and should be 2.0"),
        ("np.s_[:0:-1], x[-2::-1]", "np.s_[:-1], x[1:]", "Element [0] of the result is 8.0"),
    ],
    "tangle": [
        ("1, 2, 0, 0", "0, 0, 1, 2", "takes the order [0, 3, 2, 1]"),
        ("1, 2, 0, 0", "1, 2, 3, 3", "takes the order [0, 1, 2, 3]"),
        ("1, 2, 0, 0", "1, 2, 3, 0", "it is a permutation"),
        ("1, 2, 0, 0", "1, 0, 0, 0", "cells 0 and 1 trade places"),
        ("1, 2, 0, 0", "1, 2, 0, 4", "each from 0 to 3"),
        ("1, 2, 0, 0", "1, 2, 0", "four integers"),
    ],
    "mirror_sum": [
        ("(len(x) + 1) // 2", "len(x) // 2", "Element [1] of the result is 4.0, and should be 8.0"),
        ("y[::-1][half:]", "x[::-1][half:]", "Element [1] of the result is 1.0, and should be 5.0"),
        ("y[::-1][half:]", "x[half:] + x[::-1][half:]", "and the budget is 0. The copy"),
        ("(len(x) + 1) // 2", "len(x)", "count of temporary bytes is 16"),
    ],
    "legal": [
        ("parallel j_o': False", "parallel j_o': True", "parallel j_o' is not True"),
        ("j_i, j_o': True", "j_i, j_o': False", "j_i, j_o' is not False"),
        ("reverse j_i': False", "reverse j_i': True", "reverse j_i' is not True"),
        ("vectorize i': True", "vectorize i': False", "vectorize i' is not False"),
        ("reverse i': False", "reverse i': True", "5 of 6 are right"),
    ],
    "broken": [
        ("cells[s] == cells[t] and ", "", "cells = [0, 1]"),
        ("order.index(t) < order.index(s)", "order[t] < order[s]", "order = [1, 2, 0]"),
        ("sum(", "any(", "should be 2"),
    ],
    "wide_table": [
        ('reorder("j", "i", nest="down").vectorize', "parallel", "should go to x[0, 1]"),
        ('.parallel("i", nest="across")', "", "its span is 54, and the budget is 14"),
        ('parallel("i"', 'parallel("j"', "(i=0, j=0) and (i=0, j=1) both update acc[0]"),
        ('"i", nest="across"', '"j", nest="across", force=True', "is illegal. Iterations (i=0"),
    ],
    "wide_histogram": [
        (', combine="add"', "", "Element [0] of the result"),
        ("    return private.sum(axis=0)", "    return private.sum(axis=1)", "has shape (8,)"),
        (
            "private.sum(axis=0)",
            "ex.scatter_along(np.zeros(3), bins, np.ones(64), axis=0, combine='add')",
            "its span is 66, and the budget is 20",
        ),
    ],
    "slide_by_columns": [
        ('.reverse("j")', "", "(i=0, j=1) reads x[1, 1], and (i=1, j=0) overwrites it"),
        ('reverse("j")', 'reverse("i")', "Cannot reverse loop i"),
        ('.reorder("j", "i")', "", "after writing x[0, 4] it leaves column 4 unfinished"),
        ('reverse("j").reorder("j", "i")', 'reorder("j", "i", force=True)', "is illegal"),
    ],
    "ranking": [
        ("'ikj', 'kij'", "'kij', 'ikj'", "kij misses 896 times"),
        ("'kij', 'ijk'", "'ijk', 'kij'", "ijk misses 4,864 times"),
        (", 'jki'", "", "List each of"),
    ],
    "best_tile": [
        ("5, 5", "6, 5", "needs 36 registers"),
        ("5, 5", "6, 4", "2.40 multiply-adds a load"),
        ("5, 5", "-5, -4", "two whole numbers"),
    ],
    "blocked": [
        ('.reorder("j_o", "i", "k", "j_i")', "", "count of cache misses"),
        ("16", "32", "count of cache misses"),
        ('"j_i")', '"j_i").pack("a", "j_o")', "the budget is"),
    ],
    "unconflicted": [
        ('.pack("b", "j_o")', "", "the budget is 400"),
        ('"b", "j_o"', '"b", "i"', "the budget is 400"),
        ('"k", "j_i"', '"j_i", "k"', "the budget is 400"),
    ],
}


def nan_then_value_then_earliest(state):
    value, position = state
    return np.isnan(value), np.nan_to_num(value), -position


def double_into_next(t, x):
    return ex.update(x, len(x) - 1 - t, x[len(x) - 2 - t] * 2)


def defined(name, code):
    """What a learner would get by pasting the code into a lesson."""
    namespace = {"np": np, "ex": ex}
    exec(code, namespace)
    return namespace[name]


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_shown_is_accepted(name):
    exercise = EXERCISES[name]
    assert exercise.check(defined(name, exercise.solution().code))


@pytest.mark.parametrize("name", EXERCISES)
def test_every_exercise_has_hints_and_is_tried_with_mistakes(name):
    assert len(EXERCISES[name].hints) >= 2
    assert len(MISTAKES[name]) >= 3


@pytest.mark.parametrize(
    ("name", "old", "new", "feedback"),
    [(name, *mistake) for name, mistakes in MISTAKES.items() for mistake in mistakes],
)
def test_a_plausible_mistake_is_explained(name, old, new, feedback):
    code = EXERCISES[name].solution().code
    assert code.count(old) == 1
    verdict = EXERCISES[name].check(defined(name, code.replace(old, new)))
    assert verdict.status == "wrong"
    assert feedback in str(verdict)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("floored", lambda q, r, b: divmod(q * b + r, b)),
        ("chain", lambda a, b, x: (a * (b * x).sum(axis=1)).sum(axis=1)),
        ("tiles", lambda x: x.reshape(len(x) // 2, 2, x.shape[1] // 3, 3).swapaxes(1, 2)),
        ("scaled_product", lambda a, scale, b: scale.reshape(-1, 1) * np.einsum("ik,kj", a, b)),
        ("strips", lambda low: low.reverse("i").split("j", 3, "peel").reorder("j_o", "i", "j_i")),
        ("four_moves", lambda low: low.tile("i", "k", 2, 3).reorder("j", "k_o")),
        ("add_transposed", lambda low: low.split("i", 8).reorder("j", "i_i")),
        ("disagree", np.array([2**24, 0, 1, 1])),
        ("argmax_merge", lambda a, i, b, j: max((a, i), (b, j), key=nan_then_value_then_earliest)),
        ("lattice", ("cba", "cb", "ca")),
        ("expose", ([7], np.array([4, 7]), [3])),
        ("odd_shares", lambda x: np.where(np.arange(len(x)) % 2, x, 0) / x.sum()),
        ("shift_right", lambda x: ex.loop(len(x) - 1, double_into_next, x)),
        ("tangle", np.array([3, 3, 1, 2])),
        ("slide_by_columns", lambda low: low.reverse("j").reorder("j", "i").reverse("i")),
        ("ranking", ("ikj", "kij", "jki", "kji", "jik", "ijk")),
        ("blocked", lambda low: low.split("j", 16).reorder("j_o", "k", "i", "j_i")),
        ("wide_histogram", lambda b: (b.reshape(8, 8, 1) == np.arange(3)).sum(1).sum(0) * 1.0),
    ],
)
def test_a_different_right_answer_is_accepted(name, answer):
    assert EXERCISES[name].check(answer)
