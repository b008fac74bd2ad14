"""Keep the learner's loops and branches, by rewriting their source before it is traced.

Tracing alone cannot see a `for` or an `if`: Python just runs it. So each is turned into a call,
with its body as a function. On plain values that call does what Python would. On traced ones it
records a region.

    for i in range(n):                def body(item):
        if x[i] > best:                   nonlocal i, best
            best = x[i]                   i = item
                                          def then(): nonlocal best; best = x[i]
                                          branch(x[i] > best, then)
                                      for_loop(range(n), body)

The reference that `check()` runs is still the untouched function.

    attempts     trace, and trace again with whatever the last attempt showed to be needed
    choices      what the attempts have settled, such as which loops must be unrolled

Before the function runs:

    reading      find its source, and compile the rewritten form
    jumps        break, continue and return become flags
    liveness     which variables a loop or a branch must hand on
    unbound      a flag for each variable that may be read before it has a value
    rewrite      statements and expressions become calls of the hooks

While it runs:

    hooks        the functions that the rewritten code calls
    loops        for and while
    iterables    range, enumerate, zip and reversed, as a counter and an item
    branches     if, conditional expressions, and, or
    variables    the types of what a region hands on
    carrying     the variables that a loop carries
    sharing      the memory that a loop's array variables stand for
    objects      notice a body that changes a Python object
    arrays       plain arrays that have to become traced
    calls        what is called in place of a function
    questions    is, in, isinstance and type
    raising      raise, assert, try and print
    functions    min, float, math.sqrt, np.array and others that NumPy does not hand to us
    folds        sum, min, max, any and all, as loops
"""
