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
}
