MISTAKES = {
    "read_map": [
        ("2 - j, 2 * i + 1", "2 * i + 1, 2 - j", "The row is 1, and should be 2"),
        ("2 - j", "3 - j", "is 3, and should be 2"),
        ("2 * i + 1", "i + 1", "i = 1\n      j = 0"),
    ],
    "address": [
        ("q * r * j + r * k + i", "q * r * k + r * i + j", "not where x's goes"),
        ("q * r * j + r * k + i", "q * r * i + r * j + k", "Apply the transpose's map first"),
        ("q * r * j + r * k + i", "(i * shape[0] + j) * q + k", "in a copy of y"),
        ("q * r * j + r * k + i", "8 * (q * r * j + r * k + i)", "counts bytes"),
        ("r * k", "q * k", "shape = [2, 3, 5]"),
        ("q * r * j + r * k + i", "(j, k, i)", "should return one number"),
    ],
    "floored": [
        ("r != 0 and ", "", "leaves nothing over"),
        ("(r < 0) != (b < 0)", "r < 0", "b = -2"),
        ("r != 0 and (r < 0) != (b < 0)", "r < 0", "when b is negative too"),
        ("(r < 0) != (b < 0)", "q < 0", "q = 0"),
        ("r + b", "-r", "b = 3"),
    ],
    "tiles": [
        (
            "2, columns // 3, 3).transpose(0, 2, 1, 3)",
            "columns // 3, 2, 3)",
            "a tile spans two rows",
        ),
        ("(0, 2, 1, 3)", "(2, 0, 1, 3)", "should have shape (1, 2, 2, 3)"),
        (
            "x.reshape(rows // 2, 2, columns // 3, 3).transpose(0, 2, 1, 3)",
            "np.stack([x[0::2], x[1::2]], 1).reshape(rows // 2, 2, -1, 3).swapaxes(1, 2)",
            "The values are right, but",
        ),
    ],
}
