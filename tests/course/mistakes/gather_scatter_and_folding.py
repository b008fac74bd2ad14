MISTAKES = {
    "histogram": [
        (', combine="add"', "", "bins = [1, 1]"),
        ("np.zeros(5)", "np.zeros(5, int)", "do not fit"),
        (
            'ex.scatter_along(np.zeros(5), bins, weights, axis=0, combine="add")',
            "np.where(bins == np.arange(5)[:, None], weights, 0).sum(axis=1)",
            "count of iterations is 10, and the budget is 7",
        ),
    ],
    "folds": [
        ("1 and 1': True", "1 and 1': False", "'starts 1 and 1' is not False"),
        ("0 and 3': False", "0 and 3': True", "'starts 0 and 3' is not True"),
        ("-1 and 2': False", "-1 and 2': True", "'starts -1 and 2' is not True"),
        ("argument': False", "argument': True", "4 of 5 are right"),
    ],
    "add_columns": [
        ('combine="add",', "", "is 10.0, and should be 11.0"),
        ("update_window_dims=[0]", "update_window_dims=[1]", "It stops at line 2"),
        ("operand_dims=[1]", "operand_dims=[0]", "columns = [1]"),
        ("        columns,", "        columns % x.shape[1],", "columns = [-1,  0]"),
    ],
}
