"""Read a Matrix Market file. SciPy parses it, once every entry is known to be well formed.

Left to itself, SciPy's reader takes 1,5 for 1 and drops a column too many without a word, pads a
symmetric array that is cut short, and crashes on an array of no rows and on some last lines.
"""

from __future__ import annotations

import gzip
import io
import os
import re
import zlib
from pathlib import Path

from explorer.core.names import counted
from explorer.core.storage.arrays import SparseArray
from explorer.core.storage.importing import sparse
from explorer.errors import ExplorerError, ShapeError

BANNER = re.compile(r"%%?MatrixMarket\s+matrix\s+(coordinate|array)\s+([\w-]+)\s+([\w-]+)\s*", re.I)
INTEGER = r"[+-]?[0-9]+"
SIZE = r"\+?[0-9]+"
REAL = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf(?:inity)?|nan)"
VALUES = {
    "real": ([REAL], "a number such as 1.5 or 2e-3"),
    "double": ([REAL], "a number such as 1.5 or 2e-3"),
    "integer": ([INTEGER], "a whole number"),
    "unsigned-integer": ([INTEGER], "a whole number"),
    "pattern": ([], "no value"),
}
SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")
LAYOUT = (
    "A Matrix Market file is plain text: a line such as `%%MatrixMarket matrix coordinate real "
    "general`, any comments, the size line, and then one entry to a line."
)


def read_matrix(path: str | os.PathLike[str]) -> SparseArray:
    """A Matrix Market file, gzipped or not, as a CSR array."""
    import scipy.io

    try:
        opener = gzip.open if Path(path).suffix == ".gz" else open
        with opener(Path(path).expanduser(), "rt", encoding="utf-8-sig", errors="replace") as file:
            text = _checked(file.read().split("\n"))
        return sparse(scipy.io.mmread(io.BytesIO(text.encode()), spmatrix=False), "csr")
    except ExplorerError as error:
        raise type(error)(f"Cannot read {path}. {error.cause}", error.remedy) from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise ExplorerError(
            f"Cannot read {path}: {cause}.", "Check the path and the file."
        ) from error
    except (ValueError, OverflowError, RuntimeError, MemoryError) as error:
        raise ExplorerError(f"Cannot read {path}: {str(error).rstrip('.')}.", LAYOUT) from error


def _checked(lines: list[str]) -> str:
    """Validate the file's lines, and return them as normalised text that SciPy can safely parse.

    Each line keeps its line number, so that SciPy's own errors point to the right place.
    """
    banner = BANNER.fullmatch(lines[0].strip())
    if not banner:
        raise ShapeError(f"Line 1 is {lines[0][:70]!r}, not a Matrix Market banner.", LAYOUT)
    layout, field, symmetry = (word.lower() for word in banner.groups())
    if field not in VALUES:
        raise ShapeError(f"Line 1 declares {field} values.", f"Use {', '.join(VALUES)}.")
    if symmetry not in SYMMETRIES:
        raise ShapeError(f"Line 1 declares a {symmetry} matrix.", f"Use {', '.join(SYMMETRIES)}.")
    values, described = VALUES[field]
    cell = [INTEGER] * 2 if layout == "coordinate" else []
    size_line = re.compile(" ".join([SIZE] * (3 if cell else 2)))
    entry = re.compile(" ".join(cell + values), re.I)

    plain: dict[int, str] = {}  # By line number, which SciPy's own errors also give.
    for number, line in enumerate(lines[1:], start=2):
        words = line.split()
        if not words or (words[0].startswith("%") and not plain):
            continue
        if not (entry if plain else size_line).fullmatch(" ".join(words)):
            wanted = ("a row, a column and " if cell else "") + described if plain else "the sizes"
            raise ShapeError(f"Line {number} is {line[:70]!r}, but should hold {wanted}.", LAYOUT)
        plain[number] = " ".join(word.removeprefix("+") for word in words)
    if not plain:
        raise ShapeError("It ends before the line that gives the sizes.", LAYOUT)

    first, *rest = plain
    _require_every_entry(first, plain[first], symmetry, len(rest))
    if cell and symmetry != "general":
        _require_one_triangle({number: plain[number] for number in rest}, symmetry)
    if not cell and not rest:  # With no values the layouts mean the same, and this one is safe.
        layout, plain[first] = "coordinate", f"{plain[first]} 0"
    body = (plain.get(n, "%" if n < first else "") for n in range(2, len(lines) + 1))
    return "\n".join([f"%%MatrixMarket matrix {layout} {field} {symmetry}", *body, ""])


def _require_every_entry(number: int, size_line: str, symmetry: str, found: int) -> None:
    rows, columns, *declared = map(int, size_line.split())
    if symmetry != "general" and rows != columns:
        raise ShapeError(f"Line {number} gives a {symmetry} matrix that is not square.", LAYOUT)
    if declared:
        expected, which = declared[0], "The count is the last number on that line."
    elif symmetry == "general":
        expected, which = rows * columns, "A general array lists every value, column by column."
    else:
        has_diagonal = symmetry != "skew-symmetric"
        expected = rows * (rows - 1) // 2 + rows * has_diagonal
        part = "on and below" if has_diagonal else "below"
        which = f"A {symmetry} array lists the values {part} the diagonal, column by column."
    if found != expected:
        raise ShapeError(
            f"Line {number} calls for {counted(expected, 'line')} of entries, but the file has "
            f"{found}. {which}",
            "If the file was cut short, fetch it again. Otherwise correct the banner or the sizes.",
        )


def _require_one_triangle(entries: dict[int, str], symmetry: str) -> None:
    """Refuse a symmetric file that lists both (i, j) and (j, i), which would be counted twice.

    Also refuse a non-zero entry on the diagonal of a skew-symmetric matrix.
    """
    seen: dict[tuple[int, int], int] = {}
    for number, entry in entries.items():
        words = entry.split()
        row, column = int(words[0]), int(words[1])
        if row != column and (column, row) in seen:
            raise ShapeError(
                f"Lines {seen[column, row]} and {number} give both ({column}, {row}) and "
                f"({row}, {column}) of a {symmetry} matrix.",
                "List one triangle only, or declare the matrix general on line 1.",
            )
        if row == column and symmetry == "skew-symmetric" and (not words[2:] or float(words[2])):
            raise ShapeError(
                f"Line {number} puts a value on the diagonal of a {symmetry} matrix.",
                "Remove it, or declare the matrix general on line 1.",
            )
        seen[row, column] = number
