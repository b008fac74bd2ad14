"""`low.check()`: every stage against NumPy.

inputs     seeded awkward inputs
rounding   how far a float may honestly differ
compare    one result against NumPy's
shrinking  a small instance of a large sparse program
report     the table, and the run that fills it
"""
