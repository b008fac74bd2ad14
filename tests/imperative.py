"""Random programs with loops, branches, views and writes to their arguments.

They compute with small integers, so every stage must agree with Python exactly.
"""

import random
from dataclasses import dataclass

import numpy as np
from helpers import defined

N = 4
HELPERS = """
def bump(v, amount):
    for i in range(len(v)):
        if v[i] > amount:
            return i
        v[i] += 1
    return -1

def larger(v, w):
    return v if v.sum() > w.sum() else w
"""
VIEWS = ["{m}[{i}]", "{m}[:, {i}]", "{m}.T[{i}]", "{v}[::-1]", "{m}.reshape(-1)[1:13:3]", "{v}[:]"]
FRESH = ["{v} + {w}", "{v}.copy()", "np.zeros(4, int)", "{m} @ {v} % 7", "np.arange(4) * {s}"]
WRITES = [
    "{v}[{i}] = {e}",
    "{v}[{i}] += {e}",
    "{m}[{i}, {j}] = {e}",
    "{m}[{i}][{j}] -= {e}",
    "{v}[{i}], {w}[{j}] = {w}[{j}], {v}[{i}]",
    "{v} += {w} % 3",
    "{v}[1:] = {w}[:-1] + 1",
    "{v}[:{i}] *= -1",
    "{v}[{s} % 7 - 3:{t} % 7 - 1] += 1",
    "{v}[{w} > {e}] += 2",
    "{m}[{m} > {e}] = {s}",
    "{m}[{i}] = {v} * 2 % 5",
    "{m}[...] = {m}.T",
    "{m}[1:, 1:] -= {m}[:-1, :-1] % 3",
    "np.add({v}, {e}, out={w})",
    "np.minimum({v}, 1, out={v}, where={w} > 0)",
    "{s} = bump({v}, {e})",
]
NUMBERS = [
    *["{v}[{i}]", "{m}[{i}, {j}]", "{s}", "{i}", "2"] * 2,
    "{v}.sum()",
    "{v}[{i}:].sum()",
    "{v}[{s} % 5:{t} % 9 - 4].sum()",
    "{v}[{w} > 0].sum()",
    "max({s}, {v}[{i}])",
    "abs({s} - {t})",
    "({s} if {c} else {v}[{j}])",
    "sum({v}[k] * k for k in range({i}))",
]


@dataclass
class Program:
    source: str
    function: object

    def arguments(self, seed):
        rng = np.random.default_rng(seed)
        return [rng.integers(-3, 4, shape) for shape in ((N, N), N, N)]

    def __repr__(self):
        return self.source


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rebinds_views = self.random.random() < 0.3
        """A view that outlives its loop or branch is refused if writes make that matter."""
        self.names = iter(f"{letter}{n}" for n in range(99) for letter in "ij")

    def filled(self, templates, counters, depth=2):
        writer, pick = self, self.random.choice

        class Parts(dict):
            def __missing__(self, key):
                if key in "ij":
                    self[key] = pick([*counters, *counters, "0", "2", "s % 4", "x[1] % 4"])
                elif key == "e":
                    self[key] = writer.filled(
                        NUMBERS if depth else NUMBERS[:5], counters, depth - 1
                    )
                elif key == "c":
                    self[key] = writer.test(counters, depth=0)
                else:
                    pools = {"m": "ab", "v": "xyuz", "w": "xyuz", "s": "st", "t": "st"}
                    self[key] = pick(pools[key])
                return self[key]

        return pick(templates).format_map(Parts())

    def test(self, counters, depth=1):
        tests = ["{v}[{i}] > 0", "{s} % 2", "{s} < {t}", "{i} == {j}", "0 < {i} <= 2"]
        if depth:
            tests += ["{c} and {c}", "not ({c}) or {c}", "{i} + 1 < 4 and {v}[{i} + 1] > 0"]
        return self.filled(tests, counters, 0)

    def loop(self, counters):
        """Its heading, the lines that start its body, and the counters inside it."""
        name, outer = next(self.names), self.random.choice(["1", "s % 4", *counters])
        ranges = ["4", "1, 4", "3, -1, -1", "0, 4, 2", "3, 0, -2", outer, f"{outer} + 1, 4"]
        match self.random.randrange(8):
            case 0:
                test = f"while {name} < 3 and ({self.test(counters)}):"
                return [f"{name} = -1", test], [f"{name} += 1"], [*counters, name]
            case 1:
                heading = self.filled([f"for {name}, t in enumerate({{v}}):"], counters)
                return [heading], [], [*counters, name]
            case 2:
                row = "u" if self.rebinds_views else "row"
                heading = self.filled([f"for {row}, s in zip({{m}}, {{v}}):"], counters)
                return [heading], [self.filled([f"{row}[{{i}}] += s"], counters)], counters
        return [f"for {name} in range({self.random.choice(ranges)}):"], [], [*counters, name]

    def block(self, counters, depth, in_loop):
        return [
            line
            for _ in range(self.random.randint(1, 3))
            for line in self.statement(counters, depth, in_loop)
        ]

    def statement(self, counters, depth, in_loop):
        def indented(lines):
            return [f"    {line}" for line in lines]

        kind = self.random.random()
        if depth and kind < 0.3:
            heading, start, inside = self.loop(counters)
            return [*heading, *indented([*start, *self.block(inside, depth - 1, True)])]
        if depth and kind < 0.5:
            jumps = [[], [], [], ["return s, z + 0"], *[["break"], ["continue"]] * in_loop]
            lines = []
            for word in self.random.choice([["if"], ["if", "else"], ["if", "elif", "else"]]):
                lines.append("else:" if word == "else" else f"{word} {self.test(counters)}:")
                arm = self.block(counters, depth - 1, in_loop) + self.random.choice(jumps)
                lines += indented(arm)
            return lines
        others = [
            *["{s} = {e}", "{s} += {e}", "{s} = ({s} + {e}) % 5"] * 2,
            "s, t = t, s",
            f"part = {self.random.choice(VIEWS)}; {{w}}[{{j}}] += 1; part[{{i}}] += part.sum()",
            f"z = {self.random.choice(FRESH)}",
        ]
        if self.rebinds_views:
            others += [
                "u, z = z, u",
                "z = larger({v}, {w})",
                f"u = {self.random.choice(VIEWS)}",
            ] * 2
        return [self.filled(WRITES if self.random.random() < 0.6 else others, counters)]


def random_program(seed):
    writer = Writer(seed)
    start = ["b = a.T * 2", "u, z, s, t = b[1], np.ones(4, int), 0, y[0]"]
    body = [*start, *writer.block([], 3, False), *writer.block([], 2, False), "return s, z + u + t"]
    source = "def f(a, x, y):\n" + "".join(f"    {line}\n" for line in body)
    return Program(source, defined(source + HELPERS))
