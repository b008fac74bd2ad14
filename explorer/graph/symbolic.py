"""What all stand-ins share. They have no values yet, so whatever needs one is refused.

`x > 0` is recorded like any other op. But `if x > 0` needs True or False now, while tracing. Such a
refusal names its obstacle, and `source/` then tries to get round it before the learner sees it.
"""

from __future__ import annotations

from typing import Any, NoReturn

from numpy.lib.mixins import NDArrayOperatorsMixin

from explorer.core.index.arithmetic import Index
from explorer.errors import UnsupportedError
from explorer.graph import recording
from explorer.graph.origins import current_origin


def refuse(cause: str, remedy: str, obstacle: object = None) -> NoReturn:
    """Raise an UnsupportedError, and keep it in the trace, because NumPy sometimes replaces it with
    a vaguer error. `obstacle` is what `source/` may try to get round."""
    error = UnsupportedError(cause, remedy, current_origin())
    error.obstacle = obstacle
    recording.current().last_refusal = error
    raise error


class Symbolic(NDArrayOperatorsMixin):
    """The base class of stand-ins. Python's operators and NumPy's ufuncs call `__array_ufunc__`."""

    description = "a traced value"
    is_element = False
    as_index: Index | None = None
    """The value as an index expression, if it is one."""

    def __bool__(self) -> bool:
        refuse(
            f"Python needs True or False here, but {self.description} has no value until it runs.",
            "Write np.where(condition, a, b) for `if`, and np.maximum and np.minimum for max() "
            "and min()."
            if self.is_element
            else "A generator, a property and a library function run as they are. "
            "Make this test with `if`, in an ordinary function or method.",
            self,
        )

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse(
            f"This turns {self.description} into a plain array, "
            "but it has no values until it runs.",
            "Write this step with NumPy's operators, ufuncs and reductions.",
            self,
        )

    def _refuse_number(self, *args: Any) -> NoReturn:
        refuse(
            f"Python needs a number here, but {self.description} has no value until it runs.",
            "Use NumPy's functions on it, such as np.sqrt."
            if self.is_element
            else "A shape, an axis or a place in a list cannot come from data. "
            "Work it out before the call, and pass it as a Python number.",
            self,
        )

    def __index__(self) -> int:
        self._refuse_number()

    __int__ = __float__ = __complex__ = __round__ = __trunc__ = _refuse_number
