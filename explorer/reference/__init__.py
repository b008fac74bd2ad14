"""The ops that NumPy lacks, defined in plain NumPy.

These are what `ex.conv` and the others compute on ordinary arrays, and so what `check()`
compares with. They share no code with the compiler.

generic    generate and map_reduce
indexed    gathers and scatters
reducing   top_k, and a learner's reducer with its laws
updating   update and ufunc.at
looping    the sequential loop
windows    conv and pool
"""

from explorer.reference.generic import generate, map_reduce
from explorer.reference.indexed import (
    Lookup,
    gather,
    gather_along,
    gather_steps,
    scatter,
    scatter_along,
    scatter_steps,
)
from explorer.reference.looping import loop
from explorer.reference.reducing import reduce, top_k
from explorer.reference.updating import update, update_at
from explorer.reference.windows import conv, pool

__all__ = [
    "Lookup",
    "conv",
    "gather",
    "gather_along",
    "gather_steps",
    "generate",
    "loop",
    "map_reduce",
    "pool",
    "reduce",
    "scatter",
    "scatter_along",
    "scatter_steps",
    "top_k",
    "update",
    "update_at",
]
