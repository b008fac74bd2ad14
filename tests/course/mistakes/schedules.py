MISTAKES = {
    "split_by_four": [
        ("(3, 4)", "(2, 4)", "'extents of j_o and j_i' is not (2, 4)"),
        ("fails': 6", "fails': 2", "Which loops lie outside the guard"),
        ("(1, 2)", "(2, 2)", "Both count from 0"),
        (": 4,", ": 10,", "How many sums are unfinished"),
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
    "four_lanes": [
        ('.vectorize("i_i")', "", "span is 60, and the budget is 15"),
        ("4)", "6)", "accumulator bytes is 24"),
        ('vectorize("i_i")', 'vectorize("j")', "both update"),
        ('vectorize("i_i")', 'parallel("i_o")', "should use lanes"),
    ],
    "add_transposed": [
        ('tile("i", "j", 8, 8)', 'reorder("j", "i")', "cache misses is 8,704"),
        ("8, 8", "4, 4", "and the budget is 1,536"),
        ('.tile("i", "j", 8, 8)', "", "No step was applied"),
    ],
}
