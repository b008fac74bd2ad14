MISTAKES = {
    "roles": [
        ("'q': 'reduction'", "'q': 'output'", "3 of 4 are right, but 'q' is not 'output'"),
        ("'s': 'output'", "'s': 'reduction'", "'s' is not 'reduction'"),
        ("'q': 'reduction'", "'q': 'output'", "Does the result have an axis for it?"),
        ("'r': 'reduction'", "'r': 'reduce'", "exactly so"),
        ("'p': 'output'", "'p': True", "Answer with a string"),
        ("'p': 'output',", "", "keys are 'p', 'q', 'r' and 's'"),
    ],
    "trips": [
        ("k, m * n", "k, m * n * k", "Only a finished one is stored"),
        ("m * n * k", "m * n * (k - 1)", "the first term is added too"),
        ("m * n * k, m * n", "m * n, m * n * k", "wrong way round"),
        ("k, m * n", "k, m + n", "The number of stores is 3, and should be 2"),
        ("k, m * n", "k, m * n * (k > 0)", "k = 0"),
        ("m * n * k, m * n", "m * n * k", "the number of additions and the number of stores"),
    ],
    "vecmat": [
        ("n * i + j", "m * j + i", "column after column"),
        (
            "    for j in range(n):\n        acc = 0.0",
            "    acc = 0.0\n    for j in range(n):",
            "starts from the one before",
        ),
        ("n * i + j", "m * i + j", "IndexError: list index out of range"),
        ("acc += ", "acc = ", "m = 2\n      n = 1"),
        ("    return y", "", "returns nothing"),
    ],
    "chain": [
        ("a @ (b @ x)", "a @ b @ x", "count of iterations is 4, and the budget is 3"),
        ("a @ (b @ x)", "np.einsum('ij,jk,k->i', a, b, x)", "values are right, but"),
        ("a @ (b @ x)", "b @ (a @ x)", "Is a transpose missing?"),
    ],
}
