"""Random programs of updates, views and loops, as source that NumPy alone can also run."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

import explorer as ex


def _update(x, index, value):
    result = np.array(x)
    result[index] = value
    return result


def _loop(n, body, carried):
    for t in range(n):
        carried = body(t, carried)
    return carried


PLAIN = SimpleNamespace(update=_update, loop=_loop)


@dataclass(repr=False)
class Updating:
    source: str
    arrays: list
    donate: tuple

    def function(self, library=ex):
        scope = {"np": np, "ex": library}
        exec(self.source, scope)
        return scope["program"]

    @property
    def expected(self):
        return self.function(PLAIN)(*(np.array(a) for a in self.arrays))

    def __repr__(self):
        return f"{self.source}\n# shapes {[a.shape for a in self.arrays]}, donate={self.donate}"


class Writer:
    """Every value is int64, so that any order of evaluation gives the same bits."""

    def __init__(self, rng):
        self.rng, self.lines, self.count = rng, [], 0

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def recent(self, values):
        names = list(values)
        return self.pick(names[-2:] if self.chance(0.6) else names)

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def position(self, extent, counters):
        options = [str(self.rng.integers(-extent, extent)), *(["k"] if extent > 1 else [])]
        for t, trips in counters.items():
            options += [f"{t} % {extent}", f"({t} + k) % {extent}"]
            options += [t, t, f"{t} - 1", f"{extent - 1} - {t}"] if trips <= extent else []
        return self.pick(options)

    def window(self, extent, length):
        steps = [s for s in (1, 1, 1, -1, 2, -2) if (length - 1) * abs(s) < extent]
        step = self.pick(steps)
        low = self.rng.integers(extent - (length - 1) * abs(step))
        high = low + (length - 1) * abs(step)
        return f"{low}:{high + 1}:{step}" if step > 0 else f"{high}:{low - 1 if low else ''}:{step}"

    def key(self, shape, counters):
        """A random key into this shape, and the shape that it selects."""
        parts, selected = [], []
        for extent in shape:
            if self.chance(0.35):
                parts.append(self.position(extent, counters))
            else:
                selected.append(extent if self.chance(0.5) else int(self.rng.integers(extent)) + 1)
                parts.append(self.window(extent, selected[-1]))
        return ", ".join(parts) or "...", tuple(selected)

    def view(self, shape, values, counters):
        """A view with this shape, of one of the values."""
        for _ in range(30):
            name = self.recent(values)
            own, text = values[name], name
            if len(own) > 1 and self.chance(0.25):
                own, text = own[::-1], f"{text}.T"
            if len(own) < len(shape):
                continue
            kept = sorted(self.rng.permutation(len(own))[: len(shape)])
            if any(own[axis] < n for axis, n in zip(kept, shape, strict=True)):
                continue
            if own != shape or self.chance(0.3):
                lengths = dict(zip(kept, shape, strict=True))
                parts = (
                    self.window(n, lengths[axis]) if axis in kept else self.position(n, counters)
                    for axis, n in enumerate(own)
                )
                text += f"[{', '.join(parts) or '...'}]"
            if shape and self.chance(0.2):
                text = f"np.roll({text}, {self.pick([1, -1, 2])}, {self.rng.integers(len(shape))})"
            return text
        return f"np.full({shape}, 3)"

    def expression(self, shape, values, counters):
        a, b = (self.view(shape, values, counters) for _ in range(2))
        options = [a, f"{a} * 2", f"{a} + {b}", f"{a} - {self.recent(values)}.sum()"]
        options += [f"{a} + {t}" for t in counters]
        if shape:
            wider = f"({a}[..., None] * np.array([1, -2]))"
            options += [f"np.cumsum({a}, 0)", f"{wider}.sum(-1)", f"{wider}.max(-1) + {b}"]
        return self.pick(options)

    def let(self, text, shape, values, indent):
        self.lines.append(f"{indent}{(name := self.name())} = {text}")
        values[name] = shape
        return name

    def made(self, shape, values, counters, indent):
        """The name of a new value of this shape: from an expression, an update or a loop."""
        kind = self.pick(["map", "map", "update", "update", "loop", "old"])
        same = {name: own for name, own in values.items() if own == shape}
        if kind == "old" and same:
            return self.recent(same)
        if kind in ("map", "old") or self.count > 14:
            return self.let(self.expression(shape, values, counters), shape, values, indent)
        start = (
            self.recent(same) if same and self.chance(0.7) else self.view(shape, values, counters)
        )
        if kind == "loop" and len(counters) < 2:
            return self.loop(start, shape, values, counters, indent)
        key, selected = self.key(shape, counters)
        if shape and self.chance(0.15):
            name = self.let(f"{start}.copy()", shape, values, indent)
            added = self.view((2, *shape[1:]), values, counters)
            index = "np.stack([k, k * 0])" if shape[0] > 1 else "[0, 0]"
            self.lines.append(f"{indent}np.add.at({name}, {index}, {added} * 1)")
            return name
        value = self.made(selected, values, counters, indent)
        value += self.pick(["", "", "[::-1]"]) if selected else ""
        return self.let(f"ex.update({start}, np.s_[{key}], {value})", shape, values, indent)

    def loop(self, start, shape, values, counters, indent):
        t, trips, body = f"t{self.count}", self.pick([1, 2, 3, 3, 4, 5]), self.name()
        starts = {start: shape}
        if self.chance(0.3):
            other = self.recent(values)
            starts[f"({other})"] = values[other]
        carried = {self.name(): own for own in starts.values()}
        names, inner, inside = ", ".join(carried), {**values, **carried}, indent + "    "
        self.lines += [f"{indent}def {body}({t}, carried):", f"{inside}{names}, = carried"]
        following = [self.made(x, inner, {**counters, t: trips}, inside) for x in carried.values()]
        self.lines.append(f"{inside}return {', '.join(following)},")
        self.lines.append(f"{indent}{names}, = ex.loop({trips}, {body}, ({', '.join(starts)},))")
        values.update(carried)
        return next(iter(carried))


def random_updating(seed):
    rng = np.random.default_rng(seed)
    writer = Writer(rng)
    shapes = [(5,), (3, 4), (3, 3), (4, 2), (2, 3, 4)]
    first = writer.pick(shapes)
    values = {"y": writer.pick([first, *shapes]), "x": first}
    arrays = [rng.integers(-9, 10, values[name]) for name in "xy"]
    made = [writer.made(first, values, {}, "    ") for _ in range(rng.integers(1, 4))]
    results = [made[-1], *(writer.pick(list(values)) for _ in range(writer.pick([0, 0, 1, 2])))]
    source = "\n".join(
        ["def program(x, y, k):", *writer.lines, f"    return {', '.join(results)},"]
    )
    donate = writer.pick([(), (0,), (0,), (0, 1)])
    return Updating(source, [*arrays, np.array(rng.integers(-2, 2))], donate)
