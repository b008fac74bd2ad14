"""The structured IR: every op as one map-reduce over index maps.

ir         the IR
regions    sequential loops and branches, which no map-reduce can express
conditions what a test of counters tells the code that it guards
naming     loops of a nest get names that the learner has not used
queries    what kind of nest it is: a scan, a copy, a view
evaluate   its meaning
summation  how a long sum of floats stays accurate
verify     reads stay inside their tensors, and writes cover theirs exactly once
fusion     the rules that merge a producer with its consumer
siblings   the rule that merges reductions over the same reads
rewrites   a learner's own pass, run and inspected
strides    how far an access moves for one step of a loop
notation   its text
"""
