"""What changed between two texts, line by line and then word by word.

    - acc += x[i, k]
    + acc += x[3*i + k]         with `3*` and `+` marked

The HTML needs no style sheet.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher, unified_diff
from html import escape

from explorer.draw import html

GONE = ("-", "del", "#FFEFEE", "#FFC4C0")
NEW = ("+", "ins", "#E9FBEE", "#A6EBB8")
"""Each style is a sign, an HTML tag, and the backgrounds of the line and of its changed words."""
ALIKE = 0.5


def diff(before: str, after: str, same: str = "Nothing changed.") -> str:
    """A listing of both texts in one. If they are equal, it is the sentence `same`."""
    if before == after:
        return html.paragraph(same)
    rows = "".join(_rows(before.splitlines(), after.splitlines()))
    return f'<pre style="{html.PAPER}">{rows}</pre>'


@dataclass(frozen=True, repr=False)
class Changes:
    """Two texts. A notebook shows their diff in colour, and a terminal with + and -."""

    before: str
    after: str

    def __repr__(self) -> str:
        old, new = self.before.splitlines(), self.after.splitlines()
        lines = list(unified_diff(old, new, n=len(old), lineterm=""))[3:]
        return "\n".join(lines) or "Nothing changed."

    def _repr_html_(self) -> str:
        return diff(self.before, self.after)


def _rows(old: list[str], new: list[str]) -> Iterator[str]:
    """The lines of the diff, as HTML. A change of indentation alone does not count."""
    matcher = SequenceMatcher(None, [x.strip() for x in old], [x.strip() for x in new])
    for kind, a, b, c, d in matcher.get_opcodes():
        if kind == "equal":
            yield from (f"  {escape(line)}\n" for line in new[c:d])
            continue
        gone, added = [_words(x) for x in old[a:b]], [_words(x) for x in new[c:d]]
        partners = _partners(gone, added)
        sources = {n: gone[m] for m, n in partners.items()}
        for m, line in enumerate(gone):
            yield _row(line, added[partners[m]] if m in partners else line, *GONE)
        for n, line in enumerate(added):
            yield _row(line, sources.get(n, line), *NEW)


def _words(line: str) -> list[str]:
    return re.findall(r"\d+\.\d+|\w+|\s+|.", line)


def _partners(gone: Sequence[list[str]], added: Sequence[list[str]]) -> dict[int, int]:
    """Map the position of each edited old line to that of the new line that it became: the most
    similar of the next eight, if it is similar enough.
    """
    partners, start = {}, 0
    for m, line in enumerate(gone):
        likeness = {n: _likeness(line, added[n]) for n in range(start, min(start + 8, len(added)))}
        if likeness and max(likeness.values()) >= ALIKE:
            partners[m] = max(likeness, key=likeness.__getitem__)
            start = partners[m] + 1
    return partners


def _likeness(first: list[str], second: list[str]) -> float:
    a, b = ([word for word in line if word.strip()] for line in (first, second))
    return SequenceMatcher(None, a, b).ratio()


def _row(line: list[str], other: list[str], sign: str, tag: str, pale: str, strong: str) -> str:
    parts = []
    for kind, a, b, _, _ in SequenceMatcher(None, line, other).get_opcodes():
        text = escape("".join(line[a:b]))
        is_marked = kind != "equal" and text.strip()
        parts.append(f'<{tag} style="background:{strong}">{text}</{tag}>' if is_marked else text)
    return f'<span style="background:{pale}">{sign} {"".join(parts)}</span>\n'
