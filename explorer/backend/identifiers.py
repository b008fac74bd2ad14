"""The learner's names as C identifiers: unchanged where C allows, recognisable where not.

    scores -> scores        int -> int_        α -> alpha        <b>& -> b

Two names that end up alike in one scope are then told apart by a suffix.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from explorer.core.names import fresh
from explorer.core.scalar.table import ROWS, Libm

KEYWORDS = """
    alignas alignof asm auto bool break case char const constexpr continue default do double else
    enum extern false float for goto if inline int long nullptr register restrict return short
    signed sizeof static static_assert struct switch thread_local true typedef typeof typeof_unqual
    union unsigned void volatile while
"""
LIBRARY = """
    aligned_alloc allocate clamp done errno fault floor_div floor_mod free i386 isfinite isinf isnan
    linux main malloc math_errhandling max min memcpy size_t status swap unix wrap
"""


def _libm_functions(kind: str) -> set[str]:
    texts = (row.c_for(kind) for row in ROWS if row.takes(kind))
    return {text.function for text in texts if isinstance(text, Libm)}


def _in_both_widths(functions: set[str]) -> set[str]:
    return functions | {f"{name}f" for name in functions}


LIBM = _libm_functions("f")
RESERVED = {*KEYWORDS.split(), *LIBRARY.split(), *_in_both_widths(LIBM)}
RESERVED_WITH_COMPLEX = {
    *("I", "complex", "imaginary"),
    *_in_both_widths(_libm_functions("c")),
    *(f"{row.name}_c{bits}" for row in ROWS for bits in (64, 128)),
    *("nonzero_c64", "nonzero_c128"),
}
"""Names that are reserved only in a file with complex numbers.

Elsewhere an array may be called I.
"""

# Macros of the standard headers, their integer types, and our own helpers and vector types.
RESERVED_PATTERN = re.compile(
    r"[A-Z][A-Z0-9_]{2,}|M_\w+|u?int\d+_t|\w+_(bool|[iuf]\d\d?)|\w*[iuf]\d\d?x\d+"
)


def _spelled(character: str) -> str:
    if character.isascii():
        return character if character.isalnum() else "_"
    plain = unicodedata.normalize("NFKD", character)[0]
    if plain.isascii():
        return _spelled(plain)
    return re.sub(r"\W", "_", unicodedata.name(character, "_").split()[-1].lower())


def legal(name: str) -> str:
    identifier = "".join(map(_spelled, name)).strip("_")
    identifier = identifier if identifier[:1].isalpha() else f"v{identifier}"
    is_reserved = identifier in RESERVED or RESERVED_PATTERN.fullmatch(identifier)
    return f"{identifier}_" if is_reserved else identifier


def comment(text: str) -> str:
    """Make text safe inside a C comment: it cannot end it, start another, or hold a trigraph."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", printable).rstrip("\\")


class Identifiers:
    """One distinct identifier for each buffer and variable that is in scope."""

    def __init__(self) -> None:
        self._chosen: dict[Hashable, str] = {}
        self._taken: set[str] = set()

    def __getitem__(self, key: Hashable) -> str:
        return self._chosen[key]

    def declare(self, key: Hashable, name: str) -> str:
        wanted = legal(name)
        wanted = fresh(wanted + ("_" if wanted in self._taken else ""), self._taken)
        self._chosen[key] = wanted
        self._taken.add(wanted)
        return wanted

    def reserve(self, identifiers: set[str]) -> None:
        self._taken |= identifiers

    @contextmanager
    def scope(self) -> Iterator[None]:
        chosen, taken = dict(self._chosen), set(self._taken)
        yield
        self._chosen, self._taken = chosen, taken
