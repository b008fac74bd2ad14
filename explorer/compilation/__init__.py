"""One function on its way to C, as a typed record. Whatever shows or tunes a program reads it.

record     the `Compilation`: a trace, a pipeline, a schedule, and each pass's result
traced     the learner's function, its examples, and the graph that tracing made of them
results    the program after one pass, built and verified on first use
mistakes   the bugs that `low.miscompile` plants in the passes, from outside
"""
