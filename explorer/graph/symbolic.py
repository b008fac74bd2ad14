"""What all stand-ins share. They have no values yet, so whatever needs one is refused.

`x > 0` is recorded like any other op. But `if x > 0` needs True or False now, while tracing, and
so the error says to write np.where instead.
"""

from __future__ import annotations

from typing import Any, NoReturn

from numpy.lib.mixins import NDArrayOperatorsMixin

from explorer.errors import UnsupportedError
from explorer.graph import recording
from explorer.graph.origins import current_origin
from explorer.index.arithmetic import Index

PLAIN_TARGET_REMEDY = (
    "To write into an array, make it a traced one: np.zeros_like(x, shape=...) for "
    "np.zeros(...), or ex.constant(array) for any other."
)


def refuse(cause: str, remedy: str) -> NoReturn:
    """Raise, and remember: NumPy sometimes swaps our error for a vaguer one of its own."""
    error = UnsupportedError(cause, remedy, current_origin())
    recording.current().last_refusal = error
    raise error


class Symbolic(NDArrayOperatorsMixin):
    """Python's operators arrive at `__array_ufunc__`, as NumPy's own functions do."""

    description = "a traced value"
    is_element = False
    as_index: Index | None = None
    """The value as an index expression, if it is one."""

    def __bool__(self) -> bool:
        refuse(
            f"Python needs True or False here, but {self.description} has no value until it runs.",
            "Write np.where(condition, a, b) for `if`; &, | and ~ for `and`, `or` and `not`; "
            "np.maximum and np.minimum for max() and min(). To branch on a symbolic extent, "
            "use ex.if_static or give it a literal size.",
        )

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse(
            f"NumPy was asked to turn {self.description} into a plain array, "
            "but it has no values until it runs.",
            "Leave out np.asarray. Write np.stack([a, b]) for np.array([a, b]), "
            "x.astype(np.float32) for np.float32(x), and ex.constant(table)[i] for table[i]. "
            + PLAIN_TARGET_REMEDY,
        )

    def _refuse_number(self, *args: Any) -> NoReturn:
        refuse(
            f"Python needs a number here, but {self.description} has no value until it runs.",
            "Use NumPy's functions (np.sqrt, not math.sqrt) and .astype(...), not float() or "
            "int(). To index a plain array with it, write ex.constant(table)[i]. An argument "
            "that sets an axis or a shape must be known now: bind it with functools.partial. "
            + PLAIN_TARGET_REMEDY,
        )

    def __index__(self) -> int:
        self._refuse_number()

    __int__ = __float__ = __complex__ = __round__ = __trunc__ = _refuse_number
