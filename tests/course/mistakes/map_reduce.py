MISTAKES = {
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
}
