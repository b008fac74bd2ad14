MISTAKES = {
    "column_norms": [
        ("post=np.sqrt,", "", "The root is missing"),
        ("v * v", "v", "and should be 2.0"),
        ("(i, j))", "(j, i))", "A read leaves its tensor"),
        ("    post=np.sqrt,\n    )", ") ** 0.5", "allows only map_reduce"),
    ],
    "conv1d": [
        ("size - 1 - k", "k", "np.correlate"),
        ("size - 1 - k", "-1 - k", "is w[-1], outside"),
        ("n - size + 1", "n - size", "has shape (0,), and should have shape (1,)"),
        ("n - size + 1", "n", "A read leaves its tensor"),
    ],
    "min_plus": [
        ("np.inf", "0.0", "a free route"),
        ("np.inf", "1e9", "a = empty, of shape (2, 0)"),
        ("np.minimum", "min", "np.minimum for max() and min()"),
        (
            "np.minimum(acc, first + second)",
            "np.where(first + second < acc, first + second, acc)",
            "drops the NaN",
        ),
    ],
    "local_max": [
        (", constant_values=-np.inf", "", "at the ends that 0 wins"),
        ("        -np.inf,", "        0.0,", "An init of 0"),
        ("constant_values=-np.inf", "mode='wrap'", "is 4.0, and should be 3.0"),
        ("(padded, lambda i, k: (i + k,))", "(x, lambda i, k: (i + k - 1,))", "pad the array"),
    ],
}
