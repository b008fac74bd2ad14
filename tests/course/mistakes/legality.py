MISTAKES = {
    "legal": [
        ("parallel j_o': False", "parallel j_o': True", "parallel j_o' is not True"),
        ("j_i, j_o': True", "j_i, j_o': False", "j_i, j_o' is not False"),
        ("reverse j_i': False", "reverse j_i': True", "reverse j_i' is not True"),
        ("vectorize i': True", "vectorize i': False", "vectorize i' is not False"),
        ("reverse i': False", "reverse i': True", "5 of 6 are right"),
        ("by 4': True", "by 4': False", "Which store is last"),
        ("by 4': True", "by 4': 'legal'", "Answer with True or False"),
    ],
    "distances": [
        ("(0, 2, -1)", "(0, -2, 1)", "Subtract (0, 0, 1)"),
        ("(0, 2, -1)", "2", "Give three numbers"),
        ("six': 3", "six': 2", "its first non-zero entry"),
        ("k': True", "k': False", "every loop outside the parallel one"),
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
}
