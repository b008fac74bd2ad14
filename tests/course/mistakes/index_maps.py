MISTAKES = {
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
}
