"""Deterministic names for loops and values."""

from collections.abc import Container, Iterator
from itertools import count

LOOP_LETTERS = "ijklmnpqrstuvwabcdefghxyz"


def loop_names(taken: Container[str] = ()) -> Iterator[str]:
    """i, j, k, l, m, … without the names already taken."""
    return (letter for letter in LOOP_LETTERS if letter not in taken)


def fresh(name: str, taken: Container[str]) -> str:
    """`name` if it is free, else name_2, name_3, …"""
    if name not in taken:
        return name
    return next(f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in taken)


def claim(wanted: str, taken: set[str]) -> str:
    """A fresh name, which is then added to `taken`."""
    name = fresh(wanted, taken)
    taken.add(name)
    return name


def counted(number: int, noun: str) -> str:
    """A number with its noun, in the plural if need be: "1 nest", "2 nests"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(words: list[str] | tuple[str, ...], last: str = "and") -> str:
    """The words joined as an English list: "a, b and c"."""
    return f" {last} ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
