"""Sparse arrays as data.

formats         dense and compressed levels
arrays          `SparseArray`: pos, crd and values
importing       from NumPy and SciPy
matrix_market   from a file
"""
