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
}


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
    ],
)
def test_a_different_right_answer_is_accepted(name, answer):
    assert EXERCISES[name].check(answer)
