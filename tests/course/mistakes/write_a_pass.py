MISTAKES = {
    "cubes": [
        ("Const(3)]", "Const(_)]", "miscompiles this program: on the examples"),
        ("[x, Const(3)]", "[Const(3), x]", "power runs 5 times here, and 0 would do"),
        ('apply("multiply", x, x), x)', "x, x, x)", "multiply takes 2 operands, not 3"),
        ('apply("multiply", x, x)', "x * x", "TypeError: unsupported operand"),
        ("    return each_expression(nest, rule)", "    return rule", "of type function"),
        ("    return each_expression", "    each_expression", "return the new nest?"),
    ],
    "shifts": [
        (' if x.dtype.kind in "iu"', "", "NumPy has no right_shift for float64"),
        ('"remainder" and c ==', '"remainder" and abs(c) ==', "x[i] % -4"),
        ('"floor_divide" and c == 2**k', '"floor_divide"', "x[i] // 6"),
        ("x, 2**k - 1", "x, 2**k", "result[0] is 4, and NumPy's is 3"),
        ('in "iu"', '== "i"', "floor_divide runs 7 times"),
    ],
    "factored": [
        ("(b, a) if is_shared(a) else ", "", "multiply runs 12 times here, and 3 would do"),
        ("for x in inner", "for x in inner[-1:]", "The epilogue uses i"),
        ('Apply("add", [Var()', 'Apply("add" | "maximum", [Var()', "miscompiles"),
        ("Const(0)", "_", "init       acc = 5"),
        ('!= "output"', '== "reduction"', "scan"),
        ('factor.dtype.kind in "iu" and ', "", "result[1] is inf, and NumPy's is nan"),
        (" and not any(depends_on(factor, x) for x in inner)", "", "The epilogue uses j"),
    ],
}
