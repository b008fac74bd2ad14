"""The ops. Each is one function: its shape rule, the NumPy call it stands for, and its form.

Importing a module registers its ops with the tracer.
"""

from explorer.graph.ops import (
    assignment,
    composite,
    contractions,
    creation,
    custom,
    elementwise,
    gather,
    generic,
    indexing,
    joining,
    ranking,
    reductions,
    reshape,
    scatter,
    updates,
    views,
    windows,
)

__all__ = [
    "assignment",
    "composite",
    "contractions",
    "creation",
    "custom",
    "elementwise",
    "gather",
    "generic",
    "indexing",
    "joining",
    "ranking",
    "reductions",
    "reshape",
    "scatter",
    "updates",
    "views",
    "windows",
]
