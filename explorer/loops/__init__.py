"""The loop IR: explicit loops, accumulators and stores.

ir          the IR
lower       from map-reduces to loops
flatten     from subscripts to addresses
dead_code   removing what no result depends on
interpret   its meaning
verify      scopes, types and bounds
notation    its text
"""
