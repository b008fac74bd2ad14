"""How the learner's arguments and results map to the flat lists that the compiler works with.

    def layer(x, params, causal): ...        layer(x, {"w": w, "b": b}, True)

has the inputs x, params_w and params_b. `causal` is no input if tracing had to know it: it is then
fixed, and a call with another value is refused.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from explorer.core.names import counted
from explorer.errors import ShapeError
from explorer.graph.trees import Path, leaves, mapped, path_text

NUMBERS = (bool, int, float, complex, np.number, np.bool_)


def is_numbers(value: Any) -> bool:
    """Whether it is a number, or lists and tuples with only numbers in them."""
    if isinstance(value, list | tuple):
        return all(map(is_numbers, value))
    return isinstance(value, NUMBERS)


def is_setting(value: Any) -> bool:
    """Whether it can only ever be a fixed value: None, a string, a function, a dtype or a slice."""
    kinds = (str, type(None), np.dtype, slice, range, type(...))
    return isinstance(value, kinds) or callable(value)


def _is_stack(value: Any) -> bool:
    """Whether NumPy could make one array of it, and change no dtype."""
    items = leaves(value).values()
    if isinstance(value, dict) or not all(type(item) is np.ndarray for item in items):
        return False
    is_even = len({len(path) for path in leaves(value)}) == 1 and not any(
        isinstance(key, str) for path in leaves(value) for key in path
    )
    return is_even and len({(item.shape, item.dtype) for item in items}) == 1


def parts_of(arguments: Mapping[str, Any], stacks: bool) -> dict[Path, Any]:
    """Flatten the arguments into their arrays, numbers and settings, keyed by path. With `stacks`,
    an argument that is a list of arrays of one shape and dtype counts as one array."""

    def is_whole(path: Path, value: Any) -> bool:
        if stacks and len(path) == 1 and (is_numbers(value) or _is_stack(value)):
            return True
        return bool(value) and is_numbers(value) and not hasattr(value, "_fields")

    return leaves(dict(arguments), is_whole)


def input_name(path: Path) -> str:
    return "_".join([str(path[0]), *(re.sub(r"\W+", "_", str(key)) for key in path[1:])])


@dataclass(frozen=True)
class Result:
    """A placeholder, in the function's return value, for the graph's result at this position."""

    position: int


@dataclass(frozen=True, eq=False)
class Interface:
    function: str
    nesting: Mapping[str, Any]
    """The arguments by name, with None in place of each array, number and setting."""
    parts: tuple[Path, ...]
    fixed: Mapping[Path, Any]
    returned: Any = None
    """What the function returned, with a `Result` in place of each array."""
    written: tuple[int, ...] = ()
    """The positions of the inputs that are written to. Result n is input written[n] at the end."""
    reshaped: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """The inputs whose .shape the function sets."""
    scalars: Collection[Path] = ()
    """The inputs that the function takes to be NumPy scalars, and not arrays of rank 0."""
    needs_row_major: bool = False
    attributes: Mapping[Path, Any] = field(init=False)

    def __post_init__(self) -> None:
        attributes = {path: _attributes(value) for path, value in self.fixed.items()}
        object.__setattr__(self, "attributes", attributes)

    @cached_property
    def inputs(self) -> list[Path]:
        return [path for path in self.parts if path not in self.fixed]

    @cached_property
    def _is_flat(self) -> bool:
        return self.inputs == [(name,) for name in self.nesting]

    def flat(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """Flatten a call's arguments into the graph's inputs. Fixed ones must be unchanged."""
        if self._is_flat:
            return arguments
        if len(arguments) != len(self.nesting):
            raise ShapeError(
                f"{self.function}({', '.join(self.nesting)}) takes "
                f"{counted(len(self.nesting), 'argument')}, not {len(arguments)}.",
                "Pass each one, as you did to ex.lower.",
            )
        known = set(self.parts)
        given = leaves(dict(zip(self.nesting, arguments, strict=True)), lambda x, _: x in known)
        self._require_same_parts(list(given))
        for path, value in self.fixed.items():
            if _attributes(value) != self.attributes[path]:
                raise ShapeError(
                    f"An attribute of {path_text(path)} has changed since it was lowered.",
                    "Lower it again, or pass that value as an argument of its own.",
                )
            if not _is_same_setting(given[path], value):
                raise ShapeError(
                    f"{self.function} was lowered for {path_text(path)} = {value!r}, which decides "
                    f"a shape, a loop or a branch, but here it is {given[path]!r}.",
                    "Lower it again with this value.",
                )
        return [given[path] for path in self.inputs]

    def _require_same_parts(self, given: list[Path]) -> None:
        if tuple(given) == self.parts:
            return
        missing = [f"{path_text(x)} is missing" for x in self.parts if x not in given]
        extra = [f"{path_text(x)} is new" for x in given if x not in self.parts]
        difference = next(iter(missing + extra), "the keys of a dict are in another order")
        raise ShapeError(
            f"The arguments are not nested as the examples of {self.function} were: {difference}.",
            "Nest them in the same way, or lower it again for these.",
        )

    def nested(self, inputs: Sequence[Any], fixed: Mapping[Path, Any] | None = None) -> list[Any]:
        """Rebuild the nested arguments from the flat inputs and the fixed values."""
        values = dict(zip(self.inputs, inputs, strict=True))
        for path, value in (fixed or self.fixed).items():
            values[path] = copy.deepcopy(value) if is_numbers(value) else value
        return list(mapped(dict(self.nesting), lambda path, _: values[path]).values())

    def flat_results(self, returned: Any, inputs: Sequence[Any]) -> list[Any]:
        """What the Python function returned and wrote to, in the order of the graph's results."""
        results = {n: inputs[position] for n, position in enumerate(self.written)}
        theirs = leaves(returned)
        for path, ours in leaves(self.returned).items():
            if isinstance(ours, Result):
                results.setdefault(ours.position, theirs.get(path))
        return [results[position] for position in range(len(results))]

    def as_returned(self, results: list[Any], inputs: Sequence[Any]) -> Any:
        """Copy final values into the written inputs, and return the results, nested again."""
        for n, position in enumerate(self.written):
            if results[n] is not inputs[position]:
                inputs[position][...] = results[n]
            results[n] = inputs[position]
        for position, shape in self.reshaped.items():
            inputs[position].shape = shape
        if isinstance(self.returned, Result):
            return results[self.returned.position]
        return mapped(
            self.returned, lambda _, x: results[x.position] if isinstance(x, Result) else x
        )


def _attributes(value: Any) -> dict[str, Any]:
    """A snapshot of the attributes of a fixed value (for a method, of its object), to detect a
    later change. Numbers are recorded by value, and anything else by identity."""
    owner = getattr(value, "__self__", value)
    own = {} if isinstance(owner, type | ModuleType) else getattr(owner, "__dict__", {})
    return {name: repr(x) if isinstance(x, NUMBERS) else id(x) for name, x in own.items()}


def _is_same_setting(given: Any, fixed: Any) -> bool:
    """Whether an argument equals the fixed value: 3 matches np.int64(3), but not 3.0 or True."""
    if is_numbers(fixed):

        def plain(value: Any) -> Any:
            return mapped(value, lambda _, x: x.item() if isinstance(x, np.generic) else x)

        return is_numbers(given) and repr(plain(given)) == repr(plain(fixed))
    return given is fixed or (type(given) is type(fixed) and bool(given == fixed))
