"""The graph: the learner's NumPy calls, recorded by running their function on stand-ins.

ir          the IR, its meaning and its text
recording   the trace in progress
symbolic    what all stand-ins share: operators, and clear refusals
tracer      the stand-in for an array
aliasing    which arrays are views of one another, and so what may be written
integers    the stand-in for a size or a loop variable
elements    the stand-in for one element, inside a combiner
ops         each op's shape rule, NumPy meaning and structured form, side by side
tracing     from a function and examples to a graph
folding     constants evaluated, identities removed
structure   from the graph to the structured IR
"""
