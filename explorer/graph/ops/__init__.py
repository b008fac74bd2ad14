"""The ops. Each is one function: its shape rule, the NumPy call it stands for, and its form.

elementwise      ufuncs, where, clip and astype
complex_numbers  real, imag and angle
reductions       sum, max, mean and cumsum
ranking          argmax, argmin and top-k
contractions     matmul, einsum and their kin
views            transpose, flip, roll and the other ops that are only an index map
reshape          the view that goes through a cell's position in memory
joining          pad, concatenate and stack
windows          convolution and pooling
slices           one axis of a key
indexing         x[key] and take
updates          a copy of x with x[key] replaced
assignment       y[key] = v and y += v, as updates
dimensions       StableHLO's dimension numbers
gather           a read whose subscript comes from data
scatter          a write whose subscript comes from data
creation         tensors from nothing, and names
composite        functions that are a few other ops, such as var
sequences        arange, linspace, eye and meshgrid
statistics       average, cov, and the reductions that leave out NaN
binning          bincount, histogram and searchsorted
convolution      np.convolve and np.correlate
algebra          cross, kron, polyval and other formulas
conditions       isclose, array_equal and select
guards           what an op needs of its data, tested when it runs
generic          ex.map_reduce
custom           ex.Reducer and ex.reduce
loop             ex.loop
aliases          keeping an array and its views in step
masks            x[mask], reduced or written back
held             a size that is read from data
python_ints      stopping where a Python integer would outgrow 64 bits

Importing a module registers its NumPy functions with the tracer.
"""

from explorer.graph.ops import (
    algebra,
    assignment,
    binning,
    complex_numbers,
    composite,
    conditions,
    contractions,
    convolution,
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
    sequences,
    statistics,
    updates,
    views,
    windows,
)

__all__ = [
    "algebra",
    "assignment",
    "binning",
    "complex_numbers",
    "composite",
    "conditions",
    "contractions",
    "convolution",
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
    "sequences",
    "statistics",
    "updates",
    "views",
    "windows",
]
