"""How far an access moves in memory for one step of a loop.

In a tensor of shape (3, 5), w[k, j] is at 5*k + j. So its stride is 5 along k, 1 along j, and 0
along any other loop.
"""

from __future__ import annotations

from collections.abc import Mapping

from explorer.core.index.arithmetic import Index, Symbol, linearize, substitute
from explorer.core.index.ranges import Ranges
from explorer.core.index.simplify import simplify
from explorer.core.scalar.expr import Load
from explorer.core.signature import Tensor


def stride(access: Load, loop: Symbol, tensors: Mapping[str, Tensor], ranges: Ranges) -> Index:
    """How many elements the access's address moves when `loop` goes up by one.

    If the stride varies, as that of a roll does, the result contains a loop variable.
    """
    address = simplify(linearize(access.subscripts, tensors[access.tensor].shape), ranges)
    return (substitute(address, {loop: loop + 1}) - address).expand()
