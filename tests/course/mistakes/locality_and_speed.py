MISTAKES = {
    "ranking": [
        ("'ikj', 'kij'", "'kij', 'ikj'", "kij misses 896 times"),
        ("'kij', 'ijk'", "'ijk', 'kij'", "ijk misses 4,864 times"),
        (", 'jki'", "", "List each of"),
        ("'kij', 'ijk', 'jik', 'kji'", "'kji', 'ijk', 'jik', 'kij'", "down a column of a"),
        ("'ikj'", "0", "as strings"),
    ],
    "best_tile": [
        ("5, 5", "6, 5", "needs 36 registers"),
        ("5, 5", "6, 4", "2.40 multiply-adds a load"),
        ("5, 5", "-5, -4", "two whole numbers"),
        ("5, 5", "25", "A tile is (rows, vectors)"),
    ],
    "blocked": [
        ('.reorder("j_o", "i", "k", "j_i")', "", "count of cache misses"),
        ("16", "32", "count of cache misses"),
        ('"j_i")', '"j_i").pack("a", "j_o")', "the budget is"),
    ],
    "both_ways": [
        ('.reorder("k", "i_i", "j_i")', "", "one sum at a time"),
        ("4, 8", "8, 8", "64 sums under way at once"),
        ("4, 8", "1, 16", "misses 1,156 times, and the budget is 600"),
    ],
    "unconflicted": [
        ('.pack("b", "j_o")', "", "the budget is 400. It reads b where it lies"),
        ('"b", "j_o"', '"b", "i"', "enough to fill b 8 times"),
        ('"k", "j_i"', '"j_i", "k"', "in the order of the loops that read it"),
    ],
}
