MISTAKES = {
    "by_columns": [
        ("[0, 1, 3, 3, 5]", "[0, 1, 3, 5]", "2 of 3 are right, but 'pos' is not [0, 1, 3, 5]"),
        ("[1, 0, 2, 0, 2]", "[0, 1, 1, 3, 3]", "'crd' is not [0, 1, 1, 3, 3]"),
        ("[7, 5, 8, 6, 9]", "[5, 6, 7, 8, 9]", "'values' is not [5, 6, 7, 8, 9]"),
    ],
    "lattice": [
        ("'bc']", "'bc', 'c']", 'At "c" the value is (0 + 0) * c, which is 0'),
        ("'ac'", "'ab', 'ac'", 'At "ab" the value is (a + b) * 0'),
        (", 'bc'", "", "no loop is right for a = [0], b = [1], c = [1]"),
        ("'abc', 'ac'", "'ac', 'abc'", '"ac" runs before "abc"'),
        ("'ac'", "'ac', 'ca'", '"ac" is there twice'),
        ("'abc'", "'while(a,b,c)'", 'a string of operands such as "ab"'),
    ],
    "triangle_formats": [
        ("'csc', 'csc'", "'csr', 'csr'", "c[k, i] is csr, so k must be outside i"),
        ("'csr'", "'csc'", "No order of the loops suits"),
        ("['csc'", "['csr'", "the loops are k, i and j"),
        ("'csr'", "'dense'", 'each "csr" or "csc"'),
    ],
    "merge_trips": [
        ("p + (a[p] == i), q + (b[q] == i)", "p + 1, q + 1", "a = [0]\n      b = [2]"),
        ("(b[q] == i)", "(a[p] != i)", "a = [0]\n      b = [0]"),
        (" and q <", " or q <", "IndexError"),
        ("len(a) - p", "len(a)", "Element [1] of the result is 1, and should be 0"),
    ],
    "expose": [
        ("[0]", "[7]", "stays hidden: the wrong kernel gives 4"),
        ("[2], [0]", "[3], [0]", "with 2 for 4, but it loses 2 and not 3"),
        ("[2], [0]", "[2, 5], [0]", "you store 5 entries"),
        ("[0]", "[]", "Every vector must have an entry"),
        ("[0]", "[8]", "from 0 to 7"),
        ("[1, 2]", "[2, 2]", "only once"),
        ("[0]", "0", "three lists of coordinates"),
    ],
}
