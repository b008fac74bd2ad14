"""Read a Matrix Market file. SciPy parses it, once every entry is known to be well formed.

Left to itself, SciPy's reader takes 1,5 for 1 and drops a column too many without a word, and
some malformed last lines crash it.
"""

from __future__ import annotations

import gzip
import io
import os
import re
import zlib
from pathlib import Path

from explorer.errors import ExplorerError, ShapeError
from explorer.storage.arrays import SparseArray
from explorer.storage.importing import sparse

BANNER = re.compile(r"%%?MatrixMarket\s+matrix\s+(coordinate|array)\s+([\w-]+)\s+([\w-]+)\s*", re.I)
INTEGER = r"[+-]?[0-9]+"
REAL = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf(?:inity)?|nan)"
VALUES = {
    "real": ([REAL], "a number such as 1.5 or 2e-3"),
    "double": ([REAL], "a number such as 1.5 or 2e-3"),
    "integer": ([INTEGER], "a whole number"),
    "unsigned-integer": ([INTEGER], "a whole number"),
    "pattern": ([], "no value"),
}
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
    """The same lines, with the same numbers, in the plainest spelling."""
    banner = BANNER.fullmatch(lines[0].strip())
    if not banner:
        raise ShapeError(f"Line 1 is {lines[0][:70]!r}, not a Matrix Market banner.", LAYOUT)
    layout, field, symmetry = (word.lower() for word in banner.groups())
    if field not in VALUES:
        raise ShapeError(f"Line 1 declares {field} values.", f"Use {', '.join(VALUES)}.")
    values, described = VALUES[field]
    cell = [INTEGER] * 2 if layout == "coordinate" else []
    entry = re.compile(" ".join(cell + values), re.I)

    plain = [f"%%MatrixMarket matrix {layout} {field} {symmetry}"]
    has_size = False
    for number, line in enumerate(lines[1:], start=2):
        words = line.split()
        if not words or (words[0].startswith("%") and not has_size):
            plain.append("" if has_size else "%")
            continue
        expected = entry if has_size else re.compile(" ".join([INTEGER] * (3 if cell else 2)))
        if not expected.fullmatch(" ".join(words)):
            wanted = (
                ("a row, a column and " if cell else "") + described if has_size else "the sizes"
            )
            raise ShapeError(f"Line {number} is {line[:70]!r}, but should hold {wanted}.", LAYOUT)
        if not has_size and symmetry != "general" and int(words[0]) != int(words[1]):
            raise ShapeError(f"Line {number} gives a {symmetry} matrix that is not square.", LAYOUT)
        plain.append(" ".join(word.removeprefix("+") for word in words))
        has_size = True
    return "\n".join(plain) + "\n"
