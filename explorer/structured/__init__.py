"""The structured IR: every op as one map-reduce over index maps.

ir         the IR
evaluate   its meaning
verify     reads stay inside their tensors, and writes cover theirs exactly once
fusion     the three rules that merge ops
notation   its text
"""
