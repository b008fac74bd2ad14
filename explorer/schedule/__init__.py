"""Schedules: the same iterations, in another order or another place.

moves        split, reorder and the rest, each a substitution in the index maps
dependence   whether a move is legal, and if not, two iterations that show why
placement    computing or packing a tensor inside another nest's loop
plan         the steps so far, and the program that they give
requests     from a learner's call to a new plan
"""
