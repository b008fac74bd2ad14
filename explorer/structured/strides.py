"""How far an access moves in memory for one step of a loop.

In a tensor of shape (3, 5), w[k, j] is at 5*k + j. So its stride is 5 along k, 1 along j, and 0
along any other loop.
"""

from __future__ import annotations

from collections.abc import Mapping

from explorer.index.arithmetic import Index, Symbol, linearize, substitute
from explorer.index.ranges import Ranges
from explorer.index.simplify import simplify
from explorer.scalar.expr import Load
from explorer.signature import Tensor


def stride(access: Load, loop: Symbol, tensors: Mapping[str, Tensor], ranges: Ranges) -> Index:
    """In elements. It still mentions a loop if it varies, as that of a roll does."""
    address = simplify(linearize(access.subscripts, tensors[access.tensor].shape), ranges)
    return (substitute(address, {loop: loop + 1}) - address).expand()
