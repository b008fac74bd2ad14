MISTAKES = {
    "nests": [
        ("a) @ b': 2", "a) @ b': 1", "4 of 5 are right, but 'np.tanh(a) @ b' is not 1"),
        ("max()': 2", "max()': 1", "'a - a.max()' is not 1"),
        ("axis=1)': 3", "axis=1)': 2", "can a sum, with its own loop, be an epilogue?"),
        ("axis=0)': 1", "axis=0)': '1'", "Answer with a number"),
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
        ('"peak"', '"e"', "temporary bytes is 68"),
        ('"peak"', '"max"', "There is no producer 'max'"),
    ],
    "tiny_softmax": [
        ('.compute_at("peak", "i")', "", "temporary bytes is 48, and the budget is 8"),
        ('"i"', '"j"', "count of flops"),
        ('inline("e")', 'inline("peak")', "Cannot inline peak"),
    ],
}
