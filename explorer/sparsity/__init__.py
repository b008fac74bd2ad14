"""Sparse nests, before they become loops.

order     which loop orders the formats allow
lattice   which operands a loop must walk together
arrange   the first schedule of a program with sparse tensors

`loops/sparse_builder.py` then writes the loops.
"""
