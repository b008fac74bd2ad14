"""Schedules: the same iterations, in another order or another place.

moves        split, reorder and the rest, each a substitution in the index maps
dependence   whether a move is legal, and if not, two iterations that show why
placement    computing or packing a tensor inside another nest's loop
routines     unit, plane and cube: a reduction split, with a merge
sparse_rules what a schedule must leave alone in a sparse nest
plan         the steps so far, as a value
layout       the program that a plan gives
requests     from a learner's call to a new plan
producers    the same, for the steps that say where a tensor is made
launch       from reduce_by to a routine: how lanes and workers lie, and why
explain      a step's outcome in words
"""
