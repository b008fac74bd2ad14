"""From flat loops to running C.

identifiers      the learner's names, made legal
literals         dtypes and numbers
expressions      scalar expressions and indices as C, and the helpers that they need
vectors          vector loops as C
vector_helpers   the types and macros that those need
complex_vectors  complex values in those loops
multiply_add     fusing a * b + c in chosen places only
statements       the other statements, and where buffers live
emit             the file around them
compiler         the C compiler and the cache
kernel           calling the result through cffi
"""
