"""In-place lowering: give each value a home, and drop the copies that then move nothing.

Until here an update makes a new array, so filling n rows copies the whole array n times. The
pass starts with every such copy written out, and then tries to remove each one.

    r[j]    = sum of a[j, k]                  y[2, j] = sum of a[j, k]
    y[i, j] = x[i, j]               becomes
    y[2, j] = r[j]                            where y is the donated x, and r is y[2]

homes        where a value lives: a buffer and an index map
handovers    the copies that end a trip of a loop, and that fill a donated argument
liveness     when each value is written and read
hazards      whether a write would destroy a cell that is still to be read
candidates   the copies that might go, and how
conditions   whether one may go: a verdict on each condition
repairs      small changes to the program that let one go
borders      copying only the cells that an update keeps
planning     the pass itself
outcome      the buffered program, and the reason for each copy that stays
verify       nothing is read after it was overwritten
records      what it decided, as data
"""
