MISTAKES = {
    "ranking": [
        ("'ikj', 'kij'", "'kij', 'ikj'", "kij misses 896 times"),
        ("'kij', 'ijk'", "'ijk', 'kij'", "ijk misses 4,864 times"),
        (", 'jki'", "", "List each of"),
    ],
    "best_tile": [
        ("5, 5", "6, 5", "needs 36 registers"),
        ("5, 5", "6, 4", "2.40 multiply-adds a load"),
        ("5, 5", "-5, -4", "two whole numbers"),
    ],
    "blocked": [
        ('.reorder("j_o", "i", "k", "j_i")', "", "count of cache misses"),
        ("16", "32", "count of cache misses"),
        ('"j_i")', '"j_i").pack("a", "j_o")', "the budget is"),
    ],
    "unconflicted": [
        ('.pack("b", "j_o")', "", "the budget is 400"),
        ('"b", "j_o"', '"b", "i"', "the budget is 400"),
        ('"k", "j_i"', '"j_i", "k"', "the budget is 400"),
    ],
}
