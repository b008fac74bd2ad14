"""Links: one name for a thing, wherever it is shown, so that all its showings light up together.

An element of a page lists what it is and then what it belongs to, in a `data-links` attribute.
If it starts with several links of one kind, it is all of those. A link is only letters, digits and
dashes, whatever the learner's names are.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2s

Links = tuple[str, ...]


@lru_cache(maxsize=4096)
def _link(kind: str, *names: object) -> str:
    return f"{kind}-{blake2s(repr(names).encode(), digest_size=5).hexdigest()}"


def op(value: str) -> str:
    """The link for one of the learner's ops, named by the value that it makes (`Origin.value`)."""
    return _link("op", value)


def ops_among(links: Iterable[str]) -> Links:
    return tuple(link for link in links if link.partition("-")[0] == "op")


def tensor(name: str) -> str:
    return _link("tensor", name)


def loop(nest: str, name: str) -> str:
    return _link("loop", nest, name)


def access(nest: str, tensor: str, writes: bool) -> str:
    """The link for all of a nest's reads, or all of its writes, of one tensor."""
    return _link("access", nest, tensor, writes)


def nest(name: str) -> str:
    return _link("nest", name)


def statement(nest: str, ops: Iterable[str], accesses: Iterable[str], names: str = "") -> str:
    """The link for a statement. It is made from the links of the statement's ops and accesses, so
    that it stays the same from stage to stage.
    """
    return _link("statement", nest, *sorted({*ops, *accesses}), names)


def attribute(links: Iterable[str]) -> str:
    listed = " ".join(dict.fromkeys(links))
    return f' data-links="{listed}"' if listed else ""
