MISTAKES = {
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
}
