"""Sparse nests, before they become loops.

order     which loop orders the formats allow
lattice   which operands a loop must walk together
arrange   the first schedule of a program with sparse tensors
matrices  where SciPy's matrix classes mean something else than arrays
sampling  a dense product that is needed only at stored entries

`loops/sparse_builder.py` then writes the loops.
"""
